//! Finds the faults that affect a host, and the hosts that a fault affects.

use crate::{
    api::{
        BareMetalHost, Fault, FaultTarget, FaultType, Machine, NAMESPACE, TargetKind,
        meta::{Meta, ObjectKey},
    },
    engine::{Index, View},
    model::power::{Boot, Chassis},
};

const BY_TARGET: Index<Fault, FaultTarget> = Index::new("target", |fault| vec![fault.spec.target.clone()]);
const BY_TARGET_KIND: Index<Fault, TargetKind> = Index::new("target kind", |fault| vec![fault.spec.target.kind]);
const HOSTS_BY_TARGET: Index<BareMetalHost, FaultTarget> = Index::new("fault target", direct_targets);
const MACHINES_BY_SET: Index<Machine, String> =
    Index::new("fault target", |machine| set_of(machine).map(str::to_owned).into_iter().collect());

/// Returns a Fault of this type that currently affects the host, if there is one.
pub fn active<'a>(view: &View<'a>, host: &BareMetalHost, type_: FaultType) -> Option<&'a Fault> {
    on(view, host).into_iter().find(|fault| fault.spec.type_ == type_)
}

/// Returns the faults on a host. A fault may target the host itself, its Node, its Machine or that Machine's set.
pub fn on<'a>(view: &View<'a>, host: &BareMetalHost) -> Vec<&'a Fault> {
    let targets = direct_targets(host).into_iter().chain(set_target(view, host));
    let faults = targets.flat_map(|target| all_naming(view, &target));
    faults.filter(|fault| !fault.spec.type_.is_of_pods() && !is_cured(fault, host)).collect()
}

pub fn on_claim<'a>(view: &View<'a>, claim: &ObjectKey, type_: FaultType) -> Option<&'a Fault> {
    naming(view, &FaultTarget::new(TargetKind::Claim, claim.to_string()), type_)
}

/// Finds a fault that names this Node. Unlike [`active`], it works even when the Node and its host are gone.
pub fn naming_node<'a>(view: &View<'a>, node: &str, type_: FaultType) -> Option<&'a Fault> {
    naming(view, &FaultTarget::new(TargetKind::Node, node), type_)
}

fn naming<'a>(view: &View<'a>, target: &FaultTarget, type_: FaultType) -> Option<&'a Fault> {
    all_naming(view, target).into_iter().find(|fault| fault.spec.type_ == type_)
}

pub(super) fn all_naming<'a>(view: &View<'a>, target: &FaultTarget) -> Vec<&'a Fault> {
    view.find(&BY_TARGET, target).into_iter().filter(|fault| !fault.is_deleting()).collect()
}

/// Returns the hosts that a fault's target currently refers to.
pub(super) fn hosts_of<'a>(view: &View<'a>, target: &FaultTarget) -> Vec<&'a BareMetalHost> {
    if target.kind != TargetKind::MachineSet {
        return view.find(&HOSTS_BY_TARGET, target);
    }
    let machines = view.find(&MACHINES_BY_SET, &target.name).into_iter();
    machines.flat_map(|machine| hosts_of(view, &FaultTarget::new(TargetKind::Machine, machine.short_name()))).collect()
}

/// Lists the fault targets that refer to this host: the host itself, its Node, which has the same name, and the Machine
/// in its `consumerRef`.
fn direct_targets(host: &BareMetalHost) -> Vec<FaultTarget> {
    let by_name = [TargetKind::Host, TargetKind::Node].map(|kind| FaultTarget::new(kind, host.short_name()));
    let machine = consumer(host).map(|machine| FaultTarget::new(TargetKind::Machine, machine.name));
    by_name.into_iter().chain(machine).collect()
}

fn set_target(view: &View, host: &BareMetalHost) -> Option<FaultTarget> {
    // Reading the Machine makes the calling planner run again whenever the Machine changes. So the Machine is read only
    // if some MachineSet has a fault.
    let machine = consumer(host).filter(|_| view.count(&BY_TARGET_KIND, &TargetKind::MachineSet) > 0)?;
    Some(FaultTarget::new(TargetKind::MachineSet, set_of(view.get(&machine)?)?))
}

fn consumer(host: &BareMetalHost) -> Option<ObjectKey> {
    host.consuming_machine().filter(|machine| machine.namespace == NAMESPACE)
}

fn set_of(machine: &Machine) -> Option<&str> {
    machine.controller().filter(|owner| owner.kind == "MachineSet").map(|owner| owner.name.as_str())
}

/// Whether a boot has ended the fault for this host. Only stored times are used, so the answer survives a
/// restart of the emulator.
pub(super) fn is_cured(fault: &Fault, host: &BareMetalHost) -> bool {
    if !fault.spec.ends_at_next_boot() {
        return false;
    }
    let chassis = Chassis::of(host);
    let Some((boot, since)) = chassis.boot.zip(fault.since()) else { return false };
    // A Machine's first boot does not end the fault, so that the fault also affects a Machine that is provisioned after
    // the fault began.
    let is_newcomer = matches!(fault.spec.target.kind, TargetKind::Machine | TargetKind::MachineSet)
        && chassis.instance.is_some_and(|instance| Boot::first_of(instance).id == boot.id);
    chassis.since > since && !is_newcomer
}
