//! Waits for the API server to notice a CRD that a restore has put back or removed.

use anyhow::{Result, ensure};
use kube::Client;
use serde::Deserialize;

use crate::cluster::connection::wait;

/// The parts of a CRD that this module reads. They have the same form in every API version in which etcd may hold a
/// CRD.
#[derive(Deserialize)]
struct Crd {
    spec: Spec,
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    accepted_names: Names,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Names {
    plural: String,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

/// Waits until the API server's discovery lists a CRD's kind if `exists` is true, or no longer lists it otherwise.
pub async fn until_it_follows(client: &Client, crd: &[u8], exists: bool) -> Result<()> {
    // A CRD that the API server had not established yet is not waited for. Such a CRD either lacks the status fields
    // that `Crd` requires, or has no true condition `Established`.
    let Ok(Crd { spec, status }) = serde_json::from_slice(crd) else { return Ok(()) };
    let is_established = status.conditions.iter().any(|it| it.r#type == "Established" && it.status == "True");
    let (group, plural) = (spec.group, status.accepted_names.plural);
    for Version { name, .. } in spec.versions.iter().filter(|version| version.served && is_established) {
        let follows = async || {
            let is_listed = match client.list_api_group_resources(&format!("{group}/{name}")).await {
                Err(kube::Error::Api(status)) if status.code == 404 => false,
                list => list?.resources.iter().any(|resource| resource.name == plural),
            };
            ensure!(is_listed == exists, "it has not changed");
            Ok(())
        };
        wait::until(&format!("the API server's discovery shows the change to {plural}.{group}"), follows).await?;
    }
    Ok(())
}
