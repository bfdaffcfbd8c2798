//! Tracks the kinds whose objects are compared after each run of the test: the kinds that the operator writes, and
//! Machines, hosts, Nodes and the other kinds that its writes may affect.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use kube::{
    Client,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    discovery::{self, verbs},
};
use serde_json::json;
use uuid::Uuid;

use crate::{
    api::{BareMetalHost, Machine, MachineSet},
    diagnose::explore::{End, is_work},
    engine::{Kind, RawObject},
    model::api_request::{ApiRequest, Resource, Target},
};

pub struct Kinds {
    client: Client,
    known: BTreeMap<Resource, Kind>,
}

impl Kinds {
    pub fn new(client: Client) -> Self {
        let of_machines = [Kind::of::<MachineSet>(), Kind::of::<Machine>(), Kind::of::<BareMetalHost>()];
        let of_nodes = [Kind::of::<Node>(), Kind::of::<Pod>(), Kind::of::<PersistentVolumeClaim>()];
        let keyed = |kind: Kind| (Resource::new(&kind.api_resource().group, &kind.plural), kind);
        Self { client, known: of_machines.into_iter().chain(of_nodes).map(keyed).collect() }
    }

    /// Reads the state in which a run of the test has left the cluster: all objects of the tracked kinds. The kinds
    /// that `requests` have written are first added to the tracked kinds.
    pub async fn read_end(&mut self, requests: &[ApiRequest]) -> Result<End> {
        for request in requests.iter().filter(|request| is_work(request)) {
            self.find(&request.target.resource).await?;
        }
        let lists = self.known.values().map(async |kind| {
            let objects = match kind.api::<RawObject>(&self.client, "").list(&ListParams::default()).await {
                // The test may have removed the kind's CRD.
                Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
                listed => listed.with_context(|| format!("cannot list the {}", kind.plural))?.items,
            };
            anyhow::Ok((kind, objects.iter().map(RawObject::decode_strictly).collect::<Result<Vec<_>, _>>()?))
        });
        let mut end = End::default();
        try_join_all(lists).await?.into_iter().for_each(|(kind, objects)| end.add_objects(&kind.name, objects));
        Ok(end)
    }

    /// Gives an object a meaningless annotation, so that the operator's watch reports a change after an injected 409
    /// Conflict. A real conflict always comes with a watch event for the competing write, and many correct operators
    /// rely on that event to try again.
    pub async fn touch(&mut self, target: &Target) -> Result<()> {
        let (Some(kind), Some(name)) = (self.find(&target.resource).await?, &target.name) else { return Ok(()) };
        let change = json!({"metadata": {"annotations": {End::CONFLICT_ANNOTATION: Uuid::new_v4()}}});
        let api = kind.api::<DynamicObject>(&self.client, &target.namespace);
        match api.patch(name, &PatchParams::default(), &Patch::Merge(change)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            patched => Ok(patched.map(drop)?),
        }
    }

    /// Looks up the kind of a resource. Returns `None` if the resource is no longer served, or if its objects cannot be
    /// listed.
    async fn find(&mut self, resource: &Resource) -> Result<Option<Kind>> {
        if !self.known.contains_key(resource) {
            let served = match discovery::group(&self.client, &resource.group).await {
                Err(kube::Error::Discovery(_)) => return Ok(None),
                group => group.with_context(|| format!("cannot look up {resource}"))?.resources_by_stability(),
            };
            let listable = served.into_iter().filter(|(_, abilities)| abilities.supports_operation(verbs::LIST));
            for (it, _) in listable.filter(|(it, _)| it.plural == resource.plural) {
                let kind = Kind { name: it.kind.into(), api_version: it.api_version.into(), plural: it.plural.into() };
                self.known.insert(resource.clone(), kind);
            }
        }
        Ok(self.known.get(resource).cloned())
    }
}
