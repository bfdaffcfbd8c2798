//! Hands the bundles that an earlier release of fauxmetal installed over to the emulated OLM. That release listed each
//! bundle's objects in a ConfigMap, called an *inventory*. OLM instead needs a ClusterServiceVersion (CSV), an
//! OperatorGroup, and on each object a *stamp*: an annotation that names the package that wrote the object.
//!
//! An inventory was saved before anything was applied, so after a refused install it names objects that the bundle
//! never made. An object is therefore handed over (*adopted*) only if its metadata shows that `install` created it.

mod csv;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::{Itertools, chain};
use k8s_openapi::{
    api::core::v1::ConfigMap, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        bundle::{
            group,
            store::{Listed, Store},
        },
        manifests::{FIELD_MANAGER, Identity, Stage},
        objects::create::{create, delete},
    },
    controllers::olm::components::user_role,
    model::{
        olm::marks::{CSV_NAME, OLM_MANAGER, Owner, Stamp},
        settings::SETTINGS_NAMESPACE,
    },
};

const LABEL: &str = "fauxmetal.test/bundle";
const KEY: &str = "inventory";
const FORMAT_VERSION: u32 = 1;

/// The list of an installed bundle's objects, as an earlier release of fauxmetal stored it. The list leaves out the
/// bundle's CRDs.
#[derive(Clone, Debug, Deserialize)]
struct Inventory {
    version: u32,
    package: String,
    namespace: String,
    /// The CRDs whose conversion webhook the package serves.
    converted: BTreeSet<String>,
    objects: Vec<Entry>,
    /// The metadata of the ConfigMap that this inventory was read from.
    #[serde(skip)]
    metadata: ObjectMeta,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// Migrates all inventories, the ConfigMaps in which an earlier release listed each installed bundle's objects. They
/// are deleted last, so an interrupted migration can be repeated.
pub async fn migrate(client: &Client) -> Result<()> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), SETTINGS_NAMESPACE);
    let maps = maps.list(&ListParams::default().labels(LABEL)).await.context("cannot list the installed bundles")?;
    let inventories = maps.iter().filter_map(read).collect_vec();
    if inventories.is_empty() {
        return Ok(());
    }
    adopt_all(client, &inventories).await.context("cannot hand the installed bundles over to OLM")?;
    for name in inventories.iter().filter_map(|it| it.metadata.name.as_ref()) {
        delete::<ConfigMap>(client, SETTINGS_NAMESPACE, name).await?;
    }
    Ok(())
}

/// Parses the inventory in a ConfigMap. Returns `None` if there is none, or if its format version is unknown.
fn read(map: &ConfigMap) -> Option<Inventory> {
    let inventory: Inventory = serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok()?;
    (inventory.version == FORMAT_VERSION).then(|| Inventory { metadata: map.metadata.clone(), ..inventory })
}

async fn adopt_all(client: &Client, inventories: &[Inventory]) -> Result<()> {
    let mut store = Store::new(client);
    let listed: BTreeSet<_> = inventories.iter().flat_map(|it| &it.objects).map(identity).collect();
    let objects = store.existing(&listed).await?;
    let crds = Api::<CustomResourceDefinition>::all(client.clone()).list(&ListParams::default()).await?.items;

    let Migration { packages, marks } = plan(inventories, &objects, &crds);
    for (object, metadata) in marks {
        store.merge(&object, &Mark { metadata }).await?;
    }
    for Package { owner, objects: own } in packages.iter().filter(|it| !it.objects.is_empty()) {
        // The user may have deleted the namespace. The CSV would then have no place, and the operator is gone anyway.
        let namespace = store.get(&Identity::of_namespace(&owner.namespace)).await?;
        if namespace.is_some_and(|it| it.object.metadata.deletion_timestamp.is_none()) {
            let csv = csv::of(owner, objects.iter().filter(|it| own.contains(&it.identity)))?;
            group::create_unless_any(client, &group::for_operator(&owner.namespace, csv::watches_all(&csv))).await?;
            create(client, &csv).await?;
        }
    }
    Ok(())
}

#[derive(Debug, Serialize)]
struct Mark {
    metadata: ObjectMeta,
}

struct Migration {
    packages: Vec<Package>,
    /// The metadata to merge into each object that is handed over to OLM.
    marks: BTreeMap<Identity, ObjectMeta>,
}

/// An installed package, with the existing objects that OLM will treat as that package's.
struct Package {
    owner: Owner,
    objects: BTreeSet<Identity>,
}

fn plan(inventories: &[Inventory], objects: &[Listed], crds: &[CustomResourceDefinition]) -> Migration {
    let made = objects.iter().filter(|it| was_made_by_install(it, inventories)).collect_vec();
    let packages = inventories.iter().map(|old| adopt(old, &made, crds)).collect_vec();

    let of_objects = objects.iter().map(|it| (it.identity.clone(), &it.object.metadata));
    let of_crds = crds.iter().map(|crd| (Identity::of_crd(&crd.name_any()), &crd.metadata));
    let marks = chain(of_objects, of_crds).filter_map(|(identity, metadata)| {
        let owners = packages.iter().filter(|it| it.objects.contains(&identity)).map(|it| &it.owner).collect_vec();
        (!owners.is_empty()).then(|| (identity, mark(metadata, &owners)))
    });
    Migration { marks: marks.collect(), packages }
}

