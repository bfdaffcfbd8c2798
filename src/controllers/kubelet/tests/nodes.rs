//! Tests how a stub's Node is registered, kept up to date, and marked as lost.

use k8s_openapi::api::coordination::v1::Lease;

use super::*;
use crate::{
    api::{Machine, keys, meta::ObjectKey},
    model::node::NodeExt,
};

impl World {
    fn condition(&self, type_: &str) -> String {
        let condition = self.node().condition(type_).unwrap().clone();
        format!("{} {}", condition.status, condition.reason.unwrap_or_default())
    }

    fn set_condition(&mut self, type_: &str, status: &str) {
        let mut conditions = self.node().status.unwrap().conditions.unwrap();
        conditions.retain(|condition| condition.type_ != type_);
        conditions.push(serde_json::from_value(json!({"type": type_, "status": status, "reason": "ByHand"})).unwrap());
        self.patch::<Node>(NAME, json!({"status": {"conditions": conditions}}));
    }

    fn claim(&mut self) {
        let consumer = BareMetalHost::consumer_ref_to(&ObjectKey::new(NAMESPACE, "m"));
        self.patch::<BareMetalHost>(NAME, json!({"spec": {"consumerRef": consumer}}));
    }
}

#[test]
fn one_create_registers_the_whole_node_once_the_host_has_booted() {
    let mut world = World::new(Config { taint: true, endpoint: Some(([127, 0, 0, 1], 8443).into()), runtime: None });
    assert_eq!(world.pass(299), NO_WRITES);
    assert_eq!(world.waits::<BareMetalHost>(), ["the host is booting"]);
    let mut writes = world.pass(1);
    writes.sort();
    assert_eq!(writes, ["create Lease", "create Node", "patch BareMetalHost"]);

    let node = world.node();
    assert!(node.is_ready() && !node.is_control_plane());
    assert_eq!(node.instance(), Chassis::of(&world.find(NAME).unwrap()).instance);
    assert_eq!(node.label("beta.kubernetes.io/arch"), Some("arm64"));
    assert_eq!(json!(node.taints()), json!([{"key": keys::STUB_TAINT, "effect": "NoSchedule"}]));
    let status = json!(node.status);
    assert_eq!([&status["allocatable"]["cpu"], &status["allocatable"]["memory"]], ["3500m", "7068Mi"]);
    assert_eq!(status["daemonEndpoints"]["kubeletEndpoint"]["Port"], 8443);
    assert_eq!([0, 1, 2].map(|place| &status["addresses"][place]["address"]), ["10.64.0.7", NAME, "127.0.0.1"]);
}

#[test]
fn a_master_is_known_by_its_machine_even_if_that_comes_late() {
    let mut world = World::new(Config::default());
    world.claim();
    assert_eq!(world.pass(2000), NO_WRITES);
    let labels = json!({keys::MACHINE_ROLE: "master"});
    world.add::<Machine>(json!({"metadata": {"name": "m", "namespace": NAMESPACE, "labels": labels}, "spec": {}}));
    world.pass(0);
    let node = world.node();
    assert!(node.is_control_plane() && node.label(keys::ROLE_WORKER).is_none());
    assert_eq!(node.taints()[0].key, keys::ROLE_MASTER);
}

#[test]
fn a_node_names_the_machine_that_claimed_its_host_even_if_that_is_gone() {
    let mut world = World::new(Config::default());
    world.claim();
    world.patch::<BareMetalHost>(NAME, json!({"metadata": {"annotations": {keys::CLAIMED_BY: "m/uid"}}}));
    world.pass(10_000);
    assert_eq!(world.node().annotation(keys::NODE_MACHINE), Some("openshift-machine-api/m"));
}

#[test]
fn a_host_whose_machine_never_comes_joins_as_a_worker() {
    let mut world = World::new(Config::default());
    world.claim();
    world.pass(10_000);
    assert_eq!(world.node().label(keys::ROLE_WORKER), Some(""));
}

#[test]
fn at_rest_only_a_live_kubelet_writes_and_only_its_lease() {
    let mut world = World::joined();
    assert_eq!(world.pass(30_000), ["patch Lease"; 3]);
    assert_eq!(world.find::<Lease>(NAME).unwrap().metadata.owner_references.unwrap()[0].uid, world.node().id());
    world.power_off();
    assert_eq!(world.pass(30_000), ["patch Node"]);
}

#[test]
fn a_foreign_node_and_its_pods_are_never_touched() {
    let mut world = World::new(Config::default());
    world.add::<Node>(json!({"metadata": {"name": NAME}}));
    world.add_pod("a", json!({}));
    assert_eq!(world.pass(60_000), NO_WRITES);
    assert_eq!(world.waits::<BareMetalHost>(), ["Node worker-0 exists and is not fauxmetal's"]);
}

