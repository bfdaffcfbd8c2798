//! A Node was deleted while its host still ran the Node's pods, so a pod and its replacement may both be running.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName, name_pods},
};

pub fn judge(Evidence { history, .. }: &Evidence) -> Vec<Finding> {
    let pods = history.pods.iter().into_group_map_by(|pod| &pod.last().digest.node);
    let tenancies = history.hosts.iter().flat_map(|host| {
        host.states.iter().filter_map(|state| state.digest.instance.as_ref()).dedup().map(move |id| (id, host))
    });
    let hosts: HashMap<_, _> = tenancies.collect();

    let unfenced = history.nodes.iter().filter_map(|node| {
        let (before, deletion) =
            node.changes().find(|(before, after)| !before.deleting && (after.digest.deleting || after.is_gone))?;
        let host = hosts.get(before.instance.as_ref()?)?;
        host.at(deletion.from).filter(|host| host.powered && host.instance == before.instance)?;

        let mut running = pods.get(&node.key.name)?.clone();
        running.retain(|pod| pod.at(deletion.from).is_some_and(|pod| pod.running));
        let message = format!(
            "Node {} was deleted while host {} was on and ran {}",
            node.key.name,
            host.key.name,
            name_pods(&running)?
        );
        let objects = [node.subject(), host.subject()].into_iter().chain(running.iter().map(|pod| pod.subject()));
        Some(Finding::new(RuleName::UnfencedNodeDeletion, deletion.seen.at, objects, message))
    });
    unfenced.collect()
}
