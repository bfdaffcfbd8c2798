//! The golden files, which hold each test case's outcome on a VM: its pod's status, logs and events.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::json;

use super::{
    case::{Case, Difference, read_yaml},
    corpus_folder,
    outcome::Outcome,
    rig::Backend,
};

const HEADER: &str = "# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.\n";

fn path(topic: &str) -> PathBuf {
    corpus_folder().join(format!("{topic}.golden.yaml"))
}

fn read(topic: &str) -> BTreeMap<String, Outcome> {
    if path(topic).exists() { read_yaml(&path(topic)) } else { BTreeMap::new() }
}

/// The outcome (the pod's status, logs and events) that a test case must have on this kind of Node.
pub fn expected(case: &Case, backend: Backend) -> Result<Outcome, String> {
    let recorded = read(&case.topic).remove(&case.name).ok_or("it has not been recorded")?.without(&case.ignore);
    let (Backend::Stub, Some(Difference { because, source, stub })) = (backend, &case.differs) else {
        return Ok(recorded);
    };
    let mut patched = json!(recorded);
    json_patch::merge(&mut patched, stub);
    let patched: Outcome = serde_json::from_value(patched).map_err(|error| format!("`differs` is wrong: {error}"))?;
    if patched == recorded {
        return Err(format!("the VM does the same, so this is no difference: {because} ({source})"));
    }
    Ok(patched)
}

/// Replaces one case's outcome, and drops those of cases that no longer exist.
pub fn write(case: &Case, outcome: Outcome, all: &[Case]) {
    let mut outcomes = read(&case.topic);
    outcomes.insert(case.name.clone(), outcome);
    outcomes.retain(|name, _| all.iter().any(|other| other.topic == case.topic && other.name == *name));
    // A message stays on one line, where it can be searched for.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: 10_000 };
    let text = serde_saphyr::to_string_with_options(&outcomes, options).unwrap();
    fs::write(path(&case.topic), format!("{HEADER}{text}")).unwrap();
}
