//! Work is still under way after the settling time.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::audit::settling::{Work, in_flight};

pub fn judge(Evidence { present, pools, .. }: &Evidence) -> Vec<Finding> {
    // Such a Machine has a rule of its own.
    let is_deleting =
        |work: &Work| present.machines.get(&work.object.uid).is_some_and(|it| it.last().digest.deleted_at.is_some());
    let unsettled = in_flight(present, pools).into_iter().filter(|work| !is_deleting(work));
    unsettled.map(|Work { object, phrase }| Finding::new(RuleName::Unsettled, pools.at, [object], phrase)).collect()
}
