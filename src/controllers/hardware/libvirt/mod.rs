//! Implements [`Hardware`] for a host whose instance is a VM.
//!
//! The BMC, the delays and the faults that block a command are the same as a stub's. So each command first runs as it
//! would on a stub. Once that is done, the command goes to the [`Domain`], and is complete when the domain's status
//! shows the result.

pub(super) mod cloud_provider;
mod domains;
mod kubelet;
#[cfg(test)]
mod tests;
pub(super) mod upkeep;

use std::{net::Ipv4Addr, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use self::domains::{boot_id, domain_of_node};
pub use self::domains::{domain_of, ensure_name_is_free, order, runs};
use super::{
    backend::{Command, Failure, Hardware, Progress, Response, Size},
    silence::Silence,
    stub::Stub,
};
use crate::{
    api::{
        BareMetalHost, HostErrorType,
        identity::InstanceId,
        meta::{Meta, whole_milliseconds},
    },
    controllers::links,
    engine::{Effect, View},
    model::{
        domain::{DEFAULT_CPUS, DEFAULT_MEMORY_MIB, DISK_BYTES, Domain, DomainSpec, Owner, OwnerKind, PowerAction},
        power::{Boot, Chassis},
    },
};

/// How long the guest gets to act on its power button.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Libvirt;

impl Hardware for Libvirt {
    fn chassis(&self, view: &View, host: &BareMetalHost) -> Chassis {
        let stored = Chassis::of(host);
        let Some(domain) = domain_of(view, host) else {
            return if stored.instance.is_some() { stored } else { Stub.chassis(view, host) };
        };
        let boot = boot_id(domain)
            .map(|id| stored.boot.filter(|boot| boot.id == id).unwrap_or(Boot { id, registered: false }));
        Chassis { instance: Some(domain.instance()), ..stored.switched(boot, view.now()) }
    }

    fn reach_bmc(&self, view: &View, host: &BareMetalHost) -> Result<(), Failure> {
        Stub.reach_bmc(view, host)
    }

    fn run(&self, view: &View, host: &BareMetalHost, command: Command, since: Timestamp) -> Response {
        let as_stub = Stub.run(view, host, command, since);
        let Response::Done(wanted) = as_stub else { return as_stub };
        let next = match (command, domain_of(view, host)) {
            (Command::Inspect, _) => return as_stub,
            _ if !view.sees::<Domain>() => return Response::Pending(Vec::new()),
            (Command::Install(instance) | Command::Adopt(instance), None) => create(view, host, instance),
            // A host without a VM has nothing installed, so it behaves as a stub.
            (_, None) => return as_stub,
            (_, Some(domain)) => match next_write(view, host, domain, command, since, wanted) {
                Some(next) => next,
                None => return Response::Done(self.chassis(view, host)),
            },
        };
        let kind = match command {
            Command::Install(_) | Command::Wipe => HostErrorType::Provisioning,
            _ => HostErrorType::PowerManagement,
        };
        match next {
            Ok(effect) => Response::Pending(Vec::from_iter(effect)),
            Err(cause) => Response::Failed(Failure::new(kind, cause)),
        }
    }

    fn default_size(&self) -> Size {
        Size { cpus: DEFAULT_CPUS, memory_mib: DEFAULT_MEMORY_MIB, disk: "/dev/vda", disk_bytes: DISK_BYTES }
    }

    fn has_real_kubelet(&self) -> bool {
        true
    }

    fn silence(&self, view: &View, node: &Node) -> Option<Silence> {
        kubelet::silence(view, node)
    }

    fn boot_of(&self, view: &View, node: &Node) -> Option<Uuid> {
        match links::host_of_node(view, node) {
            Some(host) => Some(self.chassis(view, host).boot?.id),
            None => boot_id(domain_of_node(view, node)?),
        }
    }

    fn reboot(&self, view: &View, node: &Node, since: Timestamp) -> Progress {
        if let Some(host) = links::host_of_node(view, node) {
            return self.run(view, host, Command::Reboot, since).stored_on(host);
        }
        // A libvirt Machine's VM has no BareMetalHost, so no BMC or delay is emulated, and the VM is rebooted directly.
        match domain_of_node(view, node).map(|domain| order(view, domain, PowerAction::Boot)) {
            None => Progress::Done,
            Some(Ok(write)) => Progress::UnderWay(Vec::from_iter(write)),
            Some(Err(cause)) => Progress::Failed(Failure::new(HostErrorType::PowerManagement, cause)),
        }
    }
}

/// The next write towards a command, if one is due now, or why the command fails.
type NextWrite = Result<Option<Effect>, String>;

/// Works out the next write for a command. Returns `None` once the domain shows that the command is done.
fn next_write(
    view: &View,
    host: &BareMetalHost,
    domain: &Domain,
    command: Command,
    since: Timestamp,
    wanted: Chassis,
) -> Option<NextWrite> {
    let give = |action| order(view, domain, action);
    let is_on = domain.has_power();
    match command {
        Command::Wipe => Some(remove(view, host, domain)),
        Command::Install(instance) if instance != domain.instance() => Some(remove(view, host, domain)),
        Command::Install(_) | Command::Adopt(_) => (wanted.is_on() && !is_on).then(|| give(PowerAction::Boot)),
        Command::PowerOn => (!is_on).then(|| give(PowerAction::Boot)),
        Command::Reboot => {
            (is_on && domain.observed().booted_at < whole_milliseconds(since)).then(|| give(PowerAction::Boot))
        }
        Command::PowerOff { hard: false } => is_on.then(|| match domain.spec.ordered(PowerAction::ShutDown) {
            Some(at) if !view.has_elapsed(at, SHUTDOWN_TIMEOUT) => Ok(None),
            Some(_) => give(PowerAction::CutPower),
            None => give(PowerAction::ShutDown),
        }),
        Command::PowerOff { hard: true } | Command::CutPower => is_on.then(|| give(PowerAction::CutPower)),
        Command::Inspect => None,
    }
}

/// Powers the VM off, and deletes it once the host's `Powered` condition shows the power as off. If the VM were deleted
/// earlier, that condition would say that a host without a VM is on, and the host would be mistaken for a running stub.
fn remove(view: &View, host: &BareMetalHost, domain: &Domain) -> NextWrite {
    if domain.has_power() {
        return order(view, domain, PowerAction::CutPower);
    }
    Ok((!Chassis::of(host).is_on()).then(|| Effect::delete(domain)))
}

fn create(view: &View, host: &BareMetalHost, instance: InstanceId) -> NextWrite {
    ensure_name_is_free(view, host.short_name(), instance)?;
    let mut spec = DomainSpec::new(Owner::new(OwnerKind::BareMetalHost, host));
    spec.provider_id = Some(host.provider_id());
    spec.kubelet = kubelet::mode(view, host, instance);
    if let Some(hardware) = host.status.as_ref().and_then(|status| status.hardware.as_ref()) {
        (spec.cpus, spec.memory_mib) = (hardware.cpu.count, hardware.ram_mebibytes);
        // The VM's address must be in the cluster's network, 10.64.0.0/10. Traffic to any other address would leave
        // through the VMs' NAT.
        let is_on_cluster_network = |ip: &Ipv4Addr| matches!(ip.octets(), [10, 64..128, ..]);
        spec.address = hardware.nics.iter().filter_map(|nic| nic.ip.parse().ok()).find(is_on_cluster_network);
    }
    Ok(Some(Effect::create(&Domain::new(&instance.to_string(), spec))))
}
