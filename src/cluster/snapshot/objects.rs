//! The two files that hold a snapshot's objects: one has the values from etcd one after the other, and the other is an
//! index of those values.
//!
//! A restore reads the index, and then only the values that it needs.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::Crc;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{clock, credentials, registry};
use crate::{api::is_default, system::etcd::KeyValue};

const INDEX_FILE: &str = "index.json";
const VALUES_FILE: &str = "values";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub key: String,
    offset: u64,
    length: u32,
    checksum: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    expires: bool,
    /// Whether a deadline or a delay may be counting from one of the object's timestamps. A restore then [moves](clock)
    /// the timestamps forward by the time since the save.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_waiting: bool,
    /// For a BareMetalHost, the etcd key of the Secret that its `status.triedCredentials` names. See [`credentials`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Option<String>,
}

pub struct Objects {
    /// The entries are sorted by key.
    pub entries: Vec<Entry>,
    values: File,
}

impl Objects {
    pub fn open(folder: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice::<Vec<Entry>>(&fs::read(folder.join(INDEX_FILE))?)?);
        let entries = read().with_context(|| format!("cannot read its {INDEX_FILE}"))?;
        let values = File::open(folder.join(VALUES_FILE)).with_context(|| format!("cannot read its {VALUES_FILE}"))?;
        let size = values.metadata()?.len();
        let is_sound = |it: &Entry| registry::is_saved(&it.key) && it.offset.saturating_add(it.length.into()) <= size;
        ensure!(
            !entries.is_empty() && entries.is_sorted_by(|a, b| a.key < b.key) && entries.iter().all(is_sound),
            "its {INDEX_FILE} does not match its {VALUES_FILE}"
        );
        Ok(Self { entries, values })
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.key.as_str().cmp(key)).ok().map(|index| &self.entries[index])
    }

    /// Reads an entry's value. If the entry has `is_waiting` set, `shift` is added to the object's timestamps.
    pub fn read(&self, entry: &Entry, shift: SignedDuration) -> Result<KeyValue> {
        let mut value = vec![0; entry.length.try_into()?];
        self.values.read_exact_at(&mut value, entry.offset)?;
        ensure!(checksum(&value) == entry.checksum, "the saved value of {} is damaged", entry.key);
        if entry.is_waiting {
            let mut object = serde_json::from_slice(&value)?;
            clock::shift(&mut object, shift);
            value = serde_json::to_vec(&object)?;
        }
        Ok(KeyValue { key: entry.key.clone(), value, expires: entry.expires, revision: 0 })
    }
}

/// Writes the files of [`Objects`]. The keys must be added in sorted order.
pub struct ObjectsWriter {
    folder: PathBuf,
    entries: Vec<Entry>,
    values: BufWriter<File>,
}

impl ObjectsWriter {
    pub fn create(folder: &Path) -> Result<Self> {
        let values = BufWriter::new(File::create_new(folder.join(VALUES_FILE))?);
        Ok(Self { folder: folder.to_owned(), entries: Vec::new(), values })
    }

    pub fn add(&mut self, KeyValue { key, value, expires, .. }: KeyValue) -> Result<()> {
        let offset = self.entries.last().map_or(0, |last| last.offset + u64::from(last.length));
        let (length, checksum) = (value.len().try_into()?, checksum(&value));
        let json = serde_json::from_slice(&value).unwrap_or_default();
        let (is_waiting, secret) = (clock::is_waiting(&json), credentials::secret_of(&json));
        self.entries.push(Entry { key, offset, length, checksum, expires, is_waiting, secret });
        Ok(self.values.write_all(&value)?)
    }

    /// Finishes both files, and returns the number of objects.
    pub fn finish(mut self) -> Result<usize> {
        self.values.flush()?;
        fs::write(self.folder.join(INDEX_FILE), serde_json::to_vec(&self.entries)?)?;
        Ok(self.entries.len())
    }
}

fn checksum(value: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(value);
    crc.sum()
}
