//! Finds what is wrong with a pod under an SCC. The messages are OpenShift's.

use std::fmt::Display;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Container, PodSecurityContext, PodSpec, SELinuxOptions, SeccompProfile, Volume};
use serde_json::json;

use super::policy::Policy;
use crate::api::{
    meta::Meta,
    security::{IdRange, Strategy, UserNamespaceLevel},
};

/// The sysctls that cannot affect another pod.
const SAFE_SYSCTLS: [&str; 10] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_syncookies",
];
const OF_POD: &str = ".spec.securityContext";

/// Lists the pod's violations of an SCC. The pod must already have been given that SCC's defaults.
pub fn of(policy: &Policy, spec: &PodSpec) -> Vec<String> {
    let pod = spec.security_context.clone().unwrap_or_default();
    let mut review = Review { policy, spec, pod: &pod, found: Vec::new() };
    review.pod();
    let init = spec.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [("initContainers", init), ("containers", &spec.containers)] {
        for (index, container) in containers.iter().enumerate() {
            review.container(&format!(".{list}[{index}]"), container);
        }
    }
    review.found
}

struct Review<'a> {
    policy: &'a Policy<'a>,
    spec: &'a PodSpec,
    pod: &'a PodSecurityContext,
    found: Vec<String>,
}

impl Review<'_> {
    fn invalid(&mut self, path: &str, field: &str, value: impl Display, detail: impl Display) {
        let provider = self.policy.scc.short_name();
        self.found.push(format!("provider {provider}: {path}.{field}: Invalid value: {value}: {detail}"));
    }

    fn pod(&mut self) {
        let (policy, pod, scc) = (self.policy, self.pod, self.policy.scc);
        self.groups("fsGroup", pod.fs_group.as_slice(), &policy.fs_groups);
        self.groups(
            "supplementalGroups",
            pod.supplemental_groups.as_deref().unwrap_or_default(),
            &policy.supplemental_groups,
        );
        self.seccomp("pod", &pod.seccomp_profile);
        self.se_linux(OF_POD, &pod.se_linux_options);
        self.host_namespaces(OF_POD);
        if scc.user_namespace_level == UserNamespaceLevel::RequirePodLevel && self.spec.host_users != Some(false) {
            self.invalid(OF_POD, "hostUsers", json!(self.spec.host_users), "Host Users must be set to false");
        }
        for (index, name) in pod.sysctls.iter().flatten().map(|sysctl| sysctl.name.as_str()).enumerate() {
            let matches =
                |pattern: &String| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
            let what = match (scc.forbidden_sysctls.as_slice(), scc.allowed_unsafe_sysctls.as_slice()) {
                (forbidden, _) if forbidden.iter().any(matches) => "sysctl",
                (_, allowed) if SAFE_SYSCTLS.contains(&name) || allowed.iter().any(matches) => continue,
                _ => "unsafe sysctl",
            };
            self.found
                .push(format!("pod.spec.securityContext.sysctls[{index}]: Forbidden: {what} {name:?} is not allowed"));
        }
        for (index, type_) in self.spec.volumes.iter().flatten().map(volume_type).enumerate() {
            if !(scc.volumes.allows(&type_) || (type_ == "hostPath" && scc.allow_host_dir_volume_plugin)) {
                let detail = format!("{type_} volumes are not allowed to be used");
                self.found.push(format!("spec.volumes[{index}]: Invalid value: {type_:?}: {detail}"));
            }
        }
    }

    fn container(&mut self, path: &str, container: &Container) {
        let (scc, own) = (self.policy.scc, container.security_context.clone().unwrap_or_default());
        self.user(path, own.run_as_user.or(self.pod.run_as_user), own.run_as_non_root.or(self.pod.run_as_non_root));
        self.se_linux(path, &own.se_linux_options);
        self.seccomp(&container.name, &own.seccomp_profile);
        if own.privileged == Some(true) && !scc.allow_privileged_container {
            self.invalid(path, "privileged", true, "Privileged containers are not allowed");
        }
        for name in own.capabilities.iter().flat_map(|capabilities| capabilities.add.iter().flatten()) {
            if !scc.allowed_capabilities.allows(name) && !scc.default_add_capabilities.has(name) {
                self.invalid(path, "capabilities.add", json!(name), "capability may not be added");
            }
        }
        self.host_namespaces(path);
        for (index, port) in container.ports.iter().flatten().enumerate().filter(|_| !scc.allow_host_ports) {
            if let Some(port) = port.host_port.filter(|port| *port > 0) {
                self.invalid(path, &format!("ports[{index}].hostPort"), port, "Host ports are not allowed to be used");
            }
        }
        if scc.read_only_root_filesystem && own.read_only_root_filesystem != Some(true) {
            self.invalid(path, "readOnlyRootFilesystem", false, "ReadOnlyRootFilesystem must be set to true");
        }
        if scc.allow_privilege_escalation == Some(false) && own.allow_privilege_escalation == Some(true) {
            let detail = "Allowing privilege escalation for containers is not allowed";
            self.invalid(path, "allowPrivilegeEscalation", true, detail);
        }
    }

    fn user(&mut self, path: &str, user: Option<i64>, is_not_root: Option<bool>) {
        let strategy = self.policy.scc.run_as_user.type_;
        match (user, self.policy.users) {
            (Some(user), Some(range @ IdRange { min, max })) if !range.contains(user) => match strategy {
                Strategy::MustRunAs => self.invalid(path, "runAsUser", user, format!("must be: {min}")),
                _ => self.invalid(path, "runAsUser", user, format!("must be in the ranges: [{min}, {max}]")),
            },
            _ if strategy != Strategy::MustRunAsNonRoot => {}
            _ if is_not_root == Some(false) => self.invalid(path, "runAsNonRoot", false, "must be true"),
            (Some(0), _) => self.invalid(path, "runAsUser", 0, "running with the root UID is forbidden"),
            _ => {}
        }
    }

    fn groups(&mut self, field: &str, groups: &[i64], allowed: &Option<Vec<IdRange>>) {
        let Some(allowed) = allowed else { return };
        for group in groups.iter().filter(|group| !allowed.iter().any(|range| range.contains(**group))) {
            self.invalid(OF_POD, field, json!(groups), format!("{group} is not an allowed group"));
        }
    }

    fn se_linux(&mut self, path: &str, asked: &Option<SELinuxOptions>) {
        let Some((asked, required)) = asked.as_ref().zip(self.policy.se_linux.as_ref()) else { return };
        let parts = |it: &SELinuxOptions| {
            [&it.level, &it.role, &it.type_, &it.user].map(|part| part.clone().unwrap_or_default())
        };
        for ((field, asked), required) in
            ["level", "role", "type", "user"].iter().zip(parts(asked)).zip(parts(required))
        {
            // The categories of a level may come in any order.
            if !asked.split([':', ',']).sorted().eq(required.split([':', ',']).sorted()) {
                self.invalid(path, &format!("seLinuxOptions.{field}"), json!(asked), format!("must be {required}"));
            }
        }
    }

    /// Checks a seccomp profile. `owner` is the name of the container that has it, or `pod`.
    fn seccomp(&mut self, owner: &str, profile: &Option<SeccompProfile>) {
        let Some(SeccompProfile { type_, localhost_profile }) = profile else { return };
        let name = match type_.as_str() {
            "RuntimeDefault" => "runtime/default".to_owned(),
            "Localhost" => format!("localhost/{}", localhost_profile.as_deref().unwrap_or_default()),
            _ => "unconfined".to_owned(),
        };
        let detail = match &self.policy.scc.seccomp_profiles {
            allowed if allowed.allows(&name) => return,
            allowed if allowed.as_slice().is_empty() => "seccomp may not be set".to_owned(),
            allowed => {
                format!("{name} is not an allowed seccomp profile. Valid values are [{}]", allowed.as_slice().join(" "))
            }
        };
        let prefix = if owner == "pod" { "" } else { "container." };
        let annotation = format!("{prefix}seccomp.security.alpha.kubernetes.io/{owner}");
        self.found.push(format!("pod.metadata.annotations[{annotation}]: Forbidden: {detail}"));
    }

    fn host_namespaces(&mut self, path: &str) {
        let (spec, scc) = (self.spec, self.policy.scc);
        for (field, name, asked, is_allowed) in [
            ("hostNetwork", "network", spec.host_network, scc.allow_host_network),
            ("hostPID", "PID", spec.host_pid, scc.allow_host_pid),
            ("hostIPC", "IPC", spec.host_ipc, scc.allow_host_ipc),
        ] {
            if asked == Some(true) && !is_allowed {
                self.invalid(path, field, true, format!("Host {name} is not allowed to be used"));
            }
        }
    }
}

/// Returns a volume's type as an SCC names it, which is the name of the volume's only field besides `name`.
fn volume_type(volume: &Volume) -> String {
    let fields = json!(volume);
    fields
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .find(|key| *key != "name")
        .cloned()
        .unwrap_or_default()
}
