//! Tests the power cycles that remediate a Machine.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{from_value, json};

use super::*;
use crate::{
    api::{
        BareMetalHost, HostState, Machine, Metal3Remediation, RemediationPhase,
        identity::{Digest, InstanceId},
        keys,
        meta::Meta,
    },
    engine::{Action, Effect, Object, ObjectId, Snapshot},
};

/// A cluster of one Machine on its host. Only the remediation planners run; the tests play the host and its kubelet.
struct World {
    machine: Option<Machine>,
    host: Option<BareMetalHost>,
    node: Option<Node>,
    remediation: Option<Metal3Remediation>,
    second: i64,
}

const INSTANCE: InstanceId = InstanceId(Digest(1));

fn node(labels: &[(&str, &str)]) -> Node {
    let mut node: Node = from_value(json!({"metadata": {"name": "host", "labels": {keys::BACKEND: "stub"}}})).unwrap();
    node.labels_mut().extend(labels.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    node.status.get_or_insert_default().node_info.get_or_insert_default().machine_id = INSTANCE.to_string();
    node
}

fn apply<K: Object>(effect: &Effect, slot: &mut Option<K>) {
    if let Some(object) = slot.take_if(|object| ObjectId::of(object) == effect.target) {
        *slot = (!matches!(effect.action, Action::Delete { .. })).then(|| effect.applied_to(&object));
    }
}

impl World {
    fn new() -> Self {
        let owner = json!({"apiVersion": "v1", "kind": "MachineSet", "name": "set", "uid": "set", "controller": true});
        let mut machine: Machine = from_value(json!({
            "metadata": {"namespace": "ns", "name": "m", "uid": "m", "ownerReferences": [owner]},
            "spec": {},
            "status": {"nodeRef": {"name": "host"}},
        }))
        .unwrap();
        machine.annotate(keys::INSTANCE, INSTANCE);
        let spec = json!({"online": true, "consumerRef": BareMetalHost::consumer_ref_to(&machine.key())});
        let mut host: BareMetalHost = from_value(json!({"metadata": {"name": "host"}, "spec": spec})).unwrap();
        let status = host.status.get_or_insert_default();
        (status.provisioning.state, status.powered_on) = (HostState::Provisioned, true);
        let node = node(&[("rack", "7"), ("boot", "old")]);
        Self { machine: Some(machine), host: Some(host), node: Some(node), remediation: None, second: 0 }
    }

    fn asked_by_annotation() -> Self {
        let mut world = Self::new();
        world.machine.as_mut().unwrap().annotate(keys::EXTERNAL_REMEDIATION, "");
        world.settle()
    }

    fn asked_by_object() -> Self {
        let owner = json!({"apiVersion": "v1", "kind": "Machine", "name": "m", "uid": "m"});
        let metadata = json!({"namespace": "ns", "name": "m", "uid": "r", "ownerReferences": [owner]});
        Self { remediation: from_value(json!({"metadata": metadata, "spec": {}})).unwrap(), ..Self::new() }.settle()
    }

    fn settle(mut self) -> Self {
        for _ in 0..20 {
            let mut cluster = Snapshot::default();
            self.machine.iter().for_each(|machine| _ = cluster.put(machine.clone()));
            self.host.iter().for_each(|host| _ = cluster.put(host.clone()));
            self.node.iter().for_each(|node| _ = cluster.put(node.clone()));
            self.remediation.iter().for_each(|remediation| _ = cluster.put(remediation.clone()));
            let view = cluster.view(Timestamp::from_second(self.second).unwrap());
            let mut effects = release::plan(&view).effects;
            effects.extend(self.machine.iter().flat_map(|machine| by_annotation::plan(&view, machine).effects));
            effects.extend(self.remediation.iter().flat_map(|remediation| by_object::plan(&view, remediation).effects));
            let Some(effect) = effects.first() else { return self };
            apply(effect, &mut self.machine);
            apply(effect, &mut self.host);
            apply(effect, &mut self.node);
            apply(effect, &mut self.remediation);
        }
        panic!("the planners never fall silent");
    }

    fn then(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self.settle()
    }

    fn powered(self, is_on: bool) -> Self {
        self.then(|world| world.host.as_mut().unwrap().status.as_mut().unwrap().powered_on = is_on)
    }

    fn at(self, second: i64) -> Self {
        self.then(|world| world.second = second)
    }

    fn is_held_off(&self) -> bool {
        self.host.as_ref().unwrap().annotations().keys().any(|key| key.starts_with(keys::REBOOT))
    }

    fn phase(&self) -> Option<RemediationPhase> {
        self.remediation.as_ref().unwrap().phase()
    }
}

const ROUTES: [fn() -> World; 2] = [World::asked_by_annotation, World::asked_by_object];

#[test]
fn the_node_goes_only_once_the_host_is_off_and_returns_with_its_labels() {
    for ask in ROUTES {
        let world = ask().at(99_999);
        assert!(world.is_held_off() && world.node.is_some());
        let world = ask().powered(false);
        assert!(!world.is_held_off() && world.node.is_none());

        let world = world.powered(true).then(|world| world.node = Some(node(&[("boot", "new")])));
        assert_eq!(world.node, Some(node(&[("rack", "7"), ("boot", "new")])));
        assert_eq!(Vec::from_iter(world.machine.unwrap().annotations().keys()), [keys::INSTANCE]);
        assert!(world.remediation.iter().all(|left| left.finalizers().is_empty() && left.annotations().is_empty()));
    }
}

#[test]
fn a_machine_whose_node_stays_away_is_deleted_if_it_can_be_replaced() {
    let waiting = || World::asked_by_annotation().powered(false).powered(true).at(1199);
    assert!(waiting().machine.is_some() && waiting().at(1200).machine.is_none());
    let unowned = waiting().then(|world| world.machine.as_mut().unwrap().owner_references_mut().clear());
    assert!(unowned.at(1200).machine.is_some());
}

#[test]
fn a_retry_limit_of_one_means_two_power_cycles() {
    let world = World::asked_by_object().powered(false).powered(true).at(599);
    assert_eq!(world.phase(), Some(RemediationPhase::Waiting));
    let world = world.at(600);
    assert!(world.is_held_off() && world.phase() == Some(RemediationPhase::Running));
    let world = world.powered(false).powered(true).at(1200);
    assert!(world.machine.is_none() && world.phase() == Some(RemediationPhase::DeletingMachine));
    assert_eq!(world.host.unwrap().annotation(keys::UNHEALTHY_HOST), Some("capm3/UnhealthyNode"));
}

#[test]
fn the_host_of_a_deleted_machine_stays_off_and_loses_its_hold() {
    for ask in ROUTES {
        let deleted = Some(Timestamp::UNIX_EPOCH.into());
        let world = ask().then(|world| world.machine.as_mut().unwrap().metadata.deletion_timestamp = deleted);
        let world = world.powered(false);
        assert!(world.is_held_off() && world.node.is_some());
        assert!(!world.then(|world| world.host.as_mut().unwrap().spec.online = false).is_held_off());
        assert!(!ask().then(|world| world.machine = None).is_held_off());
    }
}

#[test]
fn a_deleted_remediation_waits_to_restore_the_node_but_not_past_its_timeout() {
    let deleted = Some(Timestamp::UNIX_EPOCH.into());
    let delete = |world: &mut World| world.remediation.as_mut().unwrap().metadata.deletion_timestamp = deleted.clone();
    let is_held = |world: &World| world.remediation.as_ref().unwrap().has_finalizer(keys::REMEDIATION_FINALIZER);
    let early = World::asked_by_object().then(delete);
    assert!(!is_held(&early) && !early.is_held_off());
    let late = World::asked_by_object().powered(false).then(delete);
    assert!(is_held(&late) && !is_held(&late.at(600)));
}

#[test]
fn a_host_that_is_meant_to_be_offline_fails_the_remediation() {
    let world = World::asked_by_object().then(|world| world.host.as_mut().unwrap().spec.online = false);
    assert!(world.phase() == Some(RemediationPhase::Failed) && !world.is_held_off());
}
