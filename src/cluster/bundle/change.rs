//! Makes the writes of an install or an uninstall, in an order that is safe if it fails or is interrupted at any point.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::PostParams};

use super::{
    inventory::Inventory,
    plan::{Packages, Step},
    store::Store,
};
use crate::{
    cluster::{connection::wait, manifests::Identity, progress},
    model::shorthand::named,
};

/// An install or an upgrade that has passed every check, and is ready to be written.
pub struct Change {
    pub packages: Packages,
    pub earlier: Option<Inventory>,
    pub inventory: Inventory,
    pub needs_namespace: bool,
    pub steps: Vec<Step>,
}

impl Change {
    /// Writes the bundle's objects. A write can fail although its dry run passed, for example because of a quota. A
    /// first install is then undone, whereas an upgrade is left half done.
    pub async fn carry_out(&self, client: &Client) -> Result<()> {
        // The inventory is first saved with the objects of both the installed and the new version, so that `uninstall`
        // finds everything after an interruption.
        let both = chain(&self.earlier, [&self.inventory]).flat_map(|it| it.objects.clone());
        Inventory::new(self.packages.own.clone(), both).save(client).await?;

        let mut made_namespace = None;
        let Err(error) = self.write(client, &mut made_namespace).await else { return Ok(()) };
        if self.earlier.is_some() {
            return Err(error.context("the upgrade is half done; install either version again, or uninstall it"));
        }
        if let Err(cause) = self.undo(client, made_namespace).await {
            progress::note(&format!("warning: a part of the bundle stays until you uninstall it: {cause:#}"));
        }
        Err(error)
    }

    async fn write(&self, client: &Client, made_namespace: &mut Option<Namespace>) -> Result<()> {
        let own = &self.packages.own;
        if self.needs_namespace {
            let namespace = Namespace { metadata: named(&own.namespace), ..Namespace::default() };
            let made = Api::all(client.clone()).create(&PostParams::default(), &namespace).await;
            *made_namespace = Some(made.with_context(|| format!("cannot create Namespace {}", own.namespace))?);
        }
        Store::new(client).carry_out("Applying the bundle's objects", &self.steps, &own.field_manager()).await?;
        self.inventory.save(client).await
    }

    /// Undoes a failed first install by deleting only the objects that it created. Unlike `uninstall`, this includes
    /// CRDs and the namespace.
    async fn undo(&self, client: &Client, made_namespace: Option<Namespace>) -> Result<()> {
        let mut store = Store::new(client);
        let creations = self.steps.iter().filter_map(|step| match step {
            Step::Create(manifest) => Some(manifest.identity()),
            _ => None,
        });
        let mut made = store.existing(&creations.collect_vec()).await?;
        made.retain(|it| self.packages.own.owns(&it.object));

        // Only objects that this install created are deleted. An older object that the user let the bundle take over
        // stays.
        let mut steps = self.packages.plan_uninstall(&store.existing(&self.inventory.objects).await?);
        steps.retain(|step| match step {
            Step::Delete { object, .. } => made.iter().any(|it| it.identity == *object),
            _ => true,
        });
        store.carry_out("Undoing the install", &steps, &self.packages.own.field_manager()).await?;
        self.inventory.forget(client).await?;

        for crd in made.iter().filter(|it| it.identity.is_crd()) {
            delete_and_wait(client, &crd.identity, crd.object.uid()).await?;
        }
        match made_namespace {
            Some(made) => delete_and_wait(client, &Identity::of_namespace(&made.name_any()), made.uid()).await,
            None => Ok(()),
        }
    }
}

/// Deletes a CRD or a namespace, and waits until it is gone, since the next install would be refused until then.
async fn delete_and_wait(client: &Client, object: &Identity, uid: Option<String>) -> Result<()> {
    Store::new(client).delete(object, uid).await?;
    wait::until(&format!("{object} is gone"), async || {
        ensure!(Store::new(client).get(object).await?.is_none(), "it is terminating");
        Ok(())
    })
    .await
}

/// Uninstalls a package. The inventory is deleted last, so that an interrupted uninstall can be repeated.
pub async fn remove(client: &Client, packages: &Packages, inventory: &Inventory) -> Result<()> {
    let mut store = Store::new(client);
    let steps = packages.plan_uninstall(&store.existing(&inventory.objects).await?);
    store.carry_out("Removing the bundle's objects", &steps, &packages.own.field_manager()).await?;
    inventory.forget(client).await
}
