//! Removes an installed package, or what its earlier installs have left.

use anyhow::{Result, ensure};
use itertools::Itertools;
use kube::Client;

use super::{catalog, group, installed::list};
use crate::{
    api::{
        meta::Meta,
        olm::{Csv, InstallPlan, Subscription},
    },
    cluster::{connection::wait, objects::create::delete, progress},
    model::olm::marks::{Origin, Owner},
};

/// Deletes a package's Subscriptions and InstallPlans, so that nothing more is written for it.
pub async fn unsubscribe(client: &Client, owner: &Owner) -> Result<()> {
    for subscription in list::<Subscription>(client, &owner.namespace).await? {
        if subscription.spec.package == owner.package {
            delete::<Subscription>(client, &owner.namespace, subscription.short_name()).await?;
        }
    }
    remove_plans(client, owner, u64::MAX).await
}

/// Deletes the InstallPlans of a package's earlier installs, which are those whose `spec.generation` is below
/// `edition`. Also deletes the bundles that `install` stored for them.
pub async fn remove_plans(client: &Client, owner: &Owner, edition: u64) -> Result<()> {
    for plan in list::<InstallPlan>(client, &owner.namespace).await? {
        if owner.has_labelled(&plan.metadata) && plan.spec.generation < edition {
            delete::<InstallPlan>(client, &owner.namespace, plan.short_name()).await?;
        }
    }
    catalog::remove_unpinned(client, &owner.package).await
}

/// Deletes a package's CSVs, and waits until they are gone. OLM removes a CSV's finalizer only after deleting the
/// objects that it installed for that CSV, so those are then gone too.
pub async fn remove_csvs(client: &Client, owner: &Owner) -> Result<()> {
    let _step = progress::step("Removing the bundle's objects");
    wait::until(&format!("the objects of {} are gone", owner.package), async || {
        let mut csvs = list::<Csv>(client, &owner.namespace).await?;
        csvs.retain(|csv| Owner::of(csv).package == owner.package);
        // The oldest CSV is deleted first. If its successor were deleted first, OLM would install the older CSV again.
        for csv in csvs.iter().filter(|csv| !csv.is_deleting()).sorted_by_key(|csv| Origin::edition_of(csv)) {
            delete::<Csv>(client, &owner.namespace, csv.short_name()).await?;
        }
        let left = csvs.iter().map(Meta::short_name).join(", ");
        ensure!(left.is_empty(), "ClusterServiceVersion {left} is still being deleted");
        Ok(())
    })
    .await?;
    group::remove_if_unused(client, &owner.namespace).await
}
