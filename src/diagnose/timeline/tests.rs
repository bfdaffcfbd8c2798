//! Tests the steps that the chart shows for a Machine, on journals whose times are made up.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Chart;
use crate::{
    api::{HostState, NAMESPACE, Phase},
    diagnose::journal::{
        Entry, JournalRecord, Journaled, Observation,
        digest::{Fault, Host, Machine, MachineSet, Node},
        history::History,
    },
};

/// A history that a test builds up. An object's UID is its name, and each line has the next resourceVersion.
#[derive(Default)]
struct Script {
    history: History,
    version: u64,
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl Script {
    /// The Machine `m` of the set `workers`, running on the host and Node `h`.
    fn running() -> Self {
        let mut script = Self::default();
        script.start(0).put(0, "workers", MachineSet::default()).put(0, "m", machine()).put(0, "h", node("True"));
        script
    }

    fn line(&mut self, second: i64, entry: Entry) -> &mut Self {
        self.history.apply(time(second), entry);
        self
    }

    fn start(&mut self, second: i64) -> &mut Self {
        self.line(second, Entry::Emulator { started: String::new(), resumed: false })
    }

    fn record<D>(&mut self, name: &str, state: D) -> JournalRecord<D> {
        self.version += 1;
        let (namespace, resource_version) = (NAMESPACE.into(), self.version);
        JournalRecord { namespace, name: name.into(), uid: name.into(), resource_version, state }
    }

    fn put<D: Journaled>(&mut self, second: i64, name: &str, state: D) -> &mut Self {
        let record = self.record(name, state);
        self.line(second, D::entry(Observation::Changed(record)))
    }

    fn remove<D: Journaled>(&mut self, second: i64, name: &str, state: D) -> &mut Self {
        let record = self.record(name, state);
        self.line(second, D::entry(Observation::Deleted(record)))
    }

    /// The steps of the last episode (such as an outage or the deletion) of the Machine `m`.
    fn steps(&self) -> Value {
        let chart = json!(Chart::of(&self.history, None).unwrap());
        let lane = chart["lanes"].as_array().unwrap().iter().find(|lane| lane["name"] == "m").unwrap();
        lane["episodes"].as_array().unwrap().last().unwrap()["steps"].clone()
    }
}

fn machine() -> Machine {
    let (owner, host) = (Some("workers".into()), Some(format!("{NAMESPACE}/h")));
    Machine { phase: Some(Phase::Running), owner, host, instance: Some("i".into()), ..Machine::default() }
}

fn deleting() -> Machine {
    Machine { deleted_at: Some(time(0)), ..machine() }
}

fn blocked(code: &str, message: &str) -> Machine {
    Machine { blocked_by: Some(code.into()), blocked: Some(message.into()), ..deleting() }
}

fn node(ready: &str) -> Node {
    Node { ready: Some(ready.into()), instance: Some("i".into()), ..Node::default() }
}

fn cause(note: &str, seconds: u64, is_forced: bool) -> Value {
    json!({"note": note, "length": {"milliseconds": seconds * 1000}, "isForced": is_forced})
}

#[test]
fn a_cause_lasts_as_long_as_all_of_its_messages_together() {
    let mut script = Script::running();
    script.put(10, "m", deleting()).put(10, "h", Node { cordoned: true, ..node("True") });
    script.put(11, "m", blocked("DisruptionBudget", "1 healthy")).put(
        21,
        "m",
        blocked("DisruptionBudget", "2 healthy"),
    );
    script.put(26, "m", blocked("PodStopping", "stopping"));
    script.put(38, "m", Machine { forced: Some("it did not stop".into()), ..deleting() });
    script.put(39, "m", Machine { forced: Some("it did not stop".into()), drained: true, ..deleting() });
    let draining = &script.steps()[1];
    let causes = json!([cause("blocked: 1 healthy", 15, false), cause("forced: it did not stop", 12, true)]);
    assert_eq!((&draining["name"], &draining["causes"]), (&json!("draining"), &causes));
}

#[test]
fn the_last_tenants_states_are_not_counted() {
    let host = |tenant: &str, state| Host { state, consumer: Some(format!("{NAMESPACE}/{tenant}")), ..Host::default() };
    let provisioning = Machine { phase: Some(Phase::Provisioning), ..machine() };
    let mut script = Script::default();
    script.start(0).put(0, "m", Machine { host: None, instance: None, ..provisioning.clone() });
    script.put(1, "h", host("predecessor", HostState::Provisioned));
    script.put(2, "h", host("m", HostState::Provisioning)).put(2, "m", provisioning);
    script.put(12, "h", host("m", HostState::Provisioned));
    let step = &script.steps()[1];
    assert_eq!((&step["name"], &step["length"]), (&json!("provisioning"), &json!({"milliseconds": 10_000})));
}

#[test]
fn an_outage_outlasts_its_node_and_names_only_the_faults_that_can_cause_it() {
    let fault = |effect: &str| Fault { effect: effect.into(), target: "machineset/workers".into(), in_force: true };
    let mut script = Script::running();
    script.put(1, "a", fault("attach-error")).put(1, "k", fault("kubelet-down"));
    script.put(2, "h", node("Unknown")).remove(5, "h", node("Unknown"));
    assert_eq!(script.steps()[0]["causes"], json!([cause("kubelet-down on machineset/workers", 3, false)]));
    assert_eq!((&script.steps()[1]["name"], &script.steps()[1]["until"]), (&json!("Node gone"), &Value::Null));
    script.put(9, "its successor", node("True"));
    assert_eq!(script.steps()[1]["length"], json!({"milliseconds": 4000}));
}

#[test]
fn a_stop_is_marked_and_not_counted() {
    let mut script = Script::running();
    script.put(10, "m", blocked("PreDrainHook", "a hook")).line(13, Entry::Stopped);
    assert_eq!(script.steps()[0]["length"], json!({"milliseconds": 3000}));

    script.start(73).put(75, "workers", MachineSet { replicas: 1, ..MachineSet::default() }).start(80);
    let (step, length) = (&script.steps()[0], json!({"milliseconds": 5000, "growingSince": time(80)}));
    assert_eq!((&step["length"], &step["causes"][0]["length"]), (&length, &length));
    let pauses = json!([
        {"after": 3000, "kind": "stopped", "length": {"milliseconds": 60_000}},
        {"after": 5000, "kind": "unrecorded", "length": {"milliseconds": 5000}},
    ]);
    assert_eq!(step["pauses"], pauses);
}
