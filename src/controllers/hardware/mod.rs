//! Emulates the server behind a host or a Node: its power, its disk and its boots.
//!
//! Planners reach a server only through the trait [`Hardware`]. Only this module knows which kinds of server exist.

mod backend;
pub mod bmc;
pub mod faults;
pub mod libvirt;
mod select;
mod silence;
mod stub;

use k8s_openapi::api::coordination::v1::Lease;
use kube::CustomResourceExt;

pub use self::{
    backend::{Command, Failure, Hardware, Progress, Response, Size},
    select::{cut_power, of_host, of_node},
    silence::Silence,
};
use crate::{
    api::{BareMetalHost, Fault, Machine, MachineSet, NAMESPACE},
    controllers::{
        descriptor::{Controller, Name, Needs, Why, may},
        links,
    },
    engine::{
        Planner,
        Verb::{Delete, Patch, PatchStatus, Read},
        Watch,
    },
    model::node::LEASE_NAMESPACE,
};

pub const BMC: Controller = Controller {
    name: Name::new("bmc"),
    needs: Needs::AnyCluster,
    watches: |_| watches(),
    planners: |_| vec![bmc::planner()],
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<BareMetalHost>(&[Patch, PatchStatus])],
    why: Why::IF_EMULATED,
};

pub const FAULT: Controller = Controller {
    name: Name::new("fault"),
    needs: Needs::AnyCluster,
    watches: |_| watches(),
    planners: |_| vec![faults::planner()],
    webhooks: |_| Vec::new(),
    crds: |_| vec![Fault::crd()],
    rights: |_| vec![may::<Fault>(&[Patch, PatchStatus, Delete])],
    why: Why::IF_EMULATED,
};

pub const LIBVIRT: Controller = Controller {
    name: Name::new("libvirt"),
    needs: Needs::AnyCluster,
    watches: |_| watches(),
    planners: |_| vec![libvirt::upkeep::planner()],
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<BareMetalHost>(&[Read]), may::<Machine>(&[Read])],
    why: Why::IF_EMULATED,
};

/// Returns the watches that a [`Hardware`] needs, including the watch of Faults.
pub fn watches() -> Vec<Watch> {
    let own = vec![
        Watch::of::<Fault>(),
        Watch::of::<MachineSet>().within(NAMESPACE),
        Watch::of::<Lease>().within(LEASE_NAMESPACE),
    ];
    [links::watches(), own].concat()
}

/// Returns the planner that sets the addresses and role of a VM's Node. It is a part of the controller `kubelet`.
pub fn cloud_provider() -> Planner {
    libvirt::cloud_provider::planner()
}
