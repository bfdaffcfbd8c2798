//! Parses the objects in one file of a dump. It also reads the timestamps that show when the dump was made.

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Deserializer, Value};

use super::outputs;
use crate::{api::Phase, system::yaml};

/// The fields whose times are always in the past. `deletionTimestamp` is left out, since on a pod it may be in the
/// future.
const PAST_TIMES: [&str; 6] =
    ["creationTimestamp", "lastTransitionTime", "lastHeartbeatTime", "lastUpdated", "lastTimestamp", "renewTime"];

#[derive(Default)]
pub struct Document {
    /// The complete objects. An object that is cut off or damaged is left out.
    pub objects: Vec<Value>,
    /// Whether any part of the text is missing or could not be read.
    pub is_cut_off: bool,
    /// The first syntax error, with its line.
    pub flaw: Option<String>,
    /// Whether the text begins like oc's output, even if it holds no complete object.
    pub is_of_kubernetes: bool,
}

impl Document {
    /// Parses the concatenated outputs of any number of commands such as `oc get`. Each output is an object, a list or
    /// an array, in YAML or JSON. If an output is cut off or damaged, its complete objects are kept. Parsing fails only
    /// if a syntax error leaves no object at all.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut document, mut rest) = (Self::default(), text);
        while !rest.trim_start().is_empty() {
            rest = rest.trim_start_matches(['\u{feff}', '\r', '\n']);
            let before = &text[..text.len() - rest.len()];
            // The end of the line is looked for only when needed. Compact JSON may have many values on one long line,
            // and scanning that line for each value would be slow.
            let line = || rest.split_inclusive('\n').next().unwrap_or_default();
            let is_json = rest.trim_start().starts_with(['{', '[']);
            let length = match is_json.then(|| first_json(rest)) {
                Some(Ok((value, length))) => {
                    document.add(value, true);
                    length
                }
                _ if outputs::is_chatter(line()) => line().len(),
                Some(Err(_)) => document.add_broken_json(rest, before),
                None => document.add_yaml(&rest[..outputs::yaml_length(rest)], before),
            };
            rest = &rest[length..];
        }
        match &document.flaw {
            Some(flaw) if document.objects.is_empty() => bail!("{flaw}"),
            _ => Ok(document),
        }
    }

    /// Adds the objects that one command, such as `oc get`, has printed. If the output was cut off (`is_whole` is
    /// false), its last object may lack fields, and is dropped. The exception is a Machine with a valid phase, since oc
    /// prints the phase after all the other fields that we read.
    fn add(&mut self, mut output: Value, is_whole: bool) {
        let mut objects = match output.get_mut("items").map(Value::take) {
            Some(Value::Array(mut items)) => {
                items.iter_mut().for_each(|item| inherit_kind(item, &output));
                items
            }
            Some(_) => Vec::new(),
            None if let Value::Array(items) = output => items,
            None => vec![output],
        };
        self.is_of_kubernetes |= objects.iter().any(has_api_version);
        if !is_whole {
            self.is_cut_off = true;
            objects.pop_if(|last| !is_whole_machine(last));
        }
        self.objects.extend(objects);
    }

    /// Adds the objects in `output`, the YAML that one command such as `oc get` has printed. `before` is all of the
    /// file's text that precedes it. Returns the number of bytes consumed, so that the caller can go on after them.
    fn add_yaml(&mut self, output: &str, before: &str) -> usize {
        match yaml::documents(output) {
            Ok(values) => {
                for value in values.into_iter().filter(|value| !value.is_null()) {
                    // YAML that is cut off often still parses, so two signs tell whether it is whole. oc sorts the
                    // keys, so a whole list has its `kind` after its `items`. And oc ends every line with a line break.
                    let (has_kind, has_whole_lines) = (value["kind"].is_string(), output.ends_with(['\n', '}']));
                    let is_whole = if value.get("items").is_some() {
                        has_kind
                    } else {
                        has_whole_lines && (has_kind || value.is_array())
                    };
                    self.add(value, is_whole);
                }
            }
            Err(_) => {
                self.note_flaw(before, |padding| yaml::documents(&(padding + output)).err());
                for (item, is_followed) in outputs::yaml_items(output) {
                    yaml::documents(item).into_iter().flatten().for_each(|item| self.add(item, is_followed));
                }
            }
        }
        output.len()
    }

    /// Adds the objects that can be recovered from the start of `text`, where one command's output begins like JSON but
    /// does not parse as JSON. Returns the number of bytes consumed, since another command's output may follow.
    fn add_broken_json(&mut self, text: &str, before: &str) -> usize {
        // The output may be valid YAML in flow style, which also begins with `{` or `[`.
        let output = &text[..outputs::json_length(text)];
        if yaml::documents(output).is_ok() {
            return self.add_yaml(output, before);
        }
        self.note_flaw(before, |padding| first_json(&(padding + text)).err());
        let items = if output.trim_start().starts_with('[') { Some(0) } else { output.find(r#""items":"#) };
        let Some((_, mut rest)) = items.and_then(|start| text[start..].split_once('[')) else { return output.len() };
        while let Ok((item, length)) = first_json(rest) {
            self.add(item, true);
            rest = rest[length..].trim_start().trim_start_matches(',');
        }
        text.len() - rest.len() + outputs::json_length(rest)
    }

    /// Notes that a part of the file does not parse. The first error is reported with its line in the whole file. To
    /// get that line number, `parse` runs again on that part, padded with an empty line for each line in `before`, the
    /// text that precedes the part.
    fn note_flaw(&mut self, before: &str, parse: impl FnOnce(String) -> Option<anyhow::Error>) {
        self.is_cut_off = true;
        if self.flaw.is_none() {
            self.flaw = parse("\n".repeat(before.matches('\n').count())).map(|error| error.to_string());
        }
    }
}

/// Parses the JSON value with which a text begins, and gives its length.
fn first_json(text: &str) -> Result<(Value, usize)> {
    let mut values = Deserializer::from_str(text).into_iter();
    let Some(value) = values.next() else { bail!("it ends too early") };
    Ok((value?, values.byte_offset()))
}

/// Gives an item its kind if it comes from a typed list such as `PodList`, whose items the API server sends without
/// one.
fn inherit_kind(item: &mut Value, list: &Value) {
    let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    if let (Some(kind), Some(fields)) = (kind, item.as_object_mut()) {
        fields.entry("kind").or_insert_with(|| kind.into());
        fields.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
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
