//! The part of a host's `spec.raid` that fauxmetal reads. The API server has already checked the fields' types against
//! the CRD.

use serde::Deserialize;

use super::BareMetalHost;

#[derive(Default)]
pub(crate) struct Raid {
    pub hardware: Vec<HardwareVolume>,
    pub software: Vec<SoftwareVolume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HardwareVolume {
    pub name: String,
    pub controller: String,
    pub number_of_physical_disks: Option<usize>,
    pub physical_disks: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SoftwareVolume {
    pub level: String,
}

impl Raid {
    pub fn of(host: &BareMetalHost) -> Self {
        // Either list may be null, which means the same to fauxmetal as an empty one.
        #[derive(Deserialize)]
        struct Lists {
            #[serde(rename = "hardwareRAIDVolumes")]
            hardware: Option<Vec<HardwareVolume>>,
            #[serde(rename = "softwareRAIDVolumes")]
            software: Option<Vec<SoftwareVolume>>,
        }
        let Some(Ok(lists)) = host.spec.raid.as_ref().map(Lists::deserialize) else { return Self::default() };
        Self { hardware: lists.hardware.unwrap_or_default(), software: lists.software.unwrap_or_default() }
    }

    pub fn has_volumes(&self) -> bool {
        !self.hardware.is_empty() || !self.software.is_empty()
    }
}
