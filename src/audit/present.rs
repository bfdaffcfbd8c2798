//! The cluster as it is now, in the journal's terms.

use jiff::Timestamp;
use kube::{Client, api::ListParams};

use super::{
    digest::{Attachment, Claim, Digest, Etcd, Host, Machine, MachineSet, Node, Pod},
    history::{History, Lives, Moment},
    journal::Record,
    pools::PoolState,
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
}

#[derive(Default)]
struct List<D> {
    records: Vec<Record<D>>,
    version: u64,
}

impl Present {
    /// Pods matter only to the rules that judge a journal or attachments.
    pub async fn read(client: &Client, has_journal: bool) -> kube::Result<Self> {
        let (sets, machines, hosts, nodes) =
            tokio::try_join!(List::read(client), List::read(client), List::read_if_any(client), List::read(client))?;
        let (claims, attachments, etcd) =
            tokio::try_join!(List::read_if_any(client), List::read_if_any(client), List::read_if_any(client))?;
        let pods =
            if has_journal || !attachments.records.is_empty() { List::read(client).await? } else { List::default() };
        let pools = PoolState::read(client).await?;
        Ok(Self { at: Timestamp::now(), sets, machines, hosts, nodes, pods, claims, attachments, etcd, pools })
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
    async fn read(client: &Client) -> kube::Result<Self> {
        let list = D::watch().api(client.clone()).list(&ListParams::default()).await?;
        Ok(Self {
            records: list.items.iter().filter_map(Record::of).collect(),
            version: list.metadata.resource_version.and_then(|it| it.parse().ok()).unwrap_or(u64::MAX),
        })
    }

    /// For a kind that a cluster may lack, as one on another platform lacks hosts.
    async fn read_if_any(client: &Client) -> kube::Result<Self> {
        match Self::read(client).await {
            Err(kube::Error::Api(status)) if status.code == 404 || (status.code == 403 && D::KIND != Host::KIND) => {
                Ok(Self { records: Vec::new(), version: u64::MAX })
            }
            list => list,
        }
    }

    fn conclude(&self, lives: &mut Lives<D>, seen: Moment) -> bool {
        lives.conclude(self.records.clone(), self.version, seen)
    }
}
