//! The status of a BareMetalHost: its state, its power and its errors.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::SecretReference;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    deployment::{BootMode, CustomDeploy, Image, RootDeviceHints},
    hardware::HardwareDetails,
};
use crate::api::{Conditions, Extra, is_default, schemas};

/// The observed state of a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BareMetalHostStatus {
    pub operational_status: OperationalStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<HostErrorType>,
    pub error_message: String,
    #[serde(default)]
    pub error_count: u32,
    #[serde(default)]
    pub provisioning_fail_count: u32,
    /// Whether the host was powered on when its BMC was last read.
    pub powered_on: bool,
    pub provisioning: Provisioning,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware: Option<HardwareDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_profile: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub good_credentials: CredentialsStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tried_credentials: CredentialsStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation_history: OperationHistory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempted_image: Option<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::Time>")]
    pub last_updated: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A host's provisioning state, and the image and settings that were applied to the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Provisioning {
    #[schemars(with = "String")]
    pub state: HostState,
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_mode: Option<BootMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_deploy: Option<CustomDeploy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_device_hints: Option<RootDeviceHints>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "crate::api::any_object")]
    pub raid: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "crate::api::any_object")]
    pub firmware: Option<serde_json::Value>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A host's provisioning state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HostState {
    #[default]
    #[serde(rename = "")]
    New,
    Unmanaged,
    Registering,
    Inspecting,
    #[serde(alias = "match profile")]
    Preparing,
    #[serde(alias = "ready")]
    Available,
    Provisioning,
    Provisioned,
    #[serde(rename = "externally provisioned")]
    ExternallyProvisioned,
    Deprovisioning,
    #[serde(rename = "powering off before delete")]
    PoweringOffBeforeDelete,
    Deleting,
    /// Any other state, which another controller or a user has stored.
    #[serde(other)]
    Unrecognized,
}

impl std::fmt::Display for HostState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A host's operational status, such as whether it has an error. It is independent of the provisioning state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OperationalStatus {
    #[default]
    #[serde(rename = "")]
    New,
    #[serde(rename = "OK")]
    Ok,
    Discovered,
    Error,
    Delayed,
    Detached,
    Servicing,
}

/// The operation on a host that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum HostErrorType {
    #[serde(rename = "registration error")]
    Registration,
    #[serde(rename = "provisioned registration error")]
    ProvisionedRegistration,
    #[serde(rename = "inspection error")]
    Inspection,
    #[serde(rename = "preparation error")]
    Preparation,
    #[serde(rename = "provisioning error")]
    Provisioning,
    #[serde(rename = "power management error")]
    PowerManagement,
    #[serde(rename = "servicing error")]
    Servicing,
}

impl std::fmt::Display for HostErrorType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One version of a BMC Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialsStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::SecretReference>")]
    pub credentials: Option<SecretReference>,
    /// The Secret's resourceVersion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_version: Option<String>,
}

/// When each operation last ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OperationHistory {
    #[serde(default, skip_serializing_if = "is_default")]
    pub register: OperationSpan,
    #[serde(default, skip_serializing_if = "is_default")]
    pub inspect: OperationSpan,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provision: OperationSpan,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deprovision: OperationSpan,
}

/// The start and end of an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperationSpan {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::Time>")]
    pub start: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::Time>")]
    pub end: Option<Timestamp>,
}
