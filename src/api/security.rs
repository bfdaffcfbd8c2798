//! `SecurityContextConstraints` (SCCs), of `security.openshift.io/v1`, and the ID ranges that they use in a namespace.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, SELinuxOptions};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{is_default, meta::Meta, partial::resource};

pub const GROUP: &str = "security.openshift.io";
/// These three namespace annotations give the user IDs, the group IDs and the SELinux level for the namespace's pods.
pub const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";
pub const GROUP_RANGES: &str = "openshift.io/sa.scc.supplemental-groups";
pub const SELINUX_LEVEL: &str = "openshift.io/sa.scc.mcs";
/// In a list of allowed values, this entry allows everything.
pub const ANY: &str = "*";
pub const HOST_PATH: &str = "hostPath";

/// All types of volume except [`HOST_PATH`], as an SCC names them.
const OTHER_VOLUMES: &str = "awsElasticBlockStore azureDisk azureFile cephFS cinder configMap csi downwardAPI emptyDir \
    ephemeral fc flexVolume flocker gcePersistentDisk gitRepo glusterfs image iscsi nfs persistentVolumeClaim \
    photonPersistentDisk portworxVolume projected quobyte rbd scaleIO secret storageOS vsphere";

/// An SCC: the privileges that a pod may ask for, and the defaults that it gets. The kind has no `spec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scc {
    pub metadata: ObjectMeta,
    pub priority: Option<i32>,
    pub allow_privileged_container: bool,
    pub allow_host_dir_volume_plugin: bool,
    pub allow_host_network: bool,
    pub allow_host_ports: bool,
    #[serde(rename = "allowHostPID")]
    pub allow_host_pid: bool,
    #[serde(rename = "allowHostIPC")]
    pub allow_host_ipc: bool,
    /// If this is absent, privilege escalation is allowed.
    pub allow_privilege_escalation: Option<bool>,
    pub default_allow_privilege_escalation: Option<bool>,
    pub read_only_root_filesystem: bool,
    pub allowed_capabilities: Words,
    pub default_add_capabilities: Words,
    pub required_drop_capabilities: Words,
    /// This list alone does not decide which volume types are allowed. For that, use [`Self::allowed_volumes`].
    pub volumes: Words,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_flex_volumes: Option<Vec<FlexDriver>>,
    pub seccomp_profiles: Words,
    pub allowed_unsafe_sysctls: Words,
    pub forbidden_sysctls: Words,
    #[serde(skip_serializing_if = "is_default")]
    pub user_namespace_level: UserNamespaceLevel,
    pub run_as_user: UserStrategy,
    pub se_linux_context: SeLinuxStrategy,
    pub fs_group: GroupStrategy,
    pub supplemental_groups: GroupStrategy,
    /// The users and groups that may use this SCC without a role that grants it.
    pub users: Words,
    pub groups: Words,
}

resource!(
    Scc,
    "security.openshift.io" / "v1",
    "SecurityContextConstraints",
    "securitycontextconstraints",
    ClusterResourceScope
);

impl Scc {
    /// Returns the types of volume that this SCC allows, normalized as OpenShift does before it stores an SCC. An
    /// absent `volumes` list means all types. Only `allowHostDirVolumePlugin` decides whether hostPath is allowed,
    /// whatever the list says.
    pub fn allowed_volumes(&self) -> Words {
        let listed = self.volumes.as_slice().iter().map(String::as_str);
        let allows_all = self.volumes.0.is_none() || self.volumes.has(ANY);
        let types = match (allows_all, self.allow_host_dir_volume_plugin) {
            (true, true) => listed.chain([ANY]).collect_vec(),
            (false, true) => listed.chain([HOST_PATH]).collect(),
            (_, false) => {
                let implied = OTHER_VOLUMES.split(' ').filter(|_| allows_all);
                listed.filter(|type_| ![ANY, HOST_PATH].contains(type_)).chain(implied).collect()
            }
        };
        // An SCC that allows no type of volume gets the single entry `none`, in place of an empty list.
        Words::of(&types.into_iter().pad_using(1, |_| "none").sorted().dedup().collect_vec())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlexDriver {
    pub driver: String,
}

/// A list of strings that also accepts `null`, which is how Go writes an empty list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Words(Option<Vec<String>>);

impl Words {
    pub fn of(words: &[&str]) -> Self {
        Self(Some(words.iter().map(ToString::to_string).collect()))
    }

    pub fn as_slice(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn has(&self, word: &str) -> bool {
        self.as_slice().iter().any(|listed| listed == word)
    }

    pub fn allows(&self, word: &str) -> bool {
        self.has(word) || self.has(ANY)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    #[default]
    #[serde(alias = "")]
    RunAsAny,
    MustRunAs,
    MustRunAsRange,
    MustRunAsNonRoot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum UserNamespaceLevel {
    #[default]
    AllowHostLevel,
    RequirePodLevel,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UserStrategy {
    #[serde(rename = "type")]
    pub type_: Strategy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid_range_min: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid_range_max: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeLinuxStrategy {
    #[serde(rename = "type")]
    pub type_: Strategy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub se_linux_options: Option<SELinuxOptions>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupStrategy {
    #[serde(rename = "type")]
    pub type_: Strategy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranges: Option<Vec<IdRange>>,
}

/// A range of IDs that includes both its ends. An annotation writes it as `START/SIZE` or `START-END`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct IdRange {
    pub min: i64,
    pub max: i64,
}

impl IdRange {
    pub fn contains(self, id: i64) -> bool {
        (self.min..=self.max).contains(&id)
    }

    pub fn of_users(namespace: &Namespace) -> Option<Self> {
        namespace.annotation(UID_RANGE)?.parse().ok()
    }
}

impl FromStr for IdRange {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (start, rest) = text.split_once(['/', '-']).ok_or(())?;
        let [min, rest] = [start, rest].map(|number| number.trim().parse::<u32>().map(i64::from).map_err(drop));
        Ok(Self { min: min?, max: if text.contains('/') { min? + rest? - 1 } else { rest? } })
    }
}

impl fmt::Display for IdRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.min, self.max - self.min + 1)
    }
}
