//! Fills in the templates of `libvirt/`.

use std::{fmt::Display, path::Path};

use quick_xml::escape::escape;
use rustix::process::{getegid, geteuid};

use super::{folder::VmFolder, libvirt::Accelerator, record::VmRecord};

/// These kernel arguments turn off what is slow to emulate. Without address randomization, QEMU translates a program's
/// code once, and not each time the program starts.
const TCG_TUNING: &str = "mitigations=off norandmaps init_on_alloc=0 no_timer_check tsc=reliable highres=off";

pub fn domain(folder: &VmFolder, record: &VmRecord, accelerator: Accelerator) -> String {
    let domain = &record.domain;
    let (status, kubelet) = (domain.observed(), domain.kubelet_endpoint());
    let only_if = |applies: bool, markup: &str| if applies { markup.to_owned() } else { String::new() };
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let seclabel =
        format!(r#"<seclabel type="static" model="dac" relabel="no"><label>+{user}:+{group}</label></seclabel>"#);
    let values = [
        ("type", text(accelerator)),
        ("name", text(&status.name)),
        ("uuid", text(&status.uuid)),
        ("node", text(&domain.spec.node)),
        ("folder", path(&folder.path)),
        ("memory", text(domain.spec.memory_mib)),
        ("cpus", text(domain.spec.cpus)),
        ("image", path(&record.image)),
        // By default, QEMU's cache of translated code grows to 1 GiB. It is capped at 512 MiB to save memory. With a
        // much smaller cache, pods take far longer to start.
        ("tcg", only_if(accelerator == Accelerator::Tcg, r#"<tcg><tb-cache unit="MiB">512</tb-cache></tcg>"#)),
        ("tuning", only_if(accelerator == Accelerator::Tcg, TCG_TUNING)),
        ("cpu", cpu(accelerator).to_owned()),
        ("seclabel", only_if(is_system(folder), &seclabel)),
        ("disk", path(&folder.pool().folder.join(folder.volume_name(domain)))),
        ("seed", path(&folder.seed(domain))),
        ("archives", path(&folder.archives())),
        ("console", path(&folder.console(domain))),
        ("agent", path(&folder.agent_socket(domain))),
        ("kubelet", text(kubelet)),
        ("kubelet-port", text(kubelet.port())),
        ("port", qemu_option(&folder.port(domain))),
        ("switch", qemu_option(&folder.switch_socket())),
        // The MAC address depends only on the VM's slot number. The next VM in that slot gets the same IP addresses, so
        // it needs the same MAC address, which its neighbours' ARP caches still hold.
        ("mac", format!("52:54:00:fa:00:{:02x}", status.slot)),
    ];
    fill(include_str!("../../../libvirt/domain.xml"), &values)
}

pub fn volume(folder: &VmFolder, record: &VmRecord) -> String {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let owned = format!("<permissions><owner>{user}</owner><group>{group}</group></permissions>");
    let values = [
        ("name", text(folder.volume_name(&record.domain))),
        ("capacity", text(record.domain.spec.disk_bytes)),
        ("permissions", if is_system(folder) { owned } else { String::new() }),
        ("image", path(&record.image)),
    ];
    fill(include_str!("../../../libvirt/volume.xml"), &values)
}

#[cfg(feature = "libvirt")]
pub fn pool(pool: &super::libvirt::Pool) -> String {
    let values = [("name", text(&pool.name)), ("uuid", text(pool.uuid)), ("folder", path(&pool.folder))];
    fill(include_str!("../../../libvirt/pool.xml"), &values)
}

fn cpu(accelerator: Accelerator) -> &'static str {
    match accelerator {
        Accelerator::Kvm => r#"<cpu mode="host-passthrough"/>"#,
        // Nehalem is the oldest model with x86-64-v2, which Red Hat's images need. Newer instructions are slow to
        // emulate.
        Accelerator::Tcg => r#"<cpu check="none"><model>Nehalem</model></cpu>"#,
        Accelerator::Test => "",
    }
}

/// Whether the URI names libvirt's system daemon. By default that daemon runs QEMU as a user who cannot enter the
/// cluster's folder, so the XML must then name the current user as QEMU's user and as the disk's owner.
fn is_system(folder: &VmFolder) -> bool {
    folder.settings.uri.as_ref().and_then(|uri| url::Url::parse(uri).ok()).is_some_and(|uri| uri.path() == "/system")
}

fn text(value: impl Display) -> String {
    escape(value.to_string()).into_owned()
}

fn path(path: &Path) -> String {
    text(path.display())
}

/// Escapes a path for an option of QEMU, where a single comma would end the value.
fn qemu_option(value: &Path) -> String {
    path(value).replace(',', ",,")
}

/// Fills in a template's placeholders in one pass, so that a value which looks like a placeholder stays as it is.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut pieces = template.split('{');
    let start = pieces.next().unwrap_or_default();
    let filled = pieces.flat_map(|piece| {
        let (key, rest) = piece.split_once('}').expect("the templates close their placeholders");
        let (_, value) = values.iter().find(|(name, _)| *name == key).expect("each placeholder has a value");
        [value.as_str(), rest]
    });
    std::iter::once(start).chain(filled).collect()
}
