//! The admission webhook that validates BareMetalHosts.

mod hardware;

use itertools::chain;
use kube::ResourceExt;
use serde::Deserialize;
use uuid::Uuid;

use super::{annotations, enrolment, inventory::is_inspection_disabled};
use crate::{
    api::{BareMetalHost, BareMetalHostStatus, HostState, InspectionMode, OperationalStatus, keys, meta::Meta},
    controllers::descriptor::webhook::{Denial, Webhook},
    engine::View,
};

pub fn webhook() -> Webhook {
    Webhook::validating("baremetal-operator-validating-webhook-configuration", "baremetalhost.metal3.io", validate)
}

fn validate(_: &View, old: Option<&BareMetalHost>, new: &BareMetalHost) -> Result<(), Denial> {
    // A deleting host is not checked for defects: if it was created while the webhook was down, it may be invalid, and
    // its finalizers must still be removable.
    let defects = if new.is_deleting() { Vec::new() } else { defects(new) };
    Denial::check(Denial::Forbidden, chain(defects, old.into_iter().flat_map(|old| forbidden_changes(old, new))))
}

fn defects(host: &BareMetalHost) -> Vec<String> {
    let spec = &host.spec;
    let is_uuid = Uuid::try_parse(host.short_name()).is_ok();
    let cannot_be_off = spec.disable_power_off && !spec.online;
    chain!(
        bmc_defect(host),
        foreign_secrets(host),
        hardware::defects(host),
        is_uuid.then(|| "BareMetalHost resource name cannot be a UUID".to_owned()),
        host.requested_image().and_then(|image| image.validate().err()),
        host.annotations().iter().filter_map(|(key, value)| check_annotation(host, key, value.trim()).err()),
        inspection_defect(host),
        cannot_be_off
            .then(|| "node can't simultaneously have online set to false and have power off disabled".to_owned()),
    )
    .collect()
}

fn bmc_defect(host: &BareMetalHost) -> Option<String> {
    if host.spec.bmc.address.trim().is_empty() {
        return None;
    }
    host.bmc_driver().err().or_else(|| enrolment::missing_mac(host))
}

fn inspection_defect(host: &BareMetalHost) -> Option<String> {
    let annotation = host.annotation(keys::INSPECT).filter(|value| !value.is_empty())?;
    let agrees = (annotation == "disabled") == (host.spec.inspection_mode? == InspectionMode::Disabled);
    (!agrees).then(|| format!("{} annotation and inspectionMode field have contradicting values", keys::INSPECT))
}

fn foreign_secrets(host: &BareMetalHost) -> impl Iterator<Item = String> {
    let spec = &host.spec;
    let references =
        [("userData", &spec.user_data), ("networkData", &spec.network_data), ("metaData", &spec.meta_data)];
    references.into_iter().filter_map(move |(field, reference)| {
        let namespace = reference.as_ref()?.namespace.as_deref();
        namespace.filter(|namespace| !namespace.is_empty() && *namespace != host.key().namespace)?;
        let name = host.short_name();
        Some(format!(
            "baremetalhosts.metal3.io {name:?} is forbidden: {field}: cross-namespace Secret references are not allowed"
        ))
    })
}

fn check_annotation(host: &BareMetalHost, key: &str, value: &str) -> Result<(), String> {
    match key {
        _ if value.is_empty() => Ok(()),
        keys::HOST_STATUS => annotations::parse::<BareMetalHostStatus>(value)
            .map(drop)
            .map_err(|cause| format!("error decoding status annotation: {cause}")),
        keys::INSPECT if value != "disabled" => {
            Err(format!(r#"invalid value for the {key} annotation, allowed are "disabled" or """#))
        }
        keys::HARDWARE_DETAILS if !is_inspection_disabled(host) => {
            Err(format!("when hardware details are provided, the {} annotation must be set to disabled", keys::INSPECT))
        }
        keys::HARDWARE_DETAILS => annotations::parse(value)
            .and_then(annotations::refuse_unknown_keys)
            .map(drop)
            .map_err(|cause| format!("error decoding the {key} annotation: {cause}")),
        _ if key.split('/').next() == Some(keys::REBOOT) => check_reboot(value),
        _ => Ok(()),
    }
}

fn check_reboot(value: &str) -> Result<(), String> {
    #[derive(Deserialize)]
    struct AnyMode {
        mode: String,
    }
    let key = keys::REBOOT;
    annotations::parse::<annotations::Reboot>(value).map(drop).map_err(|cause| match annotations::parse(value) {
        Ok(AnyMode { mode }) if !["hard", "soft", ""].contains(&mode.as_str()) => {
            format!(r#"invalid mode in the {key} annotation, allowed are "hard", "soft" or """#)
        }
        _ => format!("failed to unmarshal the data from the {key} annotation: {cause}"),
    })
}

fn forbidden_changes(stored: &BareMetalHost, host: &BareMetalHost) -> impl Iterator<Item = String> {
    let (old, new, state) = (&stored.spec, &host.spec, stored.state());
    let is_detached = stored.status.as_ref().is_some_and(|it| it.operational_status == OperationalStatus::Detached);
    let moves_bmc = !old.bmc.address.is_empty() && old.bmc.address != new.bmc.address;
    let changes_mac = old
        .boot_mac_address
        .as_ref()
        .is_some_and(|old| !new.boot_mac_address.as_ref().is_some_and(|new| new.eq_ignore_ascii_case(old)));
    let rules = [
        (
            moves_bmc && !is_detached && state != HostState::Registering,
            "BMC address can not be changed if the BMH is not in the Registering state, or if the BMH is not detached",
        ),
        (changes_mac, "bootMACAddress can not be changed once it is set"),
        (
            new.externally_provisioned && !old.externally_provisioned && state != HostState::Available,
            "externallyProvisioned can not be changed to true unless the host is available",
        ),
    ];
    rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, complaint)| complaint.to_owned())
}
