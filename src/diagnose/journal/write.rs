//! Turns what the watches report into the journal's lines.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::Timestamp;
use kube::Resource;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    file::{JournalFile, json_line},
    format::{Entry, JournalRecord, Journaled, Line, Observation},
    read::is_readable,
};
use crate::{
    api::meta::{Meta, whole_milliseconds},
    diagnose::journal::digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
    engine::{Action, Change, Effect, Kind, RawObject},
};

/// How many bytes a file may grow by before it is rotated. The lines copied from the previous file do not count.
const FILE_LIMIT: u64 = 16 << 20;

/// One version of an object, whose summary (its digest) is kept as JSON. That takes less memory and has one type for
/// all kinds.
type JsonRecord = JournalRecord<Box<RawValue>>;

/// The writer of a journal. A failed write interrupts the journal, and leaves the emulator running.
pub struct Journal {
    file: JournalFile,
    limit: u64,
    /// The length of the file at which it is next rotated.
    rotate_at: u64,
    /// The objects that exist now, by kind and UID. They are kept up to date even while the file cannot be written, so
    /// that their current state can be recorded once writing works again.
    objects: BTreeMap<&'static str, HashMap<String, JsonRecord>>,
    /// Whether this emulator's start has been recorded in the file.
    has_started: bool,
    /// The UIDs of the Machines whose deletion the emulator requested or has already seen. It is `None` if the emulator
    /// does not run its own MachineSet controller, and the journal then does not record who deleted a Machine.
    deletions: Option<HashSet<String>>,
    /// While a snapshot is being restored, this is the last resourceVersion before the restore. Later changes are not
    /// recorded, since they are the restore's own writes.
    stretch_end: Option<u64>,
    /// The name of a snapshot that has been restored, while the journal's `Restore` line for it has yet to be written.
    unmarked_restore: Option<String>,
}

impl Journal {
    /// Continues the journal at `path`, or begins it.
    pub fn open(path: &Path) -> Result<Self> {
        Self::with_limit(path, FILE_LIMIT).with_context(|| format!("cannot write the journal {}", path.display()))
    }

    pub(super) fn with_limit(path: &Path, limit: u64) -> Result<Self> {
        // This fails for a journal from a newer release of fauxmetal, which must be left unchanged.
        is_readable(path)?;
        let file = JournalFile::open(path)?;
        let mut journal = Self {
            file,
            limit,
            rotate_at: limit,
            objects: BTreeMap::new(),
            has_started: false,
            deletions: None,
            stretch_end: None,
            unmarked_restore: None,
        };
        journal.start_recording();
        Ok(journal)
    }

    /// Records what a watch has reported. It is the callback for [`Driver::observe`](crate::engine::Driver::observe).
    pub fn observe(&mut self, kind: &Kind, change: &Change) {
        match &*kind.name {
            MachineSet::KIND => self.record::<MachineSet>(change),
            Machine::KIND => {
                self.attribute(change);
                self.record::<Machine>(change);
            }
            Host::KIND => self.record::<Host>(change),
            Node::KIND => self.record::<Node>(change),
            Pod::KIND => self.record::<Pod>(change),
            Fault::KIND => self.record::<Fault>(change),
            Claim::KIND => self.record::<Claim>(change),
            Attachment::KIND => self.record::<Attachment>(change),
            Etcd::KIND => self.record::<Etcd>(change),
            _ => {}
        }
    }

    /// Makes the journal record when someone other than the emulator deletes a Machine. The caller must then pass each
    /// of the emulator's requests to `observe_request`.
    pub fn attribute_deletions(&mut self) {
        self.deletions = Some(HashSet::new());
    }

    /// Notes the emulator's own deletions of Machines. It is the callback for
    /// [`Driver::observe_requests`](crate::engine::Driver::observe_requests).
    pub fn observe_request(&mut self, Effect { target, action, .. }: &Effect) {
        if let (Machine::KIND, Action::Delete { uid, .. }, Some(deletions)) =
            (&*target.kind.name, action, &mut self.deletions)
        {
            deletions.insert(uid.clone());
        }
    }

    /// Begins a snapshot restore. The changes after the resourceVersion `version` are not recorded, since they are the
    /// restore's own writes. [`Self::begin_stretch`] resumes the recording.
    pub fn end_stretch(&mut self, version: u64) {
        self.stretch_end.get_or_insert(version);
    }

    /// Ends a snapshot restore: writes a `Restore` line to the journal, followed by the current state of every object.
    pub fn begin_stretch(&mut self, snapshot: &str) {
        self.unmarked_restore = Some(snapshot.to_owned());
        self.stretch_end = None;
        self.start_recording();
        self.rotate_if_full();
    }

    fn is_part_of_restore(&self, change: &Change) -> bool {
        self.stretch_end.is_some_and(|end| match change {
            Change::Listed(_) => true,
            Change::Applied(object) | Change::Deleted(object) => object.version() > end,
        })
    }

