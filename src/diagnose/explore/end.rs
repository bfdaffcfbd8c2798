//! The end state: the state in which a run of the test leaves the cluster. It is a flat list of facts, such as one
//! field of one object, which can be compared with those of another run.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::effects::{self, Effect};
use crate::{
    api::meta::ObjectKey,
    diagnose::journal::history::History,
    model::{
        api_request::{ApiRequest, mask_generated},
        settings::SETTINGS_NAMESPACE,
    },
};

/// The fields that are never compared, at any depth. Their values depend on the steps by which an object reached its
/// state, and a correct operator may reach the same state by other steps.
const INCIDENTAL: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "observedGeneration", "resourceVersion", "uid"];
/// This annotation is never compared. It holds a copy of its whole object, and so would reveal a Secret's content in a
/// report.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, Default)]
pub struct End {
    /// The kinds whose objects were read.
    pub(super) kinds: BTreeSet<String>,
    /// Each fact with its value. A fact with several values has an entry for each. An object's existence and each
    /// occurrence of an effect (such as a power-off) are entries with an empty value, so that they can be counted.
    pub(super) facts: Vec<(Fact, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fact {
    pub kind: String,
    pub object: String,
    pub aspect: Aspect,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aspect {
    Existence,
    Effect(Effect),
    Field(String),
    /// The status of the condition at this path. `False` counts as no status, since many controllers add a condition
    /// only when they first need it.
    Condition(String),
    /// The reason of the condition at this path.
    Reason(String),
}

impl End {
    /// The annotation that `explore` writes to an object after answering the operator's update of it with an injected
    /// 409 Conflict. The operator's watch then reports a change, as it would after a real conflict. The annotation is
    /// ignored when runs are compared.
    pub const CONFLICT_ANNOTATION: &str = "fauxmetal.test/conflict";

    /// Adds all objects of a kind, except those in fauxmetal's own namespace, where the emulator keeps its settings and
    /// records.
    pub fn add_objects(&mut self, kind: &str, objects: impl IntoIterator<Item = Value>) {
        self.kinds.insert(kind.to_owned());
        for mut object in objects {
            let mut take = |field| {
                let taken = object.get_mut("metadata")?.as_object_mut()?.remove(field)?;
                taken.as_str().map(String::from)
            };
            let (namespace, name) = (take("namespace").unwrap_or_default(), take("name").unwrap_or_default());
            let name = take("generateName").map_or(name, |prefix| format!("{prefix}*"));
            if namespace == SETTINGS_NAMESPACE {
                continue;
            }
            let mut aspects = vec![(Aspect::Existence, String::new())];
            flatten(&comparable(kind, object), "", &mut aspects);
            let key = ObjectKey::new(namespace, name);
            self.facts.extend(aspects.into_iter().map(|(aspect, value)| (Fact::new(kind, &key, aspect), value)));
        }
    }

    /// Adds the effects that have happened at or after `since`, such as a power cycle. The final objects may not show
    /// them.
    pub fn add_effects(&mut self, history: &History, since: Timestamp, requests: &[ApiRequest]) {
        let effects = effects::in_history(history, since).into_iter().chain(effects::of_requests(requests));
        let facts = effects.map(|(kind, key, effect)| Fact::new(kind, &key, Aspect::Effect(effect)));
        self.facts.extend(facts.map(|fact| (fact, String::new())));
    }
}

impl Fact {
    fn new(kind: &str, key: &ObjectKey, aspect: Aspect) -> Self {
        Self { kind: kind.to_owned(), object: key.to_string(), aspect }
    }
}

impl Aspect {
    /// The path of the field or condition, if the aspect is a part of an object.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Field(path) | Self::Condition(path) | Self::Reason(path) => Some(path),
            Self::Existence | Self::Effect(_) => None,
        }
    }

    pub(super) fn with_path(&self, change: impl Fn(&str) -> String) -> Self {
        match self {
            Self::Field(path) => Self::Field(change(path)),
            Self::Condition(path) => Self::Condition(change(path)),
            Self::Reason(path) => Self::Reason(change(path)),
            Self::Existence | Self::Effect(_) => self.clone(),
        }
    }
}

impl fmt::Display for Aspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Existence => f.write_str("count"),
            Self::Effect(effect) => effect.fmt(f),
            Self::Field(path) | Self::Condition(path) => f.write_str(path),
            Self::Reason(path) => write!(f, "{path}.reason"),
        }
    }
}

/// Removes the fields that must not be compared: a Secret's content, and where and how often a pod has run.
fn comparable(kind: &str, mut object: Value) -> Value {
    let mut retain = |pointer, is_kept: fn(&str) -> bool| {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.retain(|name, _| is_kept(name));
        }
    };
    retain("/metadata/annotations", |key| key != LAST_APPLIED && key != End::CONFLICT_ANNOTATION);
    if kind == "Pod" {
        retain("/spec", |field| field != "nodeName");
        retain("/status", |field| field == "phase");
    }
    if let ("Secret", Some(Value::Object(data))) = (kind, object.get_mut("data")) {
        data.values_mut().for_each(|content| *content = Value::from("secret"));
    }
    object
}

/// Adds the scalar fields of a value to `aspects`, each with its path. The order of a list is ignored, and an item that
/// has a name is identified by that name.
fn flatten(value: &Value, path: &str, aspects: &mut Vec<(Aspect, String)>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            // A status message is not compared, since it is free text and may depend on the steps that led to this
            // state.
            let is_prose = |name: &str| name == "message" && path.starts_with("status");
            for (name, field) in fields.iter().filter(|(name, _)| !INCIDENTAL.contains(&&***name) && !is_prose(name)) {
                flatten(field, &format!("{path}{}{name}", if path.is_empty() { "" } else { "." }), aspects);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| match item.as_object() {
            Some(fields) => flatten_item(item, fields, path, aspects),
            None => flatten(item, path, aspects),
        }),
        Value::String(text) => aspects.push((Aspect::Field(path.to_owned()), describe(text))),
        Value::Bool(_) | Value::Number(_) => aspects.push((Aspect::Field(path.to_owned()), value.to_string())),
    }
}

fn flatten_item(item: &Value, fields: &Map<String, Value>, list: &str, aspects: &mut Vec<(Aspect, String)>) {
    let text = |field: &str| fields.get(field)?.as_str();
    let Some((type_, status)) = text("type").zip(text("status")) else {
        return flatten(item, &format!("{list}[{}]", text("name").or(text("key")).unwrap_or_default()), aspects);
    };
    let path = format!("{list}[{type_}]");
    aspects.extend((status != "False").then(|| (Aspect::Condition(path.clone()), status.to_owned())));
    aspects.extend(text("reason").map(|reason| (Aspect::Reason(path), reason.to_owned())));
}

/// Returns the form in which a string is compared. All times count as equal, and so do all IP addresses.
fn describe(text: &str) -> String {
    if text.parse::<Timestamp>().is_ok() {
        "a time".to_owned()
    } else if text.parse::<IpAddr>().is_ok() {
        "an address".to_owned()
    } else {
        format!("{:?}", mask_generated(text))
    }
}
