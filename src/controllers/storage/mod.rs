//! The CSI driver of `up --storage`, with its sidecars. Kubernetes' own controllers bind claims and decide what is attached
//! where. The kubelet's part is in `node::volumes`.

mod attacher;
mod provisioner;
mod registrar;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSIDriver, CSINode, StorageClass, VolumeAttachment},
};

use crate::engine::{Planner, Watch};

const CONTROLLER: &str = "storage";

pub fn watches() -> [Watch; 6] {
    [
        Watch::of::<PersistentVolumeClaim>(),
        Watch::of::<PersistentVolume>(),
        Watch::of::<VolumeAttachment>(),
        Watch::of::<StorageClass>(),
        Watch::of::<CSIDriver>(),
        Watch::of::<CSINode>(),
    ]
}

pub fn planners() -> Vec<Planner> {
    vec![
        Planner::for_each(CONTROLLER, provisioner::plan_claim),
        Planner::for_each(CONTROLLER, provisioner::plan_volume),
        Planner::for_each(CONTROLLER, attacher::plan),
        Planner::for_each(CONTROLLER, registrar::plan),
    ]
}
