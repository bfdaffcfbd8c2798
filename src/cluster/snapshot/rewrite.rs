//! Writes the difference between a snapshot and etcd into etcd. If another program writes meanwhile, it compares and
//! writes again, up to `MOST_PASSES` times.

use std::{collections::BTreeSet, slice, time::Duration};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use jiff::SignedDuration;
use kube::Client;
use tokio::time::{Instant, sleep};

use super::{
    difference::{Baseline, Difference},
    discovery,
    identity::Identity,
    registry::{self, CRDS, EVENT_LIFE, EVENTS, SECRETS},
    shelf::Snapshot,
};
use crate::{
    cluster::{connection::wait::STALL_TIMEOUT, progress},
    emulator::control::Remote,
    engine::StoreWrite,
    system::etcd::{Etcd, KeyValue, WRITES_AT_ONCE},
};

/// How many times etcd is compared with the snapshot before a restore gives up, because another program keeps writing.
const MOST_PASSES: usize = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(3);

/// Makes etcd match a snapshot, while the emulator's planners are stopped.
pub struct Rewriter<'a> {
    pub etcd: &'a Etcd,
    pub client: &'a Client,
    pub emulator: &'a mut Remote,
    pub snapshot: &'a Snapshot,
    pub shift: SignedDuration,
}

impl Rewriter<'_> {
    pub async fn run(&mut self) -> Result<()> {
        let Self { etcd, snapshot: Snapshot { manifest, objects, .. }, shift, .. } = *self;
        let mut revision = etcd.revision().await?;
        let mut baseline = Baseline::load(etcd, &manifest.name, manifest.id, revision).await?;
        let last_restore = baseline.revision;
        for pass in 1..=MOST_PASSES {
            let difference = Difference::find(etcd, objects, shift, &baseline, revision).await?;
            let own_revisions = self.apply(&difference).await?;
            let differing = difference.keys().map(str::to_owned).collect();
            baseline = Baseline { snapshot: manifest.id, revision, differing };
            revision = etcd.revision().await?;
            // If this pass has put a Secret back, another pass is needed. The Secret has a new resourceVersion, which
            // that pass writes into `status.triedCredentials` of the hosts that use the Secret.
            let has_secrets = difference.keys().any(|key| key.starts_with(SECRETS));
            if !has_secrets && (baseline.revision + 1..=revision).all(|written| own_revisions.contains(&written)) {
                baseline = Baseline { snapshot: manifest.id, revision, differing: Vec::new() };
                break;
            }
            let contested = difference.keys().find(|key| !registry::is_background(key));
            match contested {
                None if pass > 1 => break,
                Some(key) if pass == MOST_PASSES => {
                    progress::note(&format!("warning: a program outside the cluster keeps writing {key}"));
                }
                _ => {}
            }
        }
        // etcd's revisions from before the last restore are compacted away. Otherwise its database would grow with each
        // round of tests, until the API server's periodic compaction. The call fails if the API server has already
        // compacted those revisions, which does no harm.
        let _ = etcd.compact(last_restore).await;
        baseline.store(etcd, &manifest.name).await
    }

    /// Makes the writes, and waits until the emulator and the API server know of them. Returns their revisions.
    async fn apply(&mut self, Difference(phases): &Difference) -> Result<BTreeSet<u64>> {
        let etcd = self.etcd;
        let lease = match phases.iter().any(|(phase, it)| !phase.is_deletion() && it.iter().any(|it| it.expires)) {
            true => Some(etcd.grant(EVENT_LIFE).await?),
            false => None,
        };
        let (mut revisions, mut writes) = (BTreeSet::new(), Vec::new());
        for (phase, entries) in phases {
            let is_deletion = phase.is_deletion();
            let write = async |entries: &[KeyValue]| match is_deletion {
                true => etcd.delete(&entries.iter().map(|entry| entry.key.clone()).collect_vec()).await,
                false => etcd.store(entries, lease.as_ref()).await,
            };
            // Keys that are written in one transaction share a resourceVersion, so a watch that resumes after one of
            // them misses the rest. That is acceptable only for Events, so other objects are written one by one.
            let (events, objects): (Vec<_>, Vec<_>) = entries.iter().partition(|it| it.key.starts_with(EVENTS));
            revisions.extend(write(&events.into_iter().cloned().collect_vec()).await?);
            let each = objects.iter().map(|entry| write(slice::from_ref(entry))).collect_vec();
            let written: Vec<_> = stream::iter(each).buffered(WRITES_AT_ONCE).try_collect().await?;
            for (entry, version) in objects.into_iter().zip(written).filter_map(|(it, at)| Some((it, *at.first()?))) {
                revisions.insert(version);
                writes.extend(Identity::of(&entry.value).map(|Identity { group, kind, key, .. }| StoreWrite {
                    group,
                    kind,
                    key,
                    version,
                    is_deletion,
                }));
            }
        }

        // If a CRD was deleted and created again after the snapshot was saved, the restore both deletes it and writes
        // it. The API server's discovery ends up showing only the later of those two changes, so only that one is
        // waited for.
        let last_first = phases.iter().rev().flat_map(|(phase, entries)| entries.iter().map(move |it| (phase, it)));
        for (phase, crd) in last_first.filter(|(_, it)| it.key.starts_with(CRDS)).unique_by(|(_, it)| &it.key) {
            discovery::until_it_follows(self.client, &crd.value, !phase.is_deletion()).await?;
        }
        self.until_emulator_has_seen(writes).await?;
        Ok(revisions)
    }

    async fn until_emulator_has_seen(&mut self, mut writes: Vec<StoreWrite>) -> Result<()> {
        let started = Instant::now();
        loop {
            writes = self.emulator.catch_up(writes).await?;
            let Some(StoreWrite { kind, key, .. }) = writes.first() else { return Ok(()) };
            ensure!(started.elapsed() < STALL_TIMEOUT, "the emulator's watch does not report {kind} {key}");
            sleep(SHORTEST_PAUSE.max(started.elapsed() / 10)).await;
        }
    }
}
