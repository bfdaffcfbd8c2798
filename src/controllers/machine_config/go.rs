//! Formats values as Go prints them in upstream's messages.

use std::fmt::Display;

use itertools::Itertools;
use serde_json::Value;

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().format(" "))
}

pub fn map(entries: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    format!("map{}", list(entries.into_iter().map(|(key, value)| format!("{key}:{value}"))))
}

pub fn value(json: &Value) -> String {
    match json {
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(value)),
        Value::Object(fields) => map(fields.iter().map(|(key, field)| (key, value(field)))),
        scalar => scalar.to_string(),
    }
}
