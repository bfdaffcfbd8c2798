//! Reads the host annotations whose values are JSON.

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    draft::{Draft, Flow, Stop},
    inventory,
    wait::Wait,
};
use crate::{
    api::{BareMetalHostStatus, HardwareDetails, keys, meta::Meta},
    model::power::POWERED,
};

/// The value of a reboot annotation.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reboot {
    pub mode: RebootMode,
    pub force: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RebootMode {
    #[default]
    #[serde(alias = "")]
    Soft,
    Hard,
}

/// The value of the detached annotation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Detached {
    pub delete_action: DeleteAction,
    pub force: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeleteAction {
    #[default]
    #[serde(alias = "")]
    Delete,
    Delay,
}

/// Parses the JSON options in an annotation, or returns `None` if the host lacks the annotation. An empty or unreadable
/// value gives the default options.
pub(super) fn options<T: DeserializeOwned + Default>(draft: &mut Draft, key: &str) -> Option<T> {
    match draft.host.annotation(key)?.trim() {
        "" => Some(T::default()),
        json => Some(parse(json).map_err(|cause| complain(draft, key, cause)).unwrap_or_default()),
    }
}

pub(super) fn restore_status(draft: &mut Draft) -> Flow {
    let Some(json) = draft.host.annotation(keys::HOST_STATUS) else { return Ok(()) };
    if draft.status.last_updated.is_some() || draft.host.is_deleting() {
        return draft.remove_annotation(keys::HOST_STATUS);
    }
    draft.status = parse::<BareMetalHostStatus>(json).map_err(|cause| complain(draft, keys::HOST_STATUS, cause))?;
    // The restored status was saved from another host object. Its `Powered` condition describes that host's instance
    // and boot, so the condition is dropped.
    draft.status.conditions.remove(POWERED);
    draft.status.last_updated = Some(draft.view.now());
    Err(Stop::Yield)
}

pub(super) fn load_hardware_details(draft: &mut Draft) -> Flow {
    let Some(json) = draft.host.annotation(keys::HARDWARE_DETAILS) else { return Ok(()) };
    let is_first = draft.status.hardware.is_none();
    if draft.host.is_deleting() || !(is_first || inventory::is_inspection_disabled(draft.host)) {
        return draft.remove_annotation(keys::HARDWARE_DETAILS);
    }
    match parse(json).and_then(refuse_unknown_keys).map_err(|cause| complain(draft, keys::HARDWARE_DETAILS, cause)) {
        Ok(details) if inventory::is_stored_as(&details, &draft.status.hardware) => {
            draft.remove_annotation(keys::HARDWARE_DETAILS)
        }
        Ok(details) => {
            draft.status.hardware = Some(details);
            draft.announce("UpdateHardwareDetails", "Set HardwareDetails from annotation");
            Err(Stop::Yield)
        }
        // The annotation is invalid. A new host waits until the user corrects it, because after inspection the
        // annotation would be ignored.
        Err(wait) if is_first => Err(wait.into()),
        Err(_) => Ok(()),
    }
}

pub fn refuse_unknown_keys(details: HardwareDetails) -> Result<HardwareDetails, String> {
    const HOST: &str = "systemVendor firmware";
    const CPU: &str = "model clockMegahertz flags";
    const NIC: &str = "model speedGbps pxe vlanId vlans lldp pciAddress";
    const DISK: &str = "type";
    let unknown = [(&details.extra, HOST), (&details.cpu.extra, CPU)]
        .into_iter()
        .chain(details.nics.iter().map(|nic| (&nic.extra, NIC)))
        .chain(details.storage.iter().map(|disk| (&disk.extra, DISK)))
        .find_map(|(extra, known)| extra.keys().find(|key| !known.split(' ').any(|known| known == *key)));
    match unknown {
        Some(key) => Err(format!("unknown field {key:?}")),
        None => Ok(details),
    }
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())
}

fn complain(draft: &mut Draft, key: &str, cause: String) -> Wait {
    let wait = Wait::BadAnnotation { key: key.to_owned(), cause };
    draft.report("InvalidAnnotationValue", &wait);
    wait
}
