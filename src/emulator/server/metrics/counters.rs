//! Keeps the counters and the histogram, which start from zero with each run of the emulator.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use prometheus_client::{
    metrics::{MetricType, counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

use super::samples::{Labels, Samples, labels};
use crate::{
    api::{
        ConditionStatus, Machine, MachineHealthCheck, Phase,
        duration::between,
        machine_condition::{DELETION_BLOCKED, DELETION_FORCED, INSTANCE_EXISTS},
        meta::{Meta, ObjectKey},
    },
    engine::{Change, Event, Kind, RawObject},
};

const PHASE_BUCKETS: [f64; 13] = [5., 10., 20., 30., 60., 90., 120., 180., 240., 300., 360., 480., 600.];
/// The reasons of the condition `DeletionBlocked` that count as a failure to delete the Machine's instance.
const TEARDOWN_FAILURES: [&str; 2] = ["HostError", "HostFault"];

#[derive(Clone, Default)]
pub struct Counters(Arc<Mutex<Counts>>);

struct Counts {
    /// Each Machine's last seen state and its failure counts, by UID. An entry is removed with its Machine, so that
    /// time series of deleted Machines do not pile up.
    machines: HashMap<String, Seen>,
    phases: Family<Labels, Histogram>,
    blocked: Family<Labels, Counter>,
    forced: Counter,
    remediations: Family<Labels, Counter>,
}

impl Default for Counts {
    fn default() -> Self {
        let (machines, blocked, forced, remediations) = Default::default();
        let phases = Family::new_with_constructor((|| Histogram::new(PHASE_BUCKETS)) as fn() -> _);
        Self { machines, phases, blocked, forced, remediations }
    }
}

#[derive(Default)]
struct Seen {
    key: ObjectKey,
    tracked: Tracked,
    failures: BTreeMap<(Operation, String), i64>,
}

/// The facts about a Machine whose changes are counted.
#[derive(Default)]
struct Tracked {
    phase: Option<Phase>,
    blocker: Option<String>,
    is_forced: bool,
    failure: Option<(Operation, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Operation {
    Create,
    Update,
    Delete,
}

impl Tracked {
    fn of(machine: &Machine) -> Self {
        let reason = |type_, status| machine.condition(type_).filter(|it| it.status == status)?.reason.clone();
        let blocker = reason(DELETION_BLOCKED, ConditionStatus::True);
        let (operation, cause) = match machine.phase() {
            Some(Phase::Provisioning) => {
                (Operation::Create, machine.status.as_ref().and_then(|status| status.error_reason.clone()))
            }
            Some(Phase::Deleting) => {
                (Operation::Delete, blocker.clone().filter(|reason| TEARDOWN_FAILURES.contains(&reason.as_str())))
            }
            Some(Phase::Failed) => (Operation::Update, reason(INSTANCE_EXISTS, ConditionStatus::False)),
            _ => (Operation::Update, reason(INSTANCE_EXISTS, ConditionStatus::Unknown)),
        };
        let is_forced = machine.condition(DELETION_FORCED).is_some_and(|it| it.is_true());
        Self { phase: machine.phase(), blocker, is_forced, failure: cause.map(|cause| (operation, cause)) }
    }
}

impl Counters {
    /// Updates the counters from a change that a watch has reported.
    pub fn watched(&self, kind: &Kind, change: &Change, now: Timestamp) {
        let mut counts = self.counts();
        match change {
            Change::Listed(machines) if kind.is::<Machine>() => counts.relisted(machines),
            Change::Applied(raw) if kind.is::<Machine>() => {
                raw.decode().into_iter().for_each(|machine| counts.changed(&machine, now));
            }
            Change::Deleted(raw) if kind.is::<Machine>() => drop(counts.machines.remove(raw.id())),
            Change::Deleted(raw) if kind.is::<MachineHealthCheck>() => {
                counts.remediations.remove(&labels(&raw.key(), []));
            }
            _ => {}
        }
    }

    /// Counts remediations from the events that the emulator publishes. Only the event says which health check deleted
    /// a Machine.
    pub fn announced(&self, event: &Event) {
        if event.reason == "MachineDeleted"
            && let Some(check) = &event.related
        {
            self.counts().remediations.get_or_create(&labels(&check.key, [])).inc();
        }
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        let counts = self.counts();
        let phases = "From a Machine's creation until it entered the phase";
        registry.register("mapi_machine_phase_transition_seconds", phases, counts.phases.clone());
        let remediations = "The Machines that the check has deleted";
        registry.register("mapi_machinehealthcheck_remediation_success", remediations, counts.remediations.clone());
        let blocked = "How often a Machine's deletion has met a blocker";
        registry.register("fauxmetal_machine_deletions_blocked", blocked, counts.blocked.clone());
        let forced = "The Machines whose deletion has reached its deadline";
        registry.register("fauxmetal_machine_deletions_forced", forced, counts.forced.clone());

        for (operation, name) in [
            (Operation::Create, "mapi_instance_create_failed"),
            (Operation::Update, "mapi_instance_update_failed"),
            (Operation::Delete, "mapi_instance_delete_failed"),
        ] {
            let values = counts.machines.values().flat_map(|seen| {
                let failures = seen.failures.iter().filter(move |((failed, _), _)| *failed == operation);
                failures.map(|((_, reason), count)| (labels(&seen.key, [("reason", reason.clone())]), *count))
            });
            // The type is `Unknown`, because a declared counter would get the suffix `_total`, which upstream's names
            // lack.
            let (help, type_) = ("How often the provider has met this failure.", MetricType::Unknown);
            registry.register_collector(Box::new(Samples { name, help, type_, values: values.collect() }));
        }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Counts {
    /// Resets the tracked Machines from a full list. Nothing is counted, since a list does not say when changes
    /// happened.
    fn relisted(&mut self, machines: &[RawObject]) {
        let mut known = std::mem::take(&mut self.machines);
        for machine in machines.iter().filter_map(|raw| raw.decode::<Machine>().ok()) {
            let failures = known.remove(machine.id()).unwrap_or_default().failures;
            let seen = Seen { key: machine.key(), tracked: Tracked::of(&machine), failures };
            self.machines.insert(machine.id().to_owned(), seen);
        }
    }

    fn changed(&mut self, machine: &Machine, now: Timestamp) {
        let seen = self.machines.entry(machine.id().to_owned());
        let seen = seen.or_insert_with(|| Seen { key: machine.key(), ..Seen::default() });
        let (old, new) = (&seen.tracked, Tracked::of(machine));
        if let Some(phase) = new.phase.filter(|phase| *phase != Phase::Deleting && new.phase != old.phase) {
            let age = between(machine.created_at(), now).as_secs_f64();
            self.phases.get_or_create(&vec![("phase", phase.to_string())]).observe(age);
        }
        if let Some(reason) = new.blocker.clone().filter(|_| new.blocker != old.blocker) {
            self.blocked.get_or_create(&vec![("reason", reason)]).inc();
        }
        if new.is_forced && !old.is_forced {
            self.forced.inc();
        }
        if let Some(failure) = new.failure.clone().filter(|_| new.failure != old.failure) {
            *seen.failures.entry(failure).or_default() += 1;
        }
        seen.tracked = new;
    }
}
