//! `BareMetalHost`, of `metal3.io/v1alpha1`.
//!
//! These types only describe a host. Its BMC address and its image are checked, and never contacted.

mod deployment;
mod hardware;
mod raid;
mod status;
mod validation;

use k8s_openapi::api::core::v1::{ObjectReference, SecretReference};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use deployment::*;
pub use hardware::*;
pub(crate) use raid::{HardwareVolume, Raid};
pub use status::*;
pub(crate) use validation::BmcDriver;

use super::{
    Extra, is_default,
    meta::{Meta, ObjectKey},
    schemas,
};

/// The desired state of a host.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "metal3.io",
    version = "v1alpha1",
    kind = "BareMetalHost",
    doc = "A physical server and its BMC, both emulated.",
    namespaced,
    shortname = "bmh",
    shortname = "bmhost",
    status = "BareMetalHostStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Status", type_ = "string", json_path = ".status.operationalStatus", priority = 1),
    printcolumn(name = "State", type_ = "string", json_path = ".status.provisioning.state"),
    printcolumn(name = "Consumer", type_ = "string", json_path = ".spec.consumerRef.name"),
    printcolumn(name = "BMC", type_ = "string", json_path = ".spec.bmc.address", priority = 1),
    printcolumn(name = "Online", type_ = "string", json_path = ".spec.online"),
    printcolumn(name = "Error", type_ = "string", json_path = ".status.errorType"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BareMetalHostSpec {
    /// Whether the host should be powered on.
    pub online: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bmc: Bmc,
    #[serde(rename = "bootMACAddress", skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}"))]
    pub boot_mac_address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_mode: Option<BootMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_deploy: Option<CustomDeploy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::SecretReference>")]
    pub user_data: Option<SecretReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::SecretReference>")]
    pub network_data: Option<SecretReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::SecretReference>")]
    pub meta_data: Option<SecretReference>,
    /// A Secret in the host's namespace, with the network settings for inspection and provisioning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preprovisioning_network_data_name: Option<String>,
    /// The object that has claimed the host, usually a Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::ObjectReference>")]
    pub consumer_ref: Option<ObjectReference>,
    /// The host came with its operating system, and is neither inspected nor wiped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub externally_provisioned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_power_off: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspection_mode: Option<InspectionMode>,
    #[serde(default)]
    pub automated_cleaning_mode: CleaningMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// The name of a built-in profile, such as `dell`, which supplies the default for `rootDeviceHints`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_profile: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_device_hints: Option<RootDeviceHints>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "super::any_object")]
    pub raid: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "super::any_object")]
    pub firmware: Option<serde_json::Value>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// How to reach the host's BMC. The address is validated and never contacted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Bmc {
    pub address: String,
    /// A Secret in the host's namespace, with the keys `username` and `password`.
    pub credentials_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_certificate_verification: bool,
}

/// How a host is inspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InspectionMode {
    Disabled,
    Agent,
    Fast,
}

/// How a host's disks are cleaned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CleaningMode {
    #[default]
    Metadata,
    Disabled,
}

const PROVIDER_ID_PREFIX: &str = "baremetalhost:///";

impl BareMetalHost {
    pub fn state(&self) -> HostState {
        self.status.as_ref().map(|status| status.provisioning.state).unwrap_or_default()
    }

    /// The `spec.providerID` of the host's Machine and Node.
    pub fn provider_id(&self) -> String {
        format!("{PROVIDER_ID_PREFIX}{}/{}", self.key(), self.id())
    }

    /// The host's architecture as `uname -m` names it, such as `x86_64`.
    pub(crate) fn machine_architecture(&self) -> &str {
        let known = ["x86_64", "aarch64", "ppc64le", "s390x"];
        let inspected = self.status.as_ref().and_then(|status| Some(status.hardware.as_ref()?.cpu.arch.as_str()));
        let stated = [inspected, self.spec.architecture.as_deref()];
        stated.into_iter().flatten().find(|stated| known.contains(stated)).unwrap_or("x86_64")
    }

    /// The host's architecture as Go and Kubernetes name it, such as `amd64`.
    pub(crate) fn architecture(&self) -> &str {
        match self.machine_architecture() {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            same => same,
        }
    }

    /// Parses a providerID into the host's key and UID. The UID is `None` for the old form of the ID, which has no UID.
    pub(crate) fn parse_provider_id(id: &str) -> Option<(ObjectKey, Option<&str>)> {
        match id.strip_prefix(PROVIDER_ID_PREFIX)?.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] => Some((ObjectKey::new(namespace, name), None)),
            [namespace, name, uid] => Some((ObjectKey::new(namespace, name), Some(uid))),
            _ => None,
        }
    }

    /// The Machine that `consumerRef` names, if it names a Machine.
    pub(crate) fn consuming_machine(&self) -> Option<ObjectKey> {
        let consumer = self.spec.consumer_ref.as_ref()?;
        let is_machine = consumer.kind.as_deref() == Some("Machine")
            && consumer.api_version.as_deref() == Some("machine.openshift.io/v1beta1");
        is_machine.then_some(ObjectKey::new(consumer.namespace.as_ref()?, consumer.name.as_ref()?))
    }

    /// Builds the `consumerRef` that names a Machine. It has no UID, as in upstream.
    pub(crate) fn consumer_ref_to(machine: &ObjectKey) -> ObjectReference {
        ObjectReference {
            api_version: Some("machine.openshift.io/v1beta1".to_owned()),
            kind: Some("Machine".to_owned()),
            namespace: Some(machine.namespace.clone()),
            name: Some(machine.name.clone()),
            ..ObjectReference::default()
        }
    }
}
