//! Moves a host between the values of `status.provisioning.state`.

use super::{
    annotations::{self, DeleteAction, Detached},
    draft::{Draft, Flow, Stop, event_reason},
    inventory, power, provisioning, raid, unmanaged,
    wait::Wait,
};
use crate::{
    api::{HostErrorType, HostState::*, OperationalStatus, keys, meta::Meta},
    controllers::hardware::{Command, Failure},
    engine::Effect,
};

/// A host that is being deleted gives up on a step that has failed more often than this.
const MOST_ERRORS_BEFORE_DELETE: u32 = 3;

/// Takes the next step for the host's state. Where a state has several match arms, their order sets the priority.
pub fn handle(draft: &mut Draft) -> Flow {
    let (host, spec) = (draft.host, &draft.host.spec);
    let has_bmc = !spec.bmc.address.is_empty() || !spec.bmc.credentials_name.is_empty();
    let skips_inspection = inventory::is_inspection_disabled(host);
    let has_given_up = host.is_deleting() && draft.status.error_count > MOST_ERRORS_BEFORE_DELETE;
    if draft.state() == Available {
        provisioning::forget_old_failures(draft);
    }
    match draft.state() {
        New | Unmanaged if has_bmc => begin_registration(draft),
        New => {
            unmanaged::show_as_discovered(draft);
            draft.announce("Discovered", "Discovered host with no BMC details");
            draft.enter(Unmanaged)
        }
        Unmanaged => unmanaged::manage(draft),

        Registering if spec.externally_provisioned => {
            inventory::take(draft)?;
            take_over(draft)
        }
        // The server ran while its host was unmanaged, and the user has now handed it over for provisioning.
        Registering if draft.chassis().instance.is_some() => {
            draft.run(Command::Wipe)?;
            Err(Stop::Yield)
        }
        Registering if skips_inspection => {
            inventory::take(draft)?;
            draft.enter(Preparing)
        }
        Registering => begin_inspection(draft),

        Inspecting if skips_inspection => {
            inventory::take(draft)?;
            draft.announce("InspectionSkipped", "disabled by annotation");
            draft.enter(Preparing)
        }
        Inspecting => inspect(draft),

        Preparing => prepare(draft),

        Available if spec.externally_provisioned => take_over(draft),
        Available if host.annotation(keys::INSPECT).is_some() && !skips_inspection => begin_inspection(draft),
        Available if provisioning::needs_preparing(draft) => draft.enter(Preparing),
        Available if spec.online && provisioning::is_requested(host) => provisioning::begin(draft),
        Available => power::manage(draft),

        Provisioning => provisioning::proceed(draft),

        Provisioned if provisioning::is_withdrawn(draft) => provisioning::begin_wipe(draft),
        ExternallyProvisioned if !spec.externally_provisioned => {
            provisioning::record_request(draft);
            draft.enter(Provisioned)
        }
        // The host has no instance if its status was restored, or was written by another controller.
        Provisioned | ExternallyProvisioned if draft.chassis().instance.is_none() => provisioning::adopt(draft),
        Provisioned | ExternallyProvisioned => {
            inventory::fill_gaps(draft);
            power::manage(draft)
        }

        Deprovisioning if has_given_up => begin_last_power_off(draft),
        Deprovisioning => {
            provisioning::wipe(draft)?;
            draft.enter(if host.is_deleting() { PoweringOffBeforeDelete } else { Available })
        }

        PoweringOffBeforeDelete if host.is_deleting() => {
            if !has_given_up && !spec.disable_power_off && draft.chassis().is_on() {
                power::switch(draft, Command::PowerOff { hard: true })?;
                draft.clear_work_error();
            }
            draft.enter(Deleting)
        }
        Deleting if host.is_deleting() => {
            draft.send(Effect::patch(host, |host| host.remove_finalizer(keys::HOST_FINALIZER)))
        }
        PoweringOffBeforeDelete | Deleting | Unrecognized => begin_registration(draft),
    }
}

pub fn begin_deletion(draft: &mut Draft) -> Flow {
    if !draft.host.is_deleting() {
        return Ok(());
    }
    match (draft.state(), detachment(draft)) {
        (Deleting, _) => Ok(()),
        (_, Some(Detached { delete_action: DeleteAction::Delay, .. })) => Ok(()),
        (_, Some(_)) | (New | Unmanaged | Registering | Unrecognized, _) => draft.enter(Deleting),
        (Provisioning | Provisioned, _) => provisioning::begin_wipe(draft),
        (Inspecting | Preparing | Available | ExternallyProvisioned, _) => begin_last_power_off(draft),
        (Deprovisioning | PoweringOffBeforeDelete, _) => Ok(()),
    }
}

pub fn detach(draft: &mut Draft) -> Flow {
    if detachment(draft).is_some() {
        draft.status.operational_status = OperationalStatus::Detached;
        return Err(Wait::Detached.into());
    }
    if draft.status.operational_status != OperationalStatus::Detached {
        return Ok(());
    }
    let has_error = draft.status.error_type.is_some();
    draft.status.operational_status = if has_error { OperationalStatus::Error } else { OperationalStatus::Ok };
    Err(Stop::Yield)
}

/// Returns the options of the annotation `baremetalhost.metal3.io/detached`, if the host has it and can be detached in
/// its current state.
fn detachment(draft: &mut Draft) -> Option<Detached> {
    annotations::options::<Detached>(draft, keys::DETACHED).filter(|detached| match draft.state() {
        Available | Provisioned | ExternallyProvisioned => true,
        New | Deleting => false,
        _ if draft.host.is_deleting() && detached.delete_action == DeleteAction::Delete => true,
        _ => detached.force,
    })
}

fn begin_registration(draft: &mut Draft) -> Flow {
    draft.clear_error();
    draft.enter(Registering)
}

fn begin_inspection(draft: &mut Draft) -> Flow {
    draft.clear_work_error();
    draft.announce("InspectionStarted", "Hardware inspection started");
    draft.enter(Inspecting)
}

fn inspect(draft: &mut Draft) -> Flow {
    draft.remove_annotation(keys::INSPECT)?;
    draft.remove_annotation(keys::REBOOT)?;
    draft.run(Command::Inspect)?;
    inventory::take(draft)?;
    draft.announce("InspectionComplete", "Hardware inspection completed");
    draft.enter(Preparing)
}

fn prepare(draft: &mut Draft) -> Flow {
    let kind = HostErrorType::Preparation;
    if let Some(defect) = raid::defect(draft.host) {
        return Err(draft.fail(event_reason(kind), Failure::new(kind, defect)));
    }
    if draft.has_error(kind) {
        draft.clear_error();
    }
    provisioning::record_settings(draft);
    draft.enter(Available)
}

fn take_over(draft: &mut Draft) -> Flow {
    // If the server already ran while its host was unmanaged, it has an instance and is left running. It is not
    // rebooted, so its Node is not disturbed.
    if draft.chassis().instance.is_none() {
        provisioning::adopt(draft)?;
    }
    draft.clear_work_error();
    draft.enter(ExternallyProvisioned)
}

fn begin_last_power_off(draft: &mut Draft) -> Flow {
    draft.clear_error();
    draft.enter(PoweringOffBeforeDelete)
}
