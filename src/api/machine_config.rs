//! `MachineConfig`, of `machineconfiguration.openshift.io/v1`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Extra, is_default, meta::Meta};

/// Files, units and kernel settings for the Nodes of the pools that select it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfig",
    doc = "A part of the configuration of a pool's Nodes, or all parts merged.",
    shortname = "mc",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(
        name = "GeneratedByController",
        type_ = "string",
        json_path = r".metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version"
    ),
    printcolumn(name = "IgnitionVersion", type_ = "string", json_path = ".spec.config.ignition.version"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineConfigSpec {
    /// An Ignition config, of version 2.2 or 3.0 to 3.5.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "super::any_object")]
    pub config: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernel_arguments: Vec<String>,
    /// `default`, `realtime` or `64k-pages`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernel_type: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extensions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fips: bool,
    #[serde(rename = "osImageURL", default, skip_serializing_if = "is_default")]
    pub os_image_url: String,
    #[serde(rename = "baseOSExtensionsContainerImage", default, skip_serializing_if = "is_default")]
    pub extensions_image: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The values of `spec.kernelType`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
pub(crate) enum KernelType {
    #[default]
    #[strum(to_string = "default", serialize = "")]
    Default,
    #[strum(to_string = "realtime")]
    Realtime,
    #[strum(to_string = "64k-pages")]
    LargePages,
}

impl KernelType {
    /// The suffix that this type adds to the kernel's version.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Default => "",
            Self::Realtime => "+rt",
            Self::LargePages => "+64k",
        }
    }
}

impl MachineConfig {
    /// Whether this config is the result of merging a pool's MachineConfigs. Such a config is never an input of a
    /// merge.
    pub fn is_rendered(&self) -> bool {
        self.controller().is_some_and(|owner| owner.kind == "MachineConfigPool")
    }
}
