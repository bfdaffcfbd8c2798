//! Updates each ClusterOperator to the release that the ClusterVersion has accepted. Each operator has a *level*, which
//! is its place in the order of an upgrade, and it starts once the operators of all lower levels are done.
//!
//! For most operators, the update is only a delay. `kube-apiserver` restarts the real control plane with the new
//! release's programs. `machine-config` has the pools' MachineConfigs rendered for the release, and waits for the
//! masters to be updated.

use std::convert::Infallible;

use itertools::Itertools;
use jiff::Timestamp;
use semver::Version;

use super::wait::Wait;
use crate::{
    api::{
        ClusterOperator, ClusterVersion, Condition, FeatureGate, MachineConfigPool, ReleaseFeatures, UpdateHistory,
        VERSION_NAME, identity::Digest, keys, meta::Meta,
    },
    controllers::links::release::{self, MACHINE_CONFIG_OPERATOR, RENDERER},
    engine::{Effect, Plan, View},
    model::{
        operators::{self, API_SERVER_OPERATOR},
        program_switch::{ProgramSwitch, ProgramSwitchSpec, SwitchStatus},
        settings::Step,
    },
};

pub const PROGRESSING: &str = "Progressing";
const DEGRADED: &str = "Degraded";
/// The reason in the `Degraded` condition of `kube-apiserver` while the real control plane cannot be restarted with the
/// new release's programs.
const SWITCH_FAILED: &str = "ProgramSwitchFailed";

/// Describes a ClusterOperator that is degraded or not available.
pub struct Trouble<'a> {
    pub is_available: bool,
    pub since: Timestamp,
    message: &'a str,
}

impl<'a> Trouble<'a> {
    pub fn of(operator: &'a ClusterOperator) -> Option<Self> {
        let unavailable = operator.condition("Available").filter(|it| !it.is_true());
        let condition = unavailable.or(operator.condition(DEGRADED).filter(|it| it.is_true()))?;
        let message = condition.message.as_deref().unwrap_or_default();
        Some(Self { is_available: unavailable.is_none(), since: condition.last_transition_time, message })
    }

    pub fn state(&self) -> &'static str {
        if self.is_available { "is degraded" } else { "is not available" }
    }
}

/// Returns the ClusterOperators that fauxmetal emulates, in the order in which an upgrade updates them.
/// ClusterOperators that a user has created are left out.
pub fn emulated<'a>(view: &View<'a>) -> impl Iterator<Item = &'a ClusterOperator> + use<'a> {
    let all = view.all::<ClusterOperator>().into_iter().filter(|it| level(it).is_some());
    all.sorted_by_key(|it| level(it))
}

fn level(operator: &ClusterOperator) -> Option<u8> {
    operators::level(operator.short_name())
}

fn has_moved(operator: &ClusterOperator, target: &Version) -> bool {
    operator.own_version() == Some(&target.to_string()) && !is_progressing(operator)
}

fn is_progressing(operator: &ClusterOperator) -> bool {
    operator.condition(PROGRESSING).is_some_and(Condition::is_true)
}

pub fn is_done(operator: &ClusterOperator, target: &Version) -> bool {
    has_moved(operator, target) && Trouble::of(operator).is_none()
}

/// Names the operators that an upgrade waits on now: those that are `Progressing`, and the unfinished operators that
/// come first in the upgrade's order. The list is empty once the upgrade is complete.
pub fn outstanding(view: &View, target: &Version) -> Vec<String> {
    let open = emulated(view).filter(|it| !is_done(it, target)).collect_vec();
    let lowest = open.first().and_then(|it| level(it));
    let due = open.into_iter().filter(|it| level(it) == lowest || is_progressing(it));
    due.map(|it| it.short_name().to_owned()).collect()
}

/// Returns the entry of the ClusterVersion's `status.history` for the upgrade that is under way, and the release that
/// it upgrades to.
fn upgrade<'a>(view: &View<'a>) -> Option<(&'a UpdateHistory, Version)> {
    let status = view.named::<ClusterVersion>(VERSION_NAME)?.status.as_ref().filter(|it| it.is_updating())?;
    let entry = status.history.first()?;
    Some((entry, entry.version.parse().ok()?))
}

