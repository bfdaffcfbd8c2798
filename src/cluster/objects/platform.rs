//! Creates a PriorityClass and a namespace that OpenShift comes with, and that `oc` and operators rely on.

use anyhow::Result;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::Client;

use super::create::{create, create_namespace};
use crate::model::shorthand::named;

pub const OPERATORS_NAMESPACE: &str = "openshift-operators";

pub async fn create_all(client: &Client) -> Result<()> {
    // `oc debug node` gives this priority to its pod.
    let priority =
        PriorityClass { metadata: named("openshift-user-critical"), value: 1_000_000_000, ..PriorityClass::default() };
    tokio::try_join!(create(client, &priority), create_namespace(client, OPERATORS_NAMESPACE)).map(drop)
}
