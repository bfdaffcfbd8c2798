//! The CSI driver of `up --storage`, with its sidecars. Kubernetes' own controllers bind claims and decide what is attached
//! where. The kubelet's part is in `kubelet::volumes`.

mod attacher;
mod provisioner;
mod registrar;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSIDriver, CSINode, StorageClass, VolumeAttachment},
};

use crate::{
    controllers::{
        descriptor::{Controller, Name, Needs, Why},
        hardware,
    },
    engine::{Planner, Watch},
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("storage"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| planners(),
    webhooks: |_| Vec::new(),
    why: Why::given(|_| true),
};

fn watches() -> Vec<Watch> {
    let own = vec![
        Watch::of::<PersistentVolumeClaim>(),
        Watch::of::<PersistentVolume>(),
        Watch::of::<VolumeAttachment>(),
        Watch::of::<StorageClass>(),
        Watch::of::<CSIDriver>(),
        Watch::of::<CSINode>(),
    ];
    [hardware::watches(), own].concat()
}

fn planners() -> Vec<Planner> {
    vec![
        Planner::for_each(provisioner::plan_claim),
        Planner::for_each(provisioner::plan_volume),
        Planner::for_each(attacher::plan),
        Planner::for_each(registrar::plan),
    ]
}

#[cfg(test)]
mod tests;
