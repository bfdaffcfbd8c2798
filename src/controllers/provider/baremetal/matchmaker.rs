//! Assigns hosts to Machines. One planner does it for all Machines, so no two Machines ever try for the same host.
//!
//! The choice is written on the Machine before the host is claimed. The API server may apply a claim after the emulator
//! has crashed or timed out, so a retry must claim the same host, or the Machine would get two hosts. Only once the API
//! server has denied the claim is another host chosen.

use std::{collections::BTreeSet, convert::Infallible};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{claim, spec::Request};
use crate::{
    api::{
        BareMetalHost, BareMetalHostSpec, HostState, Machine, NAMESPACE, Phase, ProviderSpec, error_reason, keys,
        meta::{Meta, ObjectKey},
    },
    controllers::{
        drain, links,
        machine::{
            lifecycle::{self, STARTED_AT_ONCE},
            status,
        },
    },
    engine::{Effect, Index, Plan, View},
};

const PROVISIONING: Index<Machine, ()> = Index::new("provisioning", |machine| {
    let is_provisioning = machine.phase() == Some(Phase::Provisioning)
        && !machine.is_deleting()
        && !lifecycle::has_identity(machine)
        && lifecycle::validate(machine).is_ok();
    Vec::from_iter(is_provisioning.then_some(()))
});

const FREE: Index<BareMetalHost, ()> = Index::new("free", |host| Vec::from_iter(is_free(host).then_some(())));

fn is_free(host: &BareMetalHost) -> bool {
    host.state() == HostState::Available
        && host.key().namespace == NAMESPACE
        && host.spec.consumer_ref.is_none()
        && !host.spec.externally_provisioned
        && !host.is_deleting()
        && host.annotation(keys::QUARANTINED).is_none()
        && host.status.as_ref().is_some_and(|status| status.error_message.is_empty())
}

/// Whether a host has no Machine, but has an image or a custom deploy, or is externally provisioned. Such a host joins
/// the cluster by itself, and a Machine that names it may take it over.
fn awaits_a_machine(host: &BareMetalHost) -> bool {
    let BareMetalHostSpec { image, custom_deploy, externally_provisioned, .. } = &host.spec;
    (image.is_some() || custom_deploy.is_some() || *externally_provisioned)
        && host.state() != HostState::Deprovisioning
        && links::Claim::on(host).is_none()
        && host.spec.consumer_ref.is_none()
        && !host.is_deleting()
        && host.annotation(keys::QUARANTINED).is_none()
}

/// Whether the Node and pods of the host's last instance are gone, so that the next instance can reuse the Node's name.
fn is_vacated(view: &View, host: &BareMetalHost) -> bool {
    view.named::<Node>(host.short_name()).is_none() && drain::sweep(view, host.short_name()).is_empty()
}

/// Returns the sort key by which hosts are claimed. Hosts that users added come before the spare hosts that came with
/// the cluster, and `worker-2` comes before `worker-10`.
fn preference(host: &BareMetalHost) -> (bool, usize, &str) {
    (host.annotation(keys::SPARE).is_some(), host.short_name().len(), host.short_name())
}

/// Finds hosts for the Machines that lack one, starting with the Machine that has waited longest.
pub fn plan(view: &View) -> Plan<Infallible> {
    // `view.denied` is called before the early return below, because the engine keeps reporting a denied write only
    // while the planner keeps calling it. A host whose claim the API server denied should stay reported even after its
    // Machine has got another host.
    let (denied_hosts, denied_machines) = (view.denied::<BareMetalHost>(), view.denied::<Machine>());
    let mut waiting = view.find(&PROVISIONING, &());
    waiting.retain(|machine| links::host_of_machine(view, machine).is_none());
    if waiting.is_empty() {
        return Plan::idle();
    }
    waiting.sort_by_cached_key(|machine| (denied_machines.contains(&machine.key()), machine.created_at()));
    let free = view.find(&FREE, &()).into_iter().sorted_by_key(|host| preference(host)).collect();
    let chosen = waiting.iter().filter_map(|machine| links::chosen_host(machine)).collect();

    let mut matching = Matching { view, free, denied_hosts, chosen, unmatched: Vec::new(), short: Vec::new() };
    let claims = view.batch_of(STARTED_AT_ONCE, waiting.into_iter().filter_map(|machine| matching.next_write(machine)));
    let shortages = view.batch(matching.short.into_iter().filter_map(|machine| report_shortage(view, machine)));
    claims.into_iter().chain(shortages).collect()
}

