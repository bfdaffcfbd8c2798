//! Migrates inventories from version 1 of the format, by labelling their objects with the packages that own them.
//!
//! A version 1 inventory was saved before anything was applied, so after a refused install it names objects that the
//! bundle never made. An object is therefore adopted only if its metadata shows that `install` created it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::{Itertools, chain};
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde::Serialize;

use crate::cluster::{
    bundle::{
        inventory::{EntryV1, Inventory, InventoryV1, Stored},
        owner::{self, Owner},
        plan::Listed,
        rbac,
        store::Store,
    },
    manifests::{FIELD_MANAGER, Identity, Stage},
};

/// Reads the inventories of all installed packages, after migrating those that need it.
pub async fn read(client: &Client) -> Result<Vec<Inventory>> {
    let Stored { mut current, outdated } = Stored::read(client).await?;
    if !outdated.is_empty() {
        current.extend(migrate(client, &outdated).await.context("cannot mark the installed bundles' objects")?);
    }
    Ok(current)
}

/// Migrates the outdated inventories. All objects are labelled before any inventory is replaced, so an interrupted
/// migration can be repeated.
async fn migrate(client: &Client, outdated: &[InventoryV1]) -> Result<Vec<Inventory>> {
    let mut store = Store::new(client);
    let listed: BTreeSet<_> = outdated.iter().flat_map(|it| &it.objects).map(identity).collect();
    let objects = store.existing(&listed).await?;
    let crds = Api::<CustomResourceDefinition>::all(client.clone()).list(&ListParams::default()).await?.items;

    let Migration { inventories, marks } = plan(outdated, &objects, &crds);
    for (object, metadata) in marks {
        store.merge(&object, &Mark { metadata }).await?;
    }
    for inventory in &inventories {
        inventory.save(client).await?;
    }
    Ok(inventories)
}

#[derive(Debug, Serialize)]
struct Mark {
    metadata: ObjectMeta,
}

struct Migration {
    inventories: Vec<Inventory>,
    /// The metadata to merge into each object that is adopted.
    marks: BTreeMap<Identity, ObjectMeta>,
}

fn plan(outdated: &[InventoryV1], objects: &[Listed], crds: &[CustomResourceDefinition]) -> Migration {
    let made = objects.iter().filter(|it| was_made_by_install(it, outdated)).collect_vec();
    let inventories = outdated.iter().map(|old| adopt(old, &made, crds)).collect_vec();

    let of_objects = objects.iter().map(|it| (it.identity.clone(), &it.object.metadata));
    let of_crds = crds.iter().map(|crd| (Identity::of_crd(&crd.name_any()), &crd.metadata));
    let marks = chain(of_objects, of_crds).filter_map(|(identity, metadata)| {
        let owners = inventories.iter().filter(|it| it.objects.contains(&identity)).map(|it| &it.owner).collect_vec();
        (!owners.is_empty()).then(|| (identity, mark(metadata, &owners)))
    });
    Migration { marks: marks.collect(), inventories }
}

/// Whether `install` created this object. If the object is older than all the inventories that list it, then it existed
/// before the install and does not count, even if `install` later wrote to it. A Namespace never counts, since deleting
/// it would delete the user's objects too.
fn was_made_by_install(Listed { identity, object }: &Listed, outdated: &[InventoryV1]) -> bool {
    let listing = outdated.iter().filter(|old| lists(old, identity)).collect_vec();
    let is_marked_already = listing.iter().any(|old| owner_of(old, None).owns(object));
    let is_younger = listing.iter().any(|old| old.metadata.creation_timestamp <= object.metadata.creation_timestamp);
    let was_written = object.labels().contains_key(owner::CSV_NAME) && was_applied(&object.metadata);
    identity.stage() != Stage::Namespace && (is_marked_already || (is_younger && was_written))
}

fn owner_of(old: &InventoryV1, csv: Option<&String>) -> Owner {
    Owner { package: old.package.clone(), namespace: old.namespace.clone(), csv: csv.unwrap_or(&old.package).clone() }
}

fn adopt(old: &InventoryV1, made: &[&Listed], crds: &[CustomResourceDefinition]) -> Inventory {
    let objects = made.iter().filter(|it| lists(old, &it.identity)).collect_vec();
    // Each object's label `olm.owner` names a ClusterServiceVersion. The most common name is used as this package's,
    // because only the few shared objects may name another package's ClusterServiceVersion.
    let names = objects.iter().filter_map(|it| it.object.labels().get(owner::CSV_NAME)).counts();
    let owner = owner_of(old, names.into_iter().max_by_key(|&(name, count)| (count, name)).map(|(name, _)| name));

    // Version 1 did not list CRDs. They are recognised by the roles that were made for them, or by the Service that
    // converts their objects.
    let has = |kind: &str, name: &str| objects.iter().any(|it| it.identity.kind == kind && it.identity.name == name);
    let is_own = |crd: &&CustomResourceDefinition| {
        let name = crd.name_any();
        let has_role =
            crd.spec.versions.iter().any(|it| has("ClusterRole", &rbac::user_role(&name, &it.name, "admin")));
        let service =
            crd.spec.conversion.as_ref().and_then(|it| it.webhook.as_ref()?.client_config.as_ref()?.service.as_ref());
        let is_converted = old.converted.contains(&name) && service.is_some_and(|it| it.namespace == old.namespace);
        (has_role || is_converted) && (was_applied(&crd.metadata) || crd.labels().contains_key(&owner.label()))
    };
    let crds = crds.iter().filter(is_own).map(|crd| Identity::of_crd(&crd.name_any())).collect_vec();
    Inventory::new(owner, chain(objects.iter().map(|it| it.identity.clone()), crds))
}

/// Returns the metadata that labels an object with its owners. The owners also become the field managers of the fields
/// that `install` applied, so that an upgrade removes any field that the new version no longer has.
fn mark(metadata: &ObjectMeta, owners: &[&Owner]) -> ObjectMeta {
    let handed_over = |entry: &ManagedFieldsEntry| match is_of_install(entry) {
        true => {
            owners.iter().map(|it| ManagedFieldsEntry { manager: Some(it.field_manager()), ..entry.clone() }).collect()
        }
        false => vec![entry.clone()],
    };
    ObjectMeta {
        uid: metadata.uid.clone(),
        labels: Some(owners.iter().map(|owner| (owner.label(), String::new())).collect()),
        managed_fields: metadata.managed_fields.as_ref().map(|entries| entries.iter().flat_map(handed_over).collect()),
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

/// Whether an inventory lists an object. A version 1 entry has the package's namespace even if its kind is
/// cluster-scoped, so each entry is also compared without its namespace.
fn lists(inventory: &InventoryV1, object: &Identity) -> bool {
    let mut entries = inventory.objects.iter().map(identity);
    entries.any(|entry| entry == *object || Identity { namespace: None, ..entry } == *object)
}

fn identity(EntryV1 { api_version, kind, namespace, name }: &EntryV1) -> Identity {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    Identity { group: group.to_owned(), kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
}

#[cfg(test)]
mod tests;
