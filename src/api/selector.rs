//! Label selectors, read as Kubernetes reads them.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::{Expression, SelectorExt};

/// A valid label selector. It prints in Kubernetes' string form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Expression>);

/// Why a selector cannot be read, in Kubernetes' words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("{0:?} is not a valid label selector operator")]
    Operator(String),
    #[error("for 'in', 'notin' operators, values set can't be empty")]
    NeedsValues,
    #[error("values set must be empty for exists and does not exist")]
    TakesNoValues,
}

impl Selector {
    pub fn parse(selector: &LabelSelector) -> Result<Self, SelectorError> {
        let labels = selector.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| (key, Ok(Expression::Equal(key.clone(), value.clone()))));
        let requirements = selector.match_expressions.iter().flatten();
        let requirements = requirements.map(|requirement| (&requirement.key, expression(requirement)));
        let by_key = labels.chain(requirements).sorted_by_key(|(key, _)| *key);
        by_key.map(|(_, expression)| expression).try_collect().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a set of labels meets every requirement. An empty selector matches everything.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|expression| expression.matches(labels))
    }
}

fn expression(requirement: &LabelSelectorRequirement) -> Result<Expression, SelectorError> {
    let key = requirement.key.clone();
    let values = requirement.values.as_deref().unwrap_or_default();
    match (requirement.operator.as_str(), values) {
        ("In" | "NotIn", []) => Err(SelectorError::NeedsValues),
        ("In", _) => Ok(Expression::In(key, values.iter().cloned().collect())),
        ("NotIn", _) => Ok(Expression::NotIn(key, values.iter().cloned().collect())),
        ("Exists", []) => Ok(Expression::Exists(key)),
        ("DoesNotExist", []) => Ok(Expression::DoesNotExist(key)),
        ("Exists" | "DoesNotExist", _) => Err(SelectorError::TakesNoValues),
        (operator, _) => Err(SelectorError::Operator(operator.to_owned())),
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().format(",").fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(selector: serde_json::Value) -> Result<Selector, SelectorError> {
        Selector::parse(&serde_json::from_value(selector).unwrap())
    }

    #[test]
    fn the_string_form_is_sorted_by_key() {
        let selector = json!({
            "matchLabels": {"c": "d", "a": "b"},
            "matchExpressions": [{"key": "b", "operator": "In", "values": ["y", "x"]}],
        });
        assert_eq!(parse(selector).unwrap().to_string(), "a=b,b in (x,y),c=d");
    }

    #[test]
    fn a_bad_requirement_is_named() {
        let error = |operator: &str, values: &[&str]| {
            parse(json!({"matchExpressions": [{"key": "a", "operator": operator, "values": values}]})).unwrap_err()
        };
        assert_eq!(error("In", &[]), SelectorError::NeedsValues);
        assert_eq!(error("Exists", &["x"]), SelectorError::TakesNoValues);
        assert_eq!(error("in", &["x"]), SelectorError::Operator("in".into()));
    }
}
