//! The prefixes of container IDs on a stub Node (a Node without a VM). The prefix tells whether a container has a real
//! process or is only simulated.

use k8s_openapi::api::core::v1::ContainerStatus;

/// The ID prefix of a simulated container, which has no process. It is the prefix of CRI-O, OpenShift's runtime.
pub const SIMULATED: &str = "cri-o://";
pub const REAL: &str = "fauxmetal://";
/// Containers that an earlier release of fauxmetal started have this prefix in place of [`REAL`].
const REAL_AS_STORED: &str = "bubblewrap://";

/// Returns a container's ID without its scheme, if its latest run had a real process on a stub Node.
pub fn of_process(container: &ContainerStatus) -> Option<&str> {
    [REAL, REAL_AS_STORED].into_iter().find_map(|scheme| container.container_id.as_deref()?.strip_prefix(scheme))
}
