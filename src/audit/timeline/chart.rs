//! The timeline as it is drawn: one lane for each Machine, with what happened to its host and its Node.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{Event, Focus, NotInJournal, Timeline};
use crate::{
    api::{Phase, meta::ObjectKey},
    audit::{
        digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
        history::{History, Life},
    },
};

/// What `assets/timeline.js` draws.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    /// Set if the journal has dropped what came before.
    truncated_at: Option<Timestamp>,
    /// What belongs to no one Machine: scalings, faults and gaps.
    cluster: Vec<Remark>,
    lanes: Vec<Lane>,
}

/// How a state is coloured. What most needs a look sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Failed,
    Held,
    Leaving,
    Busy,
    Fine,
    Idle,
}

#[derive(Serialize)]
struct Lane {
    uid: String,
    name: String,
    host: Option<String>,
    /// Each lasts until the next begins. Never empty.
    stretches: Vec<Stretch>,
    gone: Option<Timestamp>,
    remarks: Vec<Remark>,
}

#[derive(Serialize)]
struct Stretch {
    from: Timestamp,
    #[serde(flatten)]
    appearance: Appearance,
}

#[derive(PartialEq, Serialize)]
struct Appearance {
    state: String,
    tone: Tone,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
struct Remark {
    at: Timestamp,
    object: String,
    message: String,
}

impl Chart {
    pub fn of(history: &History, focus: Option<&Focus>) -> Result<Self, NotInJournal> {
        let Timeline { since, truncated, events } = Timeline::of(history, focus)?;
        let tenants = Tenants::of(history);
        let (mut cluster, mut remarks) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for event in events {
            let is_shared = event
                .object
                .as_ref()
                .is_none_or(|it| [MachineSet::KIND, Fault::KIND, Claim::KIND, Etcd::KIND].contains(&&*it.kind));
            match tenants.behind(&event) {
                Some(machine) => remarks.entry(&machine.uid).or_default().push(event.into()),
                // Spare hosts would crowd out the rest, so they are told of only when asked for.
                None if is_shared || focus.is_some() => cluster.push(event.into()),
                None => {}
            }
        }
        let lanes = history.machines.iter().filter_map(|life| Some(Lane::of(life, remarks.remove(&life.uid)?)));
        Ok(Self { truncated_at: since.filter(|_| truncated), cluster, lanes: lanes.collect() })
    }
}

impl Lane {
    fn of(life: &Life<Machine>, remarks: Vec<Remark>) -> Self {
        let stretches =
            life.states.iter().map(|state| Stretch { from: state.seen.at, appearance: Appearance::of(&state.digest) });
        let host = life.states.iter().rev().find_map(|state| state.digest.host.as_deref());
        Self {
            uid: life.uid.clone(),
            name: life.key.name.clone(),
            host: host.map(|host| ObjectKey::parse(host).name),
            stretches: stretches.dedup_by(|a, b| a.appearance == b.appearance).collect(),
            gone: life.last().is_gone.then(|| life.last().seen.at),
            remarks,
        }
    }
}

impl Appearance {
    fn of(machine: &Machine) -> Self {
        let phase = machine.deleted_at.map(|_| Phase::Deleting).or(machine.phase);
        let (tone, note) = match phase {
            Some(Phase::Deleting) if machine.forced.is_some() => (Tone::Failed, &machine.forced),
            Some(Phase::Deleting) if machine.blocked.is_some() => (Tone::Held, &machine.blocked),
            Some(Phase::Deleting) => (Tone::Leaving, &None),
            Some(Phase::Failed) => (Tone::Failed, &machine.error),
            _ if machine.error.is_some() => (Tone::Held, &machine.error),
            Some(Phase::Running) => (Tone::Fine, &None),
            _ => (Tone::Busy, &None),
        };
        Self { state: phase.map_or("New".to_owned(), |phase| phase.to_string()), tone, note: note.clone() }
    }
}

impl From<Event> for Remark {
    fn from(event: Event) -> Self {
        Self { at: event.at, object: event.object_name(), message: event.message }
    }
}

/// Tells which Machine a host, a Node or a pod served at the time of an event.
struct Tenants<'a> {
    history: &'a History,
    by_key: HashMap<String, Vec<&'a Life<Machine>>>,
    by_instance: HashMap<&'a str, &'a Life<Machine>>,
    nodes: HashMap<&'a str, Vec<&'a Life<Node>>>,
}

impl<'a> Tenants<'a> {
    fn of(history: &'a History) -> Self {
        let machines = || history.machines.iter();
        Self {
            history,
            by_key: machines().into_group_map_by(|life| life.key.to_string()),
            by_instance: machines().filter_map(|life| Some((life.last().digest.instance.as_deref()?, life))).collect(),
            nodes: history.nodes.iter().into_group_map_by(|life| life.key.name.as_str()),
        }
    }

    fn behind(&self, event: &Event) -> Option<&'a Life<Machine>> {
        let (object, version) = (event.object.as_ref()?, event.resource_version.unwrap_or(u64::MAX));
        match &*object.kind {
            Machine::KIND => self.history.machines.get(&object.uid),
            Host::KIND => {
                // The change that releases a host is the last of its tenant's story.
                let states = self.history.hosts.get(&object.uid)?.states.iter().rev();
                let mut latest = states.skip_while(|state| state.from > version).take(2);
                latest.find_map(|state| self.claimant(&state.digest, version))
            }
            Node::KIND => self.owner(self.history.nodes.get(&object.uid)?),
            Pod::KIND => self.owner_at(&self.history.pods.get(&object.uid)?.last().digest.node, version),
            Attachment::KIND => self.owner_at(&self.history.attachments.get(&object.uid)?.last().digest.node, version),
            _ => None,
        }
    }

    fn claimant(&self, host: &Host, version: u64) -> Option<&'a Life<Machine>> {
        if let Some(uid) = &host.consumer_uid {
            return self.history.machines.get(uid);
        }
        let namesakes = self.by_key.get(host.consumer.as_ref()?)?;
        namesakes.iter().rfind(|life| life.states[0].from <= version).or(namesakes.first()).copied()
    }

    fn owner_at(&self, node: &str, version: u64) -> Option<&'a Life<Machine>> {
        self.owner(self.nodes.get(node)?.iter().find(|node| node.at(version).is_some())?)
    }

    fn owner(&self, node: &Life<Node>) -> Option<&'a Life<Machine>> {
        self.by_instance.get(node.last().digest.instance.as_deref()?).copied()
    }
}
