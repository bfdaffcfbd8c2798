//! Lets the kubelet treat the ephemeral containers that `kubectl debug` adds as ordinary containers that never restart.

use k8s_openapi::api::core::v1::{Container, ContainerStatus, EphemeralContainer, Pod};

fn declared(pod: &Pod) -> impl Iterator<Item = &EphemeralContainer> {
    pod.spec.iter().flat_map(|spec| spec.ephemeral_containers.iter().flatten())
}

/// Converts the pod's ephemeral containers to `Container`s, keeping every field that the API server allows them to set.
pub fn specs(pod: &Pod) -> Vec<Container> {
    let converted = declared(pod).cloned().map(|it| Container {
        name: it.name,
        image: it.image,
        command: it.command,
        args: it.args,
        working_dir: it.working_dir,
        env: it.env,
        env_from: it.env_from,
        volume_mounts: it.volume_mounts,
        volume_devices: it.volume_devices,
        termination_message_path: it.termination_message_path,
        termination_message_policy: it.termination_message_policy,
        security_context: it.security_context,
        stdin: it.stdin,
        stdin_once: it.stdin_once,
        tty: it.tty,
        ..Container::default()
    });
    converted.collect()
}

pub fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.ephemeral_container_statuses.iter().flatten())
}

/// Returns the name of the container whose process namespace this ephemeral container shares.
pub fn target_of(pod: &Pod, name: &str) -> Option<String> {
    declared(pod).find(|it| it.name == name)?.target_container_name.clone()
}
