//! Builds an operator's Deployment from its CSV and from its Subscription's `spec.config`.

use itertools::chain;
use k8s_openapi::api::{
    apps::v1::{Deployment, DeploymentSpec},
    core::v1::{Affinity, EnvVar},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};

use crate::{
    api::{
        meta::Meta,
        olm::{Csv, DeploymentDefinition, SubscriptionConfig},
    },
    controllers::olm::groups::Group,
    model::{olm::marks::Origin, shorthand::named_in},
};

/// Builds one of a CSV's Deployments. As under OLM, its pods get the CSV's annotations, through which operators learn
/// which namespaces to watch.
pub fn of(csv: &Csv, group: &Group, config: &SubscriptionConfig, definition: DeploymentDefinition) -> Deployment {
    let DeploymentDefinition { name, label, mut spec } = definition;
    // The CSV's `Origin` annotation and kubectl's annotations are not copied to the pods. They can change while the
    // operator stays the same, and each change would restart its pods.
    let is_incidental = |key: &str| Origin::is_key(key) || key.starts_with("kubectl.kubernetes.io/");
    let of_csv = csv.annotations().clone().into_iter().filter(|(key, _)| !is_incidental(key));
    let annotations = spec.template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    *annotations = chain!(config.annotations.clone(), annotations.clone(), of_csv, group.annotations()).collect();

    let condition = EnvVar { name: "OPERATOR_CONDITION_NAME".into(), value: Some(csv.name_any()), value_from: None };
    for container in spec.template.spec.iter_mut().flat_map(|pod| &mut pod.containers) {
        replace_or_add(&mut container.env, std::slice::from_ref(&condition), |one, other| one.name == other.name);
    }
    spec.revision_history_limit = Some(1);
    let metadata = ObjectMeta {
        labels: Some(label),
        annotations: Some(config.annotations.clone()),
        owner_references: Some(Vec::from_iter(csv.owner_ref(&()))),
        ..named_in(&csv.key().namespace, name)
    };
    Deployment { metadata, spec: Some(spec), status: None }
}

/// Applies a Subscription's `spec.config` to the operator's Deployment, merging each field as OLM does. Init containers
/// are not changed.
pub fn configure(spec: &mut DeploymentSpec, config: &SubscriptionConfig) {
    let Some(pod) = &mut spec.template.spec else { return };
    for container in &mut pod.containers {
        replace_or_add(&mut container.env, &config.env, |one, other| one.name == other.name);
        replace_or_add(&mut container.env_from, &config.env_from, PartialEq::eq);
        replace_or_add(&mut container.volume_mounts, &config.volume_mounts, |one, other| one.name == other.name);
        container.resources = config.resources.clone().or(container.resources.take());
    }
    replace_or_add(&mut pod.tolerations, &config.tolerations, PartialEq::eq);
    replace_or_add(&mut pod.volumes, &config.volumes, |one, other| one.name == other.name);
    pod.node_selector = config.node_selector.clone().or(pod.node_selector.take());
    pod.affinity = match (config.affinity.clone(), pod.affinity.take()) {
        (None, own) => own,
        (Some(given), _) if given == Affinity::default() => None,
        (Some(given), own) => {
            let own = own.unwrap_or_default();
            Some(Affinity {
                node_affinity: given.node_affinity.or(own.node_affinity),
                pod_affinity: given.pod_affinity.or(own.pod_affinity),
                pod_anti_affinity: given.pod_anti_affinity.or(own.pod_anti_affinity),
            })
        }
    };
}

fn replace_or_add<T: Clone>(list: &mut Option<Vec<T>>, entries: &[T], is_same: fn(&T, &T) -> bool) {
    for entry in entries {
        let list = list.get_or_insert_default();
        match list.iter_mut().find(|old| is_same(old, entry)) {
            Some(old) => *old = entry.clone(),
            None => list.push(entry.clone()),
        }
    }
}
