//! The objects that `chaos` may act on. Masters are left out.

use std::fmt::Debug;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::DeserializeGuard};
use serde::de::DeserializeOwned;

use crate::api::{BareMetalHost, Machine, MachineSet, NAMESPACE, keys, meta::Meta};

#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub sets: Vec<Set>,
    /// The sets' Machines, except those that are being deleted.
    pub machines: Vec<Member>,
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Set {
    pub name: String,
    pub replicas: u32,
}

/// Ordered by Node first, because Machines have other names in each cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub node: Option<String>,
    pub name: String,
    pub set: String,
}

impl Targets {
    pub async fn read(client: &Client) -> Result<Self> {
        let (mut sets, machines, hosts) =
            tokio::try_join!(list::<MachineSet>(client), list::<Machine>(client), list::<BareMetalHost>(client))?;
        sets.retain(|set| set.spec.template.metadata.labels.get(keys::MACHINE_ROLE).is_none_or(|it| it != "master"));
        let member = |machine: &Machine| {
            let owner = machine.controller()?;
            let set = sets.iter().find(|set| set.id() == owner.uid)?;
            let node = machine.node_ref().map(|node| node.name.clone());
            Some(Member { node, name: machine.name_any(), set: set.name_any() })
        };
        let set = |set: &MachineSet| Set { name: set.name_any(), replicas: set.spec.replicas.try_into().unwrap_or(0) };
        Ok(Self {
            sets: sets.iter().map(set).collect(),
            machines: machines.iter().filter_map(member).sorted().collect(),
            hosts: hosts.iter().filter(|host| !host.spec.externally_provisioned).map(ResourceExt::name_any).collect(),
        })
    }
}

/// By name, without those that are being deleted or cannot be read.
async fn list<K>(client: &Client) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let api = Api::<DeserializeGuard<K>>::namespaced(client.clone(), NAMESPACE);
    let all = api.list(&ListParams::default()).await.with_context(|| format!("cannot list the {}", K::plural(&())))?;
    Ok(all.into_iter().filter_map(|object| object.0.ok()).filter(|object| !object.is_deleting()).collect())
}
