//! The journal's files and lines. The manual describes them for users.

use std::{
    ops::Not,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::meta::Meta,
    diagnose::journal::digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
    engine::RawObject,
};

pub(super) const FORMAT_VERSION: u32 = 1;

/// The first line of each file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub version: u32,
    pub created: Timestamp,
}

/// Each line of a file after the header.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Entry {
    /// An emulator has started to record, so changes before this line may have been missed. `started` is the emulator's
    /// version.
    Emulator {
        started: String,
        /// Whether the emulator was running all along, but could not write to the journal.
        #[serde(default, skip_serializing_if = "Not::not")]
        resumed: bool,
    },
    /// The emulator has shut down cleanly. An emulator that is killed writes no such line.
    Stopped,
    /// The cluster was restored to this snapshot. The history starts afresh here, and a full list of each kind follows.
    Restore {
        snapshot: String,
    },
    /// Someone other than the emulator deleted a Machine. This is recorded only if the emulator runs its own MachineSet
    /// controller. With an external controller, every scale-down would be recorded as such a deletion too.
    ForeignDeletion {
        uid: String,
    },
    MachineSet(Observation<MachineSet>),
    Machine(Observation<Machine>),
    BareMetalHost(Observation<Host>),
    Node(Observation<Node>),
    Pod(Observation<Pod>),
    Fault(Observation<Fault>),
    PersistentVolumeClaim(Observation<Claim>),
    VolumeAttachment(Observation<Attachment>),
    ClusterOperator(Observation<Etcd>),
}

/// One report from a watch. A whole list goes on one line, so that a crash cannot leave only a part of the list.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Observation<D> {
    /// All objects of a kind, listed at the start or after the watch has broken off.
    Listed(Vec<JournalRecord<D>>),
    /// The objects of a kind that existed at the end of the previous file. Unlike `Listed`, this does not mean that
    /// changes may have been missed.
    Carried(Vec<JournalRecord<D>>),
    Changed(JournalRecord<D>),
    Deleted(JournalRecord<D>),
}

/// One version of an object.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalRecord<D> {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: u64,
    pub state: D,
}

impl<D: Digest> JournalRecord<D> {
    pub fn of(object: &RawObject) -> Option<Self> {
        let (state, key) = (D::of(object)?, object.key());
        let (uid, resource_version) = (object.id().to_owned(), object.version());
        Some(Self { namespace: key.namespace, name: key.name, uid, resource_version, state })
    }
}

/// The file that holds the lines from before the last rotation.
pub(super) fn previous_file(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}

/// The files that hold the journal at `path`, the older first. They may not exist.
pub fn files(path: &Path) -> [PathBuf; 2] {
    [previous_file(path), path.to_owned()]
}

/// A summary of an object (a digest) that the journal can store, because [`Entry`] has a variant for its kind.
pub trait Journaled: Digest {
    fn entry(observation: Observation<Self>) -> Entry;
}

macro_rules! journaled {
    ($($digest:ident as $variant:ident),*) => {
        $(impl Journaled for $digest {
            fn entry(observation: Observation<Self>) -> Entry {
                Entry::$variant(observation)
            }
        })*
    };
}

journaled!(
    MachineSet as MachineSet,
    Machine as Machine,
    Host as BareMetalHost,
    Node as Node,
    Pod as Pod,
    Fault as Fault,
    Claim as PersistentVolumeClaim,
    Attachment as VolumeAttachment,
    Etcd as ClusterOperator
);
