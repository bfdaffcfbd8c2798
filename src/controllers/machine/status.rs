//! Writes a Machine's status, together with the conditions and the timestamp that every such write must update.

use jiff::Timestamp;

use crate::{
    api::{Condition, HookList, LifecycleHook, Machine, MachineStatus, machine_condition, meta::whole_seconds},
    engine::Effect,
};

/// Returns the status write that applies `change` and sets the conditions `Drainable` and `Terminable` from the
/// lifecycle hooks. Returns `None` if the status would not change.
pub fn update(machine: &Machine, now: Timestamp, change: impl FnOnce(&mut MachineStatus)) -> Option<Effect> {
    Effect::patch_status(machine, |after| {
        let status = after.status.get_or_insert_default();
        let hooks = &machine.spec.lifecycle_hooks;
        status.conditions.set(hook_condition(machine_condition::DRAINABLE, "Drain", &hooks.pre_drain), now);
        status.conditions.set(hook_condition(machine_condition::TERMINABLE, "Terminate", &hooks.pre_terminate), now);
        change(status);
        if machine.status.as_ref() != Some(status) {
            status.last_updated = Some(whole_seconds(now).into());
        }
    })
}

fn hook_condition(type_: &str, operation: &str, hooks: &[LifecycleHook]) -> Condition {
    match hooks {
        [] => Condition::new(type_, true),
        _ => Condition::new(type_, false)
            .with_reason("HookPresent")
            .with_message(format!("{operation} operation currently blocked by: {}", HookList(hooks)))
            .warning(),
    }
}

pub(super) fn clear_error(status: &mut MachineStatus) {
    (status.error_reason, status.error_message) = (None, None);
}
