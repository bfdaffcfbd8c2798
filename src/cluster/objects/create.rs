//! Creating and deleting objects, in a way that can be repeated.

use std::fmt::Debug;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ServiceAccount};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::{NAMESPACE, meta::Meta},
    cluster::connection::wait,
};

/// How many writes are in flight at once, when there are many to make.
pub const CONCURRENCY: usize = 16;

pub trait Object: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

/// Creates an object unless its name is taken. Returns whether it did.
pub async fn create<K: Object>(api: &Api<K>, object: &K) -> Result<bool> {
    match api.create(&PostParams::default(), object).await {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot create {} {}", K::kind(&()), object.name_any())),
    }
}

/// Like [`create`], for an object that probably exists. It reads the object first, because admission runs before the
/// API server finds that a name is taken. So a user's policy or dead webhook could refuse a create that is not needed.
pub async fn create_if_missing<K: Object>(api: &Api<K>, object: &K) -> Result<bool> {
    if api.get_metadata(&object.name_any()).await.is_ok() { Ok(false) } else { create(api, object).await }
}

/// Creates a ConfigMap, or replaces the one with its name.
pub async fn put(client: &Client, map: &ConfigMap) -> Result<()> {
    let maps = Api::namespaced(client.clone(), &map.key().namespace);
    if !create(&maps, map).await? {
        let replaced = maps.replace(map.short_name(), &PostParams::default(), map).await;
        replaced.with_context(|| format!("cannot change ConfigMap {}", map.key()))?;
    }
    Ok(())
}

/// Deletes an object unless it is gone already.
pub async fn delete<K: Object>(api: &Api<K>, name: &str) -> Result<()> {
    let deleted = unless_gone(api.delete(name, &DeleteParams::default()).await);
    deleted.with_context(|| format!("cannot delete {} {name}", K::kind(&())))
}

/// Counts a write as done if its object does not exist.
pub fn unless_gone<T>(reply: kube::Result<T>) -> kube::Result<()> {
    match reply {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        reply => reply.map(drop),
    }
}

pub async fn create_namespace(client: &Client, name: &str) -> Result<()> {
    let namespace = Namespace { metadata: named(name), ..Namespace::default() };
    create_if_missing(&Api::all(client.clone()), &namespace).await.map(drop)
}

/// Waits until the controller manager has made a namespace's service account. No pod is admitted before that.
pub async fn until_pods_are_admitted(client: &Client, namespace: &str) -> Result<()> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    let what = format!("the controller manager has set up namespace {namespace}");
    wait::until(&what, async || Ok(accounts.get("default").await.map(drop)?)).await
}

pub fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

pub fn in_machine_api(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { namespace: Some(NAMESPACE.to_owned()), ..named(name) }
}
