//! Compares two versions of an object, and names the fields that differ.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::model::api_request::{Change, mask_generated};

/// The fields that are not compared, because they change with every write or depend on how the object was read.
const BOOKKEEPING: [&str; 5] =
    ["apiVersion", "kind", "metadata.generation", "metadata.managedFields", "metadata.resourceVersion"];

/// Returns the change from `old` to `new`, or `None` if they differ only in the `BOOKKEEPING` fields.
pub fn change(old: Option<&Value>, new: &Value) -> Option<Change> {
    let Some(old) = old else { return Some(Change::Created) };
    let mut paths = BTreeSet::new();
    compare("", old, new, &mut paths).then_some(Change::Updated(paths))
}

/// Whether a body is a merge patch that asks only for what the object already has.
pub fn holds(object: &Value, body: &[u8]) -> bool {
    let Ok(patch @ Value::Object(_)) = serde_json::from_slice(body) else { return false };
    let mut patched = object.clone();
    json_patch::merge(&mut patched, &patch);
    change(Some(object), &patched).is_none()
}

/// Adds the paths of the differences to `paths`, and returns whether anything differs. A time that replaces another
/// time counts as a difference, but adds no path.
fn compare(path: &str, old: &Value, new: &Value, paths: &mut BTreeSet<String>) -> bool {
    if old == new || BOOKKEEPING.contains(&path) {
        return false;
    }
    match children(path, old).zip(children(path, new)).filter(|(old, new)| old != new) {
        Some((old, new)) => {
            let all: BTreeSet<_> = old.keys().chain(new.keys()).collect();
            let differing = all.into_iter().filter(|path| {
                let [old, new] = [&old, &new].map(|side| side.get(*path).copied().unwrap_or(&Value::Null));
                compare(path, old, new, paths)
            });
            differing.count() > 0
        }
        None => {
            // `explore` recognizes the same write in different runs by the paths that it changes, so those must not
            // depend on timing. A timestamp's path is left out: timestamps have only whole seconds, so the same write
            // may change one in one run and not in the next.
            if !(is_time(old) && is_time(new)) {
                paths.insert(mask_generated(path));
            }
            true
        }
    }
}

/// Returns a value's fields or list items by their paths, or `None` if the value is compared as a whole. A list is
/// split into items only if each item has a distinct `type`, as conditions do.
fn children<'a>(path: &str, value: &'a Value) -> Option<BTreeMap<String, &'a Value>> {
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Value::Null => Some(BTreeMap::new()),
        Value::Object(fields) => Some(fields.iter().map(|(name, it)| (format!("{path}{dot}{name}"), it)).collect()),
        Value::Array(items) => {
            let typed = items.iter().map(|item| Some((format!("{path}[{}]", item["type"].as_str()?), item)));
            typed.collect::<Option<BTreeMap<_, _>>>().filter(|typed| typed.len() == items.len())
        }
        _ => None,
    }
}

fn is_time(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<Timestamp>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_merge_patch_of_what_is_there_is_held_already() {
        let node = serde_json::json!({"spec": {"unschedulable": true}});
        let patches = [r#"{"spec":{"unschedulable":true,"taints":null}}"#, r#"{"spec":{"unschedulable":null}}"#, "[]"];
        assert_eq!(patches.map(|patch| holds(&node, patch.as_bytes())), [true, false, false]);
    }

    #[test]
    fn the_fields_are_named_alike_in_every_run() {
        for (old, new, expected) in [
            ("{metadata: {resourceVersion: '1'}}", "{kind: Pod, metadata: {resourceVersion: '2'}}", None),
            (
                "{metadata: {}}",
                "{metadata: {labels: {a: b}, finalizers: [c]}}",
                Some("metadata.finalizers metadata.labels.a"),
            ),
            ("{data: {worker-x7k2p: a}}", "{}", Some("data.worker-*")),
            ("{at: '2020-01-01T00:00:00Z'}", "{at: '2020-01-01T00:00:01Z'}", Some("")),
            ("{}", "{at: '2020-01-01T00:00:01Z'}", Some("at")),
            ("{spec: {}}", "{spec: {emptyDir: {}}}", Some("spec.emptyDir")),
            ("{c: [{type: A, s: 1}, {type: B, s: 1}]}", "{c: [{type: B, s: 2}, {type: A, s: 1}]}", Some("c[B].s")),
            ("{c: [{type: A, s: 1}, {type: A, s: 2}]}", "{c: [{type: A, s: 2}]}", Some("c")),
        ] {
            let [old, new] = [old, new].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
            let expected = expected.map(|paths| Change::Updated(paths.split_whitespace().map(Into::into).collect()));
            assert_eq!(change(Some(&old), &new), expected, "{old} to {new}");
            assert_eq!(change(Some(&new), &old), expected, "{new} to {old}");
        }
    }
}
