//! `ConsolePlugin`, of `console.openshift.io/v1`, which some operators create before they do anything else.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Extra;

/// The plugin's settings. Any fields are accepted, and are stored unchanged.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "console.openshift.io",
    version = "v1",
    kind = "ConsolePlugin",
    doc = "An extension of the web console. There is no console, so nothing acts on it."
)]
#[schemars(transform = super::keep_all_fields)]
pub struct ConsolePluginSpec {
    #[serde(flatten)]
    extra: Extra,
}
