//! Validates what a BareMetalHost asks of its hardware: RAID, firmware, secure boot and its root device.

use itertools::chain;

use crate::api::{BareMetalHost, BmcDriver, HardwareVolume, Raid};

/// Lists what is wrong with the host's hardware settings. The messages and their order are upstream's.
pub fn defects(host: &BareMetalHost) -> Vec<String> {
    let Raid { hardware: volumes, software } = Raid::of(host);
    let is_mixed = !volumes.is_empty() && !software.is_empty();
    chain!(
        is_mixed.then(|| "hardwareRAIDVolumes and softwareRAIDVolumes can not be set at the same time".to_owned()),
        volumes.iter().enumerate().flat_map(volume_defects),
        beyond_the_driver(host, !volumes.is_empty()),
        root_device_defect(host),
    )
    .collect()
}

fn volume_defects((index, volume): (usize, &HardwareVolume)) -> impl Iterator<Item = String> {
    let listed = volume.physical_disks.len();
    let lacks_controller = (listed > 0 && volume.controller.is_empty())
        .then(|| format!("'physicalDisks' specified without 'controller' in hardware RAID volume {index}"));
    let miscounted = volume.number_of_physical_disks.filter(|stated| listed > 0 && *stated != listed).map(|stated| {
        format!("the 'numberOfPhysicalDisks'[{stated}] and number of 'physicalDisks'[{listed}] is not same for volume {index}")
    });
    chain(lacks_controller, miscounted)
}

/// Lists the settings that the host's BMC driver does not support. IPMI can configure neither RAID nor secure boot, and
/// no driver of this release takes `spec.firmware`.
fn beyond_the_driver(host: &BareMetalHost, has_hardware_raid: bool) -> Vec<String> {
    let Ok(driver) = host.bmc_driver() else { return Vec::new() };
    let (scheme, is_ipmi) = (host.bmc_scheme(), driver != BmcDriver::Redfish);
    let ironics_driver = match () {
        () if is_ipmi => "ipmi",
        () if scheme.starts_with("idrac") => "idrac",
        () => "redfish",
    };
    chain!(
        (is_ipmi && has_hardware_raid).then(|| format!("BMC driver {scheme} does not support configuring RAID")),
        host.spec.firmware.as_ref().map(|_| format!("firmware settings for {ironics_driver} are not supported")),
        host.secure_boot_defect(driver),
    )
    .collect()
}

fn root_device_defect(host: &BareMetalHost) -> Option<String> {
    let device = host.spec.root_device_hints.as_ref()?.device_name.as_deref().filter(|name| !name.is_empty())?;
    let wanted = match device.strip_prefix("/dev/") {
        None => "a /dev/ path",
        Some(name) if name.strip_prefix("disk/by-path/").unwrap_or(name).contains('/') => {
            "path in /dev/ or /dev/disk/by-path/"
        }
        Some(_) => return None,
    };
    Some(format!(r#"device name of root device hint must be {wanted}, not "{device}""#))
}
