//! Registers the CSI driver on each Node that has a simulated kubelet. A VM's real kubelet has no such driver.

use std::convert::Infallible;

use k8s_openapi::api::{
    core::v1::Node,
    storage::v1::{CSINode, CSINodeDriver},
};
use kube::{Resource, ResourceExt};

use crate::{
    api::meta::Meta,
    engine::{Effect, Plan, View},
    model::{
        node::NodeExt,
        storage::{DRIVER, INSTANCE_LABEL},
    },
};

pub fn plan(view: &View, node: &Node) -> Plan<Infallible> {
    if !view.settings().has_storage || node.instance().is_none() || node.is_vm() || node.is_deleting() {
        return Plan::idle();
    }
    // An earlier Node of this name may have left a CSINode. The current Node becomes its owner, so that the CSINode is
    // not garbage-collected.
    let register = |registry: &mut CSINode| {
        registry.metadata.owner_references = Some(Vec::from_iter(node.owner_ref(&())));
        if registry.spec.drivers.iter().all(|driver| driver.name != DRIVER) {
            let (name, node_id, topology_keys) = (DRIVER.into(), node.name_any(), Some(vec![INSTANCE_LABEL.into()]));
            registry.spec.drivers.push(CSINodeDriver { name, node_id, topology_keys, allocatable: None });
        }
    };
    let write = match view.named::<CSINode>(node.short_name()) {
        Some(registry) => Effect::patch(registry, register),
        None => {
            let mut registry = CSINode::default();
            registry.metadata.name = Some(node.name_any());
            register(&mut registry);
            Some(Effect::create(&registry))
        }
    };
    Plan::of(write.map(|write| write.on_behalf_of(node)))
}
