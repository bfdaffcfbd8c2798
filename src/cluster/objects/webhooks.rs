//! Finding admission webhooks that can never answer.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::{Node, Pod},
    discovery::v1::{Endpoint, EndpointSlice},
};
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::{
    api::{keys, meta::ObjectKey},
    cluster::bindings,
    model::object::untyped_api,
};

/// An admission webhook that is reached through a Service.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Webhook {
    pub name: String,
    pub service: ObjectKey,
}

/// Lists the webhooks that can never answer, because all pods of their Service are only simulated: they are on stub
/// Nodes, and none of their images is bound to a real program.
pub async fn on_stubs(client: &Client) -> Result<Vec<Webhook>> {
    let webhooks = behind_services(client).await?;
    if webhooks.is_empty() {
        return Ok(Vec::new());
    }
    let only_stubs = ListParams::default().labels(&format!("{}=stub", keys::BACKEND));
    let stubs = untyped_api::<Node>(client, "").list_metadata(&only_stubs).await?;
    let stubs: BTreeSet<_> = stubs.iter().map(ResourceExt::name_any).collect();

    let mut found = Vec::new();
    for webhook in webhooks {
        let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={}", webhook.service.name));
        let slices = Api::<EndpointSlice>::namespaced(client.clone(), &webhook.service.namespace);
        let endpoints: Vec<_> = slices.list(&of_service).await?.into_iter().flat_map(|slice| slice.endpoints).collect();
        let is_stub = |node: &Option<String>| node.as_ref().is_some_and(|node| stubs.contains(node));
        if !endpoints.is_empty()
            && endpoints.iter().all(|endpoint| is_stub(&endpoint.node_name))
            && !has_bound_pod(client, &endpoints).await?
        {
            found.push(webhook);
        }
    }
    Ok(found)
}

async fn has_bound_pod(client: &Client, endpoints: &[Endpoint]) -> Result<bool> {
    let bindings = bindings::read(client).await?;
    for target in endpoints.iter().filter_map(|endpoint| endpoint.target_ref.clone()) {
        let Some((namespace, name)) = target.namespace.zip(target.name) else { continue };
        let spec = Api::<Pod>::namespaced(client.clone(), &namespace).get_opt(&name).await?.and_then(|pod| pod.spec);
        let mut images = spec.into_iter().flat_map(|spec| spec.containers).filter_map(|container| container.image);
        if images.any(|image| bindings.find(&image).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn behind_services(client: &Client) -> Result<BTreeSet<Webhook>> {
    let all = ListParams::default();
    let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone()).list(&all).await?;
    let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&all).await?;
    let validating =
        validating.into_iter().filter_map(|it| it.webhooks).flatten().map(|it| (it.name, it.client_config));
    let mutating = mutating.into_iter().filter_map(|it| it.webhooks).flatten().map(|it| (it.name, it.client_config));
    let webhooks = validating.chain(mutating).filter_map(|(name, config)| {
        config.service.map(|service| Webhook { name, service: ObjectKey::new(service.namespace, service.name) })
    });
    Ok(webhooks.collect())
}
