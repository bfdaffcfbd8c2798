//! Finds the setting in a pod's spec that made a container crash, if the termination reason or message points to one.

use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, Pod};

use crate::model::{
    pod::PodExt,
    reason::{Code, Reason},
};

/// The name and the default value of the sysctl that sets the lowest port on which any user may listen.
const FIRST_OPEN_PORT: (&str, i32) = ("net.ipv4.ip_unprivileged_port_start", 1024);

pub fn cause(pod: &Pod, container: &str, end: &ContainerStateTerminated) -> Option<Reason> {
    let container = pod.containers().find(|it| it.name == container)?;
    if end.reason.as_deref() == Some("OOMKilled") {
        let limit = container.resources.as_ref()?.limits.as_ref()?.get("memory")?;
        let message = format!("container {} was killed for memory, and its limit is {}", container.name, limit.0);
        return Some(Reason::new(Code::MemoryLimit, message));
    }
    // Both the C library and Go describe the error EACCES as "permission denied".
    end.message.as_ref().filter(|said| said.to_lowercase().contains("permission denied"))?;
    let own = container.security_context.as_ref().and_then(|context| context.run_as_user);
    let user = own.or_else(|| pod.security_context()?.run_as_user).filter(|user| *user != 0)?;
    let denied = match closed_port(pod, container) {
        Some(port) => format!("listen on its port {port}"),
        None => "write to root's folders, read root's private files, or listen on a port below 1024".to_owned(),
    };
    Some(Reason::new(
        Code::OrdinaryUser,
        format!("container {} runs as user {user}, who may not {denied}", container.name),
    ))
}

/// Finds a port of the container on which only root may listen.
fn closed_port(pod: &Pod, container: &Container) -> Option<i32> {
    let mut sysctls = pod.security_context().into_iter().flat_map(|context| context.sysctls.iter().flatten());
    let first_open = sysctls.find(|it| it.name == FIRST_OPEN_PORT.0).and_then(|it| it.value.parse().ok());
    let mut ports = container.ports.iter().flatten().map(|port| port.container_port);
    ports.find(|port| *port < first_open.unwrap_or(FIRST_OPEN_PORT.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_named_only_if_the_end_and_the_spec_both_point_to_it() {
        let pod = "spec:
          securityContext: {runAsUser: 7}
          containers:
            - {name: a, ports: [{containerPort: 80}], resources: {limits: {memory: 1Mi}}}
            - {name: root, securityContext: {runAsUser: 0}}";
        let pod = serde_saphyr::from_str(pod).unwrap();
        for (container, end, expected) in [
            ("a", "reason: OOMKilled", Some("container a was killed for memory, and its limit is 1Mi")),
            (
                "a",
                "message: 'bind: permission denied'",
                Some("container a runs as user 7, who may not listen on its port 80"),
            ),
            ("a", "message: no database", None),
            ("root", "message: Permission denied", None),
            ("root", "reason: OOMKilled", None),
        ] {
            let end = serde_saphyr::from_str(&format!("{{exitCode: 1, {end}}}")).unwrap();
            assert_eq!(cause(&pod, container, &end).map(|reason| reason.message).as_deref(), expected);
        }
    }
}
