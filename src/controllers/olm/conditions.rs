//! Lets an operator block upgrades. It blocks its own upgrade through its OperatorCondition, and the cluster's upgrade
//! through its bundle's property `olm.maxOpenShiftVersion`.

use std::convert::Infallible;

use itertools::Itertools;
use semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::objections::Objection;
use crate::{
    api::{
        ClusterOperator, Condition, UPGRADEABLE,
        meta::Meta,
        olm::{Csv, OLM_OPERATOR, OperatorCondition, StatedCondition},
    },
    controllers::links::release,
    engine::{Effect, Plan, View},
};

/// The annotation of a CSV that holds its bundle's properties, as JSON.
pub const PROPERTIES: &str = "operatorframework.io/properties";
const MAX_VERSION: &str = "olm.maxOpenShiftVersion";

/// Copies the conditions that an operator has written in its OperatorCondition's spec into the status, as OLM does.
pub(super) fn plan(_: &View, condition: &OperatorCondition) -> Plan<Infallible> {
    Plan::of(Effect::patch_status(condition, |OperatorCondition { metadata, spec, status }| {
        for stated in &spec.conditions {
            let seen = StatedCondition { observed_generation: metadata.generation, ..stated.clone() };
            match status.conditions.iter_mut().find(|it| it.type_ == stated.type_) {
                Some(earlier) => *earlier = seen,
                None => status.conditions.push(seen),
            }
        }
    }))
}

/// Says why the operator of this CSV may not be replaced now.
pub(super) fn objection_to_replacing(view: &View, csv: &Csv) -> Option<Objection> {
    let condition = view.get::<OperatorCondition>(&csv.key())?;
    let upgradeable = |list: &[StatedCondition]| list.iter().find(|it| it.type_ == UPGRADEABLE).cloned();
    let cause = match (upgradeable(&condition.spec.overrides), upgradeable(&condition.status.conditions)) {
        (None, Some(stated)) if stated.observed_generation != condition.metadata.generation => {
            format!("the operatorcondition status {UPGRADEABLE:?}={:?} is outdated", stated.status)
        }
        (Some(stated), _) | (None, Some(stated)) if stated.status != "True" => {
            format!("the operator is not upgradeable: {}", stated.message)
        }
        _ => return None,
    };
    Some(Objection::NotUpgradeable { condition: condition.key(), cause })
}

/// Sets `Upgradeable` on OLM's ClusterOperator.
pub(super) fn plan_operator(view: &View) -> Plan<Infallible> {
    let csvs = view.all::<Csv>().into_iter().filter_map(|csv| Some((csv.key(), max_version(csv)?))).collect_vec();
    let Some(operator) = view.named::<ClusterOperator>(OLM_OPERATOR) else { return Plan::idle() };
    let Version { major, minor, .. } = release::completed(view);
    let lines = csvs.iter().filter_map(|(csv, text)| match format!("{text}.0").parse::<Version>() {
        Ok(most) => ((most.major, most.minor) <= (major, minor))
            .then(|| format!("\n- maximum supported OCP version for {csv} is {text}")),
        Err(_) => Some(format!(
            "\n- {csv} has invalid {MAX_VERSION} properties: property {MAX_VERSION} must specify only <major>.<minor> \
             version, got invalid value {text}"
        )),
    });
    let condition = match lines.collect::<String>() {
        none if none.is_empty() => Condition::new(UPGRADEABLE, true),
        lines => {
            Condition::new(UPGRADEABLE, false).with_reason("IncompatibleOperatorsInstalled").with_message(format!(
                "ClusterServiceVersions blocking minor version upgrades to {major}.{}.0 or higher:{lines}",
                minor + 1
            ))
        }
    };
    Plan::of(Effect::patch_status(operator, |operator| {
        operator.status.iter_mut().for_each(|status| status.conditions.set_keeping_time(condition.clone(), view.now()));
    }))
}

fn max_version(csv: &Csv) -> Option<String> {
    #[derive(Deserialize)]
    struct Properties {
        properties: Vec<Property>,
    }
    #[derive(Deserialize)]
    struct Property {
        #[serde(rename = "type")]
        type_: String,
        /// The value is kept as raw JSON text. If the version 4.20 were parsed as a number, it would become 4.2.
        value: Box<RawValue>,
    }
    let Properties { properties } = serde_json::from_str(csv.annotation(PROPERTIES)?).ok()?;
    Some(properties.iter().find(|it| it.type_ == MAX_VERSION)?.value.get().trim_matches('"').to_owned())
}
