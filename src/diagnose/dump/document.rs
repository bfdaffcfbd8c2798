//! The objects and the times in one file.

use std::io::Read;

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use jiff::Timestamp;
use serde_json::Value;

const MAX_FILE_MIB: u64 = 64;

/// The fields that tell when something was last written. A pod's deletionTimestamp may lie in the future.
const PAST_TIMES: [&str; 6] =
    ["creationTimestamp", "lastTransitionTime", "lastHeartbeatTime", "lastUpdated", "lastTimestamp", "renewTime"];

pub fn text(file: impl Read) -> Result<String> {
    let (mut text, mut limited) = (String::new(), file.take((MAX_FILE_MIB << 20) + 1));
    let decoded = DecodeReaderBytes::new(&mut limited).read_to_string(&mut text);
    ensure!(limited.limit() > 0, "it is larger than {MAX_FILE_MIB} MiB");
    decoded?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub struct Document {
    pub objects: Vec<Value>,
    /// YAML that is cut off often still parses. Its last object is then left out.
    pub is_cut_off: bool,
}

impl Document {
    /// JSON is YAML too.
    pub fn parse(text: &str) -> Result<Self> {
        let options = serde_saphyr::options! {
            // The lines around a mistake may be a Secret's.
            with_snippet: false,
            budget: serde_saphyr::budget! { max_documents: usize::MAX, max_nodes: usize::MAX, max_events: usize::MAX },
        };
        let mut document = Self { objects: Vec::new(), is_cut_off: false };
        for mut value in serde_saphyr::from_multiple_with_options::<Value>(text, options)? {
            // oc sorts the keys, so a list's kind comes after its items.
            let (has_kind, items) = (value["kind"].is_string(), value.get_mut("items").map(Value::take));
            match items {
                Some(Value::Array(items)) => document.objects.extend(items),
                Some(_) => {}
                None => document.objects.push(value),
            }
            document.is_cut_off = !has_kind;
        }
        Ok(document)
    }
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

/// The latest of the lines of a file `timestamp`, which are in Go's form: `2021-09-14 16:43:44.05 +0200 CEST m=+1.4`.
pub fn latest_stamp(text: &str) -> Option<Timestamp> {
    let stamp = |line: &str| {
        Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", line.splitn(4, ' ').take(3).collect::<Vec<_>>().join(" ")).ok()
    };
    text.lines().filter_map(stamp).max()
}
