//! The hardware that inspection finds on a host.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Extra, is_default};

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
    #[serde(flatten)]
    pub extra: Extra,
}
