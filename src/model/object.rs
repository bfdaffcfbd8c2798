//! Names for kinds and objects that do not depend on their Rust types.

use std::{borrow::Cow, fmt};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::api::meta::{Meta, ObjectKey};

/// A type of API object that planners can read and write.
pub trait Object:
    Resource<DynamicType = ()> + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Object for K where
    K: Resource<DynamicType = ()> + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// A kind of API object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    #[serde(rename = "kind")]
    pub name: Cow<'static, str>,
    pub api_version: Cow<'static, str>,
    #[serde(rename = "resource")]
    pub plural: Cow<'static, str>,
}

impl Kind {
    pub fn of<K: Object>() -> Self {
        Self { name: K::kind(&()), api_version: K::api_version(&()), plural: K::plural(&()) }
    }

    pub fn is<K: Object>(&self) -> bool {
        *self == Self::of::<K>()
    }

    pub fn api_resource(&self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: self.api_version.to_string(),
            kind: self.name.to_string(),
            plural: self.plural.to_string(),
        }
    }

    /// Returns a client for this kind that decodes its objects as `T`. An empty `namespace` means the whole cluster.
    pub fn api<T>(&self, client: &Client, namespace: &str) -> Api<T>
    where
        T: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match namespace {
            "" => Api::all_with(client.clone(), &self.api_resource()),
            _ => Api::namespaced_with(client.clone(), namespace, &self.api_resource()),
        }
    }
}

/// Returns an untyped `Api` for the kind `K`, for callers that read no field of `K` from the response. This saves
/// compiling the methods of `Api<K>`, and a decoder of `K`, for every kind.
pub fn untyped_api<K: Object>(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Kind::of::<K>().api(client, namespace)
}

/// Names one object of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub key: ObjectKey,
}

impl ObjectId {
    pub fn of<K: Object>(object: &K) -> Self {
        Self::keyed::<K>(&object.key())
    }

    pub fn keyed<K: Object>(key: &ObjectKey) -> Self {
        Self { kind: Kind::of::<K>(), key: key.clone() }
    }

    /// Names a cluster-scoped object.
    pub fn named<K: Object>(name: &str) -> Self {
        Self::keyed::<K>(&ObjectKey::cluster(name))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key)
    }
}
