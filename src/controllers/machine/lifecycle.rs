//! Takes a Machine from its creation to `Running`, or to `Failed`.

use k8s_openapi::api::core::v1::NodeAddress;
use kube::ResourceExt;

use super::{
    actuator::{Actuator, Existence, Observed},
    pending::{Invalid, Misconfigured, Pending},
    status,
};
use crate::{
    api::{
        Condition, ConditionStatus, Infrastructure, Machine, Phase, error_reason, keys,
        machine_condition::INSTANCE_EXISTS, meta::Meta,
    },
    engine::{Effect, Event, Plan, View},
};

/// The most Machines that one plan creates, or finds hosts for. Each Machine causes a dozen more writes, and all other
/// work waits behind them in the queue.
pub const STARTED_AT_ONCE: usize = 4;

pub fn validate(machine: &Machine) -> Result<(), Invalid> {
    machine.label(keys::CLUSTER).filter(|name| !name.is_empty()).ok_or(Invalid::NoClusterLabel)?;
    machine.spec.provider_spec.value.as_ref().ok_or(Invalid::NoProviderSpec)?;
    Ok(())
}

/// Gives a new Machine the cluster ID label, unless it already has a label with that key.
pub fn default_cluster_label(view: &View, machine: &mut Machine) {
    if machine.label(keys::CLUSTER).is_none()
        && let Some(status) = view.named::<Infrastructure>("cluster").and_then(|it| it.status.as_ref())
    {
        machine.labels_mut().insert(keys::CLUSTER.to_owned(), status.infrastructure_name.clone());
    }
}

pub fn plan(view: &View, actuator: &dyn Actuator, machine: &Machine) -> Plan<Pending> {
    if let Err(invalid) = validate(machine) {
        let message = format!("{}: machine validation failed: {invalid}", machine.short_name());
        return Plan::wait(Pending::Invalid(invalid)).reporting(Event::warning(machine, "FailedValidate", message));
    }
    if !machine.has_finalizer(keys::MACHINE_FINALIZER) {
        return Plan::of(Effect::patch(machine, |machine| machine.add_finalizer(keys::MACHINE_FINALIZER)));
    }
    if machine.phase() == Some(Phase::Failed) {
        let message = machine.status.as_ref().and_then(|status| status.error_message.clone());
        return Plan::wait(Pending::Failed(message.unwrap_or_default()));
    }

    let observed = actuator.observe(view, machine);
    match &observed.existence {
        Existence::Unconfirmed(read) => Plan::of(*read.clone()),
        Existence::Unknown(cause) => cannot_tell(view, machine, cause),
        Existence::Exists { provider_id, addresses } => exists(view, machine, &observed, provider_id, addresses),
        Existence::Missing if has_identity(machine) => fail(view, machine),
        Existence::Missing => create(view, actuator, machine, &observed),
    }
}

/// Whether the Machine has ever had an instance, as its `spec.providerID` or `status.addresses` shows.
pub fn has_identity(machine: &Machine) -> bool {
    machine.provider_id().is_some() || !machine.addresses().is_empty()
}

/// Whether the Machine lacks only the link to its Node to be `Running`.
pub fn lacks_only_its_node(machine: &Machine) -> bool {
    let exists = machine.status.as_ref().is_some_and(|status| status.conditions.is_true(INSTANCE_EXISTS));
    machine.phase() == Some(Phase::Provisioned) && exists && !machine.is_deleting() && validate(machine).is_ok()
}

fn cannot_tell(view: &View, machine: &Machine, cause: &str) -> Plan<Pending> {
    let condition = Condition::new(INSTANCE_EXISTS, ConditionStatus::Unknown)
        .with_reason("ErrorCheckingProvider")
        .with_message(format!("Failed to check if machine exists: {cause}"));
    let write = status::update(machine, view.now(), |status| status.conditions.set(condition, view.now()));
    Plan::wait(Pending::Unknown(cause.to_owned())).and(write)
}

fn create(view: &View, actuator: &dyn Actuator, machine: &Machine, observed: &Observed) -> Plan<Pending> {
    let creation = actuator.create(view, machine);
    let write = status::update(machine, view.now(), |status| {
        status.phase = Some(Phase::Provisioning);
        status.conditions.set(no_instance("InstanceNotCreated", "Instance has not been created"), view.now());
        match creation.as_ref().map(|plan| &plan.waiting) {
            Err(Misconfigured::Invalid(message)) => {
                status.error_reason = Some(error_reason::INVALID_CONFIGURATION.to_owned());
                status.error_message = Some(message.clone());
            }
            // `status.errorReason` and `status.errorMessage` are left alone, because the planner that assigns hosts
            // uses them to report that no host is available.
            Ok(Some(Pending::NoHost { .. })) => {}
            _ => status::clear_error(status),
        }
    });
    let plan = match creation {
        Ok(plan) if machine.phase().is_some() => plan.and(annotate(machine, observed, &None)),
        Ok(plan) => Plan { effects: Vec::new(), ..plan },
        Err(cause) => {
            let event = Event::warning(machine, "FailedCreate", &cause);
            Plan::wait(Pending::Misconfigured(cause)).reporting(event)
        }
    };
    plan.and(write)
}

fn exists(
    view: &View,
    machine: &Machine,
    observed: &Observed,
    provider_id: &Option<String>,
    addresses: &[NodeAddress],
) -> Plan<Pending> {
    // A Node can be linked before the phase has advanced. No phase is skipped even then, so watchers see every phase.
    let is_linked = machine.node_ref().is_some();
    let phase = match machine.phase() {
        Some(Phase::Running) => Phase::Running,
        Some(Phase::Provisioned) if is_linked => Phase::Running,
        _ => Phase::Provisioned,
    };
    let write = status::update(machine, view.now(), |status| {
        status.phase = Some(phase);
        status.addresses = addresses.to_vec();
        status.conditions.set(Condition::new(INSTANCE_EXISTS, true), view.now());
        status::clear_error(status);
    });
    let plan = if is_linked { Plan::idle() } else { Plan::wait(Pending::NoNode) };
    plan.and(annotate(machine, observed, provider_id)).and(write)
}

fn fail(view: &View, machine: &Machine) -> Plan<Pending> {
    let forget_state = Effect::patch(machine, |machine| machine.annotate(keys::INSTANCE_STATE, "Unknown"));
    Plan::of(forget_state).and(status::update(machine, view.now(), |status| {
        status.phase = Some(Phase::Failed);
        status.addresses.clear();
        status.error_reason = None;
        status.error_message = Some("can't find created instance".to_owned());
        status.conditions.set(no_instance("InstanceMissing", "Instance not found on provider"), view.now());
    }))
}

fn annotate(machine: &Machine, observed: &Observed, provider_id: &Option<String>) -> Option<Effect> {
    Effect::patch(machine, |machine| {
        for (key, value) in &observed.annotations {
            machine.annotate(key, value);
        }
        if let Some(instance) = observed.instance {
            machine.annotate(keys::INSTANCE, instance);
        }
        if machine.provider_id().is_none() && provider_id.is_some() {
            machine.spec.provider_id.clone_from(provider_id);
        }
    })
}

fn no_instance(reason: &str, message: &str) -> Condition {
    Condition::new(INSTANCE_EXISTS, false).with_reason(reason).with_message(message).warning()
}
