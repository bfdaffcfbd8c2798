//! The libvirt actuator: a Machine's instance is a VM of its own, with no host.

pub mod spec;

use std::convert::Infallible;

use k8s_openapi::api::core::v1::{Node, NodeAddress};
use serde_json::json;

use self::spec::Config;
use crate::{
    api::{
        Machine,
        domain::{Domain, DomainState, OwnerKind, PowerAction},
        identity::{Digest, InstanceId},
        meta::Meta,
        node::NodeExt,
        object::ObjectId,
    },
    engine::{Effect, Event, Plan, Planner, Verb, View},
    hardware::libvirt::{domain_of, ensure_name_is_free, order},
    links,
    machine::{
        actuator::{Actuator, Existence, Observed},
        blocker::Blocker,
        deletion::delete_node,
        lifecycle::has_identity,
        pending::{Misconfigured, Pending},
        status,
    },
};

pub(super) fn planners() -> Vec<Planner> {
    let planners = [Planner::for_each("machine", report), Planner::for_each("machine", reap_node)];
    planners.map(|planner| planner.reporting_as("machine-controller")).into()
}

/// Whether this actuator is the Machine's. Editing the providerSpec does not take a VM from it.
pub(super) fn serves(view: &View, machine: &Machine) -> bool {
    machine.spec.provider_spec.value.as_ref().is_some_and(spec::is_libvirt) || domain_of(view, machine).is_some()
}

pub struct Libvirt;

impl Actuator for Libvirt {
    fn observe(&self, view: &View, machine: &Machine) -> Observed {
        let domain = domain_of(view, machine);
        let existence = match domain.filter(|domain| is_made(domain)) {
            // As upstream, there is no providerID.
            Some(domain) => Existence::Exists { provider_id: None, addresses: addresses(domain) },
            None if !view.sees::<Domain>() && has_identity(machine) => {
                Existence::Exists { provider_id: None, addresses: machine.addresses().to_vec() }
            }
            // The cache of VMs is never behind our own writes, so no live read is needed.
            None => Existence::Missing,
        };
        Observed { existence, instance: domain.map(Domain::instance), annotations: Vec::new() }
    }

    fn create(&self, view: &View, machine: &Machine) -> Result<Plan<Pending>, Misconfigured> {
        let config = Config::of(machine)?;
        let instance = InstanceId(Digest::of(&[&machine.id(), &"libvirt"]));
        let step = match domain_of(view, machine) {
            Some(domain) => {
                let created = Event::normal(machine, "Created", format!("Created Machine {}", machine.short_name()));
                let is_first_try = domain.spec.order.is_none();
                order(view, domain, PowerAction::Boot)
                    .map(|boot| boot.map(|boot| if is_first_try { boot.announcing(created) } else { boot }))
            }
            None => {
                let create = Effect::create(&Domain::new(&instance.to_string(), config.domain(machine)?));
                let create = substitution(machine, &config).into_iter().fold(create, Effect::announcing);
                ensure_name_is_free(view, machine.short_name(), instance).map(|()| Some(create))
            }
        };
        // A failure stands while it is tried again, or each try would be announced anew.
        let failure = step.clone().err().or_else(|| domain_of(view, machine)?.observed().failure);
        let warning = failure.as_ref().map(|cause| Event::warning(machine, "FailedCreate", cause));
        Ok(Plan::wait(failure.map_or(Pending::Booting, Pending::CannotBoot))
            .and(step.ok().flatten())
            .reporting(warning))
    }

    fn remove(&self, view: &View, machine: &Machine) -> Plan<Blocker> {
        let deleted = Event::normal(machine, "Deleted", format!("Deleted Machine {}", machine.short_name()));
        let delete = domain_of(view, machine).map(|domain| Effect::delete(domain).announcing(deleted));
        // `why` sees the refusal, though not the VM.
        let mut refusals = view.refusals(&ObjectId::of(machine)).into_iter();
        let refused = refusals.find(|refused| refused.verb == Verb::Delete && refused.target.kind.is::<Domain>());
        match refused.filter(|_| delete.is_some() || !view.sees::<Domain>()) {
            Some(refused) => Plan::wait(Blocker::InstanceNotRemoved(Box::new(refused.clone())))
                .reporting(Event::warning(machine, "FailedDelete", &refused.message)),
            None => Plan::idle(),
        }
        .and(delete)
    }

    /// A VM whose Machine has gone is removed as soon as libvirt allows it.
    fn abandon(&self, _: &View, _: &Machine) -> Plan<Blocker> {
        Plan::idle()
    }
}

fn is_made(domain: &Domain) -> bool {
    let status = domain.observed();
    status.boots > 0 && status.state != DomainState::Undefined
}

fn addresses(domain: &Domain) -> Vec<NodeAddress> {
    let name = &domain.spec.node;
    let addresses = [("InternalIP", &domain.address().to_string()), ("Hostname", name), ("InternalDNS", name)];
    addresses.map(|(type_, address)| NodeAddress { type_: type_.to_owned(), address: address.clone() }).into()
}

fn substitution(machine: &Machine, config: &Config) -> Option<Event> {
    let names = Some(config.foreign_names()).filter(|names| !names.is_empty())?.join(", ");
    let message = format!("The cluster's own libvirt, network, pool and image are used in place of {names}");
    Some(Event::normal(machine, "UsingClusterResources", message))
}

/// Keeps `providerStatus` true, also for a VM that has stopped.
fn report(view: &View, domain: &Domain) -> Plan<Infallible> {
    let (owner, observed) = (&domain.spec.owner, domain.observed());
    let is_owner = |machine: &&Machine| owner.kind == OwnerKind::Machine && machine.id() == owner.uid;
    let machine = view.get::<Machine>(&owner.key()).filter(is_owner).filter(|_| observed.boots > 0);
    let state = if observed.state == DomainState::Undefined { DomainState::Unknown } else { observed.state };
    let provider_status = json!({
        "apiVersion": "libvirtproviderconfig.openshift.io/v1beta1",
        "kind": "LibvirtMachineProviderStatus",
        "instanceID": observed.uuid,
        "instanceState": state,
    });
    Plan::of(machine.and_then(|machine| {
        status::update(machine, view.now(), |status| _ = status.extra.insert("providerStatus".into(), provider_status))
    }))
}

/// Removes a Node whose Machine and VM have both gone. One with a providerID is a host's.
fn reap_node(view: &View, node: &Node) -> Plan<Infallible> {
    let has_host = links::last_host_of_node(node).is_some();
    let Some(instance) = node.instance().filter(|_| node.is_vm() && !has_host && view.sees::<Domain>()) else {
        return Plan::idle();
    };
    if view.named::<Domain>(&instance.to_string()).is_some() || links::machine_of_node(view, node).is_some() {
        return Plan::idle();
    }
    let warning = Event::warning(node, "Reaped", "Its Machine went without deleting this Node");
    Plan::of(delete_node(node).map(|delete| delete.announcing(warning)))
}
