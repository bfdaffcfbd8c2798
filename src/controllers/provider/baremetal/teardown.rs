//! Takes a host back from a Machine that is being deleted: has it cleaned, and then releases it.

use std::time::Duration;

use super::claim;
use crate::{
    api::{BareMetalHost, FaultType, HostState, Machine, keys, meta::Meta},
    controllers::{
        hardware::{self, Progress, faults},
        machine::blocker::Blocker,
    },
    engine::{Effect, Event, Plan, View},
    model::{power::Chassis, settings::Step},
};

/// Removes the image from the host's spec, waits until the host has stopped running it, and releases the host.
///
/// An externally provisioned host is powered off and not wiped. Upstream never requests that power-off,
/// and so waits for ever.
pub(super) fn plan(view: &View, host: &BareMetalHost) -> Plan<Blocker> {
    let withdraw = Effect::patch(host, claim::withdraw);
    match blocker(view, host) {
        Some(blocker) => Plan::wait(blocker).and(withdraw),
        None if withdraw.is_some() => Plan::of(withdraw),
        None => {
            let stop = needs_power_cut(host).then(|| cut_power(view, host)).flatten();
            stop.unwrap_or_else(|| Plan::of(Effect::patch(host, claim::release)))
        }
    }
}

/// Whether the host's instance may still run, and the host controller will not stop it.
fn needs_power_cut(host: &BareMetalHost) -> bool {
    match host.state() {
        // A host in this state may still be on, because its power-off may have failed, or the host may have been
        // detached.
        HostState::Deleting => true,
        // The host has no working BMC, so the host controller cannot power it off. Upstream leaves the server running
        // for an administrator to switch off, but fauxmetal cuts its power.
        HostState::Unmanaged | HostState::Registering => Chassis::of(host).is_on() && !host.spec.disable_power_off,
        _ => false,
    }
}

/// Cuts the power of a host that could not be cleaned, and releases it from its Machine. The host is annotated as
/// quarantined, so that no other Machine claims it.
pub(super) fn quarantine(view: &View, host: &BareMetalHost, machine: &Machine) -> Plan<Blocker> {
    // The host's image and `spec.online` are cleared first, or the host would be powered on again after the power cut.
    Effect::patch(host, claim::withdraw).map(Plan::of).or_else(|| cut_power(view, host)).unwrap_or_else(|| {
        let cause = format!("not cleaned when Machine {} was forced out", machine.short_name());
        let write = Effect::patch(host, |host| {
            claim::release(host);
            host.annotate(keys::QUARANTINED, &cause);
        });
        Plan::of(write.map(|write| write.announcing(Event::warning(host, "Quarantined", cause))))
    })
}

/// Plans a power cut, or returns `None` once the host is off. A host that cannot be switched off holds up the deletion,
/// since its instance still runs.
fn cut_power(view: &View, host: &BareMetalHost) -> Option<Plan<Blocker>> {
    let failing = |message| Plan::wait(Blocker::HostError { host: host.key(), message });
    match hardware::cut_power(view, host) {
        Progress::Done => None,
        Progress::UnderWay(effects) => {
            Some(Plan::wait(Blocker::HostPoweringOff { host: host.key(), takes: Duration::ZERO }).and_all(effects))
        }
        Progress::Stalled { fault } => Some(failing(format!("Fault {fault} keeps its power on"))),
        Progress::Failed(failure) => Some(failing(format!("its power cannot be cut: {}", failure.message))),
    }
}

/// Whether the last Machine's instance has stopped on this host, and will not start again by itself.
pub(super) fn is_clean(host: &BareMetalHost) -> bool {
    match host.state() {
        HostState::Provisioning | HostState::Provisioned | HostState::Deprovisioning => false,
        HostState::ExternallyProvisioned => {
            let reads_on = host.status.as_ref().is_some_and(|status| status.powered_on);
            host.spec.disable_power_off || !(reads_on || Chassis::of(host).is_on())
        }
        HostState::PoweringOffBeforeDelete => !Chassis::of(host).is_on(),
        _ => true,
    }
}

