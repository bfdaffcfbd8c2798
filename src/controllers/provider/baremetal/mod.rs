//! Implements the bare-metal actuator, for which a Machine's instance is one installation on a BareMetalHost.
//!
//! A host serves at most one Machine, and is released only when it is clean, or annotated as quarantined so that no
//! other Machine claims it.

pub(super) mod autoscale;
pub(super) mod capacity;
mod claim;
mod matchmaker;
mod reaper;
pub(super) mod remediation;
mod spec;
mod teardown;

use std::time::Duration;

use k8s_openapi::api::core::v1::NodeAddress;

use self::{
    claim::{annotations, lacks_host},
    spec::Request,
};
use crate::{
    api::{BareMetalHost, HostState, Machine, meta::Meta},
    controllers::{
        links,
        machine::{
            actuator::{Actuator, Existence, Observed},
            blocker::Blocker,
            lifecycle::has_identity,
            pending::{Misconfigured, Pending},
        },
    },
    engine::{Plan, Planner, View},
    model::power::Chassis,
};

pub(super) fn planners() -> Vec<Planner> {
    let planners = [
        Planner::single(matchmaker::plan).debounced(Duration::ZERO),
        Planner::for_each(reaper::plan_host),
        Planner::for_each(reaper::plan_node),
    ];
    planners.map(|planner| planner.reporting_as("machine-controller")).into()
}

pub struct BareMetal;

impl Actuator for BareMetal {
    fn observe(&self, view: &View, machine: &Machine) -> Observed {
        let host = links::host_of_machine(view, machine);
        Observed {
            existence: existence(view, machine, host),
            instance: host.and_then(|host| Chassis::of(host).instance),
            annotations: host.into_iter().flat_map(annotations).collect(),
        }
    }

    fn create(&self, view: &View, machine: &Machine) -> Result<Plan<Pending>, Misconfigured> {
        let request = Request::of(machine)?;
        Ok(match links::host_of_machine(view, machine) {
            Some(host) => {
                // The claim is written even though the host already names this Machine: if someone else set the host's
                // `consumerRef`, the host still lacks the Machine's image.
                let claim = (!host.is_deleting()).then(|| claim::make(host, machine, &request)).flatten();
                Plan::wait(Pending::Host { host: host.key(), state: host.state() }).and(claim)
            }
            None if lacks_host(machine) => Plan::wait(Pending::NoHost { labels: request.filter.example() }),
            None => Plan::wait(Pending::Claiming),
        })
    }

    fn remove(&self, view: &View, machine: &Machine) -> Plan<Blocker> {
        links::host_of_machine(view, machine).map_or_else(Plan::idle, |host| teardown::plan(view, host))
    }

    fn abandon(&self, view: &View, machine: &Machine) -> Plan<Blocker> {
        links::host_of_machine(view, machine).map_or_else(Plan::idle, |host| teardown::quarantine(view, host, machine))
    }
}

/// Decides whether the Machine's instance exists. Power and errors play no part: a host that is off keeps its instance.
fn existence(view: &View, machine: &Machine, host: Option<&BareMetalHost>) -> Existence {
    let named = match machine.provider_id().map(|id| BareMetalHost::parse_provider_id(id).ok_or(id)).transpose() {
        Ok(named) => named,
        Err(id) => return Existence::Unknown(format!("spec.providerID {id:?} does not name a BareMetalHost")),
    };
    let is_named = |host: &BareMetalHost| {
        named.as_ref().is_none_or(|(key, uid)| *key == host.key() && uid.is_none_or(|uid| uid == host.id()))
    };
    let holds_instance = |host: &BareMetalHost| match host.state() {
        HostState::Provisioned | HostState::ExternallyProvisioned => {
            machine.instance().is_none_or(|instance| Chassis::of(host).instance == Some(instance))
        }
        HostState::Unmanaged => true,
        // A registering host counts as holding the instance only if the Machine has had an instance before. Upstream
        // assumes that every registering host holds one. When such a host goes on to be inspected, the instance seems
        // to have vanished, and upstream fails the Machine.
        HostState::New | HostState::Registering => has_identity(machine),
        _ => false,
    };
    match host.filter(|host| is_named(host) && holds_instance(host)) {
        Some(host) => Existence::Exists { provider_id: Some(host.provider_id()), addresses: addresses(host) },
        None if machine.is_deleting() => Existence::Missing,
        None => named
            .and_then(|(key, _)| view.confirm::<BareMetalHost>(&key, machine.id()))
            .map_or(Existence::Missing, |read| Existence::Unconfirmed(Box::new(read))),
    }
}

fn addresses(host: &BareMetalHost) -> Vec<NodeAddress> {
    let Some(hardware) = host.status.as_ref().and_then(|status| status.hardware.as_ref()) else { return Vec::new() };
    let ips = hardware.nics.iter().map(|nic| ("InternalIP", &nic.ip));
    let names = ["Hostname", "InternalDNS"].map(|type_| (type_, &hardware.hostname));
    ips.chain(names.into_iter().filter(|(_, name)| !name.is_empty()))
        .map(|(type_, address)| NodeAddress { type_: type_.to_owned(), address: address.clone() })
        .collect()
}
