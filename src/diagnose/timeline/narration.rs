//! Puts the difference between two recorded states of an object into words.

use itertools::Itertools;

use crate::{
    api::meta::ObjectKey,
    diagnose::journal::{
        digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
        history::State,
    },
};

pub trait Narrated: Digest + Default {
    /// The word for an object's first appearance. It is empty if the timeline should not mention that appearance.
    const FIRST_SEEN: &str;

    /// The object's phase or state, whose duration the timeline shows. It is empty if the object has none.
    fn label(&self) -> String;

    /// One entry for each aspect of the object: a phrase if that aspect has changed, or else `None`.
    fn changes(&self, old: &Self) -> Vec<Option<String>>;
}

/// Describes a change in words. The text is empty if nothing changed that a reader cares about.
pub fn describe<D: Narrated>(before: Option<&D>, state: &State<D>) -> String {
    if state.is_gone {
        return "gone".to_owned();
    }
    let first_seen = (before.is_none() && state.is_witnessed).then(|| D::FIRST_SEEN.to_owned());
    let changes = state.digest.changes(before.unwrap_or(&D::default()));
    [first_seen].into_iter().chain(changes).flatten().filter(|phrase| !phrase.is_empty()).join(", ")
}

/// The phrase for a flag that was set or cleared.
fn flag(old: bool, new: bool, set: &str, cleared: &str) -> Option<String> {
    (old != new).then(|| if new { set } else { cleared }.to_owned())
}

/// The phrase for a value that was set, changed or cleared.
fn value(old: &Option<String>, new: &Option<String>, set: impl Fn(&str) -> String, cleared: &str) -> Option<String> {
    (old != new).then(|| new.as_deref().map_or_else(|| cleared.to_owned(), set))
}

fn label<D: Narrated>(old: &D, new: &D) -> Option<String> {
    Some(new.label()).filter(|label| *label != old.label())
}

fn name(key: &str) -> String {
    ObjectKey::parse(key).name
}

impl Narrated for MachineSet {
    const FIRST_SEEN: &str = "created";

    fn label(&self) -> String {
        String::new()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        let is_first = *old == Self::default();
        vec![
            is_first.then(|| format!("replicas {}", self.replicas)),
            (!is_first && old.replicas != self.replicas)
                .then(|| format!("scaled from {} to {}", old.replicas, self.replicas)),
            (!is_first && old.selector != self.selector).then(|| "selector changed".to_owned()),
            flag(old.autoscaled, self.autoscaled, "autoscaled", "no longer autoscaled"),
            flag(old.deleting, self.deleting, "deletion requested", ""),
        ]
    }
}

impl Narrated for Machine {
    const FIRST_SEEN: &str = "created";

    fn label(&self) -> String {
        self.phase.map(|phase| phase.to_string()).unwrap_or_default()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        vec![
            flag(old.marked, self.marked, "annotated to go first", "no longer annotated to go first"),
            flag(old.deleted_at.is_some(), self.deleted_at.is_some(), "deletion requested", ""),
            label(old, self),
            value(&old.host, &self.host, |host| format!("on host {}", name(host)), ""),
            value(&old.node, &self.node, |node| format!("linked to Node {node}"), "nodeRef cleared"),
            flag(old.drain_excluded, self.drain_excluded, "excluded from draining", "no longer excluded from draining"),
            flag(old.drained, self.drained, "drain over", ""),
            value(&old.blocked, &self.blocked, |blocker| format!("blocked: {blocker}"), "no longer blocked"),
            value(&old.forced, &self.forced, |overridden| format!("FORCED. {overridden}"), ""),
            value(&old.error, &self.error, |error| format!("error: {error}"), "error cleared"),
            flag(old.finalizer, self.finalizer, "", "finalizer removed"),
        ]
    }
}

impl Narrated for Host {
    const FIRST_SEEN: &str = "created";

    fn label(&self) -> String {
        self.state.to_string()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        vec![
            flag(old.deleting, self.deleting, "deletion requested", ""),
            label(old, self),
            value(&old.consumer, &self.consumer, |machine| format!("claimed by Machine {}", name(machine)), "released"),
            flag(old.image, self.image, "image requested", "image withdrawn")
                .or_else(|| flag(old.online, self.online, "set online", "set offline")),
            flag(old.powered, self.powered, "powered on", "powered off"),
            flag(old.quarantined, self.quarantined, "quarantined", "out of quarantine"),
            value(&old.error, &self.error, |error| format!("error: {error}"), "error cleared"),
        ]
    }
}

impl Narrated for Node {
    const FIRST_SEEN: &str = "registered";

    fn label(&self) -> String {
        match self.ready.as_deref() {
            None => "",
            Some("True") => "Ready",
            Some("False") => "NotReady",
            Some(_) => "Unreachable",
        }
        .to_owned()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        let held = format!("deletion requested, held by finalizer {}", self.finalizers.join(", "));
        vec![
            label(old, self),
            flag(
                old.updating,
                self.updating,
                &format!("updating to {}", self.config.as_deref().unwrap_or_default()),
                "updated",
            ),
            flag(old.cordoned, self.cordoned, "cordoned", "uncordoned"),
            flag(old.deleting, self.deleting, &held, ""),
        ]
    }
}

impl Narrated for Pod {
    const FIRST_SEEN: &str = "";

    fn label(&self) -> String {
        if self.terminating { "terminating" } else { "" }.to_owned()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        vec![
            (self.restarts > old.restarts).then(|| format!("restart {} on Node {}", self.restarts, self.node)),
            flag(old.terminating, self.terminating, &format!("terminating on Node {}", self.node), ""),
        ]
    }
}

impl Narrated for Fault {
    const FIRST_SEEN: &str = "created";

    fn label(&self) -> String {
        if self.in_force { "in force" } else { "" }.to_owned()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        let is_changed = (&old.effect, &old.target) != (&self.effect, &self.target);
        vec![is_changed.then(|| format!("{} on {}", self.effect, self.target)), label(old, self)]
    }
}

impl Narrated for Claim {
    const FIRST_SEEN: &str = "created";

    fn label(&self) -> String {
        self.phase.clone()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        vec![
            value(&old.volume, &self.volume, |volume| format!("has volume {volume}"), ""),
            label(old, self),
            flag(old.deleting, self.deleting, "deletion requested", ""),
        ]
    }
}

impl Narrated for Attachment {
    const FIRST_SEEN: &str = "";

    fn label(&self) -> String {
        match (self.deleting, self.attached) {
            _ if self.node.is_empty() => "",
            (true, _) => "detaching",
            (false, true) => "attached",
            (false, false) => "attaching",
        }
        .to_owned()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        let direction = if self.deleting { "from" } else { "to" };
        vec![
            label(old, self).map(|doing| format!("volume {} {doing} {direction} Node {}", self.volume, self.node)),
            value(&old.error, &self.error, |error| format!("error: {error}"), "error cleared"),
        ]
    }
}

impl Narrated for Etcd {
    const FIRST_SEEN: &str = "";

    fn label(&self) -> String {
        if self.quorum_lost { "without quorum" } else { "" }.to_owned()
    }

    fn changes(&self, old: &Self) -> Vec<Option<String>> {
        vec![
            flag(old.quorum_lost, self.quorum_lost, "QUORUM LOST", "quorum regained"),
            value(&old.degraded, &self.degraded, str::to_owned, "all members are healthy"),
        ]
    }
}
