//! Finds the installed packages by their Subscriptions and CSVs.

use anyhow::{Context, Result};
use itertools::{Itertools, chain};
use kube::{Client, api::ListParams};

use crate::{
    api::{
        meta::Meta,
        olm::{Csv, Subscription},
    },
    engine::{Kind, Object, RawObject},
    model::olm::marks::Owner,
};

/// Lists the objects of a kind in `namespace`, or in all namespaces if `namespace` is empty. As in the emulator, an
/// object that cannot be decoded is left out.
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
