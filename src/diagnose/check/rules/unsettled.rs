//! Work is still under way after the time that `check` allows the cluster to settle. This is a finding even if an
//! injected fault is the cause. A dump cannot change, so it is judged without waiting.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::diagnose::check::settling::{Work, in_flight};

pub fn judge(Evidence { present, pools, known, .. }: &Evidence) -> Vec<Finding> {
    // A Machine that is being deleted is left to the rule `stuck-deleting`.
    let is_deleting =
        |work: &Work| present.machines.get(&work.object.uid).is_some_and(|it| it.last().digest.deleted_at.is_some());
    let unsettled = in_flight(present, pools, known).into_iter().filter(|work| !is_deleting(work));
    unsettled.map(|Work { object, phrase }| Finding::new(RuleName::Unsettled, pools.at, [object], phrase)).collect()
}