#[test]
fn the_next_tenant_waits_for_the_name() {
    let mut world = World::joined();
    let old = world.node();
    world.install(2);
    assert_eq!(world.pass(5000), ["patch Node"]);
    assert!(world.node().is_unreachable() && world.node().instance() == old.instance());
    assert_eq!(world.waits::<BareMetalHost>(), ["Node worker-0 belongs to another instance"]);
    world.remove::<Node>(NAME);
    world.pass(0);
    assert!(world.node().is_ready() && world.node().instance() != old.instance());
    assert_eq!(world.find::<Lease>(NAME).unwrap().metadata.owner_references.unwrap()[0].uid, world.node().id());
}

#[test]
fn a_deleted_node_returns_only_after_a_boot() {
    let mut world = World::joined();
    world.remove::<Node>(NAME);
    assert_eq!(world.pass(60_000), NO_WRITES);
    world.boot();
    world.pass(300);
    assert!(world.node().is_ready());
}

#[test]
fn a_short_reboot_shows_only_in_the_boot_id() {
    let mut world = World::joined();
    let old = world.node();
    world.boot();
    assert_eq!(world.pass(5000), ["patch Node", "patch BareMetalHost"]);
    let new = world.node();
    assert_ne!(new.boot_id(), old.boot_id());
    assert_eq!((new.id(), new.condition("Ready")), (old.id(), old.condition("Ready")));
}

#[test]
fn the_monitor_counts_from_the_power_off_through_the_boot() {
    let mut world = World::joined();
    world.power_off();
    world.pass(900);
    world.boot();
    assert_eq!(world.pass(99), NO_WRITES);
    world.pass(1);
    assert_eq!([world.condition("Ready"), world.condition("DiskPressure")], ["Unknown NodeStatusUnknown"; 2]);
    world.pass(200);
    assert_eq!(world.condition("Ready"), "True KubeletReady");
    assert_eq!(world.condition("DiskPressure"), "False KubeletHasNoDiskPressure");
}

#[test]
fn ready_is_put_right_and_a_pressure_set_by_hand_lasts_until_the_next_boot() {
    let mut world = World::joined();
    world.set_condition("Ready", "False");
    world.set_condition("DiskPressure", "True");
    world.set_condition("KernelDeadlock", "True");
    world.pass(0);
    assert_eq!(world.condition("Ready"), "True KubeletReady");

    world.inject(FaultType::KubeletDown);
    world.pass(1000);
    assert!(world.node().is_unreachable());
    world.remove::<Fault>("it");
    world.pass(0);
    assert_eq!(world.condition("MemoryPressure"), "False KubeletHasSufficientMemory");
    assert_eq!(world.condition("DiskPressure"), "True ByHand");

    world.boot();
    world.pass(300);
    assert_eq!(world.condition("DiskPressure"), "False KubeletHasNoDiskPressure");
    assert_eq!(world.condition("KernelDeadlock"), "True ByHand");
}

#[test]
fn an_extended_resource_becomes_allocatable() {
    let mut world = World::joined();
    for amount in [json!("4"), Value::Null] {
        world.patch::<Node>(NAME, json!({"status": {"capacity": {"example.com/dongle": amount}}}));
        world.pass(0);
        assert_eq!(json!(world.node().status)["allocatable"]["example.com/dongle"], amount);
    }
}

#[test]
fn a_drained_node_that_is_about_to_be_deleted_is_not_marked() {
    let mut world = World::joined();
    let annotations = json!({keys::INSTANCE: world.node().instance().unwrap().to_string()});
    world.add::<Machine>(json!({
        "metadata": {"name": "m", "namespace": NAMESPACE, "annotations": annotations, "deletionTimestamp": START},
        "spec": {},
        "status": {"conditions": [{"type": "Drained", "status": "True", "lastTransitionTime": START}]},
    }));
    world.change_chassis(|chassis| *chassis = Chassis::default());
    assert_eq!(world.pass(5000), NO_WRITES);
    world.patch::<Node>(NAME, json!({"metadata": {"deletionTimestamp": START}}));
    assert_eq!(world.pass(0), ["patch Node"]);
}

#[test]
fn a_boot_cures_a_kubelet_unless_the_fault_is_persistent() {
    for (type_, ready) in [(FaultType::KubeletDown, "Unknown"), (FaultType::KubeletUnhealthy, "False")] {
        for persistent in [false, true] {
            let mut world = World::joined();
            world.inject(type_);
            world.patch::<Fault>("it", json!({"spec": {"persistent": persistent}}));
            world.pass(1000);
            assert_eq!(world.node().condition("Ready").unwrap().status, ready);
            world.boot();
            world.pass(2000);
            assert_eq!(world.node().condition("Ready").unwrap().status, if persistent { ready } else { "True" });
        }
    }
}

#[test]
fn a_host_that_never_joins_says_why_and_joins_when_the_fault_ends() {
    let mut world = World::new(Config::default());
    world.inject(FaultType::NeverJoins);
    assert_eq!(world.pass(60_000), NO_WRITES);
    assert_eq!(world.waits::<BareMetalHost>(), ["Fault it (never-joins) keeps the kubelet from registering"]);
    world.remove::<Fault>("it");
    world.pass(0);
    assert!(world.node().is_ready());
}
