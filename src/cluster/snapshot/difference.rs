//! Finds the writes that make etcd match a snapshot, without reading the values that have not changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use itertools::Itertools;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    credentials,
    identity::Identity,
    name::SnapshotName,
    objects::{Entry, Objects},
    registry::{self, API_SERVICES, CRDS, EVENTS, IP_ADDRESSES, NAMESPACES, NODE_LEASES},
};
use crate::system::etcd::{Etcd, KeyRange, KeyValue};

/// To find deleted keys, the snapshot's keys are divided into ranges of this many keys, and etcd is asked how many keys
/// it has in each range. Only the ranges with an unexpected count are then listed.
const KEYS_PER_RANGE: usize = 128;

/// A revision at which etcd matched a snapshot, so that only later writes need be compared with it.
///
/// A baseline is true only of one etcd, so it is stored in that etcd, under a key that the API server does not read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub snapshot: Uuid,
    pub revision: u64,
    /// The keys that differed from the snapshot even at `revision`.
    pub differing: Vec<String>,
}

impl Baseline {
    /// Loads the revision at which this etcd last matched the snapshot. If none is stored, the result has revision 0,
    /// so that every key is compared.
    pub async fn load(etcd: &Etcd, name: &SnapshotName, snapshot: Uuid, revision: u64) -> Result<Self> {
        let stored = etcd.read_keys([Self::key(name).as_str()].into_iter(), revision).await?;
        let mut stored = stored.iter().flat_map(|entry| serde_json::from_slice::<Self>(&entry.value));
        Ok(stored.find(|it| it.snapshot == snapshot).unwrap_or(Self { snapshot, revision: 0, differing: Vec::new() }))
    }

    pub async fn store(&self, etcd: &Etcd, name: &SnapshotName) -> Result<()> {
        let entry = KeyValue { key: Self::key(name), value: serde_json::to_vec(self)?, ..KeyValue::default() };
        etcd.store(&[entry], None).await.map(drop)
    }

    fn key(name: &SnapshotName) -> String {
        format!("/fauxmetal/snapshots/{name}")
    }
}

/// The phases of a restore's writes, in their order. *Definitions* are CRDs and namespaces, which other objects need.
/// *Derived* objects are those that the API server's own controllers create, such as a Service's IPAddress or a CRD's
/// APIService.
///
/// Those controllers keep running during a restore, and would recreate a derived object whose Service or CRD still
/// exists. So derived objects are deleted last. A custom object is deleted before its CRD and put back after it,
/// because watchers hear of a write only while the CRD exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    DeleteObjects,
    DeleteDefinitions,
    DeleteDerived,
    PutDefinitions,
    PutObjects,
    PutDerived,
}

impl Phase {
    fn of(key: &str, [definitions, objects, derived]: [Self; 3]) -> Self {
        match key {
            _ if key.starts_with(CRDS) || key.starts_with(NAMESPACES) => definitions,
            _ if key.starts_with(IP_ADDRESSES) || key.starts_with(API_SERVICES) => derived,
            _ => objects,
        }
    }

    pub fn is_deletion(self) -> bool {
        self < Self::PutDefinitions
    }
}

/// The entries to delete or to put, by phase. An entry to delete carries its current value in etcd, except that an
/// Event's value may be left out.
#[derive(Debug, Default, PartialEq)]
pub struct Difference(pub BTreeMap<Phase, Vec<KeyValue>>);

impl Difference {
    /// Compares etcd at `revision` with the saved objects. Before that, `shift` is added to the timestamps of each
    /// saved object for which a deadline or a delay was running (`is_waiting`).
    pub async fn find(
        etcd: &Etcd,
        saved: &Objects,
        shift: SignedDuration,
        baseline: &Baseline,
        revision: u64,
    ) -> Result<Self> {
        let (everything, left_out) = (registry::everything(), registry::left_out());
        let (written, left_out) = tokio::try_join!(
            etcd.keys_written(&everything, baseline.revision, revision),
            etcd.keys_in(&left_out, revision)
        )?;
        let unsaved = written.iter().chain(&left_out).map(String::as_str).filter(|key| saved.get(key).is_none());
        let deleted = deleted_keys(etcd, saved, unsaved.collect(), revision).await?;

        // Some entries must be compared even if nobody has written them: objects whose timestamps the restore moves
        // forward, and hosts whose BMC Secret was written, since a host's status holds that Secret's resourceVersion.
        // `written` is sorted, so a binary search works.
        let moving = saved.entries.iter().filter(|entry| {
            entry.is_waiting || entry.secret.as_ref().is_some_and(|secret| written.binary_search(secret).is_ok())
        });
        let moving = moving.map(|entry| &entry.key);
        let suspects = written.iter().chain(&baseline.differing).chain(moving).map(String::as_str).chain(deleted);
        let suspects: BTreeSet<_> = suspects.filter(|key| registry::is_saved(key)).collect();
        // Events that are newer than the snapshot are deleted without reading their values, since there are many.
        let (new_events, suspects): (Vec<_>, Vec<_>) =
            suspects.into_iter().partition(|key| key.starts_with(EVENTS) && saved.get(key).is_none());

        let mut difference = Self::default();
        new_events.into_iter().for_each(|key| difference.delete(KeyValue { key: key.into(), ..KeyValue::default() }));
        let secrets = suspects.iter().filter_map(|key| saved.get(key)?.secret.as_deref());
        let present = etcd.read_keys(suspects.iter().copied().chain(secrets).unique(), revision).await?;
        let revisions: HashMap<_, _> = present.iter().map(|entry| (entry.key.clone(), entry.revision)).collect();
        let wanted = |entry: &Entry| {
            let mut wanted = saved.read(entry, shift)?;
            if let Some(version) = entry.secret.as_ref().and_then(|secret| revisions.get(secret)) {
                wanted.value = credentials::with_version(wanted.value, *version)?;
            }
            anyhow::Ok(wanted)
        };
        let mut present: HashMap<_, _> = present.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
        for key in suspects {
            difference.compare(present.remove(key), saved.get(key).map(wanted).transpose()?);
        }
        Ok(difference)
    }

