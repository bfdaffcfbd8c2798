//! Implements the libvirt actuator, for which a Machine's instance is a VM of its own, with no host.
//!
//! A Machine that has a VM stays with this actuator, whatever its providerSpec is changed to.

pub mod spec;

use std::convert::Infallible;

use k8s_openapi::api::core::v1::{Node, NodeAddress};
use serde_json::json;

use self::spec::Config;
use crate::{
    api::{
        Machine,
        identity::{Digest, InstanceId},
        meta::Meta,
    },
    controllers::{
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
    },
    engine::{Effect, Event, Plan, Planner, Verb, View},
    model::{
        domain::{Domain, DomainState, OwnerKind, PowerAction},
        node::NodeExt,
        object::ObjectId,
    },
};

pub(super) fn planners() -> Vec<Planner> {
    let planners = [Planner::for_each(report), Planner::for_each(reap_node)];
    planners.map(|planner| planner.reporting_as("machine-controller")).into()
}

/// Whether this actuator serves the Machine. A Machine that has a VM is served even if its providerSpec is edited.
pub(super) fn serves(view: &View, machine: &Machine) -> bool {
    machine.spec.provider_spec.value.as_ref().is_some_and(spec::is_libvirt) || domain_of(view, machine).is_some()
}

pub struct Libvirt;

impl Actuator for Libvirt {
    fn observe(&self, view: &View, machine: &Machine) -> Observed {
        let domain = domain_of(view, machine);
        let existence = match domain.filter(|domain| is_made(domain)) {
            // As in upstream, a libvirt Machine has no providerID.
            Some(domain) => Existence::Exists { provider_id: None, addresses: addresses(domain) },
            None if !view.sees::<Domain>() && has_identity(machine) => {
                Existence::Exists { provider_id: None, addresses: machine.addresses().to_vec() }
            }
            // Our own writes to VMs reach the cache at once. So a VM that the cache lacks is really missing, and no
            // live read is needed to confirm that.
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
        // The last failure stays reported during a retry. Otherwise each failed try would emit a new warning Event.
        let failure = step.clone().err().or_else(|| domain_of(view, machine)?.observed().failure);
        let warning = failure.as_ref().map(|cause| Event::warning(machine, "FailedCreate", cause));
        Ok(Plan::wait(failure.map_or(Pending::Booting, Pending::CannotBoot))
            .and(step.ok().flatten())
            .reporting(warning))
    }

    fn remove(&self, view: &View, machine: &Machine) -> Plan<Blocker> {
        let deleted = Event::normal(machine, "Deleted", format!("Deleted Machine {}", machine.short_name()));
        let delete = domain_of(view, machine).map(|domain| Effect::delete(domain).announcing(deleted));
        // A refused deletion of the VM is reported even if the view cannot see VMs. The `why` command has such a view,
        // since it reads only API objects.
        let mut refusals = view.refusals(&ObjectId::of(machine)).into_iter();
        let refused = refusals.find(|refused| refused.verb == Verb::Delete && refused.target.kind.is::<Domain>());
        match refused.filter(|_| delete.is_some() || !view.sees::<Domain>()) {
            Some(refused) => Plan::wait(Blocker::InstanceNotRemoved(Box::new(refused.clone())))
                .reporting(Event::warning(machine, "FailedDelete", &refused.message)),
            None => Plan::idle(),
        }
        .and(delete)
    }

    /// Does nothing, since a VM whose Machine has gone is removed anyway, as soon as libvirt allows it.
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

/// Keeps the Machine's `providerStatus` up to date, even after its VM has stopped.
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

/// Removes a Node whose Machine and VM have both gone. A Node with a providerID belongs to a host, and is left alone.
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
