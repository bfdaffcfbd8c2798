//! The parts of a ClusterServiceVersion that say what to install.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1::DeploymentSpec, rbac::v1::PolicyRule},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde::Deserialize;

use crate::api::Extra;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsvSpec {
    pub install: Install,
    #[serde(default)]
    install_modes: Vec<InstallMode>,
    #[serde(default, rename = "webhookdefinitions")]
    pub webhooks: Vec<WebhookDefinition>,
    #[serde(default, rename = "customresourcedefinitions")]
    pub crds: Definitions<CrdReference>,
    #[serde(default, rename = "apiservicedefinitions")]
    pub api_services: Definitions<ApiDefinition>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Install {
    pub spec: Strategy,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    pub deployments: Vec<DeploymentDefinition>,
    #[serde(default)]
    pub permissions: Vec<Permission>,
    #[serde(default)]
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct DeploymentDefinition {
    pub name: String,
    #[serde(default)]
    pub label: BTreeMap<String, String>,
    pub spec: DeploymentSpec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub service_account_name: String,
    pub rules: Vec<PolicyRule>,
}

#[derive(Clone, Debug, Deserialize)]
struct InstallMode {
    #[serde(rename = "type")]
    type_: String,
    supported: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct Definitions<T> {
    #[serde(default = "Vec::new")]
    pub owned: Vec<T>,
    #[serde(default = "Vec::new")]
    pub required: Vec<T>,
}

impl<T> Default for Definitions<T> {
    fn default() -> Self {
        Self { owned: Vec::new(), required: Vec::new() }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct CrdReference {
    /// The CRD's name, which has the form `PLURAL.GROUP`.
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiDefinition {
    pub group: String,
    pub version: String,
    #[serde(default)]
    pub deployment_name: String,
    pub container_port: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum WebhookType {
    #[serde(rename = "ValidatingAdmissionWebhook")]
    Validating,
    #[serde(rename = "MutatingAdmissionWebhook")]
    Mutating,
    #[serde(rename = "ConversionWebhook")]
    Conversion,
}

#[derive(Clone, Debug, Deserialize)]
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
    /// The fields such as `rules` and `failurePolicy`, which a webhook configuration has under the same names.
    #[serde(flatten)]
    pub admission: Extra,
}

pub fn https_port() -> i32 {
    443
}

impl CsvSpec {
    /// Whether the operator supports the install mode `AllNamespaces`. If not, it watches only its own namespace.
    pub fn watches_all_namespaces(&self) -> bool {
        self.install_modes.iter().any(|mode| mode.supported && mode.type_ == "AllNamespaces")
    }
}
