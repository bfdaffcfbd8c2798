//! Finds the installed packages by their Subscriptions and CSVs, and removes one.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use kube::{Client, api::ListParams};

use super::{catalog, group};
use crate::{
    api::{
        meta::Meta,
        olm::{Csv, InstallPlan, Subscription},
    },
    cluster::{connection::wait, objects::create::delete, progress},
    engine::{Kind, Object, RawObject},
    model::olm::marks::{Origin, Owner},
};

/// Lists the objects of a kind. An empty namespace stands for all. As in the emulator, an object that cannot be decoded
/// is left out.
pub async fn list<K: Object>(client: &Client, namespace: &str) -> Result<Vec<K>> {
    let kind = Kind::of::<K>();
    let listed = kind.api::<RawObject>(client, namespace).list(&ListParams::default()).await;
    let listed = listed.with_context(|| format!("cannot list the {}", kind.plural))?;
    Ok(listed.items.into_iter().filter_map(|raw| raw.decode_strictly().ok()).collect())
}

/// Each package that has a CSV or a Subscription, once for each namespace that it is in.
pub async fn packages(client: &Client) -> Result<Vec<Owner>> {
    let (csvs, subscriptions) = tokio::try_join!(list::<Csv>(client, ""), list::<Subscription>(client, ""))?;
    let subscribed = subscriptions.into_iter().map(|it| Owner {
        namespace: it.key().namespace,
        package: it.spec.package,
        csv: it.status.current_csv,
    });
    let all = chain(csvs.iter().map(Owner::of), subscribed);
    Ok(all.unique_by(|it| (it.package.clone(), it.namespace.clone())).collect())
}

/// Deletes a package's Subscriptions and InstallPlans, so that nothing more is written for it.
pub async fn unsubscribe(client: &Client, owner: &Owner) -> Result<()> {
    for subscription in list::<Subscription>(client, &owner.namespace).await? {
        if subscription.spec.package == owner.package {
            delete::<Subscription>(client, &owner.namespace, subscription.short_name()).await?;
        }
    }
    remove_plans(client, owner, u64::MAX).await
}

/// Deletes a package's InstallPlans of earlier editions than this one, and the bundles that were stored for them.
pub async fn remove_plans(client: &Client, owner: &Owner, edition: u64) -> Result<()> {
    for plan in list::<InstallPlan>(client, &owner.namespace).await? {
        if owner.has_labelled(&plan.metadata) && plan.spec.generation < edition {
            delete::<InstallPlan>(client, &owner.namespace, plan.short_name()).await?;
        }
    }
    catalog::remove_unpinned(client, &owner.package).await
}

/// Deletes a package's CSVs, and waits until they are gone. OLM lets a CSV go only after its objects.
pub async fn remove_csvs(client: &Client, owner: &Owner) -> Result<()> {
    let _step = progress::step("Removing the bundle's objects");
    wait::until(&format!("the objects of {} are gone", owner.package), async || {
        let mut csvs = list::<Csv>(client, &owner.namespace).await?;
        csvs.retain(|csv| Owner::of(csv).package == owner.package);
        // The oldest goes first, since it would be installed again once its successor is gone.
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
