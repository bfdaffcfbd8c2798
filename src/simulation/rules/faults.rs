//! Checks that a fault has its effect for as long as it is in force, and stays in force for as long as it should.

use std::time::Duration;

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};

use crate::{
    api::{BareMetalHost, Fault, FaultType, HostState, TargetKind, duration, meta::Meta},
    engine::Verb,
    model::{
        node::NodeExt,
        power::{Boot, Chassis},
    },
    simulation::{
        history::ClusterState,
        objects::{consumer_of, is_alive, is_forced, is_pod_ready, node_name},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![nothing_gets_past_a_fault, a_fault_does_not_end_early],
    every_second: rules![a_node_does_not_stay_ready_under_a_fault],
    once_converged: &[],
};

/// A Node must show a fault within this time, which is more than the emulator takes to mark a Node `Unknown` (the delay
/// `node-lost`) even with `Pace::Real`.
const TIME_TO_NOTICE: Duration = Duration::from_secs(70);

/// An operation of a host or its kubelet that at least one type of fault prevents.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    BmcLogin,
    Inspection,
    Provisioning,
    Deprovisioning,
    PowerOn,
    /// The host is powered off through its BMC. A power cut does not count.
    PowerOff,
    Reboot,
    NodeRegistration,
    NodeReady,
    LeaseRenewal,
    PodStartOrStop,
}

/// Returns what a fault prevents, as the manual's table of faults states it.
fn prevented_by(fault: FaultType) -> &'static [Progress] {
    use Progress::*;
    match fault {
        FaultType::PowerLoss => &[PowerOn, Reboot, Inspection, Provisioning],
        FaultType::KubeletDown | FaultType::NetworkPartition => {
            &[NodeRegistration, NodeReady, LeaseRenewal, PodStartOrStop]
        }
        FaultType::KubeletUnhealthy => &[NodeReady, PodStartOrStop],
        FaultType::NeverJoins => &[NodeRegistration],
        FaultType::InspectionError => &[Inspection],
        FaultType::ProvisionError => &[Provisioning],
        FaultType::DeprovisionError | FaultType::DeprovisionHang => &[Deprovisioning],
        FaultType::BmcUnreachable => &[BmcLogin, PowerOn, PowerOff, Reboot, Inspection, Provisioning, Deprovisioning],
        FaultType::PowerOffIgnored => &[PowerOff, Reboot],
        // The rules in `volumes.rs` check these faults.
        FaultType::AttachError | FaultType::DetachHang => &[],
        // These faults affect only the requests of bound pods.
        FaultType::ApiOutage | FaultType::ApiErrors | FaultType::StaleWatch => &[],
    }
}

fn nothing_gets_past_a_fault(write: &EmulatorWrite) -> Option<String> {
    write.cluster.all::<Fault>().filter(|fault| fault.is_in_force()).find_map(|fault| {
        let name = write.before::<Pod>().map_or(write.id.key.name.as_str(), node_name);
        let is_on_host = |cluster: ClusterState| {
            let (fault, host) = (cluster.named(fault.short_name()), cluster.local(name));
            fault.zip(host).is_some_and(|(fault, host)| affects(cluster, fault, host))
        };
        let progress = prevented_by(fault.spec.type_).iter().find(|progress| makes(write, **progress))?;
        write.is_true_and_seen(is_on_host).then(|| format!("{progress:?} on {name} in spite of {}", fault.short_name()))
    })
}

fn makes(write: &EmulatorWrite, progress: Progress) -> bool {
    let host = write.update::<BareMetalHost>();
    let goes = |from, to: &[HostState]| host.is_some_and(|(old, new)| old.state() == from && to.contains(&new.state()));
    let boot = |host| Chassis::of(host).boot.map(|boot| boot.id);
    let boots = || host.map(|(old, new)| (boot(old), boot(new)));
    match progress {
        Progress::BmcLogin => goes(HostState::Registering, &[HostState::Inspecting, HostState::ExternallyProvisioned]),
        Progress::Inspection => goes(HostState::Inspecting, &[HostState::Preparing]),
        Progress::Provisioning => goes(HostState::Provisioning, &[HostState::Provisioned]),
        Progress::Deprovisioning => {
            host.is_some_and(|(old, new)| Chassis::of(old).instance.is_some() && Chassis::of(new).instance.is_none())
                || goes(HostState::Deprovisioning, &[HostState::Available])
        }
        Progress::PowerOn => matches!(boots(), Some((None, Some(_)))),
        Progress::PowerOff => {
            matches!(boots(), Some((Some(_), None))) && host.is_some_and(|(host, _)| !is_power_cut(write.seen, host))
        }
        Progress::Reboot => matches!(boots(), Some((Some(old), Some(new))) if old != new),
        Progress::NodeRegistration => write.verb == Verb::Create && write.id.kind.is::<Node>(),
        Progress::NodeReady => write.after().is_some_and(Node::is_ready) && !write.before().is_some_and(Node::is_ready),
        Progress::LeaseRenewal => write.after::<Lease>().is_some(),
        Progress::PodStartOrStop => {
            let phase = |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.clone());
            let advances = |(old, new)| phase(old) != phase(new) || (is_pod_ready(new) && !is_pod_ready(old));
            // A pod's deletion counts as the kubelet's work only if the pod's Node exists. If the Node is gone, a
            // controller deletes the pod.
            let has_node = |pod| write.seen.named::<Node>(node_name(pod)).is_some();
            write.update().is_some_and(advances) || (write.verb == Verb::Delete && write.before().is_some_and(has_node))
        }
    }
}

