//! Checks of a host's BMC address and image. Neither is ever contacted.

use itertools::chain;
use url::Url;

use super::{BareMetalHost, BootMode, Image};
use crate::api::masked::MaskedUrl;

const REDFISH_DRIVERS: [&str; 7] = [
    "redfish",
    "ilo5-redfish",
    "idrac-redfish",
    "redfish-virtualmedia",
    "ilo5-virtualmedia",
    "idrac-virtualmedia",
    "redfish-uefihttp",
];

/// The protocol with which a host's BMC is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BmcDriver {
    Ipmi,
    /// This driver also uses IPMI. It connects to a virtual BMC that controls a libvirt VM.
    Libvirt,
    Redfish,
}

impl BareMetalHost {
    /// The driver that the BMC address asks for, or what is wrong with the address.
    pub(crate) fn bmc_driver(&self) -> Result<BmcDriver, String> {
        let address = self.spec.bmc.address.trim();
        if address.is_empty() {
            return Err("Empty BMC address Missing BMC connection detail 'Address'".to_owned());
        }
        let shown = MaskedUrl(address);
        let unreadable = |cause: &dyn std::fmt::Display| format!("failed to parse BMC address {shown}: {cause}");
        let with_scheme = if address.contains("://") { address.to_owned() } else { format!("ipmi://{address}") };
        let url = Url::parse(&with_scheme).map_err(|error| unreadable(&error))?;
        let scheme = url.scheme();
        let driver = match scheme.strip_suffix("+http").or(scheme.strip_suffix("+https")).unwrap_or(scheme) {
            _ if scheme == "ipmi" => BmcDriver::Ipmi,
            _ if scheme == "libvirt" => BmcDriver::Libvirt,
            driver if REDFISH_DRIVERS.contains(&driver) => BmcDriver::Redfish,
            _ => return Err(format!("Unknown BMC type '{scheme}' for address {shown}")),
        };
        if !url.has_host() {
            return Err(unreadable(&url::ParseError::EmptyHost));
        }
        if driver == BmcDriver::Libvirt && self.spec.boot_mac_address.is_none() {
            return Err("BMC driver libvirt requires a BootMACAddress value".to_owned());
        }
        Ok(driver)
    }

    /// Returns the scheme of the BMC address, which upstream's messages use as the driver's name.
    pub(crate) fn bmc_scheme(&self) -> &str {
        self.spec.bmc.address.trim().split_once("://").map_or("ipmi", |(scheme, _)| scheme)
    }

    /// Returns upstream's error message if the host asks for secure boot and `driver` is not Redfish. Only Redfish can
    /// configure secure boot.
    pub(crate) fn secure_boot_defect(&self, driver: BmcDriver) -> Option<String> {
        (self.spec.boot_mode == Some(BootMode::UefiSecureBoot) && driver != BmcDriver::Redfish)
            .then(|| format!("BMC driver {} does not support secure boot", self.bmc_scheme()))
    }

    /// Returns `status.errorMessage` with the credentials in its URLs masked. On a real cluster, upstream's controller
    /// may have quoted the BMC address or the image's URL in full in that message.
    pub(crate) fn masked_error(&self) -> Option<String> {
        let message = self.status.as_ref().map(|status| &status.error_message).filter(|message| !message.is_empty())?;
        let urls = chain([self.spec.bmc.address.trim()], self.requested_image().map(|image| image.url.as_str()));
        Some(urls.fold(message.clone(), |message, url| message.replace(url, &MaskedUrl(url).to_string())))
    }

    /// The image that the spec asks for, or `None` if there is no image or its URL is empty.
    pub(crate) fn requested_image(&self) -> Option<&Image> {
        self.spec.image.as_ref().filter(|image| !image.url.is_empty())
    }
}

impl Image {
    /// Whether the image is booted as it is, and so is never written to a disk.
    pub(crate) fn is_live(&self) -> bool {
        self.format.as_deref() == Some("live-iso")
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let url =
            Url::parse(&self.url).map_err(|error| format!("image URL {} is invalid: {error}", MaskedUrl(&self.url)))?;
        let has_checksum = self.checksum.as_ref().is_some_and(|checksum| !checksum.is_empty());
        match (url.scheme(), has_checksum) {
            _ if self.is_live() => Ok(()),
            ("oci", true) => Err("spec.image.checksum must be empty for OCI images".to_owned()),
            ("oci", false) | (_, true) => Ok(()),
            (_, false) => Err("checksum is required for normal images".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn driver(address: &str) -> Result<BmcDriver, String> {
        let mut host = BareMetalHost::default();
        host.spec.bmc.address = address.to_owned();
        host.bmc_driver()
    }

    #[test]
    fn the_scheme_picks_the_driver() {
        for address in ["192.0.2.1", "bmc.example:623", "[fd00::1]:623", "IPMI://bmc.example?privilegelevel=OPERATOR"] {
            assert_eq!(driver(address), Ok(BmcDriver::Ipmi), "{address}");
        }
        for (name, transport) in itertools::iproduct!(REDFISH_DRIVERS, ["", "+http", "+https"]) {
            assert_eq!(driver(&format!("{name}{transport}://bmc.example/redfish/v1")), Ok(BmcDriver::Redfish));
        }
    }

    #[test]
    fn a_bad_address_is_named() {
        for (address, complaint) in [
            ("", "Empty BMC address"),
            ("idrac://bmc.example", "Unknown BMC type 'idrac' for address idrac://bmc.example"),
            ("ipmi+http://bmc.example", "Unknown BMC type 'ipmi+http'"),
            ("redfish:///redfish/v1", "empty host"),
            ("bmc.example:port", "invalid port"),
            ("idrac://root:secret@bmc.example", "for address idrac://xxxxx@bmc.example"),
            ("root:sec/ret@bmc.example", "failed to parse BMC address xxxxx@bmc.example: invalid port"),
            ("libvirt://bmc.example", "requires a BootMACAddress"),
        ] {
            assert!(driver(address).unwrap_err().contains(complaint), "{address}: {:?}", driver(address));
        }
    }

    #[test]
    fn an_error_that_upstream_wrote_is_masked() {
        let mut host = BareMetalHost::default();
        assert_eq!(host.masked_error(), None);
        host.spec.bmc.address = "idrac://root:secret@bmc.example".to_owned();
        host.status.get_or_insert_default().error_message = format!("Unknown address {}", host.spec.bmc.address);
        assert_eq!(host.masked_error().unwrap(), "Unknown address idrac://xxxxx@bmc.example");
    }

    #[test]
    fn an_image_needs_a_checksum_unless_it_is_live_or_oci() {
        for (url, checksum, format, is_valid) in [
            ("http://images.example/a", Some("abc"), None, true),
            ("http://images.example/a", Some(""), None, false),
            ("http://images.example/a", None, Some("live-iso"), true),
            ("oci://images.example/a", None, None, true),
            ("oci://images.example/a", Some("abc"), None, false),
            ("no url", Some("abc"), None, false),
        ] {
            let [checksum, format] = [checksum, format].map(|text| text.map(str::to_owned));
            let image = Image { url: url.to_owned(), checksum, format, ..Image::default() };
            assert_eq!(image.validate().is_ok(), is_valid, "{image:?}");
        }
    }
}
