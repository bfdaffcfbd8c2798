//! Half of etcd's members or more were unhealthy at once. A real cluster's API would have been down.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};

pub fn judge(Evidence { history, .. }: &Evidence) -> Vec<Finding> {
    let losses = history.etcd.iter().filter_map(|life| {
        let lost = life.states.iter().find(|state| state.digest.quorum_lost)?;
        let message =
            ["etcd lost its quorum"].into_iter().chain(lost.digest.degraded.as_deref()).collect::<Vec<_>>().join(": ");
        Some(Finding::new(RuleName::QuorumLost, lost.seen.at, [life.subject()], message))
    });
    losses.collect()
}
