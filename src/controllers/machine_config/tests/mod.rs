//! Tests the planners against a store that carries out each request at once. It has no hosts, so nothing reboots.

mod kubelet_configs;
mod pools;
mod profiles;
mod rendering;
mod updates;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, NodeSystemInfo},
    node::v1::RuntimeClass,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{base, pool, pool_settings, profile, render, update};
use crate::{
    api::{
        KubeletConfig, MachineConfig, MachineConfigPool, MachineConfigSpec, PerformanceProfile, Tuned,
        identity::{Digest, InstanceId},
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Action, Effect, Object, Plan, Snapshot, View},
    model::ignition,
};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

struct World(Snapshot);

impl World {
    /// Makes a world with the built-in pools, already rendered.
    fn new() -> Self {
        let mut world = Self(Snapshot::default());
        for name in ["master", "worker"] {
            base::configs(name).into_iter().for_each(|config| world.put(config));
            world.put(base::pool(name));
        }
        world.settle();
        world
    }

    fn view(&self) -> View<'_> {
        self.0.view(NOW)
    }

    fn put<K: Object>(&mut self, mut object: K) {
        object.meta_mut().uid = Some(format!("{} {}", K::kind(&()), object.short_name()));
        self.0.put(object);
    }

    fn add<K: Object>(&mut self, object: Value) {
        self.put(serde_json::from_value::<K>(object).unwrap());
    }

    fn find<K: Object>(&self, name: &str) -> Option<K> {
        self.view().all::<K>().into_iter().find(|object| object.short_name() == name).cloned()
    }

    #[track_caller]
    fn get<K: Object>(&self, name: &str) -> K {
        self.find(name).unwrap()
    }

    /// Applies a merge patch, as a user would.
    fn patch<K: Object>(&mut self, name: &str, patch: Value) {
        let mut object = json!(self.get::<K>(name));
        json_patch::merge(&mut object, &patch);
        self.add::<K>(object);
    }

    fn remove<K: Object>(&mut self, name: &str) {
        if let Some(object) = self.find::<K>(name) {
            self.0.remove(&object);
        }
    }

    fn delete<K: Object>(&mut self, name: &str) {
        self.patch::<K>(name, json!({"metadata": {"deletionTimestamp": NOW}}));
        self.collect::<K>(name);
    }

    fn collect<K: Object>(&mut self, name: &str) {
        if self.find::<K>(name).is_some_and(|object| object.is_deleting() && object.finalizers().is_empty()) {
            self.remove::<K>(name);
        }
    }

    fn serve<K: Object>(&mut self, effect: &Effect) {
        let ObjectKey { name, .. } = &effect.target.key;
        match &effect.action {
            _ if !effect.target.kind.is::<K>() => {}
            Action::Create(object) => self.add::<K>(object.clone()),
            Action::Patch(_, patch) => {
                self.patch::<K>(name, patch.clone());
                self.collect::<K>(name);
            }
            _ => self.delete::<K>(name),
        }
    }

    /// Runs every planner except the one that updates Nodes, until no planner writes.
    fn settle(&mut self) {
        self.run(|_| Vec::new());
    }

    fn settle_with_updates(&mut self) {
        self.run(|view| each(view, update::plan));
    }

    fn run(&mut self, last: fn(&View) -> Vec<Effect>) {
        let planners: [fn(&View) -> Vec<Effect>; 9] = [
            |view| each(view, profile::plan),
            |view| profile::boot_arguments::plan(view).effects,
            |view| pool_settings::suffix::assign::<KubeletConfig>(view).effects,
            |view| each(view, pool_settings::plan::<KubeletConfig>),
            |view| each(view, render::plan),
            |view| each(view, pool::status::plan),
            |view| each(view, pool::rollout::plan),
            |view| pool::taint::lift_needless(view).effects,
            last,
        ];
        for _ in 0..200 {
            let mut is_quiet = true;
            for plan in planners {
                let effects = plan(&self.view());
                is_quiet &= effects.is_empty();
                for effect in effects.iter().unique_by(|effect| &effect.target) {
                    self.serve::<Node>(effect);
                    self.serve::<MachineConfig>(effect);
                    self.serve::<MachineConfigPool>(effect);
                    self.serve::<KubeletConfig>(effect);
                    self.serve::<PerformanceProfile>(effect);
                    self.serve::<Tuned>(effect);
                    self.serve::<RuntimeClass>(effect);
                }
            }
            if is_quiet {
                return;
            }
        }
        panic!("the planners do not come to rest");
    }

    /// Adds a Node with these roles. If a pool selects the Node, the Node is annotated with that pool's config.
    fn node(&mut self, name: &str, roles: &[&str]) {
        let machine_id = InstanceId(Digest::of(&[&name])).to_string();
        let info = NodeSystemInfo { machine_id, architecture: "amd64".into(), ..NodeSystemInfo::default() };
        self.add::<Node>(json!({
            "metadata": {"name": name, "labels": {keys::BACKEND: "stub"}},
            "status": {"nodeInfo": info, "conditions": [{"type": "Ready", "status": "True"}], "capacity": {"cpu": "16"}},
        }));
        roles.iter().for_each(|role| self.set_role(name, role, true));
        let adoption = update::plan(&self.view(), &self.get(name)).effects;
        adoption.iter().for_each(|effect| self.serve::<Node>(effect));
    }

    fn set_role(&mut self, node: &str, role: &str, has_it: bool) {
        self.patch::<Node>(node, json!({"metadata": {"labels": {role_key(role): has_it.then_some("")}}}));
    }

    fn custom_pool(&mut self, name: &str) {
        let roles = json!({"key": keys::CONFIG_ROLE, "operator": "In", "values": [name, "worker"]});
        self.add::<MachineConfigPool>(json!({
            "metadata": {"name": name, "labels": {keys::CONFIG_ROLE: name}},
            "spec": {"nodeSelector": {"matchLabels": {role_key(name): ""}}, "machineConfigSelector": {"matchExpressions": [roles]}},
        }));
    }

    fn config(&mut self, name: &str, role: &str, spec: Value) {
        self.add::<MachineConfig>(
            json!({"metadata": {"name": name, "labels": {keys::CONFIG_ROLE: role}}, "spec": spec}),
        );
    }

    fn pool(&self, name: &str) -> MachineConfigPool {
        self.get(name)
    }

    fn rendered(&self, pool: &str) -> MachineConfigSpec {
        self.get::<MachineConfig>(self.pool(pool).target().unwrap()).spec
    }

    /// Returns the message of a pool's condition, or `None` unless the condition's status is `True`.
    fn says(&self, pool: &str, type_: &str) -> Option<String> {
        self.pool(pool).condition(type_).filter(|condition| condition.is_true())?.message.clone()
    }
}

fn each<K: Object, W>(view: &View, plan: fn(&View, &K) -> Plan<W>) -> Vec<Effect> {
    view.all().into_iter().flat_map(|object| plan(view, object).effects).collect()
}

fn role_key(role: &str) -> String {
    format!("node-role.kubernetes.io/{role}")
}

/// The spec of a MachineConfig with these Ignition sections.
fn sections(mut config: Value) -> Value {
    config["ignition"] = json!({"version": "3.4.0"});
    json!({"config": config})
}

fn file(path: &str, text: &str) -> Value {
    json!({"config": ignition::build("3.2.0", &[(path, text.to_owned())], &[])})
}
