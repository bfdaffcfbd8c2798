//! A volume is still attached to a Node on which no pod needs it.

use std::collections::{HashMap, HashSet};

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::diagnose::journal::digest::{Claim, Digest, Node, Pod};

pub fn judge(Evidence { present, known, .. }: &Evidence) -> Vec<Finding> {
    let claims: HashMap<_, _> =
        present.claims.surviving().filter_map(|(life, it)| Some((it.volume.as_ref()?, life))).collect();
    let pods = present.pods.surviving().filter(|(_, pod)| !pod.finished);
    let needed: HashSet<_> =
        pods.flat_map(|(life, pod)| pod.claims.iter().map(move |it| (life.key.sibling(it), &pod.node))).collect();
    let nodes: HashSet<_> = present.nodes.iter().map(|node| &node.key.name).collect();

    let leaks = present.attachments.surviving().filter_map(|(life, attachment)| {
        let (node, claim) = (&attachment.node, claims.get(&attachment.volume));
        let fate = match claim {
            _ if known.has_all(Node::KIND) && !nodes.contains(node) => "which is gone",
            Some(claim) if needed.contains(&(claim.key.clone(), node)) => return None,
            Some(claim) if !known.has_all_in(Pod::KIND, &claim.key.namespace) => return None,
            None if !known.has_all(Claim::KIND) => return None,
            _ => "where no pod needs it",
        };
        let volume =
            claim.map_or(format!("volume {}", attachment.volume), |it| format!("the volume of claim {}", it.key));
        let objects = [life.subject()].into_iter().chain(claim.map(|claim| claim.subject()));
        let message = format!("{volume} is still attached to Node {node}, {fate}");
        Some(Finding::new(RuleName::LeakedAttachment, life.last().seen.at, objects, message).transient())
    });
    leaks.collect()
}