/// The working state of one plan, as it assigns free hosts to the waiting Machines one by one.
struct Matching<'a> {
    view: &'a View<'a>,
    /// The free hosts, with the most preferred first.
    free: Vec<&'a BareMetalHost>,
    denied_hosts: BTreeSet<&'a ObjectKey>,
    /// The hosts that earlier plans chose for a Machine, and that are not yet claimed.
    chosen: BTreeSet<ObjectKey>,
    /// The providerSpecs that matched no host. A set's Machines share a providerSpec, so this list saves repeating a
    /// failed search for each Machine.
    unmatched: Vec<&'a ProviderSpec>,
    /// The Machines that get no host, and whose status does not report that yet.
    short: Vec<&'a Machine>,
}

impl<'a> Matching<'a> {
    fn next_write(&mut self, machine: &'a Machine) -> Option<Effect> {
        let own = links::chosen_host(machine);
        if own.is_some() || !self.unmatched.contains(&&machine.spec.provider_spec) {
            let request = Request::of(machine).ok()?;
            let named = own.as_ref().filter(|own| own.namespace == NAMESPACE).and_then(|own| self.view.get(own));
            if let Some(host) = named.filter(|host| awaits_a_machine(host)) {
                return Some(claim::take_over(host, machine)?.on_behalf_of(machine));
            }
            match self.take_host(own.as_ref(), &request) {
                Some(host) if own == Some(host.key()) => {
                    return Some(claim::make(host, machine, &request)?.on_behalf_of(machine));
                }
                Some(host) => return choose(machine, host),
                None => self.unmatched.push(&machine.spec.provider_spec),
            }
        }
        if own.is_some() {
            return Effect::patch(machine, |machine| {
                machine.remove_annotation(keys::HOST);
                machine.remove_annotation(keys::INSTANCE_STATE);
            });
        }
        self.short.extend(Some(machine).filter(|machine| !claim::lacks_host(machine)));
        None
    }

    /// Takes a host off the free list: the host already chosen for this Machine, or else a host chosen for no Machine.
    /// A host whose claim was denied is the last resort.
    fn take_host(&mut self, own: Option<&ObjectKey>, request: &Request) -> Option<&'a BareMetalHost> {
        let is_own = |host: &BareMetalHost| own.is_some_and(|own| own.name == host.short_name() && *own == host.key());
        let find = |wants_denied: bool, wants_own: bool| {
            self.free.iter().position(|host| {
                (if wants_own { is_own(host) } else { !self.chosen.contains(&host.key()) })
                    && self.denied_hosts.contains(&host.key()) == wants_denied
                    && request.filter.matches(host.labels())
                    && is_vacated(self.view, host)
            })
        };
        let place = [false, true].into_iter().find_map(|denied| find(denied, true).or_else(|| find(denied, false)))?;
        Some(self.free.remove(place))
    }
}

/// Records which host was chosen for the Machine, in its annotation `metal3.io/BareMetalHost`. A later plan claims that
/// host, by setting the host's `consumerRef`.
///
/// Recording the choice costs no extra write, since every annotation that is written here would otherwise have to be
/// written once the host is claimed.
fn choose(machine: &Machine, host: &BareMetalHost) -> Option<Effect> {
    Effect::patch(machine, |machine| {
        for (key, value) in claim::annotations(host) {
            machine.annotate(key, value);
        }
    })
}

fn report_shortage(view: &View, machine: &Machine) -> Option<Effect> {
    status::update(machine, view.now(), |status| {
        status.error_reason = Some(error_reason::INSUFFICIENT_RESOURCES.to_owned());
        status.error_message = Some("No available BareMetalHost found".to_owned());
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;
    use crate::{api::BareMetalMachineProviderSpec, engine::Snapshot};

    fn available(name: &str) -> BareMetalHost {
        let mut host = BareMetalHost::default();
        (host.metadata.namespace, host.metadata.name) = (Some(NAMESPACE.into()), Some(name.into()));
        host.status.get_or_insert_default().provisioning.state = HostState::Available;
        host
    }

    #[test]
    fn a_claim_that_may_still_land_is_repeated_though_a_better_host_has_come() {
        let machine: Machine = from_value(json!({
            "metadata": {"namespace": NAMESPACE, "name": "a", "labels": {keys::CLUSTER: "c"}},
            "spec": {"providerSpec": {"value": BareMetalMachineProviderSpec::install_coreos("user-data")}},
            "status": {"phase": "Provisioning"},
        }))
        .unwrap();
        let next = |cluster: &mut Snapshot| plan(&cluster.view(Timestamp::UNIX_EPOCH)).effects.remove(0);
        let mut cluster = Snapshot::default();
        let chosen = next(cluster.put(machine.clone()).put(available("worker-1"))).applied_to(&machine);

        let claim = next(cluster.put(chosen));
        assert_eq!(claim.applied_to(&available("worker-1")).consuming_machine(), Some(machine.key()));
        assert_eq!(next(cluster.put(available("worker-0"))), claim);
    }
}
