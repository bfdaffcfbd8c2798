//! Work that is under way, and may change the verdict.

use itertools::Itertools;

use super::{history::History, pools::PoolState, subject::Subject};
use crate::api::{Condition, HostState, MachineConfigPool, Phase, keys, meta::Meta, pool_condition::DEGRADED};

pub struct Work {
    pub object: Subject,
    pub phrase: String,
}

/// Each object that is on its way somewhere. What has failed, or lacks a host, is not.
pub fn in_flight(present: &History, pools: &PoolState) -> Vec<Work> {
    let members = present.machines.surviving().filter(|(_, machine)| machine.deleted_at.is_none());
    let members = members.filter_map(|(_, machine)| machine.owner.as_deref()).counts();
    let sets = present.sets.surviving().filter_map(|(life, set)| {
        let (name, count) = (&life.key.name, members.get(life.uid.as_str()).copied().unwrap_or_default());
        let is_scaling = !set.deleting && usize::try_from(set.replicas).is_ok_and(|wanted| wanted != count);
        is_scaling.then(|| Work {
            object: life.subject(),
            phrase: format!("MachineSet {name} has {count} of {} Machines", set.replicas),
        })
    });

    let machines = present.machines.surviving().filter_map(|(life, machine)| {
        let doing = match machine.phase {
            _ if machine.deleted_at.is_some() => Phase::Deleting,
            Some(phase @ (Phase::Provisioning | Phase::Provisioned)) if machine.error.is_none() => phase,
            None if machine.finalizer => Phase::Provisioning,
            _ => return None,
        };
        Some(Work { object: life.subject(), phrase: format!("Machine {} is {doing}", life.key.name) })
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

    // Where a pool has given up, no update is coming.
    let is_degraded = |pool: &MachineConfigPool| pool.condition(DEGRADED).is_some_and(Condition::is_true);
    let is_rolling = !pools.pools.iter().any(is_degraded);
    let updating = pools
        .nodes
        .iter()
        .filter(|node| is_rolling && node.annotation(keys::CURRENT_CONFIG) != node.annotation(keys::DESIRED_CONFIG));
    let nodes = updating
        .map(|node| Work { object: Subject::of(node), phrase: format!("Node {} is being updated", node.short_name()) });
    sets.chain(machines).chain(hosts).chain(nodes).collect()
}