fn blocker(view: &View, host: &BareMetalHost) -> Option<Blocker> {
    if is_clean(host) {
        return None;
    }
    let is_wiped = !matches!(host.state(), HostState::ExternallyProvisioned | HostState::PoweringOffBeforeDelete);
    let holds = |type_| match type_ {
        FaultType::DeprovisionHang | FaultType::DeprovisionError => is_wiped,
        FaultType::BmcUnreachable | FaultType::PowerOffIgnored => true,
        _ => false,
    };
    let fault = faults::on(view, host).into_iter().find(|fault| holds(fault.spec.type_));
    let takes = |step| view.settings().delay(step, host.id());
    Some(if host.annotation(keys::PAUSED).is_some() {
        Blocker::HostPaused(host.key())
    } else if host.annotation(keys::DETACHED).is_some() {
        Blocker::HostDetached(host.key())
    } else if let Some(fault) = fault {
        Blocker::HostFault { host: host.key(), fault: fault.short_name().to_owned(), type_: fault.spec.type_ }
    } else if let Some(message) = host.masked_error() {
        Blocker::HostError { host: host.key(), message }
    } else if is_wiped {
        Blocker::HostDeprovisioning { host: host.key(), takes: takes(Step::Deprovision) + takes(Step::Power) }
    } else {
        Blocker::HostPoweringOff { host: host.key(), takes: takes(Step::Power) }
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{
        api::{
            identity::{Digest, InstanceId},
            meta::ObjectKey,
        },
        engine::Snapshot,
        model::{
            domain::{Domain, DomainSpec, DomainState, DomainStatus, Owner, OwnerKind, PowerAction},
            power::Boot,
        },
    };

    #[test]
    fn a_host_is_not_released_while_its_vm_cannot_be_stopped() {
        let (instance, now) = (InstanceId(Digest(1)), Timestamp::UNIX_EPOCH);
        let mut host = BareMetalHost::default();
        host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new("a", "b")));
        let mut vm = Domain::new(&instance.to_string(), DomainSpec::new(Owner::new(OwnerKind::BareMetalHost, &host)));
        vm.spec.give(PowerAction::CutPower, now);
        let failure = Some("libvirt does not answer".to_owned());
        vm.status = Some(DomainStatus { state: DomainState::Running, failure, ..DomainStatus::default() });

        let mut cluster = Snapshot::default();
        let plan = quarantine(&cluster.put(vm).view(now), &host, &Machine::default());
        assert_eq!(plan.effects, []);
        assert!(plan.waiting.unwrap().to_string().ends_with("its power cannot be cut: libvirt does not answer"));
    }

    #[test]
    fn an_unmanaged_host_is_released_at_once_but_with_its_server_stopped() {
        let cluster = Snapshot::default();
        let view = cluster.view(Timestamp::UNIX_EPOCH);
        let instance = InstanceId(Digest(1));
        let mut host = BareMetalHost::default();
        host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new("a", "b")));
        let status = host.status.get_or_insert_default();
        status.provisioning.state = HostState::Unmanaged;
        Chassis { instance: Some(instance), boot: Some(Boot::first_of(instance)), ..Chassis::default() }.write(status);

        let stopped = plan(&view, &host).effects[0].applied_to(&host);
        assert!(!Chassis::of(&stopped).is_on() && stopped.spec.consumer_ref.is_some());
        assert_eq!(plan(&view, &stopped).effects[0].applied_to(&stopped).spec.consumer_ref, None);
    }

    #[test]
    fn a_deleted_host_is_not_released_while_its_instance_runs() {
        let cluster = Snapshot::default();
        let view = cluster.view(Timestamp::UNIX_EPOCH);
        let instance = InstanceId(Digest(1));
        let mut host = BareMetalHost::default();
        host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new("a", "b")));
        Chassis { instance: Some(instance), boot: Some(Boot::first_of(instance)), ..Chassis::default() }
            .write(host.status.get_or_insert_default());

        host.status.get_or_insert_default().provisioning.state = HostState::PoweringOffBeforeDelete;
        assert!(matches!(plan(&view, &host).waiting, Some(Blocker::HostPoweringOff { .. })));

        host.status.get_or_insert_default().provisioning.state = HostState::Deleting;
        let stopped = plan(&view, &host).effects[0].applied_to(&host);
        assert!(!Chassis::of(&stopped).is_on() && stopped.spec.consumer_ref.is_some());
        assert_eq!(plan(&view, &stopped).effects[0].applied_to(&stopped).spec.consumer_ref, None);
    }
}
