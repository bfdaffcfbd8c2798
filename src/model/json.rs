//! Decodes JSON into typed objects, and names the field that causes a failure.
//!
//! A type's `Deserialize` code is compiled again for each deserializer, and for a type like `Pod` that is a lot of
//! code. kube and the cache already decode from text, so this module does too and shares their code. Use it for large
//! types, in place of `from_value` or `serde_path_to_error`.

use std::{collections::BTreeMap, fmt};

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

#[derive(Debug, thiserror::Error)]
pub struct DecodeError {
    /// The path from the document's root to the invalid value, or to the object that lacks a field.
    pub path: Vec<Segment>,
    cause: String,
}

#[derive(Debug)]
pub enum Segment {
    Field(String),
    Item(usize),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, segment) in self.path.iter().enumerate() {
            match segment {
                Segment::Field(name) => write!(f, "{}{name}", if depth == 0 { "" } else { "." })?,
                Segment::Item(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{}", if self.path.is_empty() { "" } else { ": " }, self.cause)
    }
}

pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, DecodeError> {
    decode_text(&value.to_string())
}

/// Removes every field whose value is null, as Go does when it decodes an object and encodes it again.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name, without_nulls(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// Decodes valid JSON that is written on one line.
pub fn decode_text<T: DeserializeOwned>(text: &str) -> Result<T, DecodeError> {
    serde_json::from_str(text).map_err(|error| locate(text, &error, |start| serde_json::from_str::<T>(start).err()))
}

/// Finds the path of the value at which decoding fails. The column in `error` may be off by one in either direction, so
/// this decodes the prefixes of `text` that end near that column, shortest first. The first prefix that fails for a
/// reason other than an unexpected end of input ends with the invalid byte.
fn locate(text: &str, error: &serde_json::Error, error_of: fn(&str) -> Option<serde_json::Error>) -> DecodeError {
    let mut starts = (error.column().saturating_sub(1)..=error.column() + 1).filter_map(|length| text.get(..length));
    let failing = starts.find(|start| error_of(start).is_some_and(|error| !error.is_eof()));
    let (mut path, mut value) = (Vec::new(), text);
    if let Some(byte) = failing.and_then(|start| start.as_bytes().last()).map(std::ptr::from_ref) {
        while let Some((segment, child)) = children(value).find(|(_, it)| it.as_bytes().as_ptr_range().contains(&byte))
        {
            path.push(segment);
            value = child;
        }
    }
    let position = format!(" at line {} column {}", error.line(), error.column());
    DecodeError { path, cause: error.to_string().trim_end_matches(&position).to_owned() }
}

/// The fields of an object or the items of a list, each as a slice of `value`.
fn children(value: &str) -> impl Iterator<Item = (Segment, &str)> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(value).unwrap_or_default();
    let items: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
    let fields = fields.into_iter().map(|(name, field)| (Segment::Field(name), field.get()));
    fields.chain(items.into_iter().enumerate().map(|(index, item)| (Segment::Item(index), item.get())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Machine;

    fn pointers(text: &str, prefix: String) -> Vec<String> {
        let below = children(text).flat_map(|(segment, child)| match segment {
            Segment::Field(name) => pointers(child, format!("{prefix}/{name}")),
            Segment::Item(index) => pointers(child, format!("{prefix}/{index}")),
        });
        below.chain([prefix.clone()]).collect()
    }

    #[test]
    fn whichever_value_is_bad_the_error_is_that_of_a_decoder_that_tracks_its_path() {
        let taint = json!({"effect": "é", "key": "a", "timeAdded": "2020-01-02T03:04:05Z"});
        let condition = json!({"lastTransitionTime": "2020-01-02T03:04:05Z", "status": "True", "type": "Ready"});
        let machine = json!({
            "metadata": {"finalizers": ["a", "b"], "generation": 12, "labels": {"a": "b"}},
            "spec": {"taints": [taint, taint]},
            "status": {"conditions": [condition, condition]},
        });
        let mut failures = 0;
        for pointer in pointers(&machine.to_string(), String::new()) {
            for bad in [json!(1), json!(-12.5), json!("ü"), json!(true), json!({}), json!({"a": {}})] {
                let mut damaged = machine.clone();
                *damaged.pointer_mut(&pointer).unwrap() = bad;
                let tracked = serde_path_to_error::deserialize::<_, Machine>(&damaged).map_err(|it| it.to_string());
                failures += usize::from(tracked.is_err());
                assert_eq!(decode::<Machine>(&damaged).map_err(|it| it.to_string()), tracked, "{pointer}: {damaged}");
            }
        }
        assert!(failures > 100, "{failures}");
    }
}
