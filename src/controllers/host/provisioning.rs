//! Provisions and deprovisions a host: puts an instance on it, and takes it off again.

use super::{
    config_secrets,
    draft::{Draft, Flow},
    inventory,
    root_device::{self, UNKNOWN_PROFILE},
    wait::Wait,
};
use crate::{
    api::{
        BareMetalHost, CustomDeploy, HostErrorType, HostState, Image, RootDeviceHints,
        identity::{Digest, InstanceId},
        keys,
        masked::MaskedUrl,
        meta::Meta,
    },
    controllers::hardware::{Command, Failure, Response},
};

/// After this many failures in a row, an image is not tried again until the cause of the failure has gone.
const MOST_FAILURES: u32 = 5;

pub fn is_requested(host: &BareMetalHost) -> bool {
    host.requested_image().is_some() || requested_deploy(host).is_some()
}

/// Whether the spec asks for no provisioning at all, or for another image or custom deploy than the one in
/// `status.provisioning`.
pub fn is_withdrawn(draft: &Draft) -> bool {
    let (host, recorded) = (draft.host, &draft.status.provisioning);
    let image = recorded.image.as_ref().map(|image| &image.url).filter(|url| !url.is_empty());
    let deploy = recorded.custom_deploy.as_ref().filter(|deploy| !deploy.method.is_empty());
    !is_requested(host)
        || (image.is_some() && image != host.requested_image().map(|image| &image.url))
        || (deploy.is_some() && deploy != requested_deploy(host))
}

/// Resets the count of provisioning failures once the spec no longer asks for the image that failed.
pub fn forget_old_failures(draft: &mut Draft) {
    if draft.status.provisioning_fail_count > 0 && !is_repeat(draft) {
        draft.status.provisioning_fail_count = 0;
        draft.clear_work_error();
    }
}

pub fn begin(draft: &mut Draft) -> Flow {
    let image = draft.host.requested_image();
    if image.is_some()
        && draft.status.provisioning_fail_count >= MOST_FAILURES
        && let Some(cause) = lasting_failure(draft)
    {
        let message =
            format!("Provisioning failed {MOST_FAILURES} times; change the image to try again: {}", cause.message);
        return Err(draft.fail("ProvisioningError", Failure { message, ..cause }));
    }
    clear_error_unless_retrying(draft);
    record_settings(draft);
    draft.status.last_attempted_image = image.cloned();
    draft.announce("ProvisioningStarted", format!("Image provisioning started for {}", describe(draft.host)));
    draft.enter(HostState::Provisioning)
}

pub fn proceed(draft: &mut Draft) -> Flow {
    if is_withdrawn(draft) {
        return begin_wipe(draft);
    }
    if draft.has_error(HostErrorType::Provisioning) {
        if let Some(cause) = lasting_failure(draft).filter(|_| !draft.is_retry_due()) {
            let message = draft.status.error_message.clone();
            return Err(Wait::Failed(Failure { message, ..cause }).into());
        }
        draft.status.provisioning_fail_count = draft.status.provisioning_fail_count.saturating_add(1);
        return begin_wipe(draft);
    }
    draft.remove_annotation(keys::REBOOT)?;
    if let Some(complaint) = image_complaint(draft.host) {
        return Err(draft.fail_and_retry(Failure::new(HostErrorType::Provisioning, complaint)));
    }
    if let Some((content, problem)) = config_secrets::for_provisioning(draft.view, draft.host) {
        return Err(Wait::ConfigSecret { content, problem }.into());
    }
    if let Some(complaint) = disk_complaint(draft) {
        return Err(draft.fail_and_retry(Failure::new(HostErrorType::Provisioning, complaint)));
    }
    draft.run(Command::Install(next_instance(draft)))?;
    inventory::fill_gaps(draft);
    record_request(draft);
    draft.status.provisioning_fail_count = 0;
    draft.clear_work_error();
    draft.announce("ProvisioningComplete", format!("Image provisioning completed for {}", describe(draft.host)));
    draft.enter(HostState::Provisioned)
}

/// Gives an instance ID to a host whose operating system counts as already installed, and fills in its missing hardware
/// details. On libvirt, this also creates the host's VM.
pub fn adopt(draft: &mut Draft) -> Flow {
    draft.run(Command::Adopt(next_instance(draft)))?;
    inventory::fill_gaps(draft);
    Ok(())
}

pub fn begin_wipe(draft: &mut Draft) -> Flow {
    clear_error_unless_retrying(draft);
    draft.announce("DeprovisioningStarted", "Image deprovisioning started");
    draft.enter(HostState::Deprovisioning)
}

