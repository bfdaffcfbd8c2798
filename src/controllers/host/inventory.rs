//! Fills in the hardware details that inspecting a host finds.

use std::{iter, net::Ipv4Addr, num::NonZeroU32};

use serde::Serialize;
use serde_json::Value;

use super::draft::{Draft, Flow, event_reason};
use crate::{
    api::{BareMetalHost, Disk, HostErrorType, InspectionMode, Nic, identity::Digest, keys, meta::Meta},
    controllers::hardware::{Failure, Size},
    engine::{Index, View},
};

const BY_IP: Index<BareMetalHost, Ipv4Addr> = Index::new("NIC address", |host| {
    let details = host.status.iter().flat_map(|status| &status.hardware);
    details.flat_map(|details| &details.nics).filter_map(|nic| nic.ip.parse().ok()).collect()
});

pub fn is_inspection_disabled(host: &BareMetalHost) -> bool {
    host.annotation(keys::INSPECT) == Some("disabled") || host.spec.inspection_mode == Some(InspectionMode::Disabled)
}

/// Fills in the hardware details, or fails with an inspection error if an annotation states a size that is no number.
pub fn take(draft: &mut Draft) -> Flow {
    let kind = HostErrorType::Inspection;
    measure(draft).map_err(|complaint| draft.fail(event_reason(kind), Failure::new(kind, complaint)))?;
    draft.clear_work_error();
    Ok(())
}

/// Fills in the hardware details. The CPU count and memory size come from the host's annotations, or else from the
/// existing details, or else from the defaults.
fn measure(draft: &mut Draft) -> Result<(), String> {
    let size = |key| {
        let value = draft.host.annotation(key)?;
        let complaint = |_| format!("the annotation {key} must be a whole number above 0, not {value:?}");
        Some(value.trim().parse().map(NonZeroU32::get).map_err(complaint))
    };
    let (cpus, memory) = (size(keys::HOST_CPUS).transpose()?, size(keys::HOST_MEMORY_MIB).transpose()?);
    let details = draft.status.hardware.get_or_insert_default();
    details.cpu.count = cpus.unwrap_or(details.cpu.count);
    details.ram_mebibytes = memory.map_or(details.ram_mebibytes, u64::from);
    fill_gaps(draft);
    Ok(())
}

/// Fills in the hardware details that a kubelet needs and that are still missing.
pub fn fill_gaps(draft: &mut Draft) {
    fn fill<T: Default + PartialEq>(field: &mut T, value: impl FnOnce() -> T) {
        if *field == T::default() {
            *field = value();
        }
    }
    let host = draft.host;
    let details = draft.status.hardware.get_or_insert_default();
    fill(&mut details.hostname, || host.short_name().to_owned());
    let Size { cpus, memory_mib, disk, disk_bytes } = draft.hardware.default_size();
    fill(&mut details.ram_mebibytes, || memory_mib);
    fill(&mut details.cpu.count, || cpus);
    fill(&mut details.cpu.arch, || host.spec.architecture.as_deref().unwrap_or("x86_64").to_owned());
    fill(&mut details.storage, || vec![Disk { name: disk.to_owned(), size_bytes: disk_bytes, ..Disk::default() }]);
    fill(&mut details.nics, || vec![Nic { name: "eth0".to_owned(), mac: mac_address(host), ..Nic::default() }]);
    if details.nics.iter().all(|nic| nic.ip.is_empty())
        && let Some((nic, ip)) = details.nics.first_mut().zip(free_address(draft.view, host))
    {
        nic.ip = ip.to_string();
    }
}

/// Whether writing `value` would leave `stored` unchanged. Nulls are ignored, since a merge patch cannot store them.
pub fn is_stored_as(value: &impl Serialize, stored: &impl Serialize) -> bool {
    fn without_nulls(value: &impl Serialize) -> Value {
        let mut merged = Value::Null;
        json_patch::merge(&mut merged, &serde_json::to_value(value).unwrap_or_default());
        merged
    }
    without_nulls(value) == without_nulls(stored)
}

fn mac_address(host: &BareMetalHost) -> String {
    host.spec.boot_mac_address.as_ref().map(|mac| mac.to_lowercase()).unwrap_or_else(|| {
        let [a, b, c, d, e, ..] = Digest::of(&[&host.id(), &"mac"]).0.to_be_bytes();
        format!("02:{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}")
    })
}

/// Picks an address in 10.64.0.0/10 that no host has.
///
/// Hosts that are planned at the same time cannot see which addresses the others are about to take. So each host first
/// tries an address that is computed from its own resourceVersion, a number that no other host has.
fn free_address(view: &View, host: &BareMetalHost) -> Option<Ipv4Addr> {
    let version = host.metadata.resource_version.as_deref().and_then(|version| version.parse().ok());
    let fallbacks = (0..u16::MAX).map(|attempt| Digest::of(&[&host.id(), &attempt]).0);
    let mut candidates = iter::chain(version, fallbacks).map(|number: u128| {
        let (subnet, last) = (number / 254, number % 254 + 1);
        Ipv4Addr::new(10, 64 + (subnet / 256 % 64) as u8, subnet as u8, last as u8)
    });
    candidates.find(|address| view.count(&BY_IP, address) == 0)
}
