//! Finds what is wrong with a pod under an SCC. The messages are OpenShift's.

use std::fmt::Display;

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::{
    ContainerPort, Pod, PodSecurityContext, PodSpec, SELinuxOptions, SeccompProfile, SecurityContext,
};
use serde_json::json;

use super::{policy::Policy, seccomp, volumes};
use crate::{
    api::{
        meta::Meta,
        security::{IdRange, Strategy, UserNamespaceLevel},
    },
    model::sysctl,
};

const OF_POD: &str = ".spec.securityContext";

/// Lists the pod's violations of an SCC. The pod must already have been given that SCC's defaults.
pub fn of(policy: &Policy, pod: &Pod) -> Vec<String> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let pod = spec.security_context.clone().unwrap_or_default();
    let mut review = Review { policy, spec, pod: &pod, found: Vec::new() };
    review.pod();
    review.volumes();
    containers(spec).for_each(|container| review.container(&container));
    review.found
}

/// The fields that an SCC checks in a regular, init or ephemeral container.
struct Container<'a> {
    path: String,
    name: &'a str,
    context: &'a Option<SecurityContext>,
    ports: &'a Option<Vec<ContainerPort>>,
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = Container<'_>> {
    let lists =
        [("initContainers", spec.init_containers.as_deref().unwrap_or_default()), ("containers", &spec.containers)];
    let lasting = lists.into_iter().flat_map(|(list, containers)| {
        containers.iter().enumerate().map(move |(index, it)| (list, index, &it.name, &it.security_context, &it.ports))
    });
    let ephemeral = spec.ephemeral_containers.iter().flatten().enumerate();
    let ephemeral =
        ephemeral.map(|(index, it)| ("ephemeralContainers", index, &it.name, &it.security_context, &it.ports));
    chain(lasting, ephemeral).map(|(list, index, name, context, ports)| Container {
        path: format!(".{list}[{index}]"),
        name,
        context,
        ports,
    })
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
        self.seccomp(seccomp::POD_ANNOTATION, pod.seccomp_profile.as_ref());
        self.se_linux(OF_POD, pod.se_linux_options.as_ref());
        self.host_namespaces(OF_POD);
        if scc.user_namespace_level == UserNamespaceLevel::RequirePodLevel && self.spec.host_users != Some(false) {
            self.invalid(OF_POD, "hostUsers", json!(self.spec.host_users), "Host Users must be set to false");
        }
        for (index, name) in pod.sysctls.iter().flatten().map(|sysctl| sysctl.name.as_str()).enumerate() {
            let matches = |pattern: &String| sysctl::matches(pattern, name);
            let what = match (scc.forbidden_sysctls.as_slice(), scc.allowed_unsafe_sysctls.as_slice()) {
                (forbidden, _) if forbidden.iter().any(matches) => "sysctl",
                (_, allowed) if sysctl::is_safe(name) || allowed.iter().any(matches) => continue,
                _ => "unsafe sysctl",
            };
            self.found
                .push(format!("pod.spec.securityContext.sysctls[{index}]: Forbidden: {what} {name:?} is not allowed"));
        }
    }

    fn volumes(&mut self) {
        let (policy, all) = (self.policy, self.spec.volumes.as_deref().unwrap_or_default());
        let drivers = policy.scc.allowed_flex_volumes.as_deref().unwrap_or_default();
        for (index, volume) in all.iter().enumerate() {
            if !volumes::is_among(&policy.volumes, volume) {
                let type_ = volumes::type_of(volume);
                let detail = format!("{type_} volumes are not allowed to be used");
                self.found.push(format!("spec.volumes[{index}]: Invalid value: {type_:?}: {detail}"));
            } else if let Some(flex) = &volume.flex_volume
                && !drivers.is_empty()
                && drivers.iter().all(|allowed| allowed.driver != flex.driver)
            {
                let field = format!("volumes[{index}].driver");
                self.invalid(OF_POD, &field, json!(flex.driver), "Flexvolume driver is not allowed to be used");
            }
        }
    }

    fn container(&mut self, Container { path, name, context, .. }: &Container) {
        let (scc, pod, own) = (self.policy.scc, self.pod, Option::clone(context).unwrap_or_default());
        self.user(path, own.run_as_user.or(pod.run_as_user), own.run_as_non_root.or(pod.run_as_non_root));
        self.se_linux(path, own.se_linux_options.as_ref().or(pod.se_linux_options.as_ref()));
        let profile = own.seccomp_profile.as_ref().or(pod.seccomp_profile.as_ref());
        self.seccomp(&seccomp::container_annotation(name), profile);
        if own.privileged == Some(true) && !scc.allow_privileged_container {
            self.invalid(path, "privileged", true, "Privileged containers are not allowed");
        }
        for name in own.capabilities.iter().flat_map(|capabilities| capabilities.add.iter().flatten()) {
            if !scc.allowed_capabilities.allows(name) && !scc.default_add_capabilities.has(name) {
                self.invalid(path, "capabilities.add", json!(name), "capability may not be added");
            }
        }
        self.host_namespaces(path);
        // While OpenShift checks one container, it checks the host ports of every container in the pod, and reports
        // them under the current container's `path`. This loop does the same, so that the messages match.
        for other in containers(self.spec).filter(|_| !scc.allow_host_ports) {
            for port in other.ports.iter().flatten().filter_map(|port| port.host_port).filter(|port| *port > 0) {
                self.invalid(
                    &format!("{path}{}", other.path),
                    "hostPort",
                    port,
                    "Host ports are not allowed to be used",
                );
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

    fn se_linux(&mut self, path: &str, asked: Option<&SELinuxOptions>) {
        let Some((asked, required)) = asked.zip(self.policy.se_linux.as_ref()) else { return };
        let parts = |it: &SELinuxOptions| {
            [&it.level, &it.role, &it.type_, &it.user].map(|part| part.clone().unwrap_or_default())
        };
        for ((field, asked), required) in
            ["level", "role", "type", "user"].iter().zip(parts(asked)).zip(parts(required))
        {
            // The parts are sorted, since the categories of an SELinux level may come in any order: `s0:c1,c0` equals
            // `s0:c0,c1`.
            if !asked.split([':', ',']).sorted().eq(required.split([':', ',']).sorted()) {
                self.invalid(path, &format!("seLinuxOptions.{field}"), json!(asked), format!("must be {required}"));
            }
        }
    }

    /// Checks a seccomp profile. As on OpenShift, a violation names the deprecated seccomp annotation, not the field.
    fn seccomp(&mut self, annotation: &str, profile: Option<&SeccompProfile>) {
        let allowed = &self.policy.scc.seccomp_profiles;
        let objection = profile.and_then(|profile| seccomp::objection(allowed, &seccomp::name_of(profile)));
        self.found.extend(objection.map(|it| format!("pod.metadata.annotations[{annotation}]: Forbidden: {it}")));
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