pub fn wipe(draft: &mut Draft) -> Flow {
    draft.remove_annotation(keys::REBOOT)?;
    draft.run(Command::Wipe)?;
    let recorded = &mut draft.status.provisioning;
    (recorded.image, recorded.custom_deploy) = (None, None);
    // `status.provisioning.rootDeviceHints` is cleared only if the spec has no hints. If it were cleared while the spec
    // has hints, the two would differ, and the host would go through `preparing` again.
    recorded.root_device_hints.take_if(|_| draft.host.spec.root_device_hints.is_none());
    forget_old_failures(draft);
    clear_error_unless_retrying(draft);
    draft.announce("DeprovisioningComplete", "Image deprovisioning completed");
    Ok(())
}

pub fn record_request(draft: &mut Draft) {
    draft.status.provisioning.image = draft.host.requested_image().cloned();
    draft.status.provisioning.custom_deploy = requested_deploy(draft.host).cloned();
}

/// Copies the boot mode, root device hints, RAID and firmware settings into `status.provisioning`. These are the
/// settings that the state `preparing` applies.
pub fn record_settings(draft: &mut Draft) {
    let (spec, hints) = (&draft.host.spec, root_device_hints(draft));
    let recorded = &mut draft.status.provisioning;
    recorded.boot_mode = Some(spec.boot_mode.unwrap_or_default());
    recorded.root_device_hints = Some(hints);
    recorded.raid.clone_from(&spec.raid);
    recorded.firmware.clone_from(&spec.firmware);
}

pub fn needs_preparing(draft: &Draft) -> bool {
    let (spec, recorded) = (&draft.host.spec, &draft.status.provisioning);
    let has_no_hints = spec.root_device_hints.is_none() && recorded.root_device_hints.is_none();
    !((has_no_hints || inventory::is_stored_as(&root_device_hints(draft), &recorded.root_device_hints))
        && inventory::is_stored_as(&spec.raid, &recorded.raid)
        && inventory::is_stored_as(&spec.firmware, &recorded.firmware))
}

fn root_device_hints(draft: &Draft) -> RootDeviceHints {
    let profile = draft.status.hardware_profile.as_deref().unwrap_or(UNKNOWN_PROFILE);
    draft.host.spec.root_device_hints.clone().or_else(|| root_device::of_profile(profile)).unwrap_or_default()
}

/// Clears the error. While a failed deploy is being retried, the error count is kept, so that it grows with each try.
fn clear_error_unless_retrying(draft: &mut Draft) {
    let count = draft.status.error_count;
    draft.clear_work_error();
    if draft.status.provisioning_fail_count > 0 && is_repeat(draft) {
        draft.status.error_count = count;
    }
}

fn is_repeat(draft: &Draft) -> bool {
    let host = draft.host;
    host.spec.online
        && !host.is_deleting()
        && is_requested(host)
        && inventory::is_stored_as(&host.requested_image(), &draft.status.last_attempted_image)
}

/// Returns the failure that provisioning would hit if it were tried again now, or `None` if it would not fail.
fn lasting_failure(draft: &Draft) -> Option<Failure> {
    let kind = HostErrorType::Provisioning;
    let complaint = image_complaint(draft.host).or_else(|| disk_complaint(draft));
    complaint.map(|complaint| Failure::new(kind, complaint)).or_else(|| {
        match draft.ask(Command::Install(next_instance(draft))) {
            Response::Failed(failure) => Some(Failure { kind, ..failure }),
            _ => None,
        }
    })
}

fn image_complaint(host: &BareMetalHost) -> Option<String> {
    host.requested_image().map(Image::validate)?.err().map(|cause| format!("Validation failed: {cause}"))
}

/// Returns upstream's message for a deploy that finds no disk to write to.
fn disk_complaint(draft: &Draft) -> Option<String> {
    let cause = root_device::mismatch(draft.host, &draft.status.hardware.as_ref()?.storage)?;
    let step = requested_deploy(draft.host).map_or("write_image", |deploy| deploy.method.as_str());
    let node = &draft.status.provisioning.id;
    Some(format!("Image provisioning failed: Deploy step deploy.{step} failed on node {node}. {cause}"))
}

/// Returns the ID of the instance to install. The ID is a hash of the times at which provisioning and deprovisioning
/// last started, so it stays the same throughout one deploy and differs for the next.
fn next_instance(draft: &Draft) -> InstanceId {
    let history = &draft.status.operation_history;
    let [provisioned, wiped] = [history.provision, history.deprovision].map(|span| span.start.unwrap_or_default());
    InstanceId(Digest::of(&[&draft.view.settings().seed, &draft.host.id(), &provisioned, &wiped]))
}

fn requested_deploy(host: &BareMetalHost) -> Option<&CustomDeploy> {
    host.spec.custom_deploy.as_ref().filter(|deploy| !deploy.method.is_empty())
}

fn describe(host: &BareMetalHost) -> String {
    let image = host.requested_image().map(|image| MaskedUrl(&image.url).to_string());
    image.or(requested_deploy(host).map(|deploy| deploy.method.clone())).unwrap_or_default()
}
