//! A cluster's VMs: the external store behind the kind `Domain`, and the only module that talks to libvirt.
//!
//! Each VM has a record in the cluster's folder, which is written before anything is made for it and removed
//! after all else. Every step in between can be repeated, so a crash leaks nothing. libvirt is only ever asked
//! for UUIDs that follow from the cluster's random ID, so nothing foreign is touched, whatever its name.

mod agent;
pub mod archives;
#[cfg(feature = "libvirt")]
mod connection;
mod files;
mod folder;
mod libvirt;
pub mod machine;
mod record;
mod seed;
mod state;
mod store;
mod switch;
#[cfg(test)]
#[cfg(feature = "libvirt")]
mod tests;
mod vms;
mod xml;

#[cfg(feature = "libvirt")]
pub use self::connection::connect;
#[cfg(not(feature = "libvirt"))]
pub use self::libvirt::connect;
pub use self::{
    folder::{Settings, VmFolder},
    libvirt::Accelerator,
    record::{discard_damaged_records, recorded_domains},
    seed::Credentials,
    vms::Hypervisor,
};
