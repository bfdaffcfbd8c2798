//! The hardware that inspection finds on a host, and `HardwareData`, the kind that holds a copy of it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Extra, is_default};

/// The result of a host's inspection.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "metal3.io",
    version = "v1alpha1",
    kind = "HardwareData",
    plural = "hardwaredata",
    doc = "The hardware of the BareMetalHost that has the same name.",
    namespaced,
    shortname = "hd",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[non_exhaustive]
pub struct HardwareDataSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware: Option<HardwareDetails>,
}

impl HardwareData {
    /// The finalizer that keeps the object until its host is deleted.
    pub const FINALIZER: &str = "baremetalhost.metal3.io/hardwareData";
}

/// A host's hardware.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HardwareDetails {
    #[serde(default, skip_serializing_if = "is_default")]
    pub hostname: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ram_mebibytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu: Cpu,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nics: Vec<Nic>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage: Vec<Disk>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A host's processors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Cpu {
    #[serde(default, skip_serializing_if = "is_default")]
    pub arch: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: u32,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Nic {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mac: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ip: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Disk {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub size_bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub alternate_names: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hctl: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub vendor: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub serial_number: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wwn: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wwn_with_extension: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wwn_vendor_extension: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotational: bool,
    #[serde(flatten)]
    pub extra: Extra,
}
