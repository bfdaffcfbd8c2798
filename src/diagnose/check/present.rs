//! The cluster's current objects, converted to the per-object summaries (digests) that the journal stores.

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::{knowledge::Knowledge, pools::PoolState};
use crate::{
    api::meta::Meta,
    diagnose::journal::{
        JournalRecord,
        digest::{Attachment, Claim, Digest, Etcd, Host, Machine, MachineSet, Node, Pod},
        history::{History, Lives, Moment},
    },
    engine::{Coverage, Source, Watch},
    model::{image::Bindings, settings::SETTINGS_NAMESPACE},
};

pub struct Present {
    at: Timestamp,
    sets: List<MachineSet>,
    machines: List<Machine>,
    hosts: List<Host>,
    nodes: List<Node>,
    pods: List<Pod>,
    claims: List<Claim>,
    attachments: List<Attachment>,
    etcd: List<Etcd>,
    pub pools: PoolState,
    pub bindings: Bindings,
}

struct List<D> {
    records: Vec<JournalRecord<D>>,
    version: u64,
    coverage: Coverage,
}

impl Present {
    pub async fn read(source: &Source) -> Result<Self> {
        let (sets, machines, hosts, nodes) =
            tokio::try_join!(List::read(source), List::read(source), List::read(source), List::read(source))?;
        match (&machines.coverage, &sets.coverage) {
            (Coverage::NotServed, _) | (_, Coverage::NotServed) => {
                bail!("the cluster has no Machine API; name one that has, or create one with `fauxmetal up`")
            }
            (Coverage::Forbidden(refusal), _) => bail!("{refusal}"),
            _ => {}
        }
        let (claims, attachments, etcd, pools) =
            tokio::try_join!(List::read(source), List::read(source), List::read(source), PoolState::read(source))?;
        let (pods, bindings) = tokio::try_join!(List::read(source), read_bindings(source))?;
        Ok(Self { at: source.now(), sets, machines, hosts, nodes, pods, claims, attachments, etcd, pools, bindings })
    }

    pub fn knowledge(&self) -> Knowledge {
        let Self { sets, machines, hosts, nodes, pods, claims, attachments, etcd, pools, .. } = self;
        let of_machines = [sets.coverage(), machines.coverage(), hosts.coverage(), nodes.coverage()];
        let others = [pods.coverage(), claims.coverage(), attachments.coverage(), etcd.coverage()];
        of_machines.into_iter().chain(others).chain(pools.coverage.clone()).collect()
    }

    /// Returns a history that holds only each object's present state, and nothing from the journal.
    pub fn alone(&self) -> History {
        let mut history = History::default();
        self.conclude(&mut history);
        history
    }

    /// Appends the present state to a history. Returns whether the history was up to date already.
    pub fn conclude(&self, history: &mut History) -> bool {
        let seen = Moment { at: self.at, gaps: history.gaps.len() };
        self.sets.conclude(&mut history.sets, seen)
            & self.machines.conclude(&mut history.machines, seen)
            & self.hosts.conclude(&mut history.hosts, seen)
            & self.nodes.conclude(&mut history.nodes, seen)
            & self.pods.conclude(&mut history.pods, seen)
            & self.claims.conclude(&mut history.claims, seen)
            & self.attachments.conclude(&mut history.attachments, seen)
            & self.etcd.conclude(&mut history.etcd, seen)
    }
}

/// Reads the bindings, which map container images to real programs to run. A cluster that fauxmetal did not make has no
/// bindings.
async fn read_bindings(source: &Source) -> kube::Result<Bindings> {
    let maps = source.list(&Watch::of::<ConfigMap>().within(SETTINGS_NAMESPACE)).await?.items;
    let map = maps.iter().find(|map| map.key() == Bindings::key()).and_then(|map| map.decode().ok());
    Ok(map.and_then(|map| Bindings::read(&map).ok()).unwrap_or_default())
}

impl<D: Digest> List<D> {
    async fn read(source: &Source) -> kube::Result<Self> {
        let listing = source.list(&D::watch()).await?;
        let records = listing.items.iter().filter_map(JournalRecord::of).collect();
        Ok(Self { records, version: listing.version.unwrap_or(u64::MAX), coverage: listing.coverage })
    }

    fn coverage(&self) -> (&'static str, Coverage) {
        (D::KIND, self.coverage.clone())
    }

    fn conclude(&self, lives: &mut Lives<D>, seen: Moment) -> bool {
        lives.conclude(self.records.clone(), self.version, seen)
    }
}
