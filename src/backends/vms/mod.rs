//! A cluster's VMs: the external store behind the kind `Domain`, and the only module that talks to libvirt.
//!
//! Each VM has a record file in the cluster's folder. It is written before anything is created for the VM, and removed
//! last. Every step in between can be repeated, so a crash leaks nothing. libvirt is only ever asked for UUIDs that are
//! derived from the cluster's random ID, so nobody else's VM is touched, whatever its name.

mod agent;
pub mod archives;
#[cfg(feature = "libvirt")]
mod connection;
mod files;
mod folder;
mod libvirt;
mod lifecycle;
pub mod machine;
mod record;
mod seed;
mod store;
mod switch;
#[cfg(test)]
#[cfg(feature = "libvirt")]
mod tests;
mod xml;

#[cfg(feature = "libvirt")]
pub use self::connection::connect;
#[cfg(not(feature = "libvirt"))]
pub use self::libvirt::connect;
pub use self::{
    folder::{Settings, VmFolder},
    libvirt::Accelerator,
    lifecycle::Hypervisor,
    record::{discard_damaged_records, recorded_domains},
    seed::Credentials,
};
