//! Tests the kubelet's planners on the real engine core, against a store that carries out each request at once.

mod nodes;
mod pods;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use super::{Config, KUBELET, NODE_MONITOR};
use crate::{
    api::{
        BareMetalHost, Fault, FaultSpec, FaultTarget, FaultType, NAMESPACE, TargetKind,
        duration::after,
        identity::{Digest, InstanceId},
        meta::{Meta, whole_seconds},
    },
    controllers::{
        descriptor::{Abilities, Options},
        registry,
    },
    engine::{
        Action, Change, Core, Effect, Input, Kind, Object, ObjectId, Outcome, Output, Planner, RawObject, Snapshot,
        Watch,
    },
    model::power::{Boot, Chassis},
};

const NAME: &str = "worker-0";
/// The tests start between two whole seconds, to exercise the fact that stored times lose their fraction.
const START: Timestamp = Timestamp::constant(1_800_000_000, 900_000_000);

fn watches() -> Vec<Watch> {
    registry::watches(Abilities::ANY_CLUSTER)
}

fn planners(Config { taint, endpoint, runtime }: Config) -> Vec<Planner> {
    let plain = Options::new(Abilities::ANY_CLUSTER);
    let options = Options { taint_nodes: taint, kubelet_endpoint: endpoint, container_runtime: runtime, ..plain };
    [KUBELET, NODE_MONITOR].iter().flat_map(|controller| controller.named_planners(&options)).collect()
}

/// A cluster of one host, with the short emulated delays of `Pace::Fast`.
struct World {
    core: Core,
    config: Config,
    objects: BTreeMap<ObjectId, Value>,
    inputs: Vec<Input>,
    version: u64,
    now: Timestamp,
    writes: Vec<String>,
    events: Vec<String>,
}

impl World {
    /// Makes a world whose host has just been switched on.
    fn new(config: Config) -> Self {
        let inputs = watches().into_iter().map(|watch| Input::Watched(watch.kind, Change::Listed(vec![]))).collect();
        let (objects, writes, events) = Default::default();
        let core = Core::new(&watches(), planners(config));
        let mut world = Self { core, config, objects, inputs, version: 0, now: START, writes, events };
        world.add::<BareMetalHost>(json!({
            "metadata": {"name": NAME, "namespace": NAMESPACE},
            "spec": {"online": true},
            "status": {
                "operationalStatus": "OK", "errorMessage": "", "poweredOn": true,
                "provisioning": {"state": "provisioned", "ID": ""},
                "hardware": {"ramMebibytes": 8192, "cpu": {"count": 4, "arch": "aarch64"}, "nics": [{"ip": "10.64.0.7"}]},
            },
        }));
        world.install(1);
        world
    }

    /// Makes a world whose host has registered a Node that is Ready.
    fn joined() -> Self {
        let mut world = Self::new(Config::default());
        world.pass(1000);
        world
    }

    /// Lets time pass, and gives the writes that were made in it.
    fn pass(&mut self, milliseconds: u64) -> Vec<String> {
        let end = after(self.now, Duration::from_millis(milliseconds));
        for _ in 0..10_000 {
            for output in self.core.step(std::mem::take(&mut self.inputs), self.now) {
                match output {
                    Output::Watch(watch) => panic!("no kubelet asks for {watch:?}"),
                    Output::Request(number, effect) => {
                        let outcome = self.serve(effect);
                        self.inputs.push(Input::Answered(number, outcome));
                    }
                    Output::Event(notice) => {
                        self.events.push(format!("{}: {}", notice.event.reason, notice.event.message))
                    }
                }
            }
            if self.inputs.is_empty() {
                let alarm = self.core.next_alarm().filter(|alarm| *alarm <= end);
                self.now = alarm.unwrap_or(end).max(self.now);
                if alarm.is_none() {
                    return std::mem::take(&mut self.writes);
                }
            }
        }
        panic!("the planners do not come to rest: {:?}", self.writes.last());
    }

    fn serve(&mut self, Effect { target, action, .. }: Effect) -> Outcome {
        let mut object = self.objects.get(&target).cloned().unwrap_or_default();
        let verb = match action {
            Action::Create(created) => {
                object = created;
                "create"
            }
            Action::Patch(_, patch) => {
                json_patch::merge(&mut object, &patch);
                "patch"
            }
            Action::Delete { uid, grace_seconds, .. } => {
                assert_eq!((json!(uid), grace_seconds), (object["metadata"]["uid"].clone(), Some(0)));
                object["metadata"]["deletionGracePeriodSeconds"] = json!(0);
                object["metadata"]["deletionTimestamp"] = json!(whole_seconds(self.now));
                "delete"
            }
            Action::Read { .. } => return Outcome::Object(RawObject::new(&object).unwrap()),
            other => panic!("unexpected: {other}"),
        };
        self.writes.push(format!("{verb} {}", target.kind.name));
        let raw = self.store(target.clone(), object.clone());
        if verb == "delete" && object["metadata"]["finalizers"].is_null() {
            self.remove_id(&target);
        }
        Outcome::Object(raw)
    }

