//! Decodes an object that is valid for the API server but does not fit our Rust types.
//!
//! Schemas allow values that Rust's types cannot hold, such as a time in the last days of the year 9999. One such field
//! must not keep a Machine from being deleted. A repair changes only our copy: patches hold only the fields that a
//! planner changed, so the stored field stays as it is.

use jiff::{Timestamp, fmt::temporal::Pieces};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    api::meta::whole_seconds,
    model::json::{self, DecodeError, Segment},
};

/// Each repair decodes the object again, so an object with more bad fields than this counts as unreadable.
const MOST_REPAIRS: usize = 64;

/// Decodes an object, repairing bad fields where that is safe. Also returns the error behind the first repair.
pub(super) fn decode<T: DeserializeOwned>(text: &str) -> Result<(T, Option<DecodeError>), DecodeError> {
    let mut json: Value = json::decode_text(text)?;
    remove_nulls(&mut json);
    let mut repaired = Vec::new();
    loop {
        match json::decode(&json) {
            Ok(object) => return Ok((object, repaired.into_iter().next())),
            Err(error) if repaired.len() < MOST_REPAIRS && repair(&mut json, &error).is_some() => repaired.push(error),
            Err(error) => return Err(error),
        }
    }
}

/// Removes all null fields. Go writes an empty list or map as null, which means the same as an absent field, so this
/// does not count as a repair.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}

/// Fixes or removes the field that `error` names, and returns `None` if that is not safe.
///
/// A status field can always be removed, since its controller rebuilds it. A spec field is removed only if the object
/// is being deleted, since removing it can change the spec's meaning. For example, a host without its image would be
/// deprovisioned.
fn repair(object: &mut Value, error: &DecodeError) -> Option<()> {
    let is_deleting = object["metadata"]["deletionTimestamp"].is_string();
    let Some((last, parents)) = error.path.split_last() else {
        let spec = object.as_object_mut().filter(|object| is_deleting && !object.contains_key("spec"))?;
        spec.insert("spec".to_owned(), json!({}));
        return Some(());
    };
    let parent = parents.iter().try_fold(object, |value, segment| child(value, segment))?;
    let field = child(parent, last)?;
    if field.as_str().is_some_and(is_after_the_last_timestamp) {
        *field = json!(whole_seconds(Timestamp::MAX));
        return Some(());
    }
    let is_under = |top: &str| matches!(&error.path[0], Segment::Field(key) if key == top);
    match (parent, last) {
        _ if !(is_under("status") || is_under("spec") && is_deleting) => None,
        (Value::Object(fields), Segment::Field(key)) => fields.remove(key).map(drop),
        (Value::Array(items), Segment::Item(index)) => {
            items.remove(*index);
            Some(())
        }
        _ => None,
    }
}

fn child<'a>(value: &'a mut Value, segment: &Segment) -> Option<&'a mut Value> {
    match segment {
        Segment::Field(key) => value.get_mut(key),
        Segment::Item(index) => value.get_mut(index),
    }
}

fn is_after_the_last_timestamp(text: &str) -> bool {
    text.parse::<Timestamp>().is_err() && Pieces::parse(text).is_ok_and(|time| time.date().year() == 9999)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Machine;

    fn read(machine: Value) -> Result<(Machine, String), String> {
        let field = |error: DecodeError| error.to_string().split(": ").next().unwrap().to_owned();
        let (machine, repaired) = decode(&machine.to_string()).map_err(field)?;
        Ok((machine, repaired.map(field).unwrap_or_default()))
    }

    #[test]
    fn a_time_past_the_last_one_is_the_last_one() {
        let late = "9999-12-31T23:59:59Z";
        let spec = json!({"taints": [{"key": "a", "effect": "NoExecute", "timeAdded": late}]});
        let status = json!({"conditions": [{"type": "Theirs", "status": "True", "lastTransitionTime": late}]});
        let (machine, field) = read(json!({"metadata": {}, "spec": spec, "status": status})).unwrap();
        assert_eq!(field, "spec.taints[0].timeAdded");
        assert_eq!(machine.condition("Theirs").unwrap().last_transition_time, whole_seconds(Timestamp::MAX));
    }

    #[test]
    fn a_bad_field_of_the_status_is_left_out_and_the_rest_is_kept() {
        let status = json!({"phase": "Running", "lastUpdated": "noon", "conditions": [{"type": "NoTime"}]});
        let (machine, _) = read(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
        assert_eq!(json!(machine.status), json!({"phase": "Running"}));
    }

    #[test]
    fn a_null_is_no_field_and_needs_no_repair() {
        let spec = json!({"taints": null, "lifecycleHooks": {"preDrain": null}});
        assert_eq!(read(json!({"metadata": {}, "spec": spec, "status": {"conditions": null}})).unwrap().1, "");
    }

    #[test]
    fn a_bad_spec_is_passed_over_only_in_a_deletion() {
        assert_eq!(read(json!({"metadata": {}, "spec": {"taints": 3}})), Err("spec.taints".to_owned()));
        let metadata = json!({"deletionTimestamp": Timestamp::UNIX_EPOCH});
        assert_eq!(read(json!({"metadata": metadata, "spec": {"taints": 3}})).unwrap().1, "spec.taints");
        assert!(read(json!({"metadata": metadata})).is_ok());
    }
}
