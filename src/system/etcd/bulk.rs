//! Reads many of etcd's keys as they were at one revision, and writes keys with binary values.

use std::ops::Range;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

use super::{Etcd, Lease};

/// The most operations that etcd allows in one transaction.
const MOST_OPERATIONS: usize = 128;
/// The most bytes of values in one transaction. etcd refuses a request of more than 1.5 MiB.
const BATCH_BYTES: usize = 1 << 20;
/// How many writes are in flight at once. etcd syncs concurrent writes to the disk together, which is faster.
pub const WRITES_AT_ONCE: usize = 16;
const PAGE: usize = 500;

pub type KeyRange = Range<String>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct KeyValue {
    #[serde(deserialize_with = "text")]
    pub key: String,
    #[serde(deserialize_with = "bytes")]
    pub value: Vec<u8>,
    /// Whether the key is attached to a lease, so that etcd will delete it.
    #[serde(rename = "lease", deserialize_with = "is_set")]
    pub expires: bool,
    /// The revision of the key's latest write, which is its object's resourceVersion. This field is ignored when the
    /// entry is written.
    #[serde(rename = "mod_revision", deserialize_with = "number")]
    pub revision: u64,
}

/// An answer to any of our requests. etcd's JSON gateway leaves out each field that is zero or empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    header: Header,
    kvs: Vec<KeyValue>,
    more: bool,
    #[serde(deserialize_with = "number")]
    count: u64,
    #[serde(deserialize_with = "number")]
    deleted: u64,
    responses: Vec<Response>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    #[serde(deserialize_with = "number")]
    revision: u64,
}

#[derive(Deserialize)]
struct Response {
    #[serde(rename = "response_range", alias = "response_put", alias = "response_delete_range")]
    answer: Answer,
}

impl Etcd {
    /// The revision of the latest write. Each write raises the revision by one, and a whole transaction counts as one
    /// write.
    pub async fn revision(&self) -> Result<u64> {
        let answer: Answer = self.call_for("kv/range", json!({"key": encode("/"), "count_only": true})).await?;
        Ok(answer.header.revision)
    }

