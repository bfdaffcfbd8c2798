//! Where a report such as `why` or `check` gets its objects: from a live cluster, or from a saved dump such as a
//! must-gather.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Client,
    api::ListParams,
    core::{ObjectList, Request},
};
use serde_json::value::RawValue;

use super::{known::Coverage, raw::RawObject, watch::Watch};
use crate::{
    api::{Machine, meta::Meta},
    model::{artifacts::SavedRun, object::Kind},
};

const PAGE: u32 = 2000;

#[derive(Clone)]
pub enum Source {
    Cluster(Client),
    Dump(Arc<Dump>),
}

/// Objects that were saved at one time.
#[derive(Default)]
pub struct Dump {
    pub at: Timestamp,
    /// The objects by kind. A kind that is not here was not gathered.
    pub kinds: BTreeMap<Kind, Listing>,
    /// Warnings for whoever reads a report on the dump, such as which files could not be read.
    pub caveats: Vec<String>,
    /// The journal and the logs, if the dump is a folder of artifacts that `exec` or `explore` has saved.
    pub run: Option<SavedRun>,
}

#[derive(Clone, Default)]
pub struct Listing {
    pub items: Vec<RawObject>,
    pub coverage: Coverage,
    /// The resourceVersion of a live list.
    pub version: Option<u64>,
}

impl Source {
    /// The time that a report treats as the present: the current time for a live cluster, or the time when a dump was
    /// gathered.
    pub fn now(&self) -> Timestamp {
        match self {
            Self::Cluster(_) => Timestamp::now(),
            Self::Dump(dump) => dump.at,
        }
    }

    /// Returns the journal and the logs, if this source is a folder of artifacts that `exec` or `explore` has saved.
    pub fn saved_run(&self) -> Option<&SavedRun> {
        if let Self::Dump(dump) = self { dump.run.as_ref() } else { None }
    }

    pub async fn list(&self, watch: &Watch) -> kube::Result<Listing> {
        let lacking = |coverage| Listing { coverage, ..Listing::default() };
        match self {
            Self::Dump(dump) => {
                let mut listing =
                    dump.kinds.get(&watch.kind).cloned().unwrap_or_else(|| lacking(Coverage::NotGathered));
                listing.items.retain(|object| watch.namespace.is_none_or(|only| object.key().namespace == only));
                if watch.namespace.is_some_and(|only| listing.coverage.includes(only)) {
                    listing.coverage = Coverage::Everywhere;
                }
                Ok(listing)
            }
            Self::Cluster(client) => match list_in_pages(client, watch).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(lacking(Coverage::NotServed)),
                Err(kube::Error::Api(status)) if status.code == 403 => Ok(lacking(Coverage::Forbidden(status.message))),
                listing => listing,
            },
        }
    }
}

async fn list_in_pages(client: &Client, watch: &Watch) -> kube::Result<Listing> {
    let request = Request::new(watch.api(client.clone()).resource_url());
    let (mut listing, mut page) = (Listing::default(), ListParams::default().limit(PAGE));
    page.field_selector = watch.fields.map(String::from);
    loop {
        let list: ObjectList<Box<RawValue>> =
            client.request(request.list(&page).map_err(kube::Error::BuildRequest)?).await?;
        for object in &list.items {
            listing.items.push(for_report(&watch.kind, object.get()).map_err(kube::Error::SerdeError)?);
        }
        listing.version = list.metadata.resource_version.and_then(|version| version.parse().ok());
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(listing),
        }
    }
}

/// Parses an object for a report. A Machine, Node or pod with finalizers keeps its managedFields, which tell who has
/// put a finalizer or a hook on it.
pub fn for_report(kind: &Kind, json: &str) -> serde_json::Result<RawObject> {
    let object = RawObject::from_json(json)?;
    let can_hold = kind.is::<Machine>() || kind.is::<Node>() || kind.is::<Pod>();
    Ok(if can_hold { object.whole_if_finalized(json) } else { object })
}
