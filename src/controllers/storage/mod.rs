//! Emulates the CSI driver that `up --storage` enables, and its sidecars. Kubernetes' own controllers bind claims and
//! decide which volume is attached to which Node. The kubelet's part is in `kubelet::volumes`.

mod attacher;
mod provisioner;
mod registrar;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSIDriver, CSINode, StorageClass, VolumeAttachment},
};

use crate::{
    controllers::{
        descriptor::{Controller, Name, Needs, Right, Why, may},
        hardware,
    },
    engine::{
        Planner,
        Verb::{Create, Delete, Patch, PatchStatus, Read},
        Watch,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("storage"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| planners(),
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| rights(),
    why: Why::IF_EMULATED,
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
        Planner::for_each(attacher::plan_volume),
        Planner::for_each(registrar::plan),
    ]
}

fn rights() -> Vec<Right> {
    vec![
        may::<PersistentVolume>(&[Create, Patch, Delete]),
        may::<PersistentVolumeClaim>(&[Patch, PatchStatus]),
        may::<VolumeAttachment>(&[Patch, PatchStatus]),
        may::<CSINode>(&[Create, Patch]),
        may::<Node>(&[Read]),
    ]
}

#[cfg(test)]
mod tests;
