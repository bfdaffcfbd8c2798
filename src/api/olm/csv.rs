//! The parts of a ClusterServiceVersion (CSV) that say what to install, and how far that has got. A CSV describes one
//! version of one operator.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::{apps::v1::DeploymentSpec, rbac::v1::PolicyRule},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde::{Deserialize, Serialize};

use crate::api::{Extra, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsvSpec {
    pub display_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: String,
    pub skips: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_kube_version: String,
    pub install: Install,
    pub install_modes: Vec<InstallMode>,
    #[serde(rename = "webhookdefinitions")]
    pub webhooks: Vec<WebhookDefinition>,
    #[serde(rename = "customresourcedefinitions")]
    pub crds: Definitions<CrdReference>,
    #[serde(rename = "apiservicedefinitions")]
    pub api_services: Definitions<ApiDefinition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Install {
    pub strategy: String,
    pub spec: Strategy,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub deployments: Vec<DeploymentDefinition>,
    pub permissions: Vec<Permission>,
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeploymentDefinition {
    pub name: String,
    #[serde(default)]
    pub label: BTreeMap<String, String>,
    pub spec: DeploymentSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub service_account_name: String,
    #[serde(default)]
    pub rules: Vec<PolicyRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstallMode {
    #[serde(rename = "type")]
    pub type_: Scope,
    pub supported: bool,
}

/// Which namespaces an operator watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
pub enum Scope {
    #[serde(rename = "OwnNamespace")]
    #[strum(to_string = "OwnNamespace")]
    Own,
    #[serde(rename = "SingleNamespace")]
    #[strum(to_string = "SingleNamespace")]
    Single,
    #[serde(rename = "MultiNamespace")]
    #[strum(to_string = "MultiNamespace")]
    Multi,
    #[serde(rename = "AllNamespaces")]
    #[strum(to_string = "AllNamespaces")]
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "T: Deserialize<'de>"))]
pub struct Definitions<T> {
    pub owned: Vec<T>,
    pub required: Vec<T>,
}

impl<T> Default for Definitions<T> {
    fn default() -> Self {
        Self { owned: Vec::new(), required: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrdReference {
    /// The CRD's name, which has the form `PLURAL.GROUP`.
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiDefinition {
    pub group: String,
    pub version: String,
    #[serde(default)]
    pub deployment_name: String,
    pub container_port: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WebhookType {
    #[serde(rename = "ValidatingAdmissionWebhook")]
    Validating,
    #[serde(rename = "MutatingAdmissionWebhook")]
    Mutating,
    #[serde(rename = "ConversionWebhook")]
    Conversion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookDefinition {
    #[serde(rename = "type")]
    pub type_: WebhookType,
    pub generate_name: String,
    pub deployment_name: String,
    /// Despite its name, this is the Service's port.
    #[serde(default = "https_port")]
    pub container_port: i32,
    pub target_port: Option<IntOrString>,
    pub webhook_path: Option<String>,
    pub admission_review_versions: Vec<String>,
    #[serde(default, rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
    #[serde(default)]
    pub rules: Vec<WebhookRule>,
    /// The remaining fields, such as `failurePolicy`. They are copied to the webhook configuration as they are.
    #[serde(flatten)]
    pub admission: Extra,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhookRule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    #[serde(flatten)]
    pub extra: Extra,
}

pub fn https_port() -> i32 {
    443
}

impl CsvSpec {
    pub fn supports(&self, scope: Scope) -> bool {
        self.install_modes.iter().any(|mode| mode.supported && mode.type_ == scope)
    }
}

/// A CSV's present phase, and its earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CsvStatus {
    #[serde(flatten)]
    pub latest: CsvCondition,
    /// The phases that the CSV has been in, the oldest first.
    pub conditions: Vec<CsvCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsvCondition {
    pub phase: Option<CsvPhase>,
    pub reason: String,
    pub message: String,
    pub last_update_time: Option<Timestamp>,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum CsvPhase {
    Pending,
    InstallReady,
    Installing,
    Succeeded,
    Failed,
    Unknown,
    Replacing,
    Deleting,
}
