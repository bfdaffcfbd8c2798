//! Decides how faults affect the real kubelet in a VM, and whether that kubelet has stopped sending heartbeats.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Node};

use super::domains::domain_of_node;
use crate::{
    api::{
        BareMetalHost, FaultType,
        identity::InstanceId,
        meta::{Meta, ObjectKey},
    },
    controllers::{
        hardware::{faults, silence::Silence},
        links,
    },
    engine::View,
    model::{
        domain::{Domain, KubeletMode},
        node::{LEASE_NAMESPACE, NodeExt},
        power::Chassis,
    },
};

/// How long a kubelet may go without a heartbeat, like upstream's `--node-monitor-grace-period`. The setting `pace`,
/// which speeds up the emulated delays, does not shorten this period, since a real kubelet runs in real time.
const GRACE: Duration = Duration::from_secs(50);

pub(super) fn mode(view: &View, host: &BareMetalHost, instance: InstanceId) -> KubeletMode {
    let has = |type_| faults::active(view, host, type_).is_some();
    let has_joined = || links::node_of_instance(view, instance).is_some();
    // On a VM, the fault `NetworkPartition` only takes the kubelet down. The VM's pods keep their network.
    if has(FaultType::KubeletDown) || has(FaultType::NetworkPartition) || (has(FaultType::NeverJoins) && !has_joined())
    {
        KubeletMode::Down
    } else if has(FaultType::KubeletUnhealthy) {
        KubeletMode::Unhealthy
    } else {
        KubeletMode::Up
    }
}

pub(super) fn silence(view: &View, node: &Node) -> Option<Silence> {
    if !view.sees::<Domain>() {
        return reported_silence(view, node);
    }
    let Some(domain) = domain_of_node(view, node) else { return Some(Silence::InstanceGone) };
    let (heard, booted_at) = (last_heard(view, node), domain.observed().booted_at);
    if !domain.has_power() {
        Some(Silence::PoweredOff { since: view.now() })
    } else if domain.spec.kubelet == KubeletMode::Down {
        Some(Silence::Down)
    } else if heard < booted_at {
        Some(Silence::Booting { since: booted_at })
    } else {
        // The grace period counts from when the emulator first saw the last heartbeat. The heartbeat's own timestamp is
        // not used, because the VM's clock falls behind while the user's computer is suspended.
        view.has_elapsed(view.first_seen(heard), GRACE).then_some(Silence::LeaseExpired)
    }
}

/// Works out from API objects alone why a VM's Node has been marked `Unknown`. Commands such as `why` need this,
/// because they read only the API server, which does not store VMs.
fn reported_silence(view: &View, node: &Node) -> Option<Silence> {
    node.is_unreachable().then_some(())?;
    let host = links::host_of_node(view, node).zip(node.instance());
    Some(match host.map(|(host, instance)| (Chassis::of(host), mode(view, host, instance))) {
        Some((Chassis { boot: None, since, .. }, _)) => Silence::PoweredOff { since },
        Some((_, KubeletMode::Down)) => Silence::Down,
        Some((Chassis { boot: Some(boot), since, .. }, _)) if !boot.registered => Silence::Booting { since },
        _ => Silence::LeaseExpired,
    })
}

pub(super) fn last_heard(view: &View, node: &Node) -> Timestamp {
    let lease = view.get::<Lease>(&ObjectKey::new(LEASE_NAMESPACE, node.short_name()));
    let renewed = lease.and_then(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0));
    let reported = node.condition("Ready").and_then(|ready| Some(ready.last_heartbeat_time.as_ref()?.0));
    renewed.max(reported).unwrap_or(node.created_at())
}
