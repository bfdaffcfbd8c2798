//! Creating and deleting objects, in a way that can be repeated.

use std::fmt::Debug;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ServiceAccount};
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, PostParams},
};
use serde_json::{Value, from_value, json};

use crate::{
    api::meta::Meta,
    cluster::connection::wait,
    model::{
        object::{self, ObjectId, untyped_api},
        shorthand::named,
    },
};

/// How many writes are in flight at once, when there are many to make.
pub const CONCURRENCY: usize = 16;

pub trait Object: object::Object + Debug {}
impl<K: object::Object + Debug> Object for K {}

/// Creates an object unless its name is taken. Returns whether it did.
pub async fn create<K: Object>(client: &Client, object: &K) -> Result<bool> {
    post(client, ObjectId::of(object), json!(object)).await
}

/// The part of [`create`] that is the same for every kind, and so is compiled only once.
async fn post(client: &Client, ObjectId { kind, key }: ObjectId, object: Value) -> Result<bool> {
    let object: DynamicObject = from_value(object)?;
    match kind.api(client, &key.namespace).create(&PostParams::default(), &object).await {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot create {} {}", kind.name, key.name)),
    }
}

/// Like [`create`], for an object that probably exists. It reads the object first, and sends no create if it finds it.
/// Admission runs before the API server notices that a name is taken, so a user's policy or dead webhook could
/// otherwise make a needless create fail.
pub async fn create_if_missing<K: Object>(client: &Client, object: &K) -> Result<bool> {
    let exists = untyped_api::<K>(client, &object.key().namespace).get_metadata(object.short_name()).await.is_ok();
    if exists { Ok(false) } else { create(client, object).await }
}

/// Creates a ConfigMap, or replaces the one with its name.
pub async fn put(client: &Client, map: &ConfigMap) -> Result<()> {
    if !create(client, map).await? {
        let maps = Api::namespaced(client.clone(), &map.key().namespace);
        let replaced = maps.replace(map.short_name(), &PostParams::default(), map).await;
        replaced.with_context(|| format!("cannot change ConfigMap {}", map.key()))?;
    }
    Ok(())
}

/// Deletes an object unless it is gone already.
pub async fn delete<K: Object>(client: &Client, namespace: &str, name: &str) -> Result<()> {
    let deleted = unless_gone(untyped_api::<K>(client, namespace).delete(name, &DeleteParams::default()).await);
    deleted.with_context(|| format!("cannot delete {} {name}", K::kind(&())))
}

/// Turns a "not found" reply into success.
pub fn unless_gone<T>(reply: kube::Result<T>) -> kube::Result<()> {
    match reply {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        reply => reply.map(drop),
    }
}

pub async fn create_namespace(client: &Client, name: &str) -> Result<()> {
    create_if_missing(client, &Namespace { metadata: named(name), ..Namespace::default() }).await.map(drop)
}

/// Waits until the controller manager has made a namespace's service account. No pod is admitted before that.
pub async fn until_pods_are_admitted(client: &Client, namespace: &str) -> Result<()> {
    let accounts = untyped_api::<ServiceAccount>(client, namespace);
    let what = format!("the controller manager has set up namespace {namespace}");
    wait::until(&what, async || Ok(accounts.get("default").await.map(drop)?)).await
}
