//! A local volume is still bound to a claim, but the Node that held its data has been removed.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{api::meta::Meta, diagnose::journal::subject::Subject, model::storage::VolumeExt};

pub fn judge(Evidence { pools: now, .. }: &Evidence) -> Vec<Finding> {
    let stranded = now.volumes.iter().filter(|volume| volume.phase() == "Bound").filter_map(|volume| {
        let (home, claim) = (volume.home()?, volume.claim()?);
        let message =
            format!("claim {claim} is bound to volume {}, which was lost with Node {home}", volume.short_name());
        let is_lost = !now.nodes.iter().any(|node| volume.is_reachable_from(node));
        is_lost.then(|| Finding::new(RuleName::StrandedVolume, now.at, [Subject::of(volume)], message))
    });
    stranded.collect()
}