/// Whether the host may go off without a BMC command. That is so if it has lost power, if its Machine's deletion was
/// forced, or if the host is in the state `Deleting`, which it reaches even if its BMC never powers it off.
fn is_power_cut(cluster: ClusterState, host: &BareMetalHost) -> bool {
    has_lost_power(cluster, host)
        || consumer_of(cluster, host).is_some_and(is_forced)
        || host.state() == HostState::Deleting
}

/// Whether a `PowerLoss` fault is on the host. That holds from the fault's creation, before the host's status shows it.
pub fn has_lost_power(cluster: ClusterState, host: &BareMetalHost) -> bool {
    cluster.all().any(|fault: &Fault| fault.spec.type_ == FaultType::PowerLoss && affects(cluster, fault, host))
}

/// Checks that the emulator does not delete a Fault too early. The other rules treat the deletion as the fault's end.
fn a_fault_does_not_end_early(write: &EmulatorWrite) -> Option<String> {
    let fault = write.before::<Fault>().filter(|_| write.verb == Verb::Delete)?;
    let duration = fault.spec.duration.as_deref().map(|text| duration::parse(text).unwrap());
    let has_expired = fault.since().zip(duration).is_some_and(|(since, duration)| write.at >= since + duration);
    let is_cured = fault.spec.target.kind != TargetKind::MachineSet
        && write.seen.all().any(|host| targets(write.seen, fault, host) && is_cured_by_a_boot(fault, host));
    (!has_expired && !is_cured).then(|| format!("{} was deleted before its end", fault.short_name()))
}

fn a_node_does_not_stay_ready_under_a_fault(present: &Present) -> Option<String> {
    use FaultType::{KubeletDown, KubeletUnhealthy, NetworkPartition, PowerLoss};
    let cluster = present.cluster;
    let faults = cluster.all::<Fault>();
    faults
        .filter(|fault| matches!(fault.spec.type_, PowerLoss | KubeletDown | KubeletUnhealthy | NetworkPartition))
        .find_map(|fault| {
            let since = fault.since().filter(|since| present.is_overdue(*since, TIME_TO_NOTICE))?;
            let mut hosts = cluster.all::<BareMetalHost>().filter(|host| affects(cluster, fault, host));
            let node = hosts.find_map(|host| {
                let node = cluster.named::<Node>(host.short_name()).filter(|node| node.is_ready())?;
                // A fault on a MachineSet affects a host only once the set has adopted the host's Machine. So the time
                // limit counts from the last write to that Machine.
                let machine_changed =
                    consumer_of(cluster, host).and_then(|machine| cluster.writes_to(machine).next_back());
                let affected_from = machine_changed.map_or(since, |write| write.at).max(Chassis::of(host).since);
                // A power loss shows on the Node only after it is written to the host's status, so a refusal of that
                // write excuses the delay too.
                let power = present.last_refusal(host, &[Verb::PatchStatus]).filter(|_| fault.spec.type_ == PowerLoss);
                let refusal = present.last_refusal(node, &[Verb::PatchStatus]).max(power);
                (Chassis::of(host).instance == node.instance()
                    && present.is_overdue_after(affected_from, refusal, TIME_TO_NOTICE))
                .then_some(node)
            })?;
            Some(format!("Node {} is Ready in spite of {}", node.short_name(), fault.short_name()))
        })
}

fn affects(cluster: ClusterState, fault: &Fault, host: &BareMetalHost) -> bool {
    is_alive(fault) && targets(cluster, fault, host) && !is_cured_by_a_boot(fault, host)
}

fn targets(cluster: ClusterState, fault: &Fault, host: &BareMetalHost) -> bool {
    let name = &fault.spec.target.name;
    match fault.spec.target.kind {
        TargetKind::Host | TargetKind::Node => host.short_name() == name,
        TargetKind::Machine => host.consuming_machine().is_some_and(|machine| machine.name == *name),
        TargetKind::Claim | TargetKind::Pod | TargetKind::ServiceAccount => false,
        TargetKind::MachineSet => {
            consumer_of(cluster, host).and_then(Meta::controller).is_some_and(|set| set.name == *name)
        }
    }
}

/// Whether this kubelet fault has ended because the host has booted since the fault began. If the fault targets a
/// Machine or a MachineSet, the first boot after the host is provisioned does not count.
fn is_cured_by_a_boot(fault: &Fault, host: &BareMetalHost) -> bool {
    if !matches!(fault.spec.type_, FaultType::KubeletDown | FaultType::KubeletUnhealthy) || fault.spec.persistent {
        return false;
    }
    let Chassis { instance, boot: Some(boot), since: booted, .. } = Chassis::of(host) else { return false };
    let is_first_boot = instance.is_some_and(|instance| Boot::first_of(instance).id == boot.id);
    let follows_machines = matches!(fault.spec.target.kind, TargetKind::Machine | TargetKind::MachineSet);
    fault.since().is_some_and(|since| booted > since) && !(is_first_boot && follows_machines)
}