    fn attribute(&mut self, change: &Change) {
        let is_recorded = !self.file.is_interrupted() && !self.is_part_of_restore(change);
        let Some(deletions) = &mut self.deletions else { return };
        let is_deleting = |machine: &&RawObject| machine.meta().deletion_grace_period_seconds.is_some();
        let foreign = match change {
            Change::Listed(machines) => {
                return deletions.extend(machines.iter().filter(is_deleting).map(|it| it.id().to_owned()));
            }
            Change::Applied(machine) if is_deleting(&machine) => {
                Some(machine).filter(|it| deletions.insert(it.id().to_owned()))
            }
            Change::Applied(machine) if self.stretch_end.is_some() => {
                // A snapshot restore can undo a Machine's deletion. The UID is forgotten, so that a later deletion of
                // the same Machine is noticed.
                deletions.remove(machine.id());
                None
            }
            Change::Applied(_) => None,
            Change::Deleted(machine) => Some(machine).filter(|it| !deletions.remove(it.id())),
        };
        if let Some(machine) = foreign.filter(|_| is_recorded) {
            self.append(&json_line(&Line {
                at: now(),
                entry: Entry::ForeignDeletion { uid: machine.id().to_owned() },
            }));
        }
    }

    /// Tries to start recording again, if a failed write has interrupted the journal.
    pub fn resume(&mut self) {
        if self.file.is_interrupted() && self.stretch_end.is_none() {
            self.start_recording();
        }
    }

    /// Writes a line that marks either a restore or that changes may have been missed, followed by the current state of
    /// every object.
    fn start_recording(&mut self) {
        let entry = match self.unmarked_restore.clone() {
            Some(snapshot) => Entry::Restore { snapshot },
            None => Entry::Emulator { started: env!("CARGO_PKG_VERSION").to_owned(), resumed: self.has_started },
        };
        self.append(&[json_line(&Line { at: now(), entry }), self.list_all(Observation::Listed)].concat());
        if !self.file.is_interrupted() {
            (self.has_started, self.unmarked_restore) = (true, None);
        }
    }

    fn record<D: Journaled>(&mut self, change: &Change) {
        let objects = self.objects.entry(D::KIND).or_default();
        let observation = match change {
            Change::Applied(object) => JournalRecord::<D>::of(object).and_then(|record| {
                let new = as_json(&record);
                let is_unchanged = objects.get(&new.uid).is_some_and(|old| old.state.get() == new.state.get());
                (!is_unchanged).then(|| {
                    objects.insert(new.uid.clone(), new);
                    Observation::Changed(record)
                })
            }),
            Change::Deleted(object) => JournalRecord::of(object).map(|record| {
                objects.remove(&record.uid);
                Observation::Deleted(record)
            }),
            Change::Listed(listed) => {
                let records: Vec<JournalRecord<D>> = listed.iter().filter_map(JournalRecord::of).collect();
                *objects = records.iter().map(|record| (record.uid.clone(), as_json(record))).collect();
                Some(Observation::Listed(records))
            }
        };
        if let Some(observation) =
            observation.filter(|_| !self.file.is_interrupted() && !self.is_part_of_restore(change))
        {
            self.append(&json_line(&Line { at: now(), entry: D::entry(observation) }));
            self.rotate_if_full();
        }
    }

    fn append(&mut self, lines: &[u8]) {
        match (self.file.is_interrupted(), self.file.append(lines)) {
            (false, Err(error)) => tracing::error!("the journal is interrupted until it can be written again: {error}"),
            (true, Ok(())) => tracing::info!("the journal has resumed, after a gap"),
            (false, Ok(())) | (true, Err(_)) => {}
        }
    }

    /// Begins a new file if this file is full. The new file starts with every object's current state, so that it can be
    /// judged without the old file.
    fn rotate_if_full(&mut self) {
        if self.file.length() < self.rotate_at || self.file.is_interrupted() {
            return;
        }
        if let Err(error) = self.file.rotate(&self.list_all(Observation::Carried)) {
            tracing::warn!("the journal cannot be rotated, and goes on in the same file: {error}");
        }
        self.rotate_at = self.file.length() + self.limit;
    }

    /// A line for each kind, with all of its objects.
    fn list_all(&self, observation: fn(Vec<JsonRecord>) -> Observation<Box<RawValue>>) -> Vec<u8> {
        /// A line that serializes just as a [`Line`] does, but holds the objects' summaries as JSON.
        #[derive(Serialize)]
        struct JsonLine {
            at: Timestamp,
            kind: &'static str,
            #[serde(flatten)]
            observation: Observation<Box<RawValue>>,
        }
        let lines = self.objects.iter().map(|(kind, objects)| {
            let records = objects.values().cloned().sorted_by_key(|record| record.resource_version).collect();
            json_line(&JsonLine { at: now(), kind, observation: observation(records) })
        });
        lines.concat()
    }
}

/// Records when the emulator ends. The time of the last ordinary line would not tell, since a cluster at rest writes no
/// lines.
impl Drop for Journal {
    fn drop(&mut self) {
        if !self.file.is_interrupted() {
            self.append(&json_line(&Line { at: now(), entry: Entry::Stopped }));
        }
    }
}

fn as_json<D: Digest>(record: &JournalRecord<D>) -> JsonRecord {
    JournalRecord {
        namespace: record.namespace.clone(),
        name: record.name.clone(),
        uid: record.uid.clone(),
        resource_version: record.resource_version,
        state: to_raw_value(&record.state).expect("a digest's maps all have strings as keys"),
    }
}

fn now() -> Timestamp {
    whole_milliseconds(Timestamp::now())
}
