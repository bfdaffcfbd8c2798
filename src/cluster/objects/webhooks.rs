//! Finding admission webhooks that can never answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::Result;
use itertools::{Itertools, chain};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::{ConfigMap, Node, Pod},
    discovery::v1::{Endpoint, EndpointSlice},
};

use crate::{
    api::{
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Snapshot, Source, View, Watch},
    model::{image::Bindings, settings::SETTINGS_NAMESPACE},
};

/// A Service whose pods are all only simulated, and the admission webhooks that are reached through it.
pub struct MuteService {
    service: ObjectKey,
    webhooks: BTreeSet<String>,
}

/// Lists the Services whose webhooks can never answer, because their pods are on stub Nodes, and none of their images
/// is bound to a real program.
pub async fn on_stubs(source: &Source) -> Result<Vec<MuteService>> {
    let configurations = [Watch::of::<ValidatingWebhookConfiguration>(), Watch::of::<MutatingWebhookConfiguration>()];
    let by_service = by_service(&Snapshot::take(source, &configurations).await?.view(source.now()));
    if by_service.is_empty() {
        return Ok(Vec::new());
    }
    let bindings = Watch::of::<ConfigMap>().within(SETTINGS_NAMESPACE);
    let watches = [Watch::of::<EndpointSlice>(), Watch::of::<Node>(), Watch::of::<Pod>(), bindings];
    let snapshot = Snapshot::take(source, &watches).await?;
    let view = snapshot.view(source.now());
    let bindings =
        view.get(&Bindings::key()).map(Bindings::read).transpose().map_err(anyhow::Error::msg)?.unwrap_or_default();
    let mute = by_service.into_iter().filter(|(service, _)| {
        let endpoints = endpoints_of(&view, service);
        !endpoints.is_empty() && endpoints.iter().all(|endpoint| is_simulated(&view, &bindings, endpoint))
    });
    Ok(mute.map(|(service, webhooks)| MuteService { service, webhooks }).collect())
}

fn by_service(view: &View) -> BTreeMap<ObjectKey, BTreeSet<String>> {
    let validating = view.all::<ValidatingWebhookConfiguration>().into_iter().flat_map(|it| &it.webhooks).flatten();
    let mutating = view.all::<MutatingWebhookConfiguration>().into_iter().flat_map(|it| &it.webhooks).flatten();
    let all =
        chain(validating.map(|it| (&it.name, &it.client_config)), mutating.map(|it| (&it.name, &it.client_config)));
    let behind_services = all.filter_map(|(name, config)| {
        config.service.as_ref().map(|service| (ObjectKey::new(&service.namespace, &service.name), name.clone()))
    });
    behind_services.into_grouping_map().collect().into_iter().collect()
}

fn endpoints_of<'a>(view: &View<'a>, service: &ObjectKey) -> Vec<&'a Endpoint> {
    let slices = view.all::<EndpointSlice>().into_iter();
    let own = slices
        .filter(|it| it.label("kubernetes.io/service-name").is_some_and(|name| it.key().sibling(name) == *service));
    own.flat_map(|slice| &slice.endpoints).collect()
}

fn is_simulated(view: &View, bindings: &Bindings, endpoint: &Endpoint) -> bool {
    let node = endpoint.node_name.as_ref().and_then(|name| view.named::<Node>(name));
    let target = endpoint.target_ref.as_ref().and_then(|it| it.namespace.as_ref().zip(it.name.as_ref()));
    let pod = target.and_then(|(namespace, name)| view.get::<Pod>(&ObjectKey::new(namespace, name)));
    let mut images = pod
        .into_iter()
        .flat_map(|pod| &pod.spec)
        .flat_map(|spec| &spec.containers)
        .filter_map(|container| container.image.as_ref());
    node.is_some_and(|node| node.label(keys::BACKEND) == Some("stub")) && images.all(|it| bindings.find(it).is_none())
}

impl fmt::Display for MuteService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { service, webhooks } = self;
        let first = webhooks.first().map_or("", String::as_str);
        let (named, it) = match webhooks.len() {
            ..=1 => (format!("the webhook {first}"), "it"),
            count => (format!("the webhooks {first} and {} more", count - 1), "them"),
        };
        write!(
            f,
            "{named} cannot answer: the pods of Service {service} are all on stubs, which run no code unless \
             `fauxmetal image bind` gives them some; do that, give {it} the URL of a local process, or delete {it}"
        )
    }
}
