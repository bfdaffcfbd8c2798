//! Watches for kinds with large objects. Each watch trims its objects, so that the cache keeps only a part of them.
//!
//! The cache holds one form of each object, so every controller that reads such a kind takes its watch from here.

use k8s_openapi::{
    api::{
        apps::v1::DaemonSet,
        core::v1::{ConfigMap, Secret},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionCondition,
        CustomResourceDefinitionNames, CustomResourceDefinitionStatus,
    },
};
use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::{api::meta::Meta, engine::Watch, model::settings::SETTINGS_NAMESPACE};

/// The keys of the Secrets' values that planners read: a BMC's credentials, and certificates with their keys.
const READ_SECRET_KEYS: [&str; 5] = ["username", "password", "tls.crt", "tls.key", "ca.crt"];
/// The namespace and name of two ConfigMaps. `ADMIN_GATES` lists the warnings that an administrator must acknowledge
/// before an upgrade, and `ADMIN_ACKS` holds the acknowledgements.
pub const ADMIN_GATES: (&str, &str) = ("openshift-config-managed", "admin-gates");
pub const ADMIN_ACKS: (&str, &str) = ("openshift-config", "admin-acks");
/// The key under which a ConfigMap holds the service CA's certificate.
pub const BUNDLE_KEY: &str = "service-ca.crt";
/// The name of the network DaemonSet that the tool `kind` installs. Its presence shows that `kind` made the cluster,
/// and its spec holds the pod subnet.
pub const KINDNET: &str = "kindnet";

/// Watches ConfigMaps, and empties the values that no planner reads. All keys are kept, since a pod may wait for a key.
pub fn config_maps() -> Watch {
    Watch::trimmed(|map: &mut ConfigMap| {
        let key = map.key();
        if key.namespace != SETTINGS_NAMESPACE && ![ADMIN_GATES, ADMIN_ACKS].contains(&(&key.namespace, &key.name)) {
            map.binary_data.iter_mut().flatten().for_each(|(_, value)| *value = Default::default());
            let unread = map.data.iter_mut().flatten().filter(|(key, _)| *key != BUNDLE_KEY);
            unread.for_each(|(_, value)| *value = String::new());
        }
    })
}

/// Watches Secrets, and empties the values that no planner reads. All keys are kept, since a pod may wait for a key.
pub fn secrets() -> Watch {
    Watch::trimmed(|secret: &mut Secret| {
        let entries = secret.data.iter_mut().flatten();
        let unread = entries.filter(|(key, _)| !READ_SECRET_KEYS.contains(&key.as_str()));
        unread.for_each(|(_, value)| *value = Default::default());
    })
}

/// Watches DaemonSets, and drops their status and, except for [`KINDNET`], their spec. Of any other DaemonSet, planners
/// only ask whether it exists.
pub fn daemon_sets() -> Watch {
    Watch::trimmed(|set: &mut DaemonSet| {
        set.status = None;
        if set.short_name() != KINDNET {
            set.spec = None;
        }
    })
}

/// A CRD without its schemas, which would be slow to read and large to keep.
#[derive(Clone, Debug, Default, PartialEq, Resource, Serialize, Deserialize)]
#[resource(inherit = CustomResourceDefinition)]
#[serde(default)]
pub struct CrdOutline {
    pub metadata: ObjectMeta,
    pub spec: CrdOutlineSpec,
    pub status: CustomResourceDefinitionStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrdOutlineSpec {
    pub group: String,
    pub names: CustomResourceDefinitionNames,
    pub versions: Vec<CrdVersion>,
    pub conversion: Option<CustomResourceConversion>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrdVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
}

impl CrdOutline {
    pub fn condition(&self, type_: &str) -> Option<&CustomResourceDefinitionCondition> {
        self.status.conditions.iter().flatten().find(|condition| condition.type_ == type_)
    }

    pub fn is_established(&self) -> bool {
        self.condition("Established").is_some_and(|it| it.status == "True") && !self.is_deleting()
    }

    pub fn serves(&self, version: &str) -> bool {
        self.is_established() && self.spec.versions.iter().any(|it| it.served && it.name == version)
    }

    /// The version in which the objects are stored, and so can be read without a conversion webhook. Returns `None` if
    /// that version is not served.
    pub fn readable_version(&self) -> Option<&str> {
        let stored = self.spec.versions.iter().find(|version| version.storage)?;
        self.serves(&stored.name).then_some(&stored.name)
    }
}
