//! Gives a new pod its project's node selector, as the plugin OriginPodNodeEnvironment does.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Namespace, Node, Pod};

use crate::{
    api::{
        admission_config::{PROJECT_NODE_SELECTOR, SINGLETON, SchedulerConfig},
        meta::Meta,
    },
    engine::View,
};

/// A namespace with this annotation is left to Kubernetes' own plugin, PodNodeSelector.
const KUBERNETES_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";

pub fn apply(view: &View, namespace: &Namespace, pod: &mut Pod) -> Result<(), String> {
    let default = || Some(view.named::<SchedulerConfig>(SINGLETON)?.spec.default_node_selector.as_str());
    let text = namespace.annotation(PROJECT_NODE_SELECTOR).or_else(default).unwrap_or_default();
    if text.trim().is_empty() || namespace.annotation(KUBERNETES_SELECTOR).is_some() {
        return Ok(());
    }
    let selector = parse(text).ok_or_else(|| format!("unable to parse the project node label selector {text:?}"))?;
    let spec = pod.spec.get_or_insert_default();
    let own = spec.node_selector.get_or_insert_default();
    if selector.iter().any(|(key, value)| own.get(key).is_some_and(|own| own != value)) {
        return Err("pod node label selector conflicts with its project node label selector".to_owned());
    }
    if let Some(name) = spec.node_name.as_deref().filter(|name| !name.is_empty()) {
        let missing = || format!("cannot validate project node label selector: node {name:?} not found");
        let node = view.named::<Node>(name).ok_or_else(missing)?;
        if selector.iter().any(|(key, value)| node.label(key) != Some(value.as_str())) {
            return Err("pod node name conflicts with project node label selector".to_owned());
        }
    }
    own.extend(selector);
    Ok(())
}

/// Reads a list of `key=value`. No other operator is allowed.
fn parse(text: &str) -> Option<BTreeMap<String, String>> {
    let word = |text: &str| {
        let is_plain = text.trim().chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
        is_plain.then(|| text.trim().to_owned())
    };
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        word(key).filter(|key| !key.is_empty()).zip(word(value))
    };
    text.split(',').map(pair).collect()
}
