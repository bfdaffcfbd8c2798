//! Installs a bundle that has passed the preflight checks, by pointing a Subscription at it. If a package's first
//! install fails despite those checks, this module undoes it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::{
    Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::{
    Bundle, catalog, follow, group,
    installed::list,
    obstacles::Wanted,
    removal,
    store::{Listed, Store},
};
use crate::{
    api::{
        meta::Meta,
        olm::{MARKETPLACE_NAMESPACE, Subscription, SubscriptionSpec},
    },
    cluster::{
        connection::wait,
        manifests::{Identity, read},
        objects::{crds, create},
        progress,
    },
    controllers::olm::groups::Group,
    model::{
        object::untyped_api,
        olm::{
            catalog::BUNDLE_ANNOTATION,
            marks::{Owner, Stamp},
        },
        shorthand::named_in,
    },
};

/// The CatalogSource that `install` names in the Subscriptions that it creates. Any name would do, since the emulated
/// OLM offers the same bundles under every source's name.
const SOURCE: &str = "fauxmetal";

/// An install or an upgrade that is ready to be written.
pub struct Change {
    /// The bundle, without the objects that will not be written, such as those that `--skip-missing-kinds` leaves out.
    pub bundle: Bundle,
    pub owner: Owner,
    pub group: Group,
    pub needs_namespace: bool,
    /// Whether the package had neither a CSV nor a Subscription before.
    pub is_first: bool,
    pub wanted: Vec<Wanted>,
}

impl Change {
    /// Has OLM write the bundle's objects. A write can fail although its dry run passed, for example because of a
    /// quota. A first install is then undone, whereas an upgrade is left half done.
    pub async fn carry_out(&self, client: &Client, timeout: Duration) -> Result<()> {
        let Err(error) = self.write(client, timeout).await else { return Ok(()) };
        if !self.is_first {
            return Err(error.context("the upgrade is half done; install either version again, or uninstall it"));
        }
        if let Err(cause) = self.undo(client).await {
            progress::note(&format!("warning: a part of the bundle stays until you uninstall it: {cause:#}"));
        }
        Err(error)
    }

    async fn write(&self, client: &Client, timeout: Duration) -> Result<()> {
        let (_step, owner) = (progress::step("Applying the bundle's objects"), &self.owner);
        let pin = catalog::store_for_pin(client, &self.bundle).await?;
        if self.needs_namespace {
            create::create_namespace(client, &owner.namespace).await?;
            create::until_pods_are_admitted(client, &owner.namespace).await?;
        }
        group::create_unless_any(client, &self.group).await?;
        self.subscribe(client, &pin).await?;

        let edition = follow::until_plan_is_complete(client, owner, &pin, timeout).await?;
        removal::remove_plans(client, owner, edition).await?;
        for Wanted { manifest, .. } in self.wanted.iter().filter(|it| it.manifest.identity().is_crd()) {
            crds::until_served(client, &read::crd(&manifest.object)?).await?;
        }
        follow::until_deployed(client, owner, edition, timeout).await
    }

    /// Makes the package's Subscription install the bundle in the ConfigMap named `pin`, whatever the catalog offers.
    /// If the Subscription exists, only its annotation is patched, so that it keeps the user's `spec.config`. Otherwise
    /// it is created.
    async fn subscribe(&self, client: &Client, pin: &str) -> Result<()> {
        let Owner { package, namespace, .. } = &self.owner;
        if let Some(own) = list::<Subscription>(client, namespace).await?.iter().find(|it| it.spec.package == *package)
        {
            if own.annotation(BUNDLE_ANNOTATION).is_none() {
                progress::note(&format!(
                    "warning: Subscription {} ignores the catalog until you remove its annotation {BUNDLE_ANNOTATION}",
                    own.key()
                ));
            }
            let patch = Patch::Merge(json!({"metadata": {"annotations": {BUNDLE_ANNOTATION: pin}}}));
            let subscriptions = untyped_api::<Subscription>(client, namespace);
            let patched = subscriptions.patch(own.short_name(), &PatchParams::default(), &patch).await;
            return patched.map(drop).with_context(|| format!("cannot change Subscription {}", own.key()));
        }
        let spec = SubscriptionSpec {
            package: package.clone(),
            source: SOURCE.to_owned(),
            source_namespace: MARKETPLACE_NAMESPACE.to_owned(),
            install_plan_approval: "Automatic".to_owned(),
            ..SubscriptionSpec::default()
        };
        let mut subscription = Subscription { metadata: named_in(namespace, package), spec, ..Subscription::default() };
        subscription.annotate(BUNDLE_ANNOTATION, pin);
        let is_made = create::create(client, &subscription).await?;
        ensure!(is_made, "Subscription {} exists, and is for another package", subscription.key());
        Ok(())
    }

    /// Deletes the objects that this install created. Unlike `uninstall`, this includes CRDs and the namespace.
    async fn undo(&self, client: &Client) -> Result<()> {
        let (owner, mut store) = (&self.owner, Store::new(client));
        removal::unsubscribe(client, owner).await?;
        // The user can let a bundle take over an existing object, by giving it the package's label. Such an object must
        // survive the undo. But once the CSV is deleted, OLM deletes every object that has the annotation (`Stamp`)
        // saying that this package installed it. So that annotation is removed first.
        for Wanted { manifest, existing, .. } in &self.wanted {
            if existing.as_ref().is_some_and(|it| owner.has_labelled(&it.metadata)) {
                store
                    .merge(&manifest.identity(), &json!({"metadata": {"annotations": {owner.stamp_key(): null}}}))
                    .await?;
            }
        }
        let new = self.wanted.iter().filter(|it| it.existing.is_none()).map(|it| it.manifest.identity());
        let mut made = store.existing(&Vec::from_iter(new.filter(Identity::is_crd))).await?;
        made.retain(|crd| Stamp::of(&crd.object.metadata, owner).is_some());
        removal::remove_csvs(client, owner).await?;

        if self.needs_namespace {
            made.extend(store.get(&Identity::of_namespace(&owner.namespace)).await?);
        }
        for listed in &made {
            delete_and_wait(client, listed).await?;
        }
        Ok(())
    }
}

/// Deletes a CRD or a namespace, and waits until it is gone, since the next install would be refused until then.
async fn delete_and_wait(client: &Client, Listed { identity, object }: &Listed) -> Result<()> {
    Store::new(client).delete(identity, object.uid()).await?;
    wait::until(&format!("{identity} is gone"), async || {
        ensure!(Store::new(client).get(identity).await?.is_none(), "it is terminating");
        Ok(())
    })
    .await
}
