//! Finds the RAID settings that the state `preparing` cannot apply. The messages and their order are upstream's.

use crate::api::{BareMetalHost, BmcDriver, HardwareVolume, Raid};

pub fn defect(host: &BareMetalHost) -> Option<String> {
    let Raid { hardware, software } = Raid::of(host);
    if hardware.is_empty() {
        let starts_unmirrored = software.first().is_some_and(|volume| volume.level != "1");
        return starts_unmirrored.then(|| "the level in first volume of software raid must be RAID1".to_owned());
    }
    if host.bmc_driver() != Ok(BmcDriver::Redfish) {
        return Some("RAID settings are defined, but the node's driver no-raid does not support RAID".to_owned());
    }
    hardware.iter().enumerate().find_map(|(index, volume)| volume_defect(volume, &hardware[..index]))
}

fn volume_defect(volume: &HardwareVolume, earlier: &[HardwareVolume]) -> Option<String> {
    let (name, listed) = (&volume.name, volume.physical_disks.len());
    if let Some(first) = earlier.iter().position(|other| !name.is_empty() && other.name == *name) {
        return Some(format!("the names({name}) of volume[{}] and volume[{first}] are repeated", earlier.len()));
    }
    if listed > 0 && volume.controller.is_empty() {
        return Some("'controller' must be specified if 'physicalDisks' are used".to_owned());
    }
    let stated = volume.number_of_physical_disks.filter(|stated| listed > 0 && *stated != listed)?;
    Some(format!("the numberOfPhysicalDisks[{stated}] is not same as number of items in physicalDisks[{listed}]"))
}