    /// Calls `take` with each key of a range and its value, in the order of the keys.
    pub async fn read_all(
        &self,
        mut range: KeyRange,
        revision: u64,
        mut take: impl FnMut(KeyValue) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page: Answer = self.call_for("kv/range", request(&range, revision, json!({"limit": PAGE}))).await?;
            let next = page.kvs.last().filter(|_| page.more).map(|last| successor(&last.key));
            page.kvs.into_iter().try_for_each(&mut take)?;
            let Some(next) = next else { return Ok(()) };
            range.start = next;
        }
    }

    /// Lists, in sorted order, the keys in `range` whose latest write came after the revision `since`. etcd is read as
    /// it was at `revision`.
    pub async fn keys_written(&self, range: &KeyRange, since: u64, revision: u64) -> Result<Vec<String>> {
        let request = request(range, revision, json!({"keys_only": true, "min_mod_revision": since + 1}));
        Ok(self.call_for::<Answer>("kv/range", request).await?.kvs.into_iter().map(|it| it.key).collect())
    }

    pub async fn keys_in(&self, ranges: &[KeyRange], revision: u64) -> Result<Vec<String>> {
        let answers = self.read_each(ranges, revision, json!({"keys_only": true})).await?;
        Ok(answers.into_iter().flat_map(|answer| answer.kvs).map(|it| it.key).collect())
    }

    /// How many keys each range has. etcd answers this from its index, and reads no value.
    pub async fn count_each(&self, ranges: &[KeyRange], revision: u64) -> Result<Vec<u64>> {
        let answers = self.read_each(ranges, revision, json!({"count_only": true})).await?;
        Ok(answers.into_iter().map(|answer| answer.count).collect())
    }

    /// Reads these keys with their values at `revision`. A key that does not exist is left out of the result.
    pub async fn read_keys(&self, keys: impl Iterator<Item = &str>, revision: u64) -> Result<Vec<KeyValue>> {
        let ranges = keys.map(|key| key.to_owned()..successor(key)).collect_vec();
        Ok(self.read_each(&ranges, revision, json!({})).await?.into_iter().flat_map(|answer| answer.kvs).collect())
    }

    /// Writes entries in as few transactions as etcd allows, and returns the revision of each transaction. The entries
    /// that expire are attached to `lease`.
    pub async fn store(&self, mut entries: &[KeyValue], lease: Option<&Lease>) -> Result<Vec<u64>> {
        let mut revisions = Vec::new();
        while !entries.is_empty() {
            let mut size = 0;
            let fitting = entries.iter().take(MOST_OPERATIONS).take_while_inclusive(|entry| {
                size += entry.value.len();
                size < BATCH_BYTES
            });
            // The entry that takes the batch over `BATCH_BYTES` is left for the next transaction, unless it is the
            // batch's only entry.
            let count = fitting.count();
            let batch;
            (batch, entries) = entries.split_at(if size < BATCH_BYTES { count } else { (count - 1).max(1) });
            let puts = batch.iter().map(|KeyValue { key, value, expires, .. }| {
                let lease = lease.filter(|_| *expires).map_or("0", |Lease(id)| id);
                json!({"request_put": {"key": encode(key), "value": encode(value), "lease": lease}})
            });
            revisions.push(self.transact(puts).await?.header.revision);
        }
        Ok(revisions)
    }

    /// Deletes keys in as few transactions as etcd allows, and returns the revision of each transaction that deleted a
    /// key.
    pub async fn delete(&self, keys: &[String]) -> Result<Vec<u64>> {
        let transactions = keys
            .chunks(MOST_OPERATIONS)
            .map(|keys| self.transact(keys.iter().map(|key| json!({"request_delete_range": {"key": encode(key)}}))));
        let answers: Vec<_> = stream::iter(transactions.collect_vec()).buffered(WRITES_AT_ONCE).try_collect().await?;
        let effective = answers.iter().filter(|answer| answer.responses.iter().any(|it| it.answer.deleted > 0));
        Ok(effective.map(|answer| answer.header.revision).collect())
    }

    async fn read_each(&self, ranges: &[KeyRange], revision: u64, options: Value) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for ranges in ranges.chunks(MOST_OPERATIONS) {
            let reads = ranges.iter().map(|range| json!({"request_range": request(range, revision, options.clone())}));
            answers.extend(self.transact(reads).await?.responses.into_iter().map(|it| it.answer));
        }
        Ok(answers)
    }

    async fn transact(&self, operations: impl Iterator<Item = Value>) -> Result<Answer> {
        self.call_for("kv/txn", json!({"success": operations.collect_vec()})).await
    }
}

fn request(range: &KeyRange, revision: u64, mut options: Value) -> Value {
    let range = json!({"key": encode(&range.start), "range_end": encode(&range.end), "revision": revision});
    json_patch::merge(&mut options, &range);
    options
}

/// The first key that sorts after `key`.
fn successor(key: &str) -> String {
    format!("{key}\0")
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn bytes<'de, D: Deserializer<'de>>(base64: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(base64)?).map_err(D::Error::custom)
}

fn text<'de, D: Deserializer<'de>>(base64: D) -> Result<String, D::Error> {
    String::from_utf8(bytes(base64)?).map_err(D::Error::custom)
}

/// Reads a number of 64 bits, which etcd's JSON gateway writes as a string.
fn number<'de, D: Deserializer<'de>>(digits: D) -> Result<u64, D::Error> {
    String::deserialize(digits)?.parse().map_err(D::Error::custom)
}

fn is_set<'de, D: Deserializer<'de>>(digits: D) -> Result<bool, D::Error> {
    Ok(String::deserialize(digits)? != "0")
}
