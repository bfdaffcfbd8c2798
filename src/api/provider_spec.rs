//! What a bare-metal Machine holds in `spec.providerSpec.value`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::SecretReference;
use serde::{Deserialize, Serialize};

use super::{Extra, is_default};

/// Which hosts a Machine may claim, and what is installed on the host that it claims.
///
/// Decoding is strict, as upstream's is: an unknown key is an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct BareMetalMachineProviderSpec {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Extra>,
    pub image: ProviderImage,
    pub custom_deploy: ProviderCustomDeploy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<SecretReference>,
    pub host_selector: HostSelector,
}

impl BareMetalMachineProviderSpec {
    /// Returns the spec that OpenShift's installer writes: any host, CoreOS, and user data from the named Secret.
    pub fn install_coreos(user_data_secret: &str) -> Self {
        Self {
            api_version: "baremetal.cluster.k8s.io/v1alpha1".to_owned(),
            kind: "BareMetalMachineProviderSpec".to_owned(),
            custom_deploy: ProviderCustomDeploy { method: "install_coreos".to_owned() },
            user_data: Some(SecretReference { name: Some(user_data_secret.to_owned()), namespace: None }),
            ..Self::default()
        }
    }
}

/// A disk image. It is never fetched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderImage {
    pub url: String,
    pub checksum: String,
}

/// A deploy step that replaces or accompanies the image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderCustomDeploy {
    pub method: String,
}

/// Selects hosts by label. An empty selector selects all hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HostSelector {
    #[serde(skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub match_expressions: Vec<HostSelectorRequirement>,
}

/// A requirement that one label of a host must meet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostSelectorRequirement {
    pub key: String,
    /// One of `in`, `notin`, `exists`, `!`, `=`, `==`, `!=`, `gt` and `lt`, in any letter case.
    pub operator: String,
    pub values: Option<Vec<String>>,
}
