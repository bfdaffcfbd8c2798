//! Removes a new pod's workload annotations, as OpenShift's plugin ManagementCPUsOverride does in a cluster without
//! workload partitioning.

use k8s_openapi::api::core::v1::Pod;

const TARGET: &str = "target.workload.openshift.io/";
const RESOURCES: &str = "resources.workload.openshift.io/";

/// Removes the annotations that ask for reserved CPUs.
pub fn strip_annotations(pod: &mut Pod) -> Result<(), String> {
    let Some(annotations) = &mut pod.metadata.annotations else { return Ok(()) };
    if annotations.keys().filter(|key| key.starts_with(TARGET)).count() > 1 {
        return Err("the pod can not have more than one workload annotations".to_owned());
    }
    annotations.retain(|key, _| !key.starts_with(TARGET) && !key.starts_with(RESOURCES));
    Ok(())
}
