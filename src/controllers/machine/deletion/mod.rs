//! Takes a deleting Machine through to its removal.
//!
//! [`stage`] has the steps in their order, a [`Blocker`] is what can hold up a step, and [`deadline`] says when a
//! blocker is overridden. This file puts them together, and reports progress on the Machine. A stage's blocker is
//! overridden only after the stage has been written into the Machine's condition `DeletionForced`.

mod deadline;
pub mod gate;
mod stage;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

pub use self::{
    deadline::Deadline,
    stage::{Deletion, delete_node},
};
use super::{actuator::Actuator, blocker::Blocker, status};
use crate::{
    api::{Machine, MachineSet, Phase, keys, machine_condition::DELETION_BLOCKED, meta::Meta},
    controllers::links,
    engine::{Effect, Event, Plan, View},
    model::{
        object::ObjectId,
        reason::Explain,
        stored::{Blocked, Forced, Stage},
    },
};

/// The longest that a drain waits for its MachineSet to delete the other Machines of a scale-down.
const SIBLINGS_TIMEOUT: Duration = Duration::from_secs(3);

pub fn plan(view: &View, actuator: &dyn Actuator, machine: &Machine) -> Plan<Blocker> {
    if let Some(write) = begin(view, actuator, machine) {
        return name_refusal(view, machine, write);
    }
    let deletion = Deletion::new(view, actuator, machine, links::node_of_machine(view, machine));
    let Some((stage, plan)) = deletion.stages().find(|(_, plan)| !plan.is_done()) else { return Plan::idle() };

    // This timer runs from the start of the stage, and not of the current blocker. Otherwise a series of short-lived
    // blockers would never be reported, or overridden by the deadline. The timer restarts when the emulator does, since
    // the awaited work could not go on while the emulator was down.
    let since = view.first_seen(stage);
    // This second timer also restarts when the API server stops refusing the stage's request, since the work could not
    // start before then.
    let working_since = view.first_seen((stage, matches!(plan.waiting, Some(Blocker::Refused(_)))));
    // During a scale-down, the drain waits for the set to delete the other surplus Machines. The write that stores the
    // drain's list of pods on the Node waits too, so that the list includes pods that arrive in the meantime.
    let would_drain = matches!(plan.waiting, Some(Blocker::Pod(_))) && plan.effects.iter().any(Effect::is_write);
    if would_drain && has_siblings_to_follow(view, machine) && !view.has_elapsed(since, SIBLINGS_TIMEOUT) {
        return Plan { events: plan.events, ..Plan::idle() };
    }
    let deadline = Deadline::of(view, machine);
    let named = plan.waiting.clone().filter(|blocker| should_report(view, machine, blocker, since));
    if let Some(blocker) = &named
        && !deletion.is_forced(stage)
        && deadline.overrides(view, blocker, working_since)
    {
        return force(view, machine, stage, blocker);
    }
    plan.and(publish(view, machine, named.as_ref()))
        .reporting(named.and_then(|blocker| stage::requeue_event(machine, &blocker)))
        .reporting(deadline.complaint(machine))
}

/// Whether the Machine's set is still deleting other Machines. Pods that were evicted now could land on their Nodes,
/// and be evicted again.
fn has_siblings_to_follow(view: &View, machine: &Machine) -> bool {
    let set = machine.controller().and_then(|owner| view.get::<MachineSet>(&machine.key().sibling(&owner.name)));
    set.is_some_and(|set| {
        set.status.as_ref().is_some_and(|status| status.replicas.saturating_sub(1) > set.spec.replicas)
    })
}

/// Sets the phase `Deleting`, and puts the instance ID in the Machine's annotation `fauxmetal.test/instance`. Once the
/// provider has released the instance, that annotation is the only way to find the Node.
fn begin(view: &View, actuator: &dyn Actuator, machine: &Machine) -> Option<Effect> {
    if machine.phase() != Some(Phase::Deleting) {
        return status::update(machine, view.now(), |status| {
            status.phase = Some(Phase::Deleting);
            status::clear_error(status);
        });
    }
    let instance = actuator.observe(view, machine).instance?;
    Effect::patch(machine, |machine| machine.annotate(keys::INSTANCE, instance))
}

/// Sends a write of [`begin`], and reports it as the blocker if the API server refuses it. These writes come before the
/// first stage, so no stage would report the refusal.
fn name_refusal(view: &View, machine: &Machine, write: Effect) -> Plan<Blocker> {
    let mut refusals = view.refusals(&write.target).into_iter();
    let refused = refusals.find(|refused| refused.target == write.target && refused.verb == write.action.verb());
    let Some(blocker) = refused.map(|refused| Blocker::Refused(Box::new(refused.clone()))) else {
        return Plan::of(write);
    };
    // The blocker is reported by a status write. So if status writes are being refused, the report is left out.
    let report = publish(view, machine, Some(&blocker)).filter(|report| report.action.verb() != write.action.verb());
    Plan::wait(blocker).and(write).and(report)
}

/// Whether a blocker has lasted long enough to be reported, or is already in the Machine's status, as after a restart.
fn should_report(view: &View, machine: &Machine, blocker: &Blocker, since: Timestamp) -> bool {
    Blocked::of(machine).is_some_and(|named| named.code == blocker.explain(&ObjectId::of(machine)).code)
        || view.has_elapsed(since, blocker.report_delay())
}

/// Makes the condition `DeletionBlocked` name the current blocker, and sends one event for each change.
fn publish(view: &View, machine: &Machine, blocker: Option<&Blocker>) -> Option<Effect> {
    let write = status::update(machine, view.now(), |status| match blocker {
        Some(blocker) => {
            status.conditions.set(Blocked::condition(&blocker.explain(&ObjectId::of(machine))), view.now())
        }
        None => status.conditions.remove(DELETION_BLOCKED),
    })?;
    let said = machine.condition(DELETION_BLOCKED).and_then(|stored| stored.message.as_deref());
    Some(match blocker.map(Blocker::to_string).filter(|message| said != Some(message)) {
        Some(message) => write.announcing(Event::warning(machine, "DeletionBlocked", message)),
        None => write,
    })
}

/// Adds a stage to the condition `DeletionForced`. The blocker is overridden only by a later plan, so a crash cannot
/// hide that a deletion was forced.
fn force(view: &View, machine: &Machine, stage: Stage, blocker: &Blocker) -> Plan<Blocker> {
    let write = status::update(machine, view.now(), |status| {
        status.conditions.set(Forced::of(machine).condition_with(stage, blocker), view.now());
        status.conditions.remove(DELETION_BLOCKED);
    });
    let event = Event::warning(machine, "DeletionForced", format!("Overridden at the deadline: {blocker}"));
    Plan::wait(blocker.clone()).and(write).reporting(event)
}
