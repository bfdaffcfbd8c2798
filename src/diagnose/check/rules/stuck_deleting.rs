//! A Machine is still `Deleting` after the time that `check` allows the cluster to settle.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{
        NAMESPACE, duration,
        meta::{Meta, whole_seconds},
    },
    diagnose::journal::subject::Subject,
    model::text,
};

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let stuck = evidence.present.machines.surviving().filter_map(|(life, machine)| {
        let (deleted, now) = (machine.deleted_at?, whole_seconds(life.last().seen.at));
        let age = duration::format(duration::between(deleted, now));
        let message = format!("Machine {} is still Deleting after {age}", life.key.name);
        let finding = Finding::new(RuleName::StuckDeleting, deleted, [life.subject()], message);
        Some(Finding { why: machine.blocked.as_ref().map(text::one_line), ..finding.transient() })
    });
    let elsewhere = evidence.ignored.deleting_elsewhere.iter().map(|machine| {
        let message =
            format!("Machine {} stays Deleting, since the Machine API serves only {NAMESPACE}", machine.key());
        let subject = Subject::of(machine);
        Finding::new(RuleName::StuckDeleting, machine.deleted_at().unwrap_or_default(), [subject], message)
    });
    stuck.chain(elsewhere).collect()
}
