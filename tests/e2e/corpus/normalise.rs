//! Takes out of a test pod's outcome (its status, logs and events) whatever differs from one run or Node to the next.
//! Nothing else changes an outcome's text.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Event, Node, Pod, Service};
use kube::ResourceExt;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{case::read_yaml, corpus_folder, outcome::Outcome};

/// Holds the rules that remove run-to-run differences, such as UIDs and times, from a test pod's status, logs and
/// events. They are read from `tests/corpus/support/noise.yaml`, which gives the reason for each.
pub struct Noise {
    from_load: Vec<Regex>,
    replacements: Vec<(Regex, String)>,
    /// Matches any text that may be a UID, an address or another value that [`Names`] replaces with a placeholder.
    word: Regex,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NoiseFile {
    from_load: Vec<String>,
    replacements: Vec<(String, String)>,
    word: String,
}

impl Noise {
    pub fn read() -> Self {
        let file: NoiseFile = read_yaml(&corpus_folder().join("support/noise.yaml"));
        let compile = |pattern: &String| Regex::new(pattern).unwrap();
        Self {
            from_load: file.from_load.iter().map(compile).collect(),
            replacements: file.replacements.iter().map(|(pattern, text)| (compile(pattern), text.clone())).collect(),
            word: compile(&file.word),
        }
    }

    /// Whether a message is caused by load on the Node, and so says nothing about the pod.
    pub fn comes_from_load(&self, message: &str) -> bool {
        self.from_load.iter().any(|pattern| pattern.is_match(message))
    }

    /// The kubelet's own events, in the order in which it made them.
    pub fn kubelets_events(&self, events: Vec<Event>) -> Vec<Event> {
        let is_kubelets = |event: &Event| event.source.iter().any(|it| it.component.as_deref() == Some("kubelet"));
        let is_noise = |event: &Event| self.comes_from_load(event.message.as_deref().unwrap_or_default());
        // An event's timestamps count whole seconds, but its name ends in nanoseconds.
        let made_at = |event: &Event| u128::from_str_radix(event.name_any().rsplit('.').next()?, 16).ok();
        let mut events = events.into_iter().filter(|it| is_kubelets(it) && !is_noise(it)).collect_vec();
        events.sort_by_key(made_at);
        // The kubelet stops each container in a goroutine of its own, so those events have no order among themselves.
        let is_killing = |event: &Event| event.reason.as_deref() == Some("Killing");
        for together in events.chunk_by_mut(|first, second| is_killing(first) && is_killing(second)) {
            together.sort_by_key(|event| event.message.clone());
        }
        events
    }

    pub fn normalise(&self, outcome: &Outcome, names: &Names) -> Outcome {
        let mut value = json!(outcome);
        self.normalise_value(&mut value, names);
        let mut outcome: Outcome = serde_json::from_value(value).unwrap();
        outcome.events = outcome.events.into_iter().unique().collect();
        outcome
    }

    fn normalise_value(&self, value: &mut Value, names: &Names) {
        match value {
            Value::String(text) => {
                let name = |word: &Captures| names.0.get(&word[0]).cloned().unwrap_or_else(|| word[0].to_owned());
                *text = self.word.replace_all(text, name).into_owned();
                for (pattern, replacement) in &self.replacements {
                    *text = pattern.replace_all(text, replacement.as_str()).into_owned();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.normalise_value(item, names)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.normalise_value(field, names)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Maps each value that the cluster chose, such as a UID or an address, to a fixed placeholder. A wrong address or UID
/// has no entry, so it stays in the outcome and fails the comparison.
pub struct Names(BTreeMap<String, String>);

impl Names {
    pub fn of(node: &Node, pods: &[Pod], services: &[Service]) -> Self {
        let mut names = Self(BTreeMap::new());
        for pod in pods {
            names.0.extend(pod.uid().map(|uid| (uid, format!("<uid of {}>", pod.name_any()))));
            names.add_address(pod.status.as_ref().and_then(|it| it.pod_ip.as_ref()), &pod.name_any());
        }
        for service in services {
            let address = service.spec.as_ref().and_then(|spec| spec.cluster_ip.as_ref());
            names.add_address(address, &format!("service {}", service.name_any()));
        }
        // A pod with `hostNetwork` has the Node's address. The Node is added last, so that its placeholder wins.
        let status = node.status.clone().unwrap_or_default();
        let internal = status.addresses.iter().flatten().find(|address| address.type_ == "InternalIP");
        names.add_address(internal.map(|it| &it.address), "node");
        names.0.insert(node.name_any(), "<node>".into());
        let allocatable = status.allocatable.unwrap_or_default();
        names.0.insert(format!("{} millicores", thousandths(&allocatable["cpu"].0)), "<allocatable cpu>".into());
        names
            .0
            .insert(format!("{} bytes", thousandths(&allocatable["memory"].0) / 1000), "<allocatable memory>".into());
        names
    }

    fn add_address(&mut self, address: Option<&String>, owner: &str) {
        if let Some(address) = address {
            self.0.insert(address.clone(), format!("<ip of {owner}>"));
            self.0.insert(address.replace('.', "-"), format!("<dashed ip of {owner}>"));
        }
    }
}

/// Parses a quantity as a kubelet writes it, and returns it in thousandths of a core or of a byte.
fn thousandths(quantity: &str) -> u64 {
    let units = [("m", 1), ("Ki", 1000 << 10), ("Mi", 1000 << 20), ("Gi", 1000 << 30), ("", 1000_u64)];
    units.iter().find_map(|(unit, size)| Some(quantity.strip_suffix(unit)?.parse::<u64>().ok()? * size)).unwrap()
}
