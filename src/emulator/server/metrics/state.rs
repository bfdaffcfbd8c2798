//! The gauges, which are computed from the cache at each scrape.

use kube::Resource;

use super::samples::{Samples, labels};
use crate::{
    api::{
        ConditionStatus, Machine, MachineHealthCheck, MachineHealthCheckStatus, MachineSet, MachineSetStatus,
        health_check_condition::REMEDIATION_ALLOWED, machine_condition::DELETION_BLOCKED, meta::Meta,
    },
    engine::View,
};

const MACHINE_ITEMS: &str = "mapi_machine_items";
const SET_ITEMS: &str = "mapi_machineset_items";

pub fn samples(view: &View) -> Vec<Samples> {
    // Both values are always 1, since the cache can be read only once every kind has been listed.
    let listed = [MACHINE_ITEMS, SET_ITEMS].map(|kind| (vec![("kind", kind.to_owned())], 1));
    let up = Samples::gauge("mapi_mao_collector_up", "Whether the kind could be listed.", listed);
    itertools::chain!(machines(&view.all()), sets(&view.all()), health_checks(&view.all()), [up]).collect()
}

fn count(name: &'static str, help: &'static str, count: usize) -> Samples {
    Samples::gauge(name, help, [(Vec::new(), count.try_into().unwrap_or(i64::MAX))])
}

fn machines(machines: &[&Machine]) -> [Samples; 3] {
    let created = machines.iter().filter_map(|machine| {
        let details = [
            ("spec_provider_id", machine.provider_id().unwrap_or_default().to_owned()),
            ("node", machine.node_ref().map(|node| node.name.clone()).unwrap_or_default()),
            ("api_version", Machine::api_version(&()).into_owned()),
            ("phase", machine.phase()?.to_string()),
        ];
        Some((labels(&machine.key(), details), machine.created_at().as_second()))
    });
    let blocked = machines.iter().filter_map(|machine| {
        let condition = machine.condition(DELETION_BLOCKED).filter(|condition| condition.is_true())?;
        Some((labels(&machine.key(), [("reason", condition.reason.clone().unwrap_or_default())]), 1))
    });
    [
        count(MACHINE_ITEMS, "The number of Machines.", machines.len()),
        Samples::gauge("mapi_machine_created_timestamp_seconds", "When the Machine was created.", created),
        Samples::gauge("fauxmetal_machine_deletion_blocked", "Present while something holds the deletion.", blocked),
    ]
}

fn sets(sets: &[&MachineSet]) -> [Samples; 5] {
    let created = sets.iter().map(|set| {
        let version = ("api_version", MachineSet::api_version(&()).into_owned());
        (labels(&set.key(), [version]), set.created_at().as_second())
    });
    let counter = |name, help, read: fn(&MachineSetStatus) -> i32| {
        let values = sets.iter().map(|set| (labels(&set.key(), []), set.status.as_ref().map_or(0, read).into()));
        Samples::gauge(name, help, values)
    };
    [
        count(SET_ITEMS, "The number of MachineSets.", sets.len()),
        Samples::gauge("mapi_machineset_created_timestamp_seconds", "When the set was created.", created),
        counter("mapi_machine_set_status_replicas", "The set's Machines.", |it| it.replicas),
        counter("mapi_machine_set_status_replicas_ready", "The set's ready Machines.", |it| it.ready_replicas),
        counter("mapi_machine_set_status_replicas_available", "The set's available Machines.", |it| {
            it.available_replicas
        }),
    ]
}

fn health_checks(checks: &[&MachineHealthCheck]) -> [Samples; 2] {
    let gauge = |name, help, read: fn(&MachineHealthCheckStatus) -> i64| {
        let values = checks.iter().map(|check| (labels(&check.key(), []), check.status.as_ref().map_or(0, read)));
        Samples::gauge(name, help, values)
    };
    [
        gauge("mapi_machinehealthcheck_nodes_covered", "The Machines that the check selects.", |status| {
            status.expected_machines.into()
        }),
        gauge("mapi_machinehealthcheck_short_circuit", "Whether too many Machines are unhealthy.", |status| {
            status.conditions.get(REMEDIATION_ALLOWED).is_some_and(|it| it.status == ConditionStatus::False).into()
        }),
    ]
}
