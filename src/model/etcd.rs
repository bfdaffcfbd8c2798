//! The members of the emulated etcd cluster. They are stored in a ConfigMap, which exists in any cluster that `up` has
//! created with masters.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::{
    settings::SETTINGS_NAMESPACE,
    shorthand::{config_map, string_map},
};
use crate::api::{LifecycleHook, meta::ObjectKey};

pub const ETCD_NAMESPACE: &str = "openshift-etcd";
pub const ETCD_OPERATOR: &str = "etcd";
pub const GUARD: &str = "etcd-guard";
pub const GUARD_BUDGET: &str = "etcd-guard-pdb";
pub const GUARD_LABEL: (&str, &str) = ("app", "guard");
pub const GUARD_IMAGE: &str = "fauxmetal.test/guard";
/// The reason of the ClusterOperator's condition `Available` while there is no quorum.
pub const NO_QUORUM: &str = "EtcdMembers_NoQuorum";
pub const HOOK_NAME: &str = "EtcdQuorumOperator";

const FORMAT_VERSION: u32 = 1;
const KEY: &str = "membership";

/// The preDrain hook that blocks a master's deletion until the master is no longer a member of etcd.
pub fn hook() -> LifecycleHook {
    LifecycleHook { name: HOOK_NAME.to_owned(), owner: "clusteroperator/etcd".to_owned() }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    version: u32,
    /// How many masters the cluster was installed with.
    pub desired: usize,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// The member's name, which is also the name of its Node.
    pub name: String,
    pub host: ObjectKey,
    pub instance: String,
    pub address: String,
    /// Whether the member is a learner, which has joined and cannot vote yet.
    pub is_learner: bool,
}

impl Membership {
    pub fn new(desired: usize) -> Self {
        Self { version: FORMAT_VERSION, desired, members: Vec::new() }
    }

    pub fn key() -> ObjectKey {
        ObjectKey::new(SETTINGS_NAMESPACE, "etcd-members")
    }

    pub fn read(map: &ConfigMap) -> Option<Self> {
        serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok().filter(|it: &Self| it.version == FORMAT_VERSION)
    }

    pub fn to_config_map(&self) -> ConfigMap {
        config_map(Self::key(), string_map(&[(KEY, &serde_json::json!(self).to_string())]))
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_learner)
    }
}
