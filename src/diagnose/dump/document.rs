//! Parses the objects and the times in one file of a dump.

use std::iter;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Deserializer, Value};

use crate::{api::Phase, system::yaml};

/// The fields whose times are always in the past. `deletionTimestamp` is left out, since on a pod it may be in the
/// future.
const PAST_TIMES: [&str; 6] =
    ["creationTimestamp", "lastTransitionTime", "lastHeartbeatTime", "lastUpdated", "lastTimestamp", "renewTime"];

pub struct Document {
    /// The complete objects. If the text is cut off in the middle of an object, that object is left out.
    pub objects: Vec<Value>,
    pub is_cut_off: bool,
    /// Whether the text begins like oc's output, even if it holds no complete object.
    pub is_of_kubernetes: bool,
}

impl Document {
    /// Parses YAML or JSON. If the text is cut off, the objects before the cut are kept.
    pub fn parse(text: &str) -> Result<Self> {
        let mut document = match Self::parse_yaml(text) {
            Ok(document) => document,
            Err(error) => return Self::before_the_cut(text).ok_or(error),
        };
        // The last object is dropped if it may lack fields, since YAML that is cut off often still parses.
        if document.is_cut_off {
            document.objects.pop_if(|last| !is_whole_machine(last));
        }
        Ok(document)
    }

    /// Recovers the complete objects from a text that does not parse because it is cut off.
    fn before_the_cut(text: &str) -> Option<Self> {
        let objects = match serde_json::from_str::<IgnoredAny>(text) {
            Err(error) if error.is_eof() => whole_json_items(text)?,
            _ => {
                let last_object = text.rfind("\n- ").max(text.rfind("\n---"))?;
                Self::parse_yaml(&text[..=last_object]).ok()?.objects
            }
        };
        objects.iter().any(has_api_version).then_some(Self { objects, is_cut_off: true, is_of_kubernetes: true })
    }

    /// Parses YAML, and so JSON too, which is a subset of it.
    fn parse_yaml(text: &str) -> Result<Self> {
        let mut document = Self { objects: Vec::new(), is_cut_off: false, is_of_kubernetes: false };
        let has_whole_lines = text.ends_with(['\n', '}']);
        for mut value in yaml::documents(text)? {
            // oc sorts the keys, so a list's `kind` comes after its `items`. A list without `kind` must have been cut
            // off.
            let (has_kind, items) = (value["kind"].is_string(), value.get_mut("items").map(Value::take));
            document.is_cut_off = !has_kind || (items.is_none() && !has_whole_lines);
            match items {
                Some(Value::Array(items)) => document.objects.extend(items),
                Some(_) => {}
                None => document.objects.push(value),
            }
        }
        document.is_of_kubernetes = document.objects.iter().any(has_api_version);
        Ok(document)
    }
}

/// Whether a value looks like a Kubernetes object. oc prints `apiVersion` first, so even a cut-off object has it.
fn has_api_version(object: &Value) -> bool {
    object["apiVersion"].is_string()
}

/// Whether this is a Machine with a valid phase. Of the fields that we read, oc prints the phase last, so such a
/// Machine is usable even if the text is cut off after its phase.
fn is_whole_machine(object: &Value) -> bool {
    object["kind"] == "Machine"
        && Phase::deserialize(&object["status"]["phase"]).is_ok_and(|phase| phase != Phase::Unrecognized)
}

fn whole_json_items(text: &str) -> Option<Vec<Value>> {
    let mut rest = text.split_once(r#""items":"#)?.1.trim_start().strip_prefix('[')?;
    let items = iter::from_fn(|| {
        let mut values = Deserializer::from_str(rest).into_iter();
        let item = values.next()?.ok()?;
        rest = rest[values.byte_offset()..].trim_start().trim_start_matches(',');
        Some(item)
    });
    Some(items.collect())
}

pub fn newest_time(value: &Value) -> Option<Timestamp> {
    match value {
        Value::Object(fields) => {
            let time = |(name, field): (&String, &Value)| match field.as_str() {
                Some(text) if PAST_TIMES.contains(&name.as_str()) => text.parse().ok(),
                _ => newest_time(field),
            };
            fields.iter().filter_map(time).max()
        }
        Value::Array(items) => items.iter().filter_map(newest_time).max(),
        _ => None,
    }
}

/// The latest time in a `timestamp` file. Its lines are in Go's form: `2021-09-14 16:43:44.05 +0200 CEST m=+1.4`.
pub fn latest_stamp(text: &str) -> Option<Timestamp> {
    let stamp = |line: &str| {
        Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", line.splitn(4, ' ').take(3).collect::<Vec<_>>().join(" ")).ok()
    };
    text.lines().filter_map(stamp).max()
}
