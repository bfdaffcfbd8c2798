//! Defines the SCCs that OpenShift comes with, each as a variation of another.

use itertools::Itertools;
use k8s_openapi::api::core::v1::SELinuxOptions;
use kube::api::ObjectMeta;

use crate::api::security::{
    ANY, GroupStrategy, IdRange, Scc, SeLinuxStrategy,
    Strategy::{self, MustRunAs, MustRunAsNonRoot, MustRunAsRange, RunAsAny},
    UserNamespaceLevel, UserStrategy, Words,
};

/// Every account may use these SCCs.
pub const FOR_EVERYONE: [&str; 2] = ["restricted-v2", "restricted-v3"];

pub fn all() -> Vec<Scc> {
    let nonroot = Scc { run_as_user: users(MustRunAsNonRoot), fs_group: groups(RunAsAny), ..restricted() };
    let anyuid =
        Scc { run_as_user: users(RunAsAny), required_drop_capabilities: Words::of(&["MKNOD"]), ..nonroot.clone() };
    let hostmount =
        Scc { allow_host_dir_volume_plugin: true, volumes: volumes(&["hostPath", "nfs"]), ..anyuid.clone() };
    let networked = Scc { allow_host_network: true, allow_host_ports: true, ..restricted() };
    let hostnetwork = Scc { supplemental_groups: groups(MustRunAs), ..networked.clone() };
    let hostaccess = Scc {
        allow_host_dir_volume_plugin: true,
        allow_host_pid: true,
        allow_host_ipc: true,
        volumes: volumes(&["hostPath"]),
        ..networked
    };
    let named = [
        ("restricted", restricted()),
        ("restricted-v2", hardened(restricted())),
        ("restricted-v3", in_user_namespace(1000, hardened(restricted()))),
        ("nested-container", nested_container()),
        ("nonroot-v2", hardened(nonroot.clone())),
        ("nonroot", nonroot),
        ("anyuid", Scc { priority: Some(10), groups: Words::of(&["system:cluster-admins"]), ..anyuid }),
        ("hostmount-anyuid-v2", Scc { se_linux_context: SeLinuxStrategy::default(), ..hostmount.clone() }),
        ("hostmount-anyuid", hostmount),
        ("hostnetwork-v2", hardened(hostnetwork.clone())),
        ("hostnetwork", hostnetwork),
        ("privileged", privileged(&hostaccess)),
        ("hostaccess", hostaccess),
    ];
    named
        .map(|(name, scc)| Scc { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..scc })
        .into()
}

fn restricted() -> Scc {
    Scc {
        allow_privilege_escalation: Some(true),
        required_drop_capabilities: Words::of(&["KILL", "MKNOD", "SETUID", "SETGID"]),
        run_as_user: users(MustRunAsRange),
        se_linux_context: SeLinuxStrategy { type_: MustRunAs, se_linux_options: None },
        fs_group: groups(MustRunAs),
        volumes: volumes(&[]),
        // These lists are present though empty, because `oc adm policy` and users' patches append to them.
        users: Words::of(&[]),
        groups: Words::of(&[]),
        ..Scc::default()
    }
}

/// Adds the restrictions that the SCCs with the suffix `-v2` have.
fn hardened(scc: Scc) -> Scc {
    Scc {
        allow_privilege_escalation: Some(false),
        allowed_capabilities: Words::of(&["NET_BIND_SERVICE"]),
        required_drop_capabilities: Words::of(&["ALL"]),
        seccomp_profiles: Words::of(&["runtime/default"]),
        ..scc
    }
}

fn in_user_namespace(min: i64, scc: Scc) -> Scc {
    let max = 65534;
    let groups = GroupStrategy { type_: MustRunAs, ranges: Some(vec![IdRange { min, max }]) };
    Scc {
        user_namespace_level: UserNamespaceLevel::RequirePodLevel,
        run_as_user: UserStrategy { uid_range_min: Some(min), uid_range_max: Some(max), ..users(MustRunAsRange) },
        fs_group: groups.clone(),
        supplemental_groups: groups,
        ..scc
    }
}

fn nested_container() -> Scc {
    let engine = SELinuxOptions { type_: Some("container_engine_t".into()), ..SELinuxOptions::default() };
    Scc {
        allowed_capabilities: Words::of(&["SETUID", "SETGID"]),
        required_drop_capabilities: Words::default(),
        seccomp_profiles: Words::of(&[ANY]),
        se_linux_context: SeLinuxStrategy { type_: MustRunAs, se_linux_options: Some(engine) },
        ..in_user_namespace(0, restricted())
    }
}

fn privileged(hostaccess: &Scc) -> Scc {
    Scc {
        allow_privileged_container: true,
        allowed_capabilities: Words::of(&[ANY]),
        required_drop_capabilities: Words::default(),
        allowed_unsafe_sysctls: Words::of(&[ANY]),
        seccomp_profiles: Words::of(&[ANY]),
        volumes: Words::of(&[ANY]),
        run_as_user: users(RunAsAny),
        se_linux_context: SeLinuxStrategy::default(),
        fs_group: groups(RunAsAny),
        users: Words::of(&["system:admin"]),
        groups: Words::of(&["system:cluster-admins", "system:nodes", "system:masters"]),
        ..hostaccess.clone()
    }
}

fn users(type_: Strategy) -> UserStrategy {
    UserStrategy { type_, ..UserStrategy::default() }
}

fn groups(type_: Strategy) -> GroupStrategy {
    GroupStrategy { type_, ranges: None }
}

fn volumes(more: &[&str]) -> Words {
    let usual = [
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    ];
    Words::of(&usual.iter().chain(more).copied().sorted().collect_vec())
}
