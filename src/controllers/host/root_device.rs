//! Decides whether a host's root device hints find a disk to write the image to.

use itertools::{Itertools, chain};

use crate::api::{BareMetalHost, Disk, Image, Raid, RootDeviceHints};

pub const UNKNOWN_PROFILE: &str = "unknown";
pub const LIBVIRT_PROFILE: &str = "libvirt";

/// Returns the default hints of a hardware profile, or `None` if upstream has no such profile.
pub fn of_profile(name: &str) -> Option<RootDeviceHints> {
    let (device, hctl) = match name {
        UNKNOWN_PROFILE => (Some("/dev/sda"), None),
        LIBVIRT_PROFILE => (Some("/dev/vda"), None),
        "openstack" => (Some("/dev/vdb"), None),
        "dell" => (None, Some("0:0:0:0")),
        "dell-raid" => (None, Some("0:2:0:0")),
        "empty" => (None, None),
        _ => return None,
    };
    let [device_name, hctl] = [device, hctl].map(|hint| hint.map(str::to_owned));
    Some(RootDeviceHints { device_name, hctl, ..RootDeviceHints::default() })
}

/// Returns the error message of Ironic's deploy agent if none of the disks meets all of `spec.rootDeviceHints`.
///
/// The default hints of a hardware profile are not checked, because the emulated disk has the same name whatever the
/// profile is. The hints of a host with RAID are not checked either, because RAID volumes are not emulated.
pub fn mismatch(host: &BareMetalHost, disks: &[Disk]) -> Option<String> {
    let hints = Hint::list(host.spec.root_device_hints.as_ref()?);
    let is_judged =
        !disks.is_empty() && !host.requested_image().is_some_and(Image::is_live) && !Raid::of(host).has_volumes();
    if !is_judged || disks.iter().any(|disk| hints.iter().all(|(_, hint)| hint.fits(disk))) {
        return None;
    }
    let listed = hints.iter().map(|(name, hint)| format!("'{name}': '{}'", hint.expression())).join(", ");
    Some(format!("No suitable device was found for deployment using these hints {{{listed}}}"))
}

/// Reads one text attribute of a disk.
type Attribute = fn(&Disk) -> &str;

/// One test that the root disk must pass. Like Ironic's deploy agent, all comparisons of text ignore case.
enum Hint<'a> {
    Named(&'a str),
    Equals(Attribute, &'a str),
    Contains(Attribute, &'a str),
    AtLeastGibibytes(i64),
    Rotational(bool),
}

impl<'a> Hint<'a> {
    /// Lists the hints that are set, each with the name that Ironic's deploy agent uses for it, sorted by those names.
    fn list(hints: &'a RootDeviceHints) -> Vec<(&'static str, Self)> {
        let stated = |hint: &'a Option<String>| hint.as_deref().filter(|text| !text.is_empty());
        let equals = |hint: &'a Option<String>, read: Attribute| stated(hint).map(|text| Self::Equals(read, text));
        let contains = |hint: &'a Option<String>, read: Attribute| stated(hint).map(|text| Self::Contains(read, text));
        let device = stated(&hints.device_name);
        let is_by_path = device.is_some_and(|name| name.starts_with("/dev/disk/by-path/"));
        let all = [
            (if is_by_path { "by_path" } else { "name" }, device.map(Self::Named)),
            ("hctl", equals(&hints.hctl, |disk| &disk.hctl)),
            ("model", contains(&hints.model, |disk| &disk.model)),
            ("rotational", hints.rotational.map(Self::Rotational)),
            ("serial", equals(&hints.serial_number, |disk| &disk.serial_number)),
            ("size", hints.min_size_gigabytes.filter(|size| *size != 0).map(Self::AtLeastGibibytes)),
            ("vendor", contains(&hints.vendor, |disk| &disk.vendor)),
            ("wwn", equals(&hints.wwn, |disk| &disk.wwn)),
            ("wwn_vendor_extension", equals(&hints.wwn_vendor_extension, |disk| &disk.wwn_vendor_extension)),
            ("wwn_with_extension", equals(&hints.wwn_with_extension, |disk| &disk.wwn_with_extension)),
        ];
        all.into_iter().filter_map(|(name, hint)| Some((name, hint?))).sorted_by_key(|(name, _)| *name).collect()
    }

    fn fits(&self, disk: &Disk) -> bool {
        let plain = |text: &str| text.trim().to_lowercase();
        match *self {
            Self::Named(wanted) => chain([&disk.name], &disk.alternate_names).any(|name| plain(name) == plain(wanted)),
            Self::Equals(read, wanted) => plain(read(disk)) == plain(wanted),
            Self::Contains(read, wanted) => plain(read(disk)).contains(&plain(wanted)),
            Self::AtLeastGibibytes(size) => i128::from(disk.size_bytes >> 30) >= i128::from(size),
            Self::Rotational(wanted) => disk.rotational == wanted,
        }
    }

    /// Returns the hint as it is written in the error messages of Ironic's deploy agent.
    fn expression(&self) -> String {
        match self {
            Self::Named(text) | Self::Equals(_, text) => format!("s== {text}"),
            Self::Contains(_, text) => format!("<in> {text}"),
            Self::AtLeastGibibytes(size) => format!(">= {size}"),
            Self::Rotational(wanted) => wanted.to_string(),
        }
    }
}