pub fn plan(view: &View, operator: &ClusterOperator) -> Plan<Wait> {
    let Some((entry, target)) = upgrade(view) else { return Plan::idle() };
    let name = operator.short_name();
    if !outstanding(view, &target).iter().any(|due| due == name) {
        return Plan::idle();
    }
    let unhealthy =
        Trouble::of(operator).map(|it| Wait::Unhealthy { message: format!("it {}: {}", it.state(), it.message) });
    if has_moved(operator, &target) {
        return Plan { waiting: unhealthy, ..Plan::idle() };
    }
    let updating = Plan::wait(Wait::Updating(target.clone()));
    if let Some(write) = begin(view, operator, &target) {
        return updating.and(write);
    }
    let is_due = view.has_elapsed(view.first_seen(&target), view.settings().delay(Step::OperatorUpdate, operator.id()));
    // The MachineConfigPools are checked even before the emulated delay is over. `why` cannot know when the delay
    // began, so it never sees `is_due` become true, but it must still name the pools that hold up the upgrade.
    let work = match name {
        API_SERVER_OPERATOR if is_due => switch_programs(view, operator, entry, &target),
        MACHINE_CONFIG_OPERATOR => await_pools(view, &target),
        _ => Plan::idle(),
    };
    match is_due && work.is_done() {
        true => updating.and(finish(view, operator, &target)),
        false => Plan { waiting: unhealthy.or(work.waiting).or(updating.waiting), ..work },
    }
}

fn begin(view: &View, operator: &ClusterOperator, target: &Version) -> Option<Effect> {
    Effect::patch_status(operator, |after| {
        let status = after.status.get_or_insert_default();
        let working = Condition::new(PROGRESSING, true).with_message(format!("Working towards {target}"));
        status.conditions.set_keeping_time(working, view.now());
        if operator.short_name() == MACHINE_CONFIG_OPERATOR {
            status.set_version(RENDERER, target);
        }
    })
}

fn finish(view: &View, operator: &ClusterOperator, target: &Version) -> Option<Effect> {
    Effect::patch_status(operator, |after| {
        let status = after.status.get_or_insert_default();
        operators::settle(operator.short_name(), status, target, view.now());
        if operator.condition(DEGRADED).is_some_and(|it| it.reason.as_deref() == Some(SWITCH_FAILED)) {
            status.conditions.set_keeping_time(Condition::new(DEGRADED, false).with_reason("AsExpected"), view.now());
        }
    })
}

fn switch_programs(view: &View, operator: &ClusterOperator, upgrade: &UpdateHistory, target: &Version) -> Plan<Wait> {
    // A `ProgramSwitch` asks for the control plane to be restarted with another release's programs. Its name depends on
    // the upgrade's start time, because restoring a snapshot can undo an upgrade. A repeat of that upgrade must not
    // find the earlier `ProgramSwitch`, which is already done.
    let started = upgrade.started_time.as_ref().map(|time| time.0).unwrap_or_default();
    let (name, to) = (Digest::of(&[target, &started]).uuid().to_string(), release::minor(target));
    let switching = Plan::wait(Wait::Switching(to));
    let Some(switch) = view.among_known(|| view.named::<ProgramSwitch>(&name)) else {
        return switching.and(Effect::create(&ProgramSwitch::new(&name, ProgramSwitchSpec { to })));
    };
    match &switch.status {
        Some(SwitchStatus { is_done: true, .. }) => Plan::idle(),
        Some(SwitchStatus { failure: Some(failure), .. }) => switching.and(Effect::patch_status(operator, |after| {
            let degraded = Condition::new(DEGRADED, true).with_reason(SWITCH_FAILED).with_message(failure);
            after.status.get_or_insert_default().conditions.set_keeping_time(degraded, view.now());
        })),
        _ => switching,
    }
}

/// Waits for the MachineConfigPools during an upgrade. As in upstream, only the masters' pool and degraded pools are
/// waited for. So an upgrade can be complete while the workers are still being rebooted, or while their pool is paused
/// and they still run the old kubelet.
fn await_pools(view: &View, target: &Version) -> Plan<Wait> {
    let holds = |pool: &&MachineConfigPool| {
        pool.is_degraded() || (pool.label(keys::REQUIRED_FOR_UPGRADE).is_some() && is_behind(view, pool, target))
    };
    let holding = view.all().into_iter().filter(holds).map(|pool| pool.short_name().to_owned()).collect_vec();
    if holding.is_empty() { Plan::idle() } else { Plan::wait(Wait::Pools(holding)) }
}

/// Whether a pool has yet to bring all of its Nodes to a release.
pub fn is_behind(view: &View, pool: &MachineConfigPool, target: &Version) -> bool {
    let reached = pool.status.as_ref().and_then(|status| release::of_config(view, &status.configuration.name));
    reached.as_ref() != Some(target)
}

/// During an upgrade, adds an entry for the new release to the FeatureGate's status. An operator that is built on
/// OpenShift's libraries does not start until the FeatureGate has an entry for the operator's own release.
pub fn add_feature_gates(view: &View, gate: &FeatureGate) -> Plan<Infallible> {
    let Some((entry, _)) = upgrade(view) else { return Plan::idle() };
    Plan::of(Effect::patch_status(gate, |gate| {
        let Some(releases) = gate.status.as_mut().map(|status| &mut status.feature_gates) else { return };
        if let Some(latest) = releases.first().filter(|_| releases.iter().all(|it| it.version != entry.version)) {
            releases.insert(0, ReleaseFeatures { version: entry.version.clone(), ..latest.clone() });
        }
    }))
}
