//! A single-writer volume was attached to a second Node while a pod that uses it still ran on the first.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::diagnose::journal::{
    digest::{Host, Node, Pod},
    history::Life,
};

pub fn judge(Evidence { history, .. }: &Evidence) -> Vec<Finding> {
    let bound = history.claims.iter().filter(|claim| claim.states.iter().any(|state| state.digest.single_writer));
    let claims: HashMap<_, _> = bound.filter_map(|claim| Some((claim.last().digest.volume.as_ref()?, claim))).collect();
    let users =
        history.pods.iter().flat_map(|pod| pod.last().digest.claims.iter().map(move |it| (pod.key.sibling(it), pod)));
    let users = users.into_group_map();
    let nodes = history.nodes.iter().into_group_map_by(|node| &node.key.name);
    let hosts = history.hosts.iter().into_group_map_by(|host| &host.key.name);

    let doubled = history.attachments.iter().filter_map(|attachment| {
        let (_, attached) = attachment.changes().find(|(before, after)| !before.attached && after.digest.attached)?;
        let (claim, second) = (claims.get(&attached.digest.volume)?, &attached.digest.node);
        users.get(&claim.key)?.iter().find_map(|pod| {
            let first = Some(&pod.last().digest.node).filter(|first| *first != second)?;
            let candidates = nodes.get(first)?.iter().cartesian_product(hosts.get(first)?);
            let (_, host) = candidates.into_iter().find(|(node, host)| runs_on(pod, node, host, attached.from))?;
            let message = format!(
                "the volume of claim {} was attached to Node {second} while host {first} was on and still ran pod {}",
                claim.key, pod.key.name
            );
            let objects = [claim.subject(), pod.subject(), host.subject(), attachment.subject()];
            Some(Finding::new(RuleName::DoubleWriter, attached.seen.at, objects, message))
        })
    });
    doubled.collect()
}

/// Whether a pod must still have been running at the resourceVersion `version`. That is so if its host has stayed on
/// without a reboot, and the pod either is still `Running`, or was removed by force while its Node stayed not Ready.
fn runs_on(pod: &Life<Pod>, node: &Life<Node>, host: &Life<Host>, version: u64) -> bool {
    let known = pod.states.iter().take_while(|state| state.from <= version).collect_vec();
    let Some(started) = known.iter().rposition(|state| state.digest.running) else { return false };
    let (last_running, after) = (known[started], &known[started + 1..]);
    let is_in_same_boot = host
        .at(last_running.from)
        .zip(host.at(version))
        .is_some_and(|(then, now)| now.powered && now.boot == then.boot && node.last().digest.instance == now.instance);
    let was_unheard = || {
        let since = node.states.iter().rposition(|state| state.from <= last_running.from).unwrap_or_default();
        let mut states = node.states[since..].iter().take_while(|state| state.from <= version);
        states.all(|state| state.digest.ready.as_deref() != Some("True"))
    };
    // A pod whose recorded status is not `Running` may still have a running process, because a forced removal first
    // sets the pod's phase to `Failed`. The part after `||` covers that case.
    is_in_same_boot
        && (pod.at(version).is_some_and(|pod| pod.running) || (was_unheard() && after.iter().all(|it| it.is_witnessed)))
}
