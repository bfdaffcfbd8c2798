//! Creates `machine-api-termination-handler`, the MachineHealthCheck that every cluster has by default.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::Client;

use super::create::create;
use crate::{
    api::{MachineHealthCheck, MachineHealthCheckSpec, NAMESPACE, UnhealthyCondition, keys},
    model::shorthand::named_in,
};

/// Creates the MachineHealthCheck that replaces the Machine of a cloud's spot instance once its Node has the condition
/// `Terminating`.
pub async fn create_default(client: &Client) -> Result<()> {
    let interruptible =
        LabelSelectorRequirement { key: keys::INTERRUPTIBLE.into(), operator: "Exists".into(), values: None };
    let terminating = UnhealthyCondition { type_: "Terminating".into(), status: "True".into(), timeout: "0s".into() };
    let spec = MachineHealthCheckSpec {
        selector: LabelSelector { match_expressions: Some(vec![interruptible]), match_labels: None },
        unhealthy_conditions: vec![terminating],
        node_startup_timeout: "0".into(),
        ..MachineHealthCheckSpec::default()
    };
    let metadata = named_in(NAMESPACE, "machine-api-termination-handler");
    create(client, &MachineHealthCheck { metadata, spec, status: None }).await.map(drop)
}
