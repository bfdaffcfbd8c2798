//! The states that each object went through, each with the range of resourceVersions in which it is known to have held.
//!
//! Events of different kinds are ordered by resourceVersion, which works because etcd has one counter for all kinds.
//! The order of the journal's lines would not do, since each kind's watch has its own lag. Where the journal may have
//! missed changes (a *gap*), [`Life::at`] returns `None`, and a rule then reports nothing.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Entry, JournalRecord, Observation,
    digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
};
use crate::{
    api::{duration, meta::ObjectKey},
    model::api_request::ApiRequest,
};

/// Watches that list their kinds again within this time of each other are taken to have been broken by the same outage.
/// Each watch has its own back-off while the API server is away, so they come back one by one.
const SAME_OUTAGE: Duration = Duration::from_mins(1);

/// The history of one *stretch* of the journal. A stretch begins with the journal or with the restore of a snapshot,
/// and lasts until the next restore.
#[derive(Default)]
pub struct History {
    /// When this history begins, at the journal's start or at a snapshot restore. It is `None` if there is no journal.
    pub since: Option<Timestamp>,
    /// The name of the snapshot whose restore began this history, if a restore began it.
    pub restored: Option<String>,
    /// The histories from before each snapshot restore, the oldest first. They are kept apart because a restore brings
    /// deleted objects back, so an object's states cannot be followed across a restore.
    pub earlier: Vec<History>,
    /// Whether earlier lines were dropped to keep the journal within its size limit.
    pub is_truncated: bool,
    pub gaps: Vec<Gap>,
    pub stops: Vec<Stop>,
    pub sets: Lives<MachineSet>,
    pub machines: Lives<Machine>,
    pub hosts: Lives<Host>,
    pub nodes: Lives<Node>,
    pub pods: Lives<Pod>,
    /// The API requests of pods that run real programs. They are in a log of their own, and not in the journal. Only
    /// the timeline needs them, so the code that builds a timeline fills this field in.
    pub requests: Vec<ApiRequest>,
    pub faults: Lives<Fault>,
    pub claims: Lives<Claim>,
    pub attachments: Lives<Attachment>,
    pub etcd: Lives<Etcd>,
    /// The UIDs of the Machines that someone other than the emulator deleted. These are not victims of a scale-down.
    pub foreign_deletions: HashSet<String>,
    /// The kinds that have been listed since the emulator last started, or `None` before the journal's first line. A
    /// second list of a kind shows that its watch has expired.
    listed: Option<HashSet<&'static str>>,
    /// The kinds whose watches have expired and listed again in the latest outage.
    relisted: HashSet<&'static str>,
    /// The time of the latest line.
    latest: Option<Timestamp>,
}

/// A period in which no emulator is known to have run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    pub from: Timestamp,
    /// When the next emulator started, or `None` if none has.
    pub until: Option<Timestamp>,
    pub kind: StopKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StopKind {
    Stopped,
    /// The emulator ended without writing a `Stopped` line, for example because it was killed. Its downtime is counted
    /// from the last line that it wrote to the journal, though it may have run on for a while.
    Unrecorded,
}

