//! Tests the host's planners against a cluster of one host, in which every write succeeds at once.

mod annotations;
mod credentials;
mod errors;
mod faults;
mod hardware_data;
mod transitions;
mod unmanaged;

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{
        BareMetalHostStatus, Fault, FaultSpec, FaultStatus, FaultTarget, FaultType, HostErrorType,
        HostState::{self, *},
        MAX_MACHINES, Machine, NAMESPACE, OperationalStatus, TargetKind,
        meta::ObjectKey,
    },
    controllers::hardware::{self, Command, Progress},
    engine::{Effect, Snapshot},
    model::{
        Settings,
        power::Chassis,
        settings::{Pace, Step},
    },
};

const SECOND: Duration = Duration::from_secs(1);

struct World {
    cluster: Snapshot,
    now: Timestamp,
    /// The host under test, or `None` once it has been deleted.
    host: Option<BareMetalHost>,
    version: u64,
    /// The host's provisioning state after each write that the last call of `run` made.
    writes: Vec<HostState>,
    events: Vec<&'static str>,
    waiting: Option<Wait>,
}

fn object<K: serde::de::DeserializeOwned>(name: &str, mut body: Value) -> K {
    json_patch::merge(&mut body, &json!({"metadata": {"name": name, "namespace": NAMESPACE, "uid": name}}));
    serde_json::from_value(body).unwrap()
}

fn secret(version: &str) -> Secret {
    object("bmc", json!({"metadata": {"resourceVersion": version}, "data": {"username": "YQ==", "password": "Yg=="}}))
}

fn new_host(name: &str) -> BareMetalHost {
    object(name, json!({"spec": {"online": false, "bmc": {"address": "192.0.2.1", "credentialsName": "bmc"}}}))
}

fn image(url: &str) -> Value {
    json!({"spec": {"online": true, "image": {"url": format!("http://images.example/{url}"), "checksum": "abc"}}})
}

fn withdrawn() -> Value {
    json!({"spec": {"online": false, "image": null}})
}

fn annotated(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": "2000-01-01T00:00:00Z"}})
}

impl World {
    /// A host that no planner has seen yet.
    fn new() -> Self {
        let (cluster, writes, events) = Default::default();
        let now = Timestamp::from_second(1_000).unwrap();
        let mut world = Self { cluster, now, host: None, version: 0, writes, events, waiting: None };
        world.cluster.put(secret("1"));
        world.slow(&[]).store(new_host("h"));
        world
    }

    fn available() -> Self {
        let mut world = Self::new();
        world.run();
        world
    }

    fn provisioned() -> Self {
        let mut world = Self::available();
        world.edit(image("a"));
        world
    }

    fn externally_provisioned() -> Self {
        let mut world = Self::new();
        world.edit(json!({"spec": {"online": true, "externallyProvisioned": true}}));
        world
    }

    /// Sets the emulated delay of these operations and of a retry to a second, and all other delays to zero.
    fn slow(&mut self, steps: &[Step]) -> &mut Self {
        let delays = steps.iter().chain([&Step::Retry]).map(|step| (*step, SECOND)).collect();
        self.cluster.put(Settings { pace: Pace::Instant, delays, ..Settings::default() }.to_config_map());
        self
    }

    fn store(&mut self, mut host: BareMetalHost) {
        self.version += 1;
        host.metadata.resource_version = Some(self.version.to_string());
        self.cluster.put(host.clone());
        if host.is_deleting() && !admission::is_admitted(&host) {
            self.cluster.remove(&host);
            self.host = None;
        } else {
            self.host = Some(host);
        }
    }

    fn apply(&mut self, effect: &Effect) {
        self.store(effect.applied_to(self.host()));
        self.events.extend(effect.events.iter().map(|event| event.reason));
        self.writes.extend(self.host.as_ref().map(BareMetalHost::state));
    }

    /// Plans until nothing is left to write, and gives the states that were entered.
    fn run(&mut self) -> Vec<HostState> {
        let before = self.host().state();
        (self.writes, self.events) = Default::default();
        while let Some(host) = &self.host {
            let view = self.cluster.view(self.now);
            let plan = plan(&view, host).and_all(admission::plan(&view).effects);
            self.events.extend(plan.events.iter().map(|event| event.reason));
            self.waiting = plan.waiting;
            let Some(effect) = plan.effects.first() else { break };
            self.apply(effect);
            self.now += Duration::from_millis(1);
            assert!(self.writes.len() < 100, "a hot loop: {:?}", self.writes);
        }
        [before].into_iter().chain(self.writes.clone()).dedup().skip(1).collect()
    }

    /// Applies a merge patch as a user would, and runs the planners.
    fn edit(&mut self, patch: Value) -> Vec<HostState> {
        let mut host = serde_json::to_value(self.host()).unwrap();
        json_patch::merge(&mut host, &patch);
        self.store(serde_json::from_value(host).unwrap());
        self.run()
    }

    fn after(&mut self, wait: Duration) -> Vec<HostState> {
        self.now += wait;
        self.run()
    }

    fn inject_on(&mut self, type_: FaultType, kind: TargetKind, name: &str) -> Fault {
        let mut fault = Fault::new("f", FaultSpec::new(type_, FaultTarget::new(kind, name)));
        fault.status = Some(FaultStatus { since: Some(self.now), in_force: true });
        self.cluster.put(fault.clone());
        self.now += Duration::from_millis(1);
        fault
    }

    fn inject(&mut self, type_: FaultType) -> Fault {
        self.inject_on(type_, TargetKind::Host, "h")
    }

    fn clear(&mut self, fault: &Fault) -> Vec<HostState> {
        self.cluster.remove(fault);
        self.run()
    }

    /// Makes Machine `m` of set `s` the host's consumer. The Machine is being deleted.
    fn claim_by_departing_machine(&mut self) {
        let owner = json!({"apiVersion": "v", "kind": "MachineSet", "name": "s", "uid": "s", "controller": true});
        let metadata = json!({"ownerReferences": [owner], "deletionTimestamp": "2000-01-01T00:00:00Z"});
        self.cluster.put(object::<Machine>("m", json!({"metadata": metadata, "spec": {}})));
        self.edit(json!({"spec": {"consumerRef": BareMetalHost::consumer_ref_to(&ObjectKey::new(NAMESPACE, "m"))}}));
    }

    fn host(&self) -> &BareMetalHost {
        self.host.as_ref().expect("the host is gone")
    }

    fn status(&self) -> &BareMetalHostStatus {
        self.host().status.as_ref().unwrap()
    }

    fn chassis(&self) -> Chassis {
        Chassis::of(self.host())
    }

    fn error(&self) -> (Option<HostErrorType>, u32) {
        (self.status().error_type, self.status().error_count)
    }
}
