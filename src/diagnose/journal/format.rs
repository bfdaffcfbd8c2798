//! The journal's files and lines. `docs/check.md` describes them for users.

use std::{
    ops::Not,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::meta::Meta,
    audit::digest::{Attachment, Claim, Digest, Etcd, Fault, Host, Machine, MachineSet, Node, Pod},
    engine::RawObject,
};

pub(super) const FORMAT_VERSION: u32 = 1;

/// The first line of each file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub version: u32,
    pub created: Timestamp,
}

/// Any other line.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Entry {
    /// An emulator of this release has started to record, so nothing was recorded for some time before.
    Emulator {
        started: String,
        /// The emulator was running all along, but could not write to the journal.
        #[serde(default, skip_serializing_if = "Not::not")]
        resumed: bool,
    },
    /// A Machine was deleted by someone else, while the emulator was the one to scale the sets.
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

/// A list is one line, so that a crash leaves all of it or none.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Observation<D> {
    /// All that there is of a kind, after a gap in its watch.
    Listed(Vec<Record<D>>),
    /// All that the previous file left of a kind. There is no gap.
    Carried(Vec<Record<D>>),
    Changed(Record<D>),
    Deleted(Record<D>),
}

/// One version of an object.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<D> {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: u64,
    pub state: D,
}

impl<D: Digest> Record<D> {
    pub fn of(object: &RawObject) -> Option<Self> {
        let (state, key) = (D::of(object)?, object.key());
        let (uid, resource_version) = (object.id().to_owned(), object.version());
        Some(Self { namespace: key.namespace, name: key.name, uid, resource_version, state })
    }
}

/// Where the lines before the last rotation are.
pub(super) fn previous_file(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}

/// The files that hold the journal at `path`, the older first. They may not exist.
pub fn files(path: &Path) -> [PathBuf; 2] {
    [previous_file(path), path.to_owned()]
}

/// A digest that has its variant in [`Entry`].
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
