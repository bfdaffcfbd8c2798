//! Cleans up hosts and Nodes that a deleted Machine left behind. That happens if its finalizer was stripped, or if a
//! request to claim a host or to create a Node landed after the Machine had gone.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::Node;

use super::{claim, teardown};
use crate::{
    api::{BareMetalHost, Machine, NAMESPACE, keys, meta::Meta},
    controllers::{
        drain,
        links::{self, Claim},
        machine::{blocker::Blocker, deletion::delete_node},
    },
    engine::{Effect, Event, Plan, View},
    model::{node::NodeExt, power::Chassis},
};

pub fn plan_host(view: &View, host: &BareMetalHost) -> Plan<Blocker> {
    let is_ours =
        |claim: &Claim| claim.machine.namespace == NAMESPACE && !(claim.is_broken && teardown::is_clean(host));
    let Some(claim) = Claim::on(host).filter(is_ours) else { return tidy(view, host) };
    let machine = view.get::<Machine>(&claim.machine).filter(|machine| claim.is_by(machine));
    let Some(uid) = claim.uid else {
        return Plan::of(machine.and_then(|machine| Effect::patch(host, |host| claim::stamp(host, machine))));
    };
    let cause = match machine {
        // The host is left alone if it is its Machine's only host, or if that Machine is being deleted, since the
        // deletion releases all of the Machine's hosts.
        Some(machine) if machine.is_deleting() || !has_other_host(view, machine, host) => return Plan::idle(),
        Some(_) => "already has another host",
        None => "went without releasing this host",
    };
    if let Some(read) = view.confirm::<Machine>(&claim.machine, uid) {
        return Plan::of(read);
    }
    let event = Event::warning(host, "Reaped", format!("Machine {} {cause}", claim.machine.name));
    teardown::plan(view, host).reporting(event)
}

fn has_other_host(view: &View, machine: &Machine, host: &BareMetalHost) -> bool {
    links::chosen_host(machine).is_some()
        && links::host_of_machine(view, machine).is_some_and(|held| held.id() != host.id())
}

/// Removes the annotations and pods that the last Machine left, from a host that no Machine holds.
fn tidy(view: &View, host: &BareMetalHost) -> Plan<Blocker> {
    let unmark = Effect::patch(host, |after| {
        after.remove_annotation(keys::CLAIMED_BY);
        if teardown::is_clean(host) {
            after.remove_annotation(keys::QUARANTINED);
        }
    });
    // A host that is switched off is treated like a host without an instance, because an externally provisioned host is
    // never wiped, and so keeps its instance ID after it is released.
    let is_vacant = Chassis::of(host).instance.is_none() || (!host.spec.online && !Chassis::of(host).is_on());
    let stranded_pods = if is_vacant { drain::sweep(view, host.short_name()) } else { Vec::new() };
    Plan::of(unmark).and_all(stranded_pods)
}

/// Deletes a Node whose instance and Machine are both gone. As in upstream, a Node stays while its Machine exists.
pub fn plan_node(view: &View, node: &Node) -> Plan<Infallible> {
    let Some(host_key) = node.instance().and(links::last_host_of_node(node)) else { return Plan::idle() };
    if links::machine_of_node(view, node).is_some() {
        return Plan::of(Effect::patch(node, |node| node.remove_finalizer(keys::LEGACY_NODE_FINALIZER)));
    }
    let had_machine = links::last_machine_of_node(node);
    // Normally a Node's instance is gone once its host has been wiped. But an externally provisioned host is never
    // wiped, so it still has the Node's instance after the Machine has released it. The instance therefore also counts
    // as gone if the host has been released and is powered off.
    let was_released =
        |host: &BareMetalHost| had_machine.is_some() && host.spec.consumer_ref.is_none() && !Chassis::of(host).is_on();
    if links::host_of_node(view, node).is_some_and(|host| !was_released(host)) {
        return Plan::idle();
    }
    let Some(delete) = delete_node(node) else { return Plan::idle() };
    if let Some(read) = view.confirm::<BareMetalHost>(&host_key, node.id()) {
        return Plan::of(read);
    }
    // The warning blames a deleted Machine, so it is left out if the Machine still exists. That happens if the instance
    // was removed before the Machine was linked to this Node.
    let warning = had_machine
        .filter(|machine| view.get::<Machine>(machine).is_none())
        .map(|machine| Event::warning(node, "Reaped", format!("Machine {machine} went without deleting this Node")));
    Plan::of(delete).reporting(warning)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{from_value, json};

    use super::*;
    use crate::{
        api::identity::{Digest, InstanceId},
        engine::Snapshot,
    };

    #[test]
    fn pods_are_swept_from_a_released_host_that_keeps_its_instance() {
        let spec = json!({"online": false, "externallyProvisioned": true});
        let mut host: BareMetalHost = from_value(json!({"metadata": {"name": "master-0"}, "spec": spec})).unwrap();
        let chassis = Chassis { instance: Some(InstanceId(Digest(1))), ..Chassis::default() };
        chassis.write(host.status.get_or_insert_default());
        let spec = json!({"nodeName": "master-0", "containers": []});
        let pod: Pod = from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap();

        let mut cluster = Snapshot::default();
        let plan = plan_host(&cluster.put(pod.clone()).view(Timestamp::UNIX_EPOCH), &host);
        assert_eq!(plan.effects, [Effect::delete_now(&pod)]);
    }

    #[test]
    fn a_wiped_hosts_node_is_reaped_and_only_a_machine_that_went_is_blamed() {
        let machine: Machine =
            from_value(json!({"metadata": {"namespace": NAMESPACE, "name": "a"}, "spec": {}})).unwrap();
        let (labels, annotations) =
            (json!({keys::BACKEND: "stub"}), json!({keys::NODE_MACHINE: machine.key().to_string()}));
        let mut node: Node = from_value(json!({
            "metadata": {"name": "worker-0", "labels": labels, "annotations": annotations},
            "spec": {"providerID": format!("baremetalhost:///{NAMESPACE}/worker-0/uid")},
        }))
        .unwrap();
        node.status.get_or_insert_default().node_info.get_or_insert_default().machine_id =
            InstanceId(Digest(1)).to_string();

        let mut cluster = Snapshot::default();
        let plan = plan_node(&cluster.put(machine.clone()).view(Timestamp::UNIX_EPOCH), &node);
        assert_eq!((plan.effects, plan.events.len()), (vec![Effect::delete(&node)], 0));
        let plan = plan_node(&cluster.remove(&machine).view(Timestamp::UNIX_EPOCH), &node);
        assert_eq!((plan.effects, plan.events.len()), (vec![Effect::delete(&node)], 1));
    }
}
