//! Chooses a bundle for a Subscription. fauxmetal has a single catalog, which is used whichever CatalogSource the
//! Subscription names.

use std::convert::Infallible;

use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::{
    api::{
        meta::Meta,
        olm::{CatalogSource, ConnectionState, Csv, Subscription},
    },
    controllers::trimmed::CrdOutline,
    engine::{Effect, Index, Plan, View},
    model::{
        olm::{
            catalog::{self, Entry, Need},
            marks::Owner,
            range,
        },
        settings::SETTINGS_NAMESPACE,
    },
};

const OFFERED_BY_PACKAGE: Index<ConfigMap, String> = Index::new("offered package", |map| {
    Vec::from_iter(Entry::read(map).filter(|entry| entry.is_offered).map(|entry| entry.package))
});

/// A bundle, with the name of the ConfigMap that holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub entry: Entry,
    pub stored_as: String,
}

/// Why a Subscription has no bundle to install. The messages are OLM's, except that any hint after a semicolon is
/// fauxmetal's own.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unresolved {
    #[error(
        "no operators found in package {package} in the catalog referenced by subscription {subscription}; \
         offer its bundle with `fauxmetal catalog add`"
    )]
    NoPackage { package: String, subscription: String },
    #[error(
        "no operators found in channel {channel} of package {package} in the catalog referenced by subscription \
         {subscription}; the package has the channels {others}"
    )]
    NoChannel { channel: String, package: String, subscription: String, others: String },
    #[error(
        "no operators found with name {name} in channel {channel} of package {package} in the catalog referenced by \
         subscription {subscription}"
    )]
    NoStart { name: String, channel: String, package: String, subscription: String },
    #[error("multiple channel heads found in graph: {}; one must replace or skip the others", .0.join(", "))]
    SeveralHeads(Vec<String>),
    #[error("bundle {name} requires {need}; install that first")]
    Dependency { name: String, need: Need },
    #[error("clusterserviceversion {0} exists and is not referenced by a subscription")]
    Orphan(String),
    #[error("the bundle that it is pinned to, in ConfigMap {}, is gone", catalog::key(.0))]
    PinGone(String),
}

impl Offer {
    fn of(map: &ConfigMap) -> Option<Self> {
        Some(Self { entry: Entry::read(map)?, stored_as: map.name_any() })
    }

    /// Whether this bundle is an upgrade from the CSV with this name and version.
    fn supersedes(&self, name: &str, version: &str) -> bool {
        let in_range = || range::includes(self.entry.skip_range.as_ref()?, &range::version(version)?);
        self.entry.name != name && (self.entry.supersedes.iter().any(|it| it == name) || in_range() == Some(true))
    }
}

pub fn pinned(view: &View, stored_as: &str) -> Result<Offer, Unresolved> {
    view.get(&catalog::key(stored_as)).and_then(Offer::of).ok_or_else(|| Unresolved::PinGone(stored_as.to_owned()))
}

/// The bundle that a new Subscription installs: its `startingCSV`, or else the channel's head, which is the bundle that
/// no other supersedes.
pub fn first(view: &View, subscription: &Subscription) -> Result<Offer, Unresolved> {
    let (channel, offers) = channel(view, subscription)?;
    let (spec, subscription) = (&subscription.spec, subscription.name_any());
    if !spec.starting_csv.is_empty() {
        let (name, package) = (spec.starting_csv.clone(), spec.package.clone());
        let start = offers.into_iter().find(|it| it.entry.name == name);
        return start.ok_or(Unresolved::NoStart { name, channel, package, subscription });
    }
    // A bundle's `skipRange` is applied only to bundles of earlier versions. A range such as `>=0.12.0` also includes
    // later versions, so without this rule an old bundle could supersede the newest one. Every bundle would then be
    // superseded, and the channel would have no head.
    let is_superseded = |Offer { entry, .. }: &Offer| {
        let is_later = |other: &Offer| range::version(&other.entry.version) > range::version(&entry.version);
        offers.iter().any(|it| {
            it.entry.supersedes.contains(&entry.name) || (is_later(it) && it.supersedes(&entry.name, &entry.version))
        })
    };
    match &offers.iter().filter(|it| !is_superseded(it)).collect_vec()[..] {
        [head] => Ok((*head).clone()),
        [] => Err(Unresolved::SeveralHeads(offers.iter().map(|it| it.entry.name.clone()).collect())),
        heads => Err(Unresolved::SeveralHeads(heads.iter().map(|it| it.entry.name.clone()).collect())),
    }
}

/// The newest bundle that upgrades the installed CSV directly.
pub fn upgrade(view: &View, subscription: &Subscription, installed: &Csv) -> Option<Offer> {
    let (name, version) = (installed.short_name(), installed.spec.version.as_str());
    let is_step_back = |offer: &Offer| {
        let is_older = range::version(&offer.entry.version) < range::version(version);
        is_older && !offer.entry.supersedes.iter().any(|it| it == name)
    };
    let upgrades = channel(view, subscription).ok()?.1.into_iter().filter(|it| it.supersedes(name, version));
    upgrades.filter(|it| !is_step_back(it)).max_by_key(|it| range::version(&it.entry.version))
}

/// Returns the name of the Subscription's channel, and the bundles in it.
fn channel(view: &View, subscription: &Subscription) -> Result<(String, Vec<Offer>), Unresolved> {
    let (spec, subscription) = (&subscription.spec, subscription.name_any());
    let maps = view.find_in(SETTINGS_NAMESPACE, &OFFERED_BY_PACKAGE, &spec.package);
    let (mut offers, package) = (maps.into_iter().filter_map(Offer::of).collect_vec(), spec.package.clone());
    let Some(Offer { entry: newest, .. }) = offers.iter().max_by_key(|it| range::version(&it.entry.version)) else {
        return Err(Unresolved::NoPackage { package, subscription });
    };
    let by_default = newest.default_channel.as_ref().or(newest.channels.first());
    let channel = Some(&spec.channel).filter(|it| !it.is_empty()).or(by_default).cloned().unwrap_or_default();
    let others = offers.iter().flat_map(|it| &it.entry.channels).sorted().dedup().join(", ");
    // A bundle that names no channel is in all of them.
    offers.retain(|it| it.entry.channels.is_empty() || it.entry.channels.contains(&channel));
    match offers.is_empty() {
        true => Err(Unresolved::NoChannel { channel, package, subscription, others }),
        false => Ok((channel, offers)),
    }
}

/// Fails if the cluster lacks an API or a package that the bundle needs.
pub fn check_needs(view: &View, entry: &Entry) -> Result<(), Unresolved> {
    let is_met = |need: &&Need| match need {
        Need::Api { group, version, kind } => {
            let mut crds = view.all::<CrdOutline>().into_iter();
            crds.any(|crd| crd.spec.group == *group && crd.spec.names.kind == *kind && crd.serves(version))
        }
        Need::Package { name, range } => view.all::<Csv>().into_iter().any(|csv| {
            let is_in_range = || range::includes(range, &range::version(&csv.spec.version)?);
            Owner::of(csv).package == *name && is_in_range() == Some(true)
        }),
    };
    let unmet = entry.needs.iter().find(|need| !is_met(need));
    unmet.map_or(Ok(()), |need| Err(Unresolved::Dependency { name: entry.name.clone(), need: need.clone() }))
}

pub fn plan_source(_: &View, source: &CatalogSource) -> Plan<Infallible> {
    Plan::of(Effect::patch_status(source, |source| {
        source.status.connection_state = Some(ConnectionState { last_observed_state: "READY".to_owned() });
    }))
}
