//! Implements the stub: a server that consists only of the power and boot state in its host's status (a [`Chassis`]),
//! some delays and its faults.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use super::{
    backend::{Command, Failure, Hardware, Progress, Response, Size},
    faults,
    silence::Silence,
};
use crate::{
    api::{
        BareMetalHost, Fault, FaultType, HostErrorType,
        identity::Digest,
        meta::{Meta, whole_milliseconds},
    },
    controllers::links,
    engine::View,
    model::{
        node::NodeExt,
        power::{Boot, Chassis},
        settings::Step,
    },
};

pub struct Stub;

impl Hardware for Stub {
    fn chassis(&self, view: &View, host: &BareMetalHost) -> Chassis {
        let stored = Chassis::of(host);
        match faults::active(view, host, FaultType::PowerLoss) {
            Some(_) => stored.switched(None, view.now()),
            None => stored,
        }
    }

    fn reach_bmc(&self, view: &View, host: &BareMetalHost) -> Result<(), Failure> {
        faults::active(view, host, FaultType::BmcUnreachable)
            .map_or(Ok(()), |fault| Err(failure(HostErrorType::Registration, "The BMC does not answer", fault)))
    }

    fn run(&self, view: &View, host: &BareMetalHost, command: Command, since: Timestamp) -> Response {
        let chassis = self.chassis(view, host);
        let takes_longer = |step| !view.has_elapsed(since, view.settings().delay(step, host.id()));
        match faults::on(view, host).into_iter().find_map(|fault| obstacle(fault, command, &chassis)) {
            // Stalls and power failures are returned without waiting for the command's delay, so that `fauxmetal why`
            // can name the fault. `why` runs this code too, but only the emulator's memory holds the time when a power
            // change began. `why` therefore passes the present time as `since`, and would never see the delay end.
            Some(stalled @ Response::Stalled { .. }) => stalled,
            Some(failed @ Response::Failed(Failure { kind: HostErrorType::PowerManagement, .. })) => failed,
            _ if step_of(command).is_some_and(takes_longer) => Response::Pending(Vec::new()),
            Some(failed) => failed,
            None => Response::Done(carry_out(view, host, command, chassis)),
        }
    }

    fn default_size(&self) -> Size {
        Size { cpus: 16, memory_mib: 64 << 10, disk: "/dev/sda", disk_bytes: 500 << 30 }
    }

    fn has_real_kubelet(&self) -> bool {
        false
    }

    fn silence(&self, view: &View, node: &Node) -> Option<Silence> {
        let Some(host) = links::host_of_node(view, node) else { return Some(Silence::InstanceGone) };
        let Chassis { boot, since, .. } = Chassis::of(host);
        match boot {
            None => Some(Silence::PoweredOff { since }),
            Some(boot) if !boot.registered && node.boot_id() != Some(boot.id) => Some(Silence::Booting { since }),
            Some(_) if faults::active(view, host, FaultType::NetworkPartition).is_some() => Some(Silence::Partitioned),
            Some(_) => faults::active(view, host, FaultType::KubeletDown).map(|_| Silence::Down),
        }
    }

    fn boot_of(&self, view: &View, node: &Node) -> Option<Uuid> {
        Some(self.chassis(view, links::host_of_node(view, node)?).boot?.id)
    }

    fn reboot(&self, view: &View, node: &Node, since: Timestamp) -> Progress {
        let reboot = |host| self.run(view, host, Command::Reboot, since).stored_on(host);
        links::host_of_node(view, node).map_or(Progress::Done, reboot)
    }
}

fn step_of(command: Command) -> Option<Step> {
    match command {
        Command::Inspect => Some(Step::Inspect),
        Command::Install(_) => Some(Step::Provision),
        Command::Wipe => Some(Step::Deprovision),
        Command::PowerOn | Command::PowerOff { .. } | Command::Reboot => Some(Step::Power),
        Command::Adopt(_) | Command::CutPower => None,
    }
}

/// Returns the failure or stall that a fault causes for this command, or `None` if it lets the command through.
fn obstacle(fault: &Fault, command: Command, chassis: &Chassis) -> Option<Response> {
    use {Command::*, FaultType::*, HostErrorType as Error};
    let fails = |kind, what| Some(Response::Failed(failure(kind, what, fault)));
    let stalls = || Some(Response::Stalled { fault: fault.short_name().to_owned() });
    match (fault.spec.type_, command) {
        (_, Adopt(_) | CutPower) => None,
        (BmcUnreachable, _) => fails(Error::PowerManagement, "The BMC does not answer"),
        (PowerLoss, Inspect | Install(_) | PowerOn) => fails(Error::PowerManagement, "The host has no power"),
        (InspectionError, Inspect) => fails(Error::Inspection, "Inspection failed"),
        (ProvisionError, Install(_)) => fails(Error::Provisioning, "Image provisioning failed"),
        (DeprovisionError, Wipe) => fails(Error::Provisioning, "Cleaning failed"),
        (DeprovisionHang, Wipe) => stalls(),
        (PowerOffIgnored, PowerOff { .. } | Reboot | Wipe) if chassis.is_on() => stalls(),
        _ => None,
    }
}

fn failure(kind: HostErrorType, what: &str, fault: &Fault) -> Failure {
    let name = fault.short_name();
    Failure { fault: Some(name.to_owned()), ..Failure::new(kind, format!("{what} (Fault {name})")) }
}

fn carry_out(view: &View, host: &BareMetalHost, command: Command, chassis: Chassis) -> Chassis {
    let now = view.now();
    // The boot ID is a hash of the host's resourceVersion. Only one write can succeed per
    // version, so each ID is unique.
    let version = host.metadata.resource_version.as_deref().unwrap_or_default();
    let next_boot = Boot { id: Digest::of(&[&host.id(), &version, &now]).uuid(), registered: false };
    let stays_on = host.spec.online || host.spec.disable_power_off;
    match command {
        Command::Install(instance) | Command::Adopt(instance) => {
            let boots = stays_on && faults::active(view, host, FaultType::PowerLoss).is_none();
            let boot = boots.then(|| Boot::first_of(instance));
            Chassis { instance: Some(instance), is_new: true, boot, since: whole_milliseconds(now) }
        }
        Command::Wipe => {
            Chassis { instance: None, is_new: false, ..chassis.switched(chassis.boot.filter(|_| stays_on), now) }
        }
        Command::PowerOn => chassis.switched(chassis.boot.or(Some(next_boot)), now),
        Command::Reboot => chassis.switched(chassis.boot.and(Some(next_boot)), now),
        Command::PowerOff { .. } | Command::CutPower => chassis.switched(None, now),
        Command::Inspect => chassis,
    }
}
