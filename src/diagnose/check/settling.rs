//! Finds the work that is still under way in the cluster, and so may yet change the result of the check.

use itertools::Itertools;

use super::{knowledge::Knowledge, pools::PoolState};
use crate::{
    api::{HostState, Phase, keys, meta::Meta},
    diagnose::journal::{
        digest::{Digest, Machine},
        history::History,
        subject::Subject,
    },
};

pub struct Work {
    pub object: Subject,
    pub phrase: String,
}

/// Lists each object that has not reached its desired state, even if an error holds it up. A host with an error is the
/// exception: it is left out, since any object that waits for the host is listed already.
pub fn in_flight(present: &History, pools: &PoolState, known: &Knowledge) -> Vec<Work> {
    let members = present.machines.surviving().filter(|(_, machine)| machine.deleted_at.is_none());
    let members = members.filter_map(|(_, machine)| machine.owner.as_deref()).counts();
    let sets = present.sets.surviving().filter_map(|(life, set)| {
        let (name, count) = (&life.key.name, members.get(life.uid.as_str()).copied().unwrap_or_default());
        let differs = |wanted| count > wanted || (count < wanted && known.has_all(Machine::KIND));
        let is_scaling = !set.deleting && usize::try_from(set.replicas).is_ok_and(differs);
        is_scaling.then(|| Work {
            object: life.subject(),
            phrase: format!("MachineSet {name} has {count} of {} Machines", set.replicas),
        })
    });

    let machines = present.machines.surviving().filter_map(|(life, machine)| {
        let doing = match machine.phase {
            _ if machine.deleted_at.is_some() => Phase::Deleting,
            Some(phase @ (Phase::Provisioning | Phase::Provisioned)) => phase,
            Some(Phase::Failed) if machine.node.is_none() => Phase::Failed,
            None if machine.finalizer => Phase::Provisioning,
            _ => return None,
        };
        let cause = machine.error.iter().map(|error| format!(": {error}")).join("");
        Some(Work { object: life.subject(), phrase: format!("Machine {} is {doing}{cause}", life.key.name) })
    });

    let hosts = present.hosts.surviving().filter_map(|(life, host)| {
        use HostState::*;
        let is_moving = matches!(
            host.state,
            Registering | Inspecting | Preparing | Provisioning | Deprovisioning | PoweringOffBeforeDelete | Deleting
        );
        (is_moving && host.error.is_none() && !host.quarantined)
            .then(|| Work { object: life.subject(), phrase: format!("host {} is {}", life.key.name, host.state) })
    });

    let updating = pools
        .nodes
        .iter()
        .filter(|node| node.annotation(keys::CURRENT_CONFIG) != node.annotation(keys::DESIRED_CONFIG));
    let nodes = updating
        .map(|node| Work { object: Subject::of(node), phrase: format!("Node {} is being updated", node.short_name()) });
    let upgrade = pools.version.iter().filter_map(|version| {
        let target = &version.status.as_ref().filter(|status| status.is_updating())?.desired.version;
        Some(Work { object: Subject::of(version), phrase: format!("the cluster is being upgraded to {target}") })
    });
    sets.chain(machines).chain(hosts).chain(nodes).chain(upgrade).collect()
}