    fn compare(&mut self, present: Option<KeyValue>, saved: Option<KeyValue>) {
        let uid = |entry: &KeyValue| Identity::of(&entry.value).map(|identity| identity.uid);
        match (present, saved) {
            (Some(present), Some(saved)) if present.value == saved.value => {}
            // A Node's lease is not restored. It is a heartbeat, so the saved one would have to be renewed at once.
            (Some(present), Some(saved)) if uid(&present) == uid(&saved) && saved.key.starts_with(NODE_LEASES) => {}
            (Some(present), Some(saved)) if uid(&present) == uid(&saved) => self.put(saved),
            // An object that was recreated under the same name is deleted before the saved one is put back, since no
            // watcher expects a UID to change.
            (present, saved) => {
                present.into_iter().for_each(|present| self.delete(present));
                saved.into_iter().for_each(|saved| self.put(saved));
            }
        }
    }

    fn delete(&mut self, entry: KeyValue) {
        let phase = Phase::of(&entry.key, [Phase::DeleteDefinitions, Phase::DeleteObjects, Phase::DeleteDerived]);
        self.0.entry(phase).or_default().push(entry);
    }

    fn put(&mut self, entry: KeyValue) {
        let phase = Phase::of(&entry.key, [Phase::PutDefinitions, Phase::PutObjects, Phase::PutDerived]);
        self.0.entry(phase).or_default().push(entry);
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.values().flatten().map(|entry| entry.key.as_str())
    }
}

/// Finds the saved keys that etcd no longer has. `unsaved` is every key in etcd that the snapshot lacks. etcd's history
/// cannot be used to find deletions, since it is compacted every few minutes.
async fn deleted_keys<'a>(
    etcd: &Etcd,
    saved: &'a Objects,
    unsaved: BTreeSet<&str>,
    revision: u64,
) -> Result<Vec<&'a str>> {
    let groups = saved.entries.chunks(KEYS_PER_RANGE).collect_vec();
    let ranges: Vec<KeyRange> =
        groups.iter().map(|it| it[0].key.clone()..format!("{}\0", it[it.len() - 1].key)).collect();
    let counts = etcd.count_each(&ranges, revision).await?;
    let short = itertools::izip!(groups, ranges, counts).filter(|(group, range, count)| {
        let others = unsaved.range(range.start.as_str()..range.end.as_str()).count();
        usize::try_from(*count) != Ok(group.len() + others)
    });
    let (groups, ranges): (Vec<_>, Vec<_>) = short.map(|(group, range, _)| (group, range)).unzip();
    let present = BTreeSet::from_iter(etcd.keys_in(&ranges, revision).await?);
    Ok(groups.into_iter().flatten().map(|entry| entry.key.as_str()).filter(|key| !present.contains(*key)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Phase::*, *};

    fn entry(key: &str, uid: &str, size: u32) -> KeyValue {
        let object = json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"uid": uid}, "size": size});
        KeyValue { key: key.into(), value: object.to_string().into(), ..KeyValue::default() }
    }

    fn phases(key: &str, present: Option<(&str, u32)>, saved: Option<(&str, u32)>) -> Vec<Phase> {
        let mut difference = Difference::default();
        let [present, saved] = [present, saved].map(|state| state.map(|(uid, size)| entry(key, uid, size)));
        difference.compare(present.clone(), saved.clone());
        for (phase, entries) in &difference.0 {
            assert_eq!(entries.first(), if phase.is_deletion() { &present } else { &saved }.as_ref());
        }
        difference.0.into_keys().collect()
    }

    #[test]
    fn only_an_object_with_another_uid_is_deleted_before_it_is_put_back() {
        let (key, saved) = ("/registry/pods/shop/db-0", Some(("old", 1)));
        assert_eq!(phases(key, saved, saved), []);
        assert_eq!(phases(key, None, None), []);
        assert_eq!(phases(key, Some(("old", 2)), saved), [PutObjects]);
        assert_eq!(phases(key, None, saved), [PutObjects]);
        assert_eq!(phases(key, saved, None), [DeleteObjects]);
        assert_eq!(phases(key, Some(("new", 1)), saved), [DeleteObjects, PutObjects]);
        assert_eq!(phases(&format!("{CRDS}a"), Some(("new", 1)), saved), [DeleteDefinitions, PutDefinitions]);
    }

    #[test]
    fn a_nodes_lease_stays_renewed() {
        let (key, saved) = (&format!("{NODE_LEASES}worker-0"), Some(("old", 1)));
        assert_eq!(phases(key, Some(("old", 2)), saved), []);
        assert_eq!(phases(key, Some(("new", 2)), saved), [DeleteObjects, PutObjects]);
    }
}
