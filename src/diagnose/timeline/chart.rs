//! The timeline as it is drawn: one lane (a row) for each Machine, with its episodes (such as its start or its
//! deletion) and what happened to its host and its Node.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Event, Focus, NotInJournal, Span, Timeline,
    episodes::{Episode, Story},
    focus::tenancy,
    steps::Tone,
};
use crate::{
    api::{Phase, meta::ObjectKey},
    diagnose::journal::{
        digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
        history::{History, Life},
    },
};

/// The data from which `assets/timeline.js` draws the timeline.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    /// When the journal begins, if it has dropped earlier lines.
    truncated_at: Option<Timestamp>,
    /// The events that belong to no single Machine: scalings, faults and gaps in the journal.
    cluster: Vec<Remark>,
    lanes: Vec<Lane>,
}

#[derive(Serialize)]
struct Lane {
    uid: String,
    name: String,
    host: Option<String>,
    node: Option<String>,
    /// The Machine's phase, or `gone`.
    state: String,
    /// The colour of the Machine's row, taken from the unfinished step that most needs attention.
    tone: Tone,
    episodes: Vec<Episode>,
    remarks: Vec<Remark>,
}

#[derive(Serialize)]
struct Remark {
    at: Timestamp,
    object: String,
    message: String,
    /// The phase or state that the object left with this event, and how long the object had been in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<Span>,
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
                _ if event.is_request => cluster.push(event.into()),
                Some(machine) => remarks.entry(&machine.uid).or_default().push(event.into()),
                // The events of hosts without a Machine would crowd out the rest, so they are shown only if the user
                // named an object to focus on.
                None if is_shared || focus.is_some() => cluster.push(event.into()),
                None => {}
            }
        }
        let lanes =
            history.machines.iter().filter_map(|life| Some(Lane::of(&tenants.story(life), remarks.remove(&life.uid)?)));
        Ok(Self { truncated_at: since.filter(|_| truncated), cluster, lanes: lanes.collect() })
    }
}

impl Lane {
    fn of(story @ Story { machine, nodes, .. }: &Story, remarks: Vec<Remark>) -> Self {
        let (last, episodes) = (machine.last(), story.episodes());
        let lasting = episodes.iter().flat_map(|episode| &episode.steps).filter(|step| step.period.until.is_none());
        let phase = last.digest.deleted_at.map(|_| Phase::Deleting).or(last.digest.phase);
        let (state, tone) = match phase {
            _ if last.is_gone => ("gone".to_owned(), Tone::Idle),
            phase => (
                phase.map_or("New".to_owned(), |it| it.to_string()),
                lasting.map(|step| step.tone).min().unwrap_or(Tone::Fine),
            ),
        };
        let host = host_of(machine).map(|host| ObjectKey::parse(host).name);
        let node = nodes.last().map(|node| node.key.name.clone());
        Self { uid: machine.uid.clone(), name: machine.key.name.clone(), host, node, state, tone, episodes, remarks }
    }
}

/// The last host that the Machine has had, as `namespace/name`.
fn host_of(machine: &Life<Machine>) -> Option<&String> {
    machine.states.iter().rev().find_map(|state| state.digest.host.as_ref())
}

impl From<Event> for Remark {
    fn from(event: Event) -> Self {
        Self { at: event.at, object: event.object_name(), message: event.message, ended: event.ended }
    }
}

/// Finds the Machine to which a host, a Node or a pod belonged at the time of an event.
struct Tenants<'a> {
    history: &'a History,
    by_key: HashMap<String, Vec<&'a Life<Machine>>>,
    by_instance: HashMap<&'a str, &'a Life<Machine>>,
    nodes: HashMap<&'a str, Vec<&'a Life<Node>>>,
    nodes_by_instance: HashMap<Option<&'a String>, Vec<&'a Life<Node>>>,
    hosts: HashMap<String, Vec<&'a Life<Host>>>,
}

impl<'a> Tenants<'a> {
    fn of(history: &'a History) -> Self {
        let machines = || history.machines.iter();
        Self {
            history,
            by_key: machines().into_group_map_by(|life| life.key.to_string()),
            by_instance: machines().filter_map(|life| Some((life.last().digest.instance.as_deref()?, life))).collect(),
            nodes: history.nodes.iter().into_group_map_by(|life| life.key.name.as_str()),
            nodes_by_instance: history.nodes.iter().into_group_map_by(|life| life.last().digest.instance.as_ref()),
            hosts: history.hosts.iter().into_group_map_by(|life| life.key.to_string()),
        }
    }

    fn story(&'a self, machine: &'a Life<Machine>) -> Story<'a> {
        let namesakes = host_of(machine).and_then(|host| self.hosts.get(host)).into_iter().flatten();
        let tenancy = namesakes.rev().find_map(|host| tenancy(machine, host)).unwrap_or_default();
        let instance = machine.last().digest.instance.as_ref();
        let nodes = instance.and(self.nodes_by_instance.get(&instance)).map_or(&[][..], Vec::as_slice);
        Story { history: self.history, machine, tenancy, nodes }
    }

    fn behind(&self, event: &Event) -> Option<&'a Life<Machine>> {
        let (object, version) = (event.object.as_ref()?, event.resource_version.unwrap_or(u64::MAX));
        match &*object.kind {
            Machine::KIND => self.history.machines.get(&object.uid),
            Host::KIND => {
                // The host's previous state is searched too, since a host that was just released no longer names its
                // Machine, and the release belongs in that Machine's row of the chart.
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