    fn store(&mut self, id: ObjectId, mut object: Value) -> RawObject {
        self.version += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.version.to_string());
        if metadata["uid"].is_null() {
            metadata["uid"] = json!(format!("uid-{:04}", self.version));
            metadata["creationTimestamp"] = json!(whole_seconds(self.now));
        }
        let raw = RawObject::new(&object).unwrap();
        self.inputs.push(Input::Watched(id.kind.clone(), Change::Applied(raw.clone())));
        self.objects.insert(id, object);
        raw
    }

    fn put<K: Object>(&mut self, object: &K) {
        self.store(ObjectId::of(object), json!(object));
    }

    fn add<K: Object>(&mut self, object: Value) {
        self.put(&serde_json::from_value::<K>(object).unwrap());
    }

    fn find<K: Object>(&self, name: &str) -> Option<K> {
        let (_, object) = self.objects.iter().find(|(id, _)| id.kind.is::<K>() && id.key.name == name)?;
        Some(serde_json::from_value(object.clone()).unwrap())
    }

    /// Applies a merge patch, as a user would.
    fn patch<K: Object>(&mut self, name: &str, patch: Value) {
        let mut object = json!(self.find::<K>(name).unwrap());
        json_patch::merge(&mut object, &patch);
        self.add::<K>(object);
    }

    fn remove<K: Object>(&mut self, name: &str) {
        self.remove_id(&ObjectId::of(&self.find::<K>(name).unwrap()));
    }

    fn remove_id(&mut self, id: &ObjectId) {
        let last = self.store(id.clone(), self.objects[id].clone());
        self.objects.remove(id);
        self.inputs.push(Input::Watched(id.kind.clone(), Change::Deleted(last)));
    }

    fn node(&self) -> Node {
        self.find(NAME).unwrap()
    }

    fn pod(&self, name: &str) -> Pod {
        self.find(name).unwrap()
    }

    /// Every reason to wait that is given for objects of a kind.
    fn waits<K: Object>(&self) -> Vec<String> {
        let lists = watches().into_iter().map(|watch| {
            let objects = self.objects.iter().filter(|(id, _)| id.kind == watch.kind);
            (watch.kind.clone(), objects.map(|(_, object)| RawObject::new(object).unwrap()).collect())
        });
        let snapshot = Snapshot::of(&watches(), lists);
        let waits = planners(self.config).into_iter().flat_map(|planner| snapshot.view(self.now).waits(&planner));
        waits.filter(|(id, _)| id.kind == Kind::of::<K>()).map(|(_, reason)| reason.message).collect()
    }

    fn change_chassis(&mut self, change: impl FnOnce(&mut Chassis)) {
        let mut host: BareMetalHost = self.find(NAME).unwrap();
        let mut chassis = Chassis { since: self.now, ..Chassis::of(&host) };
        change(&mut chassis);
        chassis.write(host.status.as_mut().unwrap());
        self.put(&host);
    }

    fn install(&mut self, instance: u128) {
        self.patch::<BareMetalHost>(NAME, json!({"status": {"operationHistory": {"provision": {"start": self.now}}}}));
        self.change_chassis(|chassis| chassis.instance = Some(InstanceId(Digest::of(&[&instance]))));
        self.boot();
    }

    fn boot(&mut self) {
        let id = Digest::of(&[&self.version]).uuid();
        self.change_chassis(|chassis| chassis.boot = Some(Boot { id, registered: false }));
    }

    fn power_off(&mut self) {
        self.change_chassis(|chassis| chassis.boot = None);
    }

    /// Adds a Fault named `it`.
    fn inject(&mut self, type_: FaultType) {
        let fault = Fault::new("it", FaultSpec::new(type_, FaultTarget::new(TargetKind::Host, NAME)));
        self.put(&fault);
        self.patch::<Fault>(fault.short_name(), json!({"status": {"since": self.now, "inForce": true}}));
    }
}

const NO_WRITES: [&str; 0] = [];
