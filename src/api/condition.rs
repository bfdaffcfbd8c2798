//! Status conditions, as the Machine API and BareMetalHosts have them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Extra, meta::whole_seconds, schemas};

/// One observation about an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    #[schemars(with = "String")]
    pub status: ConditionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    #[schemars(with = "schemas::Time")]
    pub last_transition_time: Timestamp,
    #[serde(flatten)]
    pub extra: Extra,
}

/// Whether a condition holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    Unknown,
    /// Any other string, since upstream's Machine schema accepts any string as a status.
    #[serde(untagged)]
    Other(String),
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Condition {
    /// A condition with no reason, message or time yet.
    pub fn new(type_: &str, status: impl Into<ConditionStatus>) -> Self {
        Self { type_: type_.to_owned(), status: status.into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_reason(self, reason: impl ToString) -> Self {
        Self { reason: Some(reason.to_string()), ..self }
    }

    #[must_use]
    pub fn with_message(self, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }

    /// Sets the condition's severity to `Warning`.
    #[must_use]
    pub fn warning(self) -> Self {
        Self { severity: Some("Warning".to_owned()), ..self }
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    fn says_the_same_as(&self, other: &Self) -> bool {
        (&self.status, &self.reason, &self.message, &self.severity)
            == (&other.status, &other.reason, &other.message, &other.severity)
    }
}

/// An object's conditions, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_)
    }

    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(Condition::is_true)
    }

    /// Sets a condition as the Machine API does: `lastTransitionTime` is updated when any other field changes.
    pub(crate) fn set(&mut self, condition: Condition, now: Timestamp) {
        if !self.get(&condition.type_).is_some_and(|old| old.says_the_same_as(&condition)) {
            self.put(Condition { last_transition_time: whole_seconds(now), ..condition });
        }
    }

    /// Sets a condition as Kubernetes does: `lastTransitionTime` is updated only when the status changes.
    pub(crate) fn set_keeping_time(&mut self, condition: Condition, now: Timestamp) {
        let unmoved = self.get(&condition.type_).filter(|old| old.status == condition.status);
        if !unmoved.is_some_and(|old| old.says_the_same_as(&condition)) {
            let time = unmoved.map_or(whole_seconds(now), |old| old.last_transition_time);
            self.put(Condition { last_transition_time: time, ..condition });
        }
    }

    /// Works like [`Self::set_keeping_time`], and records which generation of the object the condition is about.
    pub(crate) fn set_observed(&mut self, condition: Condition, generation: Option<i64>, now: Timestamp) {
        let type_ = condition.type_.clone();
        self.set_keeping_time(condition, now);
        for condition in self.0.iter_mut().filter(|it| it.type_ == type_) {
            condition.extra.extend(generation.map(|it| ("observedGeneration".to_owned(), it.into())));
        }
    }

    /// Stores a condition as it is, keeping the list sorted by type.
    pub(crate) fn put(&mut self, condition: Condition) {
        self.remove(&condition.type_);
        self.0.push(condition);
        self.0.sort_by(|a, b| a.type_.cmp(&b.type_));
    }

    pub(crate) fn remove(&mut self, type_: &str) {
        self.0.retain(|condition| condition.type_ != type_);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn time_after_rewording(set: fn(&mut Conditions, Condition, Timestamp)) -> Timestamp {
        let mut conditions = Conditions::default();
        set(&mut conditions, Condition::new("A", true).with_message("one"), at(1));
        set(&mut conditions, Condition::new("A", true).with_message("two"), at(2));
        set(&mut conditions, Condition::new("A", true).with_message("two"), at(3));
        assert_eq!(conditions.0[0].message.as_deref(), Some("two"));
        conditions.0[0].last_transition_time
    }

    #[test]
    fn a_new_message_moves_the_time_only_in_the_machine_api() {
        assert_eq!(time_after_rewording(Conditions::set), at(2));
        assert_eq!(time_after_rewording(Conditions::set_keeping_time), at(1));
    }
}
