//! Keeps a Node's status and lease up to date, as a running kubelet does.

use std::{convert::Infallible, net::SocketAddr};

use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::{DaemonEndpoint, Node, NodeAddress, NodeDaemonEndpoints, NodeStatus},
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Resource, api::ObjectMeta};

use super::{conditions, config::Config, resources, state::Kubelet};
use crate::{
    api::meta::{Meta, ObjectKey, whole_milliseconds},
    engine::{Effect, Plan, View},
    model::node::{KUBELET_ADDRESS_TYPE, LEASE_NAMESPACE},
};

/// A lease lasts for this many renewal periods.
const LEASE_PERIODS: u64 = 4;

/// Updates the Node's status and renews its lease. A kubelet that is down or unreachable does neither, and the node
/// monitor then marks the Node as `Unknown`.
pub fn plan(view: &View, node: &Node, config: Config) -> Plan<Infallible> {
    let Some(Ok(kubelet)) = Kubelet::of(view, node) else { return Plan::idle() };
    let status = Effect::patch_status(node, |node| {
        conditions::restore(node, kubelet.is_healthy, view.now());
        let status = node.status.get_or_insert_default();
        advertise(status, config.endpoint);
        offer_extended_resources(status);
    });
    Plan::of(status).and(renew_lease(view, node))
}

/// Tells the API server where to send `logs` and `exec`, so that it never dials the Node's made-up IP address.
pub fn advertise(status: &mut NodeStatus, endpoint: Option<SocketAddr>) {
    let Some(endpoint) = endpoint else { return };
    let address = NodeAddress { type_: KUBELET_ADDRESS_TYPE.to_owned(), address: endpoint.ip().to_string() };
    let addresses = status.addresses.get_or_insert_default();
    match addresses.iter_mut().find(|old| old.type_ == address.type_) {
        Some(old) => *old = address,
        None => addresses.push(address),
    }
    let kubelet_endpoint = Some(DaemonEndpoint { port: endpoint.port().into() });
    status.daemon_endpoints = Some(NodeDaemonEndpoints { kubelet_endpoint });
}

/// Copies extended resources from `capacity` to `allocatable`, as users who add such a resource expect of a kubelet.
fn offer_extended_resources(status: &mut NodeStatus) {
    let (Some(capacity), Some(allocatable)) = (&status.capacity, &mut status.allocatable) else { return };
    allocatable.retain(|name, _| !resources::is_extended(name));
    let extended = capacity.iter().filter(|(name, _)| resources::is_extended(name));
    allocatable.extend(extended.map(|(name, amount)| (name.clone(), amount.clone())));
}

fn renew_lease(view: &View, node: &Node) -> Option<Effect> {
    let period = view.settings().lease_period;
    let key = ObjectKey::new(LEASE_NAMESPACE, node.short_name());
    let owners = node.owner_ref(&()).map(|owner| vec![owner]);
    let spec = LeaseSpec {
        holder_identity: Some(key.name.clone()),
        lease_duration_seconds: Some(period.as_secs().saturating_mul(LEASE_PERIODS).try_into().unwrap_or(i32::MAX)),
        renew_time: Some(MicroTime(whole_milliseconds(view.now()))),
        ..LeaseSpec::default()
    };
    let Some(lease) = view.get::<Lease>(&key) else {
        let (name, namespace) = (Some(key.name), Some(key.namespace));
        let metadata = ObjectMeta { name, namespace, owner_references: owners, ..ObjectMeta::default() };
        // A deleting Node gets no new lease, since the garbage collector may be removing that Node's dependents.
        return (!node.is_deleting()).then(|| Effect::create(&Lease { metadata, spec: Some(spec) }));
    };
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    let is_due = renewed.is_none_or(|renewed| view.has_elapsed(renewed.0, period));
    // A lease left by an earlier Node of this name would be garbage-collected, so this Node takes it over.
    let is_inherited = lease.metadata.owner_references != owners && !node.is_deleting();
    if !is_due && !is_inherited {
        return None;
    }
    Effect::patch(lease, |lease| {
        lease.spec = Some(spec);
        if is_inherited {
            lease.metadata.owner_references = owners;
        }
    })
}
