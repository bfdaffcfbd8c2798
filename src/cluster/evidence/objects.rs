//! Lists every object of every kind that a cluster serves, and notes which kinds could be listed in full.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, future::join_all, stream};
use itertools::{Itertools, chain};
use k8s_openapi::{
    api::core::v1::{Pod, Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Client,
    api::{DynamicObject, ListParams, TypeMeta},
    discovery::{self, verbs},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::redaction;
use crate::{
    cluster::progress::warn_unless,
    engine::Kind,
    model::artifacts::{Contents, ListedKind, SecretOutline},
};

/// This API group is not saved, since it serves the same Events as the core group.
const REPEATED_GROUP: &str = "events.k8s.io";
const PAGE: u32 = 1000;
const LISTS_AT_ONCE: usize = 8;
/// How long listing one kind may take. The limit keeps a conversion webhook or an aggregated API that hangs from using
/// up the time for listing the other kinds.
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

/// The objects that have been listed so far. They have been [redacted](redaction), and no Secret is among them.
#[derive(Default)]
pub struct Objects {
    lists: BTreeMap<Kind, List>,
    secrets: Option<Vec<SecretOutline>>,
    has_every_kind: bool,
}

#[derive(Default)]
struct List {
    items: Vec<Value>,
    version: Option<u64>,
}

impl Objects {
    /// Lists all kinds. A kind that cannot be listed only gives a warning. If the future is dropped, the lists that
    /// were finished are kept.
    pub async fn list(&mut self, client: &Client) -> Result<()> {
        let named = client.list_api_groups().await?.groups.into_iter().map(|group| group.name);
        let groups = chain([String::new()], named).filter(|group| group != REPEATED_GROUP);
        let discover = async |group: String| {
            warn_unless(&format!("save the objects of API group {group:?}"), kinds_of(client, &group).await)
        };
        let groups = join_all(groups.map(discover)).await;
        let mut has_every_kind = groups.iter().all(Option::is_some);

        let definitions = list_all(client, &Kind::of::<CustomResourceDefinition>()).await?;
        let kinds = groups.into_iter().flatten().flatten().filter(|kind| !kind.is::<CustomResourceDefinition>());
        let kinds = kinds.map(|kind| as_stored(kind, &definitions.items)).collect_vec();
        self.keep(Kind::of::<CustomResourceDefinition>(), definitions)?;

        let lists = stream::iter(kinds).map(async |kind| (list_all(client, &kind).await, kind));
        let mut lists = lists.buffer_unordered(LISTS_AT_ONCE);
        while let Some((list, kind)) = lists.next().await {
            let task = format!("save the {}", kind.plural);
            has_every_kind &= warn_unless(&task, list.and_then(|list| self.keep(kind, list))).is_some();
        }
        self.has_every_kind = has_every_kind;
        Ok(())
    }

    fn keep(&mut self, kind: Kind, mut list: List) -> Result<()> {
        if kind.is::<Secret>() {
            let outlines = list.items.iter().map(|secret| Secret::deserialize(secret).map(|it| SecretOutline::of(&it)));
            self.secrets = Some(outlines.try_collect()?);
        } else {
            list.items.iter_mut().for_each(redaction::redact);
            self.lists.insert(kind, list);
        }
        Ok(())
    }

    pub fn pods(&self) -> Vec<Pod> {
        let pods = self.lists.get(&Kind::of::<Pod>()).into_iter().flat_map(|list| &list.items);
        pods.filter_map(|pod| Pod::deserialize(pod).ok()).collect()
    }

    pub fn contents(&self) -> Contents {
        let listed = self.lists.iter().map(|(kind, list)| ListedKind {
            kind: kind.clone(),
            resource_version: list.version,
            count: list.items.len(),
        });
        Contents { listed: listed.collect(), has_every_kind: self.has_every_kind, secrets: self.secrets.clone() }
    }

    pub fn to_yaml(&self) -> Result<String> {
        let objects = self.lists.values().flat_map(|list| &list.items);
        objects.map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?))).collect()
    }
}

/// Lists the kinds of an API group whose objects are stored. Kinds that are only computed on request, such as reviews
/// and metrics, are left out.
async fn kinds_of(client: &Client, group: &str) -> Result<Vec<Kind>> {
    let found = timeout(LIST_TIMEOUT, discovery::group(client, group)).await.context("there is no answer")??;
    let stored = found.resources_by_stability().into_iter().filter(|(_, it)| it.supports_operation(verbs::WATCH));
    let kinds = stored.map(|(it, _)| Kind {
        name: it.kind.into(),
        api_version: it.api_version.into(),
        plural: it.plural.into(),
    });
    Ok(kinds.collect())
}

/// Changes a custom kind's API version to its CRD's storage version. Listing the objects in any other version may need
/// the operator's conversion webhook, and the operator may be what has failed.
fn as_stored(kind: Kind, definitions: &[Value]) -> Kind {
    let group = kind.api_resource().group;
    let name = format!("{}.{group}", kind.plural);
    let stored = || {
        let versions = &definitions.iter().find(|it| it["metadata"]["name"] == name)?["spec"]["versions"];
        versions.as_array()?.iter().find(|it| it["storage"] == true && it["served"] == true)?["name"].as_str()
    };
    match stored() {
        Some(version) => Kind { api_version: format!("{group}/{version}").into(), ..kind },
        None => kind,
    }
}

async fn list_all(client: &Client, kind: &Kind) -> Result<List> {
    let api = kind.api::<DynamicObject>(client, "");
    let types = TypeMeta { api_version: kind.api_version.to_string(), kind: kind.name.to_string() };
    let pages = async {
        let (mut list, mut params) = (List::default(), ListParams::default().limit(PAGE));
        loop {
            let page = api.list(&params).await?;
            for object in page.items {
                list.items.push(serde_json::to_value(DynamicObject { types: Some(types.clone()), ..object })?);
            }
            list.version = page.metadata.resource_version.and_then(|version| version.parse().ok());
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(list),
            }
        }
    };
    timeout(LIST_TIMEOUT, pages).await.context("there is no answer")?
}
