//! Makes a reason for each lifecycle hook or finalizer. The reason says who added the hook or finalizer, and offers a
//! command that removes just that entry.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::risks::QUORUM;
use crate::{
    api::{LifecycleHook, Machine, meta::Meta},
    engine::{Object, ObjectId},
    model::{
        etcd::HOOK_NAME,
        reason::{Code, Reason, Remedy},
    },
};

pub fn pre_drain_hooks(machine: &Machine) -> Vec<Reason> {
    hooks(machine, Code::PreDrainHook, ("preDrain", &machine.spec.lifecycle_hooks.pre_drain), "the drain")
}

pub fn pre_terminate_hooks(machine: &Machine) -> Vec<Reason> {
    hooks(
        machine,
        Code::PreTerminateHook,
        ("preTerminate", &machine.spec.lifecycle_hooks.pre_terminate),
        "the instance",
    )
}

/// Returns a reason for each hook, the last hook first. Each reason suggests a command that removes its hook by index.
/// A removal shifts the later hooks, so the commands work only in this order.
fn hooks(machine: &Machine, code: Code, (list, hooks): (&str, &[LifecycleHook]), held: &str) -> Vec<Reason> {
    let reason = |(place, hook @ LifecycleHook { name, owner }): (usize, &LifecycleHook)| {
        let placed = placed_by(
            machine,
            &["f:spec", "f:lifecycleHooks", &format!("f:{list}"), &format!("k:{}", json!({"name": name}))],
        );
        let risk = if name == HOOK_NAME { QUORUM } else { "whatever its owner has yet to do" };
        let remove = Remedy::RemoveEntry {
            object: ObjectId::of(machine),
            path: format!("/spec/lifecycleHooks/{list}/{place}"),
            entry: json!(hook),
        };
        Reason::new(code, format!("{list} hook {name} (owner {owner}) holds {held}{placed}"))
            .with_remedy(remove.risking(risk))
    };
    hooks.iter().enumerate().rev().map(reason).collect()
}

/// A reason for each of an object's finalizers that is among `names`, the last one first.
pub fn finalizers<K: Object>(object: &K, code: Code, names: &[String]) -> Vec<Reason> {
    let id = ObjectId::of(object);
    let (held, named) = match &id.kind {
        kind if kind.is::<Machine>() => ("the Machine".to_owned(), None),
        kind if kind.is::<Pod>() => (format!("pod {}", object.key()), Some(id.clone())),
        kind => (format!("{} {}", kind.name, object.short_name()), Some(id.clone())),
    };
    let reason = |(place, name): (usize, &String)| {
        let placed = placed_by(object, &["f:metadata", "f:finalizers", &format!("v:{}", json!(name))]);
        let remove = Remedy::RemoveEntry {
            object: id.clone(),
            path: format!("/metadata/finalizers/{place}"),
            entry: json!(name),
        };
        Reason::new(code, format!("{held} is held by finalizer {name}{placed}"))
            .naming(named.clone())
            .with_remedy(remove.risking("leaving behind what its owner would clean up"))
    };
    object.finalizers().iter().enumerate().rev().filter(|(_, name)| names.contains(name)).map(reason).collect()
}

/// Returns ", placed by" and the name of the field's manager, or an empty string if `managedFields` names no manager.
fn placed_by(object: &impl Object, field: &[&str]) -> String {
    let has_it = |fields: &Value| field.iter().try_fold(fields, |fields, name| fields.get(name)).is_some();
    let mut entries =
        object.managed_fields().iter().filter(|entry| entry.fields_v1.as_ref().is_some_and(|it| has_it(&it.0)));
    entries.find_map(|entry| entry.manager.as_ref()).map(|manager| format!(", placed by {manager}")).unwrap_or_default()
}
