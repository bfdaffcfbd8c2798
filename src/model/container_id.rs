//! The scheme of a container's ID on a stub Node, which tells whether the container has a real process.

use k8s_openapi::api::core::v1::ContainerStatus;

/// The ID prefix of a simulated container, which has no process. It is the prefix of CRI-O, OpenShift's runtime.
pub const SIMULATED: &str = "cri-o://";
pub const REAL: &str = "fauxmetal://";
/// Pods that an earlier release started have this scheme in place of [`REAL`].
const REAL_AS_STORED: &str = "bubblewrap://";

/// Returns a container's ID without its scheme, if its latest run had a real process on a stub Node.
pub fn of_process(container: &ContainerStatus) -> Option<&str> {
    [REAL, REAL_AS_STORED].into_iter().find_map(|scheme| container.container_id.as_deref()?.strip_prefix(scheme))
}