/// Whether an earlier release's `install` created this object. That command first saved an *inventory*, a list of the
/// objects that it would write. So an object that is older than every inventory that lists it existed before the
/// install, and does not count even if `install` later wrote to it. A Namespace never counts, since an uninstall would
/// then delete it, and with it the user's objects.
fn was_made_by_install(Listed { identity, object }: &Listed, inventories: &[Inventory]) -> bool {
    let listing = inventories.iter().filter(|old| lists(old, identity)).collect_vec();
    let is_marked_already = listing.iter().any(|old| owner_of(old, None).has_labelled(&object.metadata));
    let is_younger = listing.iter().any(|old| old.metadata.creation_timestamp <= object.metadata.creation_timestamp);
    let was_written = object.labels().contains_key(CSV_NAME) && was_applied(&object.metadata);
    identity.stage() != Stage::Namespace && (is_marked_already || (is_younger && was_written))
}

fn owner_of(old: &Inventory, csv: Option<&String>) -> Owner {
    Owner { package: old.package.clone(), namespace: old.namespace.clone(), csv: csv.unwrap_or(&old.package).clone() }
}

fn adopt(old: &Inventory, made: &[&Listed], crds: &[CustomResourceDefinition]) -> Package {
    let objects = made.iter().filter(|it| lists(old, &it.identity)).collect_vec();
    // Each object's label `olm.owner` names a ClusterServiceVersion. The most common name is used as this package's,
    // because only the few shared objects may name another package's ClusterServiceVersion.
    let names = objects.iter().filter_map(|it| it.object.labels().get(CSV_NAME)).counts();
    let owner = owner_of(old, names.into_iter().max_by_key(|&(name, count)| (count, name)).map(|(name, _)| name));

    // The inventory (the ConfigMap in which an earlier release listed the bundle's objects) leaves out CRDs. So a CRD
    // counts as this package's if the inventory lists the ClusterRole `CRD-VERSION-admin` that was generated for the
    // CRD, or if the package serves the CRD's conversion webhook.
    let has = |kind: &str, name: &str| objects.iter().any(|it| it.identity.kind == kind && it.identity.name == name);
    let is_own = |crd: &&CustomResourceDefinition| {
        let name = crd.name_any();
        let has_role = crd.spec.versions.iter().any(|it| has("ClusterRole", &user_role(&name, &it.name, "admin")));
        let service =
            crd.spec.conversion.as_ref().and_then(|it| it.webhook.as_ref()?.client_config.as_ref()?.service.as_ref());
        let is_converted = old.converted.contains(&name) && service.is_some_and(|it| it.namespace == old.namespace);
        (has_role || is_converted) && (was_applied(&crd.metadata) || crd.labels().contains_key(&owner.label()))
    };
    let crds = crds.iter().filter(is_own).map(|crd| Identity::of_crd(&crd.name_any())).collect_vec();
    Package { objects: chain(objects.iter().map(|it| it.identity.clone()), crds).collect(), owner }
}

/// Returns the metadata that marks an object as installed by each package in `owners`: the package's label and its
/// `Stamp` annotation. OLM also becomes the field manager of the fields that `install` applied, so that an upgrade
/// removes any field that the new version no longer has.
fn mark(metadata: &ObjectMeta, owners: &[&Owner]) -> ObjectMeta {
    let handed_over = |entry: &ManagedFieldsEntry| match is_of_install(entry) {
        true => ManagedFieldsEntry { manager: Some(OLM_MANAGER.to_owned()), ..entry.clone() },
        false => entry.clone(),
    };
    ObjectMeta {
        uid: metadata.uid.clone(),
        labels: Some(owners.iter().map(|owner| (owner.label(), String::new())).collect()),
        annotations: Some(owners.iter().map(|&owner| Stamp::new(owner.clone(), csv::EDITION).annotation()).collect()),
        managed_fields: metadata.managed_fields.as_ref().map(|entries| entries.iter().map(handed_over).collect()),
        ..ObjectMeta::default()
    }
}

fn was_applied(metadata: &ObjectMeta) -> bool {
    metadata.managed_fields.iter().flatten().any(is_of_install)
}

/// Whether an earlier release's `install` may have written these fields. That release used the same field manager for
/// `install` as for `up --apply`.
fn is_of_install(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(FIELD_MANAGER)
}

/// Whether an inventory lists an object. An entry has the package's namespace even if its kind is
/// cluster-scoped, so each entry is also compared without its namespace.
fn lists(inventory: &Inventory, object: &Identity) -> bool {
    let mut entries = inventory.objects.iter().map(identity);
    entries.any(|entry| entry == *object || Identity { namespace: None, ..entry } == *object)
}

fn identity(Entry { api_version, kind, namespace, name }: &Entry) -> Identity {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    Identity { group: group.to_owned(), kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
}

#[cfg(test)]
mod tests;
