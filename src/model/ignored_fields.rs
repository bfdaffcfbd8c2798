//! The fields of a pod that a stub Node cannot honour for a container that really runs.
//!
//! This one list gives the Warning on the pod, the lines in `status`, and the manual's table.

use std::fmt;

use k8s_openapi::api::core::v1::{Container, Pod, PodSecurityContext, PodSpec, SecurityContext};

use super::pod::PodExt;

pub const EVENT_REASON: &str = "FieldIgnored";

pub struct Field {
    pub path: &'static str,
    /// What happens in place of what the field asks for.
    pub instead: &'static str,
    is_set: fn(&Place) -> bool,
}

/// One container, and the parts of its pod that apply to it.
struct Place<'a> {
    pod: &'a PodSpec,
    shared: PodSecurityContext,
    container: &'a Container,
    own: SecurityContext,
}

impl Place<'_> {
    fn limits(&self) -> impl Iterator<Item = &String> {
        let lists = self.container.resources.iter().chain(&self.pod.resources);
        lists.flat_map(|resources| resources.limits.iter().flatten()).map(|(name, _)| name)
    }
}

const fn field(path: &'static str, instead: &'static str, is_set: fn(&Place) -> bool) -> Field {
    Field { path, instead, is_set }
}

const FIELDS: &[Field] = &[
    field("hostPID", "the container sees only its own processes", |it| it.pod.host_pid == Some(true)),
    field("hostIPC", "the pod has IPC of its own", |it| it.pod.host_ipc == Some(true)),
    field("hostUsers", "only one user is mapped", |it| it.pod.host_users == Some(false)),
    field("runtimeClassName", "it runs as under the default runtime", |it| it.pod.runtime_class_name.is_some()),
    field("resourceClaims", "no device is added", |it| it.pod.resource_claims.is_some()),
    field("ports.hostPort", "the port is open only at the pod's address", |it| {
        let has_one = it.container.ports.iter().flatten().any(|port| port.host_port.is_some());
        has_one && it.pod.host_network != Some(true)
    }),
    field("resources.limits.cpu", "the container is not throttled", |it| it.limits().any(|name| name == "cpu")),
    field("resources.limits of huge pages or devices", "the container gets none", |it| {
        it.limits().any(|name| name.starts_with("hugepages-") || name.contains('/'))
    }),
    field("volumeMounts.mountPropagation", "no mount is passed on", |it| {
        let mut modes = it.container.volume_mounts.iter().flatten().flat_map(|mount| &mount.mount_propagation);
        modes.any(|mode| mode != "None")
    }),
    field("securityContext.privileged", "there are no devices and no SYS_ADMIN", |it| it.own.privileged == Some(true)),
    field("securityContext.capabilities.add", "SYS_ADMIN is withheld", |it| {
        let mut added = it.own.capabilities.iter().flat_map(|lists| lists.add.iter().flatten());
        added.any(|name| name.to_uppercase().ends_with("SYS_ADMIN") || name.eq_ignore_ascii_case("ALL"))
    }),
    field("securityContext.procMount", "/proc/sys stays read-only", |it| {
        it.own.proc_mount.as_deref() == Some("Unmasked")
    }),
    field("securityContext.seccompProfile.localhostProfile", "RuntimeDefault applies", |it| {
        let profile = it.own.seccomp_profile.as_ref().or(it.shared.seccomp_profile.as_ref());
        profile.is_some_and(|profile| profile.localhost_profile.is_some())
    }),
    field("securityContext.seLinuxOptions.type", "there is no SELinux", |it| {
        it.own.se_linux_options.iter().chain(&it.shared.se_linux_options).any(|options| options.type_.is_some())
    }),
    field("securityContext.appArmorProfile", "there is no AppArmor", |it| {
        it.own.app_armor_profile.iter().chain(&it.shared.app_armor_profile).any(|profile| profile.type_ != "Unconfined")
    }),
];

/// Lists the fields that are set for any of the pod's containers that `really_runs` accepts.
pub fn of(pod: &Pod, really_runs: impl Fn(&Container) -> bool) -> impl Iterator<Item = &'static Field> {
    let places = pod.containers().filter(|container| really_runs(container)).filter_map(|container| {
        let (shared, own) = (pod.security_context().cloned(), container.security_context.clone());
        Some(Place {
            pod: pod.spec.as_ref()?,
            shared: shared.unwrap_or_default(),
            container,
            own: own.unwrap_or_default(),
        })
    });
    let places = Vec::from_iter(places);
    FIELDS.iter().filter(move |field| places.iter().any(field.is_set))
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not honoured on a stub Node: {}", self.path, self.instead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_of_containers_that_really_run_count() {
        let pod = "spec:
          hostPID: true
          containers:
            - {name: real, resources: {limits: {cpu: '1', memory: 1Gi}}, ports: [{containerPort: 80}]}
            - {name: simulated, securityContext: {privileged: true}}";
        let pod = serde_saphyr::from_str(pod).unwrap();
        let paths = Vec::from_iter(of(&pod, |container| container.name == "real").map(|field| field.path));
        assert_eq!(paths, ["hostPID", "resources.limits.cpu"]);
        assert_eq!(of(&pod, |_| false).count(), 0);
    }
}
