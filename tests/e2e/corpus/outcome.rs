//! Defines a test case's `Outcome`, which holds the results that must be the same on a stub and on a VM, such as the
//! pod's status, logs and events. It also reports the differences between two outcomes.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod, PodCondition};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outcome {
    /// What the case was still waiting for when its time ran out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<String>,
    /// What each command of the steps printed, and its exit code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
    /// The status at each `note` step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Status>,
    pub status: Status,
    /// The logs that are not empty, under `CONTAINER` or `CONTAINER (previous)`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub logs: BTreeMap<String, String>,
    /// The kubelet's events as `TYPE REASON MESSAGE`, in the order in which each first occurred.
    pub events: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Status {
    /// The phase, reason and message.
    phase: String,
    /// The status, reason and message of each condition, by its type.
    conditions: BTreeMap<String, String>,
    containers: BTreeMap<String, Container>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Container {
    state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    restart_count: Option<i32>,
    ready: bool,
    started: Option<bool>,
}

/// The statuses of a pod's containers of every kind.
pub fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| {
        [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses]
    });
    lists.flatten().flatten()
}

impl Status {
    pub fn of(pod: &Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let condition = |it: PodCondition| (it.type_, phrase(&it.status, &it.reason, &it.message));
        Self {
            phase: phrase(&status.phase.unwrap_or_default(), &status.reason, &status.message),
            conditions: status.conditions.into_iter().flatten().map(condition).collect(),
            containers: container_statuses(pod).map(|it| (it.name.clone(), Container::of(it))).collect(),
        }
    }
}

impl Container {
    fn of(status: &ContainerStatus) -> Self {
        Self {
            state: status.state.as_ref().and_then(describe_state),
            last_state: status.last_state.as_ref().and_then(describe_state),
            restart_count: Some(status.restart_count),
            ready: status.ready,
            started: status.started,
        }
    }
}

fn describe_state(state: &ContainerState) -> Option<String> {
    match state {
        ContainerState { terminated: Some(it), .. } => {
            Some(phrase(&format!("terminated {}", it.exit_code), &it.reason, &it.message))
        }
        ContainerState { waiting: Some(it), .. } => Some(phrase("waiting", &it.reason, &it.message)),
        ContainerState { running, .. } => running.as_ref().map(|_| "running".to_owned()),
    }
}

/// Gives `FACT (REASON) MESSAGE`, less the parts that are missing.
fn phrase(fact: &str, reason: &Option<String>, message: &Option<String>) -> String {
    let reason = reason.iter().filter(|reason| !reason.is_empty()).map(|reason| format!("({reason})"));
    [fact.to_owned()].into_iter().chain(reason).chain(message.clone().filter(|it| !it.is_empty())).join(" ")
}

impl Outcome {
    /// Leaves out the fields at these JSON pointers.
    pub fn without(self, pointers: &[String]) -> Self {
        let mut outcome = json!(self);
        for (parent, field) in pointers.iter().map(|pointer| pointer.rsplit_once('/').unwrap()) {
            if let Some(Value::Object(fields)) = outcome.pointer_mut(parent) {
                fields.remove(field);
            }
        }
        serde_json::from_value(outcome).unwrap()
    }

    /// Names each field that differs, with the lines that `found` lacks (`-`) and those that it has too many (`+`).
    pub fn diff(&self, found: &Self) -> String {
        let mut report = Vec::new();
        diff_values("", &json!(self), &json!(found), &mut report);
        report.join("\n")
    }
}

fn diff_values(pointer: &str, expected: &Value, found: &Value, report: &mut Vec<String>) {
    if expected == found {
        return;
    }
    if expected.is_object() || found.is_object() {
        let fields = [expected, found].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
        for field in fields.unique() {
            diff_values(&format!("{pointer}/{field}"), &expected[field], &found[field], report);
        }
    } else if expected[0].is_object() || found[0].is_object() {
        for index in (0..).take_while(|index: &usize| !expected[*index].is_null() || !found[*index].is_null()) {
            diff_values(&format!("{pointer}/{index}"), &expected[index], &found[index], report);
        }
    } else {
        let (expected, found) = (lines(expected), lines(found));
        // Where the same lines come in another order, all of them are shown.
        let is_reordered = expected.iter().all(|it| found.contains(it)) && found.iter().all(|it| expected.contains(it));
        report.push(format!("  {pointer}"));
        for (sign, own, other) in [('-', &expected, &found), ('+', &found, &expected)] {
            let shown = own.iter().filter(|line| is_reordered || !other.contains(line));
            report.extend(shown.map(|line| format!("    {sign} {line}")));
        }
    }
}

fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => text.split_terminator('\n').map(|line| line.replace('\r', "\\r")).collect(),
        Value::Array(items) => items.iter().flat_map(lines).collect(),
        other => vec![other.to_string()],
    }
}
