//! Acts as the cloud provider for a VM's Node: sets its addresses and its role. The real kubelet does the rest.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::{Node, NodeAddress};
use kube::ResourceExt;

use super::kubelet::last_heard;
use crate::{
    api::{BareMetalHost, keys, meta::Meta},
    controllers::links,
    engine::{Effect, Plan, Planner, View},
    model::{
        domain::{Domain, OwnerKind},
        node::{KUBELET_ADDRESS_TYPE, NodeExt},
        power::{Boot, Chassis},
    },
};

/// A kubelet with an external cloud provider registers with this taint.
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// Returns the planner. It belongs to the controller `kubelet`, so `--disable kubelet` switches it off too.
pub fn planner() -> Planner {
    Planner::for_each(plan)
}

fn plan(view: &View, domain: &Domain) -> Plan<Infallible> {
    let Some(node) = links::node_of_instance(view, domain.instance()) else { return Plan::idle() };
    let addresses = Effect::patch_status(node, |node| {
        let addresses = [
            ("InternalIP", domain.address().to_string()),
            ("Hostname", domain.spec.node.clone()),
            (KUBELET_ADDRESS_TYPE, domain.kubelet_endpoint().ip().to_string()),
        ];
        let addresses = addresses.map(|(type_, address)| NodeAddress { type_: type_.to_owned(), address });
        node.status.get_or_insert_default().addresses = Some(addresses.into());
    });
    let writes = addresses.or_else(|| initialize(node)).into_iter().chain(note_registration(view, domain, node));
    writes.map(|write| write.on_behalf_of(node)).collect()
}

/// Gives a new Node the worker role, which a kubelet may not give itself. This happens only once, so that a role which
/// the user removes stays removed.
fn initialize(node: &Node) -> Option<Effect> {
    node.taints().iter().find(|taint| taint.key == UNINITIALIZED)?;
    Effect::patch(node, |node| {
        node.labels_mut().insert(keys::ROLE_WORKER.to_owned(), String::new());
        node.spec.get_or_insert_default().taints.get_or_insert_default().retain(|taint| taint.key != UNINITIALIZED);
    })
}

fn note_registration(view: &View, domain: &Domain, node: &Node) -> Option<Effect> {
    let owner = Some(&domain.spec.owner).filter(|owner| owner.kind == OwnerKind::BareMetalHost)?;
    let host = view.get::<BareMetalHost>(&owner.key()).filter(|host| host.id() == owner.uid)?;
    let chassis = Chassis::of(host);
    let boot = chassis.boot.filter(|boot| !boot.registered && last_heard(view, node) >= chassis.since)?;
    Effect::patch_status(host, |host| {
        Chassis { boot: Some(Boot { registered: true, ..boot }), ..chassis }.write(host.status.get_or_insert_default());
    })
}
