//! Simulates the API server in memory, faithfully wherever the planners could tell the difference.
//!
//! It accepts whatever upstream's CRDs accept. So a write that breaks a guarantee reaches the simulation's invariant
//! checks, and is not stopped first by a CEL validation rule.

pub mod denial;
mod eviction;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use self::denial::Denials;
use super::history::{Actor, Stored, Write, WriteHistory};
use crate::{
    api::meta::whole_seconds,
    engine::{Action, Effect, Kind, ObjectId, Outcome, Part, RawObject, Refusal, Verb},
};

const DEFAULT_GRACE_SECONDS: i64 = 30;

#[derive(Default)]
pub struct ApiServer {
    pub history: WriteHistory,
    pub denials: Denials,
}

/// The context that is common to all writes made for one request.
#[derive(Clone, Copy)]
struct Request<'a> {
    target: &'a ObjectId,
    actor: &'a Actor,
    now: Timestamp,
}

impl ApiServer {
    pub fn serve(&mut self, effect: &Effect, actor: &Actor, now: Timestamp) -> Outcome {
        let target = &effect.target;
        let request = Request { target, actor, now };
        let stored = self.history.present().stored(&target.kind, &target.key).cloned();
        let verb = effect.action.verb();
        // As on the real server, admission comes after the object is looked up, so a missing object is not denied.
        if matches!(actor, Actor::Emulator { .. })
            && (stored.is_some() || verb == Verb::Create)
            && self.denials.refuse(verb, target, now)
        {
            return Outcome::Refused(Refusal(format!("{target} is forbidden by a policy")));
        }
        match (&effect.action, stored) {
            (Action::List { fields, .. }, _) => {
                let namespace = Some(target.key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
                let objects = self.list(&target.kind, namespace, fields);
                Outcome::Listed { objects, version: self.history.version() }
            }
            (Action::Discover { .. }, _) => {
                let plural = format!("{}s", target.kind.name.to_lowercase());
                Outcome::Discovered(Kind { plural: plural.into(), ..target.kind.clone() })
            }
            (Action::Create(object) | Action::CreateAs { object, .. }, None) => self.create(request, object),
            (Action::Create(_) | Action::CreateAs { .. }, Some(_)) => Outcome::Conflict,
            (Action::Apply { .. }, _) => Outcome::Refused(Refusal("server-side apply is not simulated".into())),
            (_, None) => Outcome::NotFound,
            (Action::Read { .. } | Action::DryRun(_), Some(old)) => Outcome::Object(old.raw.clone()),
            (Action::Patch(part, patch), Some(old)) => self.patch(request, &old, *part, patch),
            (Action::Delete { uid, .. } | Action::Evict { uid, .. }, Some(old))
                if old.meta.uid.as_ref() != Some(uid) =>
            {
                Outcome::Conflict
            }
            (Action::Delete { version, .. }, Some(old))
                if version.is_some() && *version != old.meta.resource_version =>
            {
                Outcome::Conflict
            }
            (Action::Delete { grace_seconds, .. }, Some(old)) => {
                self.delete(request, Verb::Delete, &old, *grace_seconds)
            }
            (Action::Evict { grace_seconds, .. }, Some(old)) => self.evict(request, &old, *grace_seconds),
        }
    }

    /// Lists a kind's objects. `fields` is empty, or a selector with one term, such as `spec.nodeName=worker-0`.
    pub fn list(&self, kind: &Kind, namespace: Option<&str>, fields: &str) -> Vec<RawObject> {
        let term = fields.split_once('=');
        let is_selected = |json: &Value| {
            term.is_none_or(|(path, value)| path.split('.').fold(json, |json, field| &json[field]) == value)
        };
        let all = self.history.present().all_stored(kind);
        all.filter(|(key, stored)| namespace.is_none_or(|only| key.namespace == only) && is_selected(&stored.json))
            .map(|(_, stored)| stored.raw.clone())
            .collect()
    }

    fn create(&mut self, request: Request, object: &Value) -> Outcome {
        let mut new = json!({});
        json_patch::merge(&mut new, object);
        // As on the real server, a create drops the object's status, unless the object is a Node.
        if !request.target.kind.is::<Node>() {
            copy_field("status", &Value::Null, &mut new);
        }
        if request.target.kind.is::<Pod>() {
            new["status"] = json!({"phase": "Pending"});
        }
        let metadata = &mut new["metadata"];
        metadata["uid"] = json!(format!("uid-{:06}", self.history.version() + 1));
        metadata["creationTimestamp"] = json!(whole_seconds(request.now));
        metadata["generation"] = json!(1);
        drop_empty_metadata(&mut new);
        Outcome::Object(self.store(request, Verb::Create, None, new))
    }

    fn patch(&mut self, request: Request, old: &Rc<Stored>, part: Part, patch: &Value) -> Outcome {
        let expected = patch["metadata"]["resourceVersion"].as_str();
        if expected.is_some() && expected != old.meta.resource_version.as_deref() {
            return Outcome::Conflict;
        }
        let mut new = old.json.clone();
        json_patch::merge(&mut new, patch);
        let ignored: &[&str] = match part {
            Part::Main => &["status"],
            Part::Status => &["metadata", "spec"],
        };
        for field in ignored {
            copy_field(field, &old.json, &mut new);
        }
        copy_field("resourceVersion", &old.json["metadata"], &mut new["metadata"]);
        drop_empty_metadata(&mut new);
        if new == old.json {
            return Outcome::Object(old.raw.clone());
        }

        let finalizers = new["metadata"]["finalizers"].as_array().map_or(&[][..], Vec::as_slice);
        let is_new = |finalizer: &Value| !old.meta.finalizers.iter().flatten().any(|held| finalizer == held);
        if old.meta.deletion_timestamp.is_some() && finalizers.iter().any(is_new) {
            return Outcome::Refused(Refusal("no new finalizers can be added if the object is being deleted".into()));
        }
        if old.meta.deletion_grace_period_seconds == Some(0) && finalizers.is_empty() {
            self.record(request, Verb::Patch, Some(old), None);
            // Removing the last finalizer has deleted the object. As on the real server, the reply still has the
            // resourceVersion from before this write.
            return Outcome::Object(RawObject::new(&new).unwrap());
        }
        if new["spec"] != old.json["spec"] {
            new["metadata"]["generation"] = next_generation(&old.meta);
        }
        let verb = if part == Part::Main { Verb::Patch } else { Verb::PatchStatus };
        Outcome::Object(self.store(request, verb, Some(old), new))
    }

    fn delete(&mut self, request: Request, verb: Verb, old: &Rc<Stored>, grace_seconds: Option<u32>) -> Outcome {
        let is_pod = request.target.kind.is::<Pod>();
        let is_running = is_pod && !matches!(old.json["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let own_grace = old.json["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(DEFAULT_GRACE_SECONDS);
        let grace = if is_running { grace_seconds.map_or(own_grace, i64::from) } else { 0 };
        // A repeated delete can only shorten the grace period, which still counts from the first delete.
        let start = match old.meta.deletion_timestamp.as_ref().zip(old.meta.deletion_grace_period_seconds) {
            Some((_, 0)) if old.meta.finalizers.is_none() => request.now,
            Some((_, granted)) if granted <= grace => return Outcome::Object(old.raw.clone()),
            Some((end, granted)) => end.0 - SignedDuration::from_secs(granted),
            None => request.now,
        };
        let mut new = old.json.clone();
        let metadata = &mut new["metadata"];
        metadata["deletionTimestamp"] = json!(whole_seconds(request.now.max(start + SignedDuration::from_secs(grace))));
        metadata["deletionGracePeriodSeconds"] = json!(grace);
        metadata["generation"] = next_generation(&old.meta);
        // The real server first marks a pod as deleted and then removes it. If the client has disconnected, the server
        // stops after the first step.
        let is_cut_off = is_pod && matches!(request.actor, Actor::Emulator { is_abandoned: true, .. });
        if grace > 0 || old.meta.finalizers.is_some() || is_cut_off {
            return Outcome::Object(self.store(request, verb, Some(old), new));
        }
        self.record(request, verb, Some(old), None);
        if is_pod { Outcome::Object(at_version(new, self.history.version()).raw.clone()) } else { Outcome::Accepted }
    }

    fn evict(&mut self, request: Request, pod: &Rc<Stored>, grace_seconds: Option<u32>) -> Outcome {
        let cluster = self.history.present();
        match eviction::admit(cluster, cluster.get(&request.target.key).unwrap()) {
            Ok(budget_update) => {
                if let Some(update) = budget_update {
                    self.serve(&update, &Actor::Kubernetes, request.now);
                }
                self.delete(request, Verb::Evict, pod, grace_seconds);
                Outcome::Accepted
            }
            Err(refusal) => refusal,
        }
    }

    fn store(&mut self, request: Request, verb: Verb, old: Option<&Rc<Stored>>, new: Value) -> RawObject {
        let new = at_version(new, self.history.version() + 1);
        let reply = new.raw.clone();
        self.record(request, verb, old, Some(new));
        reply
    }

    fn record(&mut self, request: Request, verb: Verb, old: Option<&Rc<Stored>>, after: Option<Rc<Stored>>) {
        let Request { target, actor, now } = request;
        let version = self.history.version() + 1;
        self.history.push(Write {
            version,
            at: now,
            actor: actor.clone(),
            verb,
            id: target.clone(),
            before: old.cloned(),
            after,
        });
    }
}

pub fn at_version(mut object: Value, version: u64) -> Rc<Stored> {
    object["metadata"]["resourceVersion"] = json!(version.to_string());
    Stored::new(object)
}

fn next_generation(meta: &ObjectMeta) -> Value {
    json!(meta.generation.unwrap_or_default() + 1)
}

fn copy_field(field: &str, from: &Value, to: &mut Value) {
    match from.get(field) {
        Some(value) => to[field] = value.clone(),
        None => drop(to.as_object_mut().unwrap().remove(field)),
    }
}

/// Removes empty lists and maps from the metadata, as Go's serialization does.
fn drop_empty_metadata(object: &mut Value) {
    object["metadata"].as_object_mut().unwrap().retain(|_, value| *value != json!([]) && *value != json!({}));
}
