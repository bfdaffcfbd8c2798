//! Enrols a host at its first registration, as upstream enrols it in Ironic, its provisioning backend. No backend
//! really runs: the host only gets an ID, unless Ironic would refuse the host.

use super::{
    credentials,
    draft::Draft,
    inventory,
    root_device::{self, LIBVIRT_PROFILE, UNKNOWN_PROFILE},
};
use crate::{
    api::{BareMetalHost, BmcDriver, HostState, identity::Digest, keys, meta::Meta},
    engine::{Index, View},
};

const BY_BOOT_MAC: Index<BareMetalHost, String> = Index::new("boot MAC address", |host| Vec::from_iter(boot_mac(host)));

/// Returns why Ironic would refuse to enrol the host. The messages and their order are upstream's.
pub fn obstacle(view: &View, host: &BareMetalHost, driver: BmcDriver) -> Option<String> {
    let profile = profile(host, driver);
    let is_unknown = root_device::of_profile(profile).is_none();
    host.secure_boot_defect(driver)
        .or_else(|| mac_conflict(view, host))
        .or_else(|| missing_mac(host))
        .or_else(|| is_unknown.then(|| format!("no hardware profile named {profile:?}")))
}

/// Enrols the host: sets its `status.provisioning.id`, which upstream gets from Ironic, and its hardware profile.
pub fn enrol(draft: &mut Draft, driver: BmcDriver) {
    let profile = profile(draft.host, driver);
    draft.status.provisioning.id = Digest::of(&[&draft.host.id(), &"backend"]).uuid().to_string();
    draft.status.hardware_profile = Some(profile.to_owned());
    draft.announce("Registered", "Registered new host");
    draft.announce("ProfileSet", format!("Hardware profile set: {profile}"));
}

pub fn is_enrolled(host: &BareMetalHost) -> bool {
    host.status.as_ref().is_some_and(|status| !status.provisioning.id.is_empty())
}

/// Returns upstream's error message if the host states no MAC address, and no inspection will find one.
pub fn missing_mac(host: &BareMetalHost) -> Option<String> {
    (host.spec.boot_mac_address.is_none() && inventory::is_inspection_disabled(host))
        .then(|| format!("BMC driver {} requires a BootMACAddress value", host.bmc_scheme()))
}

fn profile(host: &BareMetalHost, driver: BmcDriver) -> &str {
    let default = if driver == BmcDriver::Libvirt { LIBVIRT_PROFILE } else { UNKNOWN_PROFILE };
    host.spec.hardware_profile.as_deref().filter(|name| !name.is_empty()).unwrap_or(default)
}

/// Returns upstream's error message if the host's `bootMACAddress` belongs to another host.
///
/// A host that is already enrolled (it has a `status.provisioning.id`) keeps its address. But hosts that are created
/// together are all checked here before any of them has that ID. So among the hosts that are about to enrol, the oldest
/// gets the address.
fn mac_conflict(view: &View, host: &BareMetalHost) -> Option<String> {
    let mac = boot_mac(host)?;
    // `among_known` ignores that a dump may lack some hosts. That is safe here: a missing host can make `why` overlook
    // a conflict, but never report a false one.
    let holder = view.among_known(|| {
        let hosts = view.find(&BY_BOOT_MAC, &mac).into_iter();
        let claimants = hosts.filter(|other| other.key() == host.key() || claims_its_mac(view, other));
        claimants.min_by_key(|other| (!is_enrolled(other), other.created_at()))
    })?;
    let (stated, key) = (host.spec.boot_mac_address.as_ref()?, holder.key());
    (key != host.key())
        .then(|| format!("MAC address {stated} conflicts with existing node {}~{}", key.namespace, key.name))
}

/// Whether the host is enrolled or about to be, so that no other host may use its MAC address. A detached host does not
/// count, because upstream removes such a host from Ironic.
fn claims_its_mac(view: &View, host: &BareMetalHost) -> bool {
    let is_about_to_enrol = || {
        !host.is_deleting()
            && host.annotation(keys::PAUSED).is_none()
            && host.bmc_driver().is_ok()
            && credentials::current(view, host).is_ok()
    };
    host.annotation(keys::DETACHED).is_none()
        && host.state() != HostState::Deleting
        && (is_enrolled(host) || is_about_to_enrol())
}

fn boot_mac(host: &BareMetalHost) -> Option<String> {
    host.spec.boot_mac_address.as_ref().map(|mac| mac.to_lowercase())
}