/// A period in which the journal may have missed changes.
pub struct Gap {
    pub ended: Timestamp,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GapCause {
    EmulatorDown,
    JournalUnwritable,
    /// The watch on this kind could not go on from where it was, and the kind was listed again.
    WatchExpired(&'static str),
    /// The watches on several kinds expired at about the same time, and those kinds were listed again.
    WatchesExpired,
}

impl History {
    pub fn since(start: Timestamp) -> Self {
        Self { since: Some(start), ..Self::default() }
    }

    /// The parts into which snapshot restores divide the history: those in `earlier`, oldest first, and then `self`.
    pub fn stretches(&self) -> impl Iterator<Item = &Self> {
        self.earlier.iter().chain([self])
    }

    pub fn apply(&mut self, at: Timestamp, entry: Entry) {
        let previous_line = self.latest.replace(at);
        match entry {
            Entry::Stopped => self.stops.push(Stop { from: at, until: None, kind: StopKind::Stopped }),
            Entry::Emulator { resumed, .. } => {
                if !resumed {
                    self.end_stop(previous_line, at);
                }
                if self.listed.replace(HashSet::new()).is_some() {
                    let cause = if resumed { GapCause::JournalUnwritable } else { GapCause::EmulatorDown };
                    self.gaps.push(Gap { ended: at, cause });
                }
            }
            Entry::Restore { snapshot } => {
                let next = Self { restored: Some(snapshot), listed: Some(HashSet::new()), ..Self::since(at) };
                let mut ended = std::mem::replace(self, next);
                self.earlier = std::mem::take(&mut ended.earlier);
                self.earlier.push(ended);
            }
            Entry::ForeignDeletion { uid } => _ = self.foreign_deletions.insert(uid),
            Entry::MachineSet(seen) => self.observe(at, seen, |history| &mut history.sets),
            Entry::Machine(seen) => self.observe(at, seen, |history| &mut history.machines),
            Entry::BareMetalHost(seen) => self.observe(at, seen, |history| &mut history.hosts),
            Entry::Node(seen) => self.observe(at, seen, |history| &mut history.nodes),
            Entry::Pod(seen) => self.observe(at, seen, |history| &mut history.pods),
            Entry::Fault(seen) => self.observe(at, seen, |history| &mut history.faults),
            Entry::PersistentVolumeClaim(seen) => self.observe(at, seen, |history| &mut history.claims),
            Entry::VolumeAttachment(seen) => self.observe(at, seen, |history| &mut history.attachments),
            Entry::ClusterOperator(seen) => self.observe(at, seen, |history| &mut history.etcd),
        }
    }

    /// Notes that an emulator has started at `at`, which ends the latest period without an emulator. If the journal
    /// does not show the start of such a period, one is added that begins at `previous_line`.
    fn end_stop(&mut self, previous_line: Option<Timestamp>, at: Timestamp) {
        match self.stops.last_mut().filter(|stop| stop.until.is_none()) {
            Some(stop) => stop.until = Some(at),
            None => {
                self.stops.extend(previous_line.map(|from| Stop { from, until: Some(at), kind: StopKind::Unrecorded }))
            }
        }
    }

    fn observe<D: Digest>(&mut self, at: Timestamp, seen: Observation<D>, lives: fn(&mut Self) -> &mut Lives<D>) {
        self.is_truncated |= self.listed.is_none() && matches!(seen, Observation::Carried(_));
        let is_first = self.listed.get_or_insert_default().insert(D::KIND);
        if !is_first && matches!(seen, Observation::Listed(_)) {
            self.note_relist(at, D::KIND);
        }
        let gaps = self.gaps.len();
        lives(self).observe(Moment { at, gaps }, seen);
    }

    /// Notes a gap, a period in which changes may have been missed, because a watch has expired and listed its kind
    /// again. No gap is added if the last one belongs to the same outage.
    fn note_relist(&mut self, at: Timestamp, kind: &'static str) {
        let of_same_outage = self.gaps.last_mut().filter(|gap| {
            matches!(gap.cause, GapCause::WatchExpired(_) | GapCause::WatchesExpired)
                && duration::between(gap.ended, at) < SAME_OUTAGE
                && !self.relisted.contains(kind)
        });
        match of_same_outage {
            Some(gap) => gap.cause = GapCause::WatchesExpired,
            None => {
                self.gaps.push(Gap { ended: at, cause: GapCause::WatchExpired(kind) });
                self.relisted.clear();
            }
        }
        self.relisted.insert(kind);
    }

    /// The entries that a new journal file must begin with, so that it can be judged without the previous file.
    #[cfg(test)]
    pub fn carried(&self) -> Vec<Entry> {
        let Self { sets, machines, hosts, nodes, pods, faults, claims, attachments, etcd, .. } = self;
        let of_machines = [sets.carried(), machines.carried(), hosts.carried(), nodes.carried(), pods.carried()];
        of_machines
            .into_iter()
            .chain([faults.carried(), claims.carried(), attachments.carried(), etcd.carried()])
            .collect()
    }
}

/// The time at which an object's state was seen, and how many gaps (periods in which the journal may have missed
/// changes) came before it.
#[derive(Clone, Copy)]
pub struct Moment {
    pub at: Timestamp,
    /// How many times before this moment the journal may have missed changes.
    pub gaps: usize,
}

/// Every object of a kind that was ever seen, in the order of first sight.
#[derive(Default)]
pub struct Lives<D> {
    lives: Vec<Life<D>>,
    by_uid: HashMap<String, usize>,
    /// The resourceVersion up to which the watch is known to have reported.
    newest: u64,
}

/// The history of one object, from when it was first seen to when it was last seen.
pub struct Life<D> {
    pub key: ObjectKey,
    pub uid: String,
    /// The object's states, the earliest first. There is always at least one.
    pub states: Vec<State<D>>,
}

pub struct State<D> {
    pub digest: D,
    pub is_gone: bool,
    /// Whether a watch event reported this state. If so, the state began exactly at `from`, and no state before it was
    /// missed. If not, the state was only found later, in a list.
    pub is_witnessed: bool,
    pub seen: Moment,
    /// The state is known to have held from this resourceVersion up to and including `until`.
    pub from: u64,
    until: u64,
}

impl<D: Digest> Lives<D> {
    pub fn iter(&self) -> impl Iterator<Item = &Life<D>> {
        self.lives.iter()
    }

    /// The objects that still exist at the end of the history, each with its latest recorded state.
    pub fn surviving(&self) -> impl Iterator<Item = (&Life<D>, &D)> {
        self.iter().filter(|life| !life.last().is_gone).map(|life| (life, &life.last().digest))
    }

    pub fn get(&self, uid: &str) -> Option<&Life<D>> {
        self.lives.get(*self.by_uid.get(uid)?)
    }

    fn observe(&mut self, seen: Moment, observation: Observation<D>) {
        match observation {
            Observation::Changed(record) => self.push(record, seen, true, false),
            Observation::Deleted(record) => self.push(record, seen, true, true),
            Observation::Carried(mut records) => {
                records.retain(|record| self.get(&record.uid).is_none());
                records.into_iter().for_each(|record| self.push(record, seen, false, false));
            }
            Observation::Listed(records) => {
                // The digests (the objects' recorded fields) are compared as well as the resourceVersions. After an
                // upgrade of fauxmetal, an unchanged object's digest may have fields that the older release did not
                // record, and the history should gain those fields.
                self.reconcile(records, u64::MAX, seen, |state, record| {
                    state.from == record.resource_version && state.digest == record.state
                });
            }
        }
    }

    /// Appends the final list of all objects, which was made at the resourceVersion `version`. Returns whether the
    /// history already matched the list.
    pub fn conclude(&mut self, records: Vec<JournalRecord<D>>, version: u64, seen: Moment) -> bool {
        // An equal resourceVersion counts as unchanged even if the recorded fields differ, since an older release of
        // fauxmetal recorded fewer of them.
        let is_same = |state: &State<D>, record: &JournalRecord<D>| {
            state.from == record.resource_version || state.digest == record.state
        };
        self.reconcile(records, version, seen, is_same) == 0
    }

    /// Updates the history to match a list of all objects. Returns the number of objects that were new, changed or
    /// gone.
    fn reconcile(
        &mut self,
        mut records: Vec<JournalRecord<D>>,
        version: u64,
        seen: Moment,
        is_same: fn(&State<D>, &JournalRecord<D>) -> bool,
    ) -> usize {
        let watched_until = self.newest;
        let listed: HashMap<_, _> = records.iter().map(|record| (record.uid.as_str(), record)).collect();
        let (mut unchanged, mut vanished) = (HashSet::new(), 0);
        for life in &mut self.lives {
            let Some(last) = life.states.last_mut() else { continue };
            match listed.get(life.uid.as_str()) {
                Some(record) if last.is_gone || last.from > record.resource_version || is_same(last, record) => {
                    unchanged.insert(life.uid.clone());
                }
                Some(_) => last.until = watched_until,
                None if last.is_gone || last.from > version => {}
                None => {
                    last.until = watched_until;
                    let (digest, from) = (last.digest.clone(), watched_until + 1);
                    life.states.push(State { digest, is_gone: true, is_witnessed: false, seen, from, until: u64::MAX });
                    vanished += 1;
                }
            }
        }
        records.retain(|record| !unchanged.contains(&record.uid));
        let changed = vanished + records.len();
        records.into_iter().for_each(|record| self.push(record, seen, false, false));
        changed
    }

    fn push(&mut self, record: JournalRecord<D>, seen: Moment, is_witnessed: bool, is_gone: bool) {
        let JournalRecord { namespace, name, uid, resource_version: from, state: digest } = record;
        let index = *self.by_uid.entry(uid.clone()).or_insert(self.lives.len());
        if index == self.lives.len() {
            self.lives.push(Life { key: ObjectKey { namespace, name }, uid, states: Vec::new() });
        }
        let states = &mut self.lives[index].states;
        if let Some(last) = states.last_mut() {
            last.until = last.until.min(from.saturating_sub(1));
        }
        states.push(State { digest, is_gone, is_witnessed, seen, from, until: u64::MAX });
        self.newest = self.newest.max(from);
    }

    #[cfg(test)]
    fn carried(&self) -> Entry
    where
        D: super::Journaled,
    {
        let records = self.surviving().map(|(life, digest)| JournalRecord {
            namespace: life.key.namespace.clone(),
            name: life.key.name.clone(),
            uid: life.uid.clone(),
            resource_version: life.last().from,
            state: digest.clone(),
        });
        D::entry(Observation::Carried(records.collect()))
    }
}

impl<D> Life<D> {
    pub fn last(&self) -> &State<D> {
        self.states.last().expect("a life begins with a state")
    }

    /// The object's recorded state at a resourceVersion, or `None` if it did not exist then or its state is not known.
    pub fn at(&self, version: u64) -> Option<&D> {
        let state = self.states.iter().rfind(|state| state.from <= version)?;
        (version <= state.until && !state.is_gone).then_some(&state.digest)
    }

    /// Each change that a watch event reported, as the recorded fields before the change and the state after it.
    pub fn changes(&self) -> impl Iterator<Item = (&D, &State<D>)> {
        self.states.array_windows().filter(|[_, after]| after.is_witnessed).map(|[old, new]| (&old.digest, new))
    }

    /// The earliest resourceVersion at which `holds` may have become true, or `None` if it is true of no recorded
    /// state.
    pub fn earliest(&self, holds: impl Fn(&D) -> bool) -> Option<u64> {
        let index = self.states.iter().position(|state| holds(&state.digest))?;
        Some(match &self.states[..=index] {
            [.., state] if state.is_witnessed => state.from,
            [.., before, _] => before.until,
            _ => 0,
        })
    }
}
