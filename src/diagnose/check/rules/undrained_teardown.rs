//! A Machine's deletion wiped or powered off its host while the Node still had pods that the drain should have evicted.

use itertools::Itertools;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName, name_pods},
};
use crate::{
    api::HostState,
    diagnose::journal::{
        digest::{Host, Machine, Node},
        history::Life,
    },
};

pub fn judge(Evidence { history, .. }: &Evidence) -> Vec<Finding> {
    let nodes = history.nodes.iter().into_group_map_by(|node| &node.key.name);
    let pods = history.pods.iter().into_group_map_by(|pod| &pod.last().digest.node);

    let changes = history.hosts.iter().flat_map(|host| host.changes().map(move |change| (host, change)));
    let teardowns = changes.filter_map(|(host, (before, after))| {
        let life = history.machines.get(before.consumer_uid.as_ref()?)?;
        let machine = life.at(after.from)?;
        let is_excused = life.states.iter().any(|state| state.digest.drain_excluded) || machine.forced.is_some();
        if is_excused || !is_teardown(machine, before, &after.digest) {
            return None;
        }
        let name = machine.node.as_ref()?;
        let is_its_node = |node: &&&Life<Node>| node.at(after.from).is_some_and(|it| it.instance == before.instance);
        let node = nodes.get(name)?.iter().find(is_its_node)?;
        let cutoff = cutoff(life, node, after.from);
        node.at(cutoff)?;

        let mut left = pods.get(name)?.clone();
        // A drain skips `pinned` pods, which are mirror pods and those of DaemonSets. The field is checked both at
        // `cutoff` and at the host's teardown, since a DaemonSet's pod may lose its owner after the drain has skipped
        // it.
        left.retain(|pod| {
            pod.at(cutoff).is_some_and(|pod| !pod.pinned)
                && pod.at(after.from).is_some_and(|pod| !pod.pinned && !pod.terminating && !pod.finished)
        });
        let message = format!(
            "the deletion of Machine {} took host {} down with {} not evicted",
            life.key.name,
            host.key.name,
            name_pods(&left)?
        );
        let objects = [life.subject(), host.subject()].into_iter().chain(left.iter().map(|pod| pod.subject()));
        Some(Finding::new(RuleName::UndrainedTeardown, after.seen.at, objects, message))
    });
    teardowns.collect()
}

/// Whether this change to a host was made by the deletion of its Machine. Changes that a user caused do not count:
/// deleting the host, removing the Machine's finalizer, or switching the host off during the drain.
fn is_teardown(machine: &Machine, before: &Host, after: &Host) -> bool {
    let is_asked = match before.state {
        HostState::ExternallyProvisioned => before.online && !after.online && machine.drained,
        _ => before.image && !after.image && (machine.drained || !after.online),
    };
    is_asked && machine.deleted_at.is_some() && machine.finalizer && !after.deleting
}

/// Returns a resourceVersion that is no later than the drain's last listing of pods, so that the drain must have seen
/// every pod that stayed on the Node from that version on.
///
/// The drain lists pods only once the Machine has its `deletionTimestamp` and the Node is cordoned, so the result is
/// the version of the later of those two changes. The listing also comes before the condition `Drained` is set and
/// before the host's `teardown`, so the result is capped at those versions.
fn cutoff(machine: &Life<Machine>, node: &Life<Node>, teardown: u64) -> u64 {
    let began = machine.earliest(|machine| machine.deleted_at.is_some()).max(node.earliest(|node| node.cordoned));
    let finished = machine.earliest(|machine| machine.drained);
    began.into_iter().chain(finished).fold(teardown, u64::min)
}
