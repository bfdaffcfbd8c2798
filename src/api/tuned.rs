//! `Tuned` and `Profile`, of `tuned.openshift.io/v1`.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Extra, is_default};

/// The namespace of Tuneds and their Profiles.
pub const TUNING_NAMESPACE: &str = "openshift-cluster-node-tuning-operator";

/// TuneD profiles, and the Nodes that should have them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tuned.openshift.io",
    version = "v1",
    kind = "Tuned",
    doc = "TuneD profiles. They are stored, and no daemon applies them.",
    namespaced,
    status = "TunedStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Valid", type_ = "string", json_path = r#".status.conditions[?(@.type=="Valid")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[non_exhaustive]
pub struct TunedSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Vec<TunedProfileText>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub recommend: Vec<TunedRecommendation>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A profile in TuneD's own format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TunedProfileText {
    pub name: String,
    pub data: String,
}

/// Which Nodes get a profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TunedRecommendation {
    pub profile: String,
    /// If several recommendations match a Node, the one with the lowest number wins.
    pub priority: i64,
    /// The recommendation applies to the Nodes of the pools that select MachineConfigs with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine_config_labels: BTreeMap<String, String>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The conditions of a Tuned or of a Profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TunedStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub extra: Extra,
}

/// What TuneD should do on the Node of the same name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tuned.openshift.io",
    version = "v1",
    kind = "Profile",
    root = "TunedProfile",
    doc = "TuneD's report from one Node. fauxmetal makes none, and reads those that users make.",
    namespaced,
    status = "TunedStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Tuned", type_ = "string", json_path = ".status.tunedProfile"),
    printcolumn(name = "Applied", type_ = "string", json_path = r#".status.conditions[?(@.type=="Applied")].status"#),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[non_exhaustive]
#[schemars(transform = super::keep_all_fields)]
pub struct TunedProfileSpec {
    #[serde(flatten)]
    pub extra: Extra,
}
