//! The cluster as it is now, in the journal's terms.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{
    digest::{Attachment, Claim, Digest, Etcd, Host, Machine, MachineSet, Node, Pod},
    history::{History, Lives, Moment},
    journal::Record,
    pools::PoolState,
};
use crate::engine::{Coverage, Source};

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
}

#[derive(Default)]
struct List<D> {
    records: Vec<Record<D>>,
    version: u64,
    coverage: Coverage,
}

impl Present {
    /// Pods matter only to the rules that judge a journal or attachments.
    pub async fn read(source: &Source, has_journal: bool) -> Result<Self> {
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
        let pods =
            if has_journal || !attachments.records.is_empty() { List::read(source).await? } else { List::default() };
        Ok(Self { at: source.now(), sets, machines, hosts, nodes, pods, claims, attachments, etcd, pools })
    }

    /// The kinds of which not all objects are known.
    pub fn unknown(&self) -> Vec<&'static str> {
        let Self { sets, machines, hosts, nodes, pods, claims, attachments, etcd, pools, .. } = self;
        let of_machines = [sets.unknown(), machines.unknown(), hosts.unknown(), nodes.unknown()];
        let others = [pods.unknown(), claims.unknown(), attachments.unknown(), etcd.unknown()];
        of_machines.into_iter().chain(others).flatten().chain(pools.unknown.clone()).collect()
    }

    /// A history in which each object has its present state and no other.
    pub fn alone(&self) -> History {
        let mut history = History::default();
        self.conclude(&mut history);
        history
    }

    /// Ends a history with the present. Returns whether it had got that far by itself.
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

impl<D: Digest> List<D> {
    async fn read(source: &Source) -> kube::Result<Self> {
        let listing = source.list(&D::watch()).await?;
        let records = listing.items.iter().filter_map(Record::of).collect();
        Ok(Self { records, version: listing.version.unwrap_or(u64::MAX), coverage: listing.coverage })
    }

    fn unknown(&self) -> Option<&'static str> {
        (!self.coverage.is_complete()).then_some(D::KIND)
    }

    fn conclude(&self, lives: &mut Lives<D>, seen: Moment) -> bool {
        lives.conclude(self.records.clone(), self.version, seen)
    }
}
