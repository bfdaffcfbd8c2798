//! Asks `why` about dumps that are made of objects in JSON.

pub mod parts;
mod real_clusters;

use std::{collections::BTreeSet, sync::Arc};

use futures::FutureExt;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use crate::engine::{Coverage, Dump, Kind, Listing, RawObject, Snapshot, Source, Watch};

/// A whole cluster's objects, from which dumps are made.
pub struct Cluster {
    at: Timestamp,
    kinds: Vec<(Kind, Vec<RawObject>)>,
}

/// What a dump leaves out.
#[derive(Debug, Default)]
pub struct Omissions {
    /// The plural names of the kinds that are left out.
    kinds: BTreeSet<String>,
    namespaces: BTreeSet<String>,
}

impl Cluster {
    pub fn new(objects: &[Value], at: Timestamp) -> Self {
        let of_kind = |Watch { kind, .. }: Watch| {
            let own = objects.iter().filter(|it| it["kind"] == *kind.name && it["apiVersion"] == *kind.api_version);
            let own = own.map(|object| RawObject::new(object).unwrap()).collect();
            (kind, own)
        };
        Self { at, kinds: super::watches().into_iter().map(of_kind).collect() }
    }

    fn namespaces(&self) -> BTreeSet<String> {
        let objects = self.kinds.iter().flat_map(|(_, objects)| objects);
        objects.filter_map(namespace_of).chain(["fauxmetal", "openshift-machine-api"]).map(str::to_owned).collect()
    }

    fn dump(&self, omitted: &Omissions) -> Snapshot {
        let gathered = &self.namespaces() - &omitted.namespaces;
        let kinds = self.kinds.iter().filter(|(kind, _)| !omitted.kinds.contains(&*kind.plural));
        let kinds = kinds.map(|(kind, objects)| {
            let is_kept = |object: &&RawObject| namespace_of(object).is_none_or(|it| gathered.contains(it));
            let items = objects.iter().filter(is_kept).cloned().collect_vec();
            let is_whole = items.len() == objects.len();
            let coverage = if is_whole { Coverage::Everywhere } else { Coverage::Namespaces(gathered.clone()) };
            (kind.clone(), Listing { items, coverage, version: None })
        });
        let dump = Dump { at: self.at, kinds: kinds.collect(), ..Dump::default() };
        super::snapshot(&Source::Dump(Arc::new(dump))).now_or_never().unwrap().unwrap()
    }
}

fn namespace_of(object: &RawObject) -> Option<&str> {
    kube::Resource::meta(object).namespace.as_deref()
}
