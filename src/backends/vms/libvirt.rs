//! Defines the trait through which `Hypervisor`, which manages a cluster's VMs, calls libvirt. Only the trait's
//! implementation needs the cargo feature `libvirt`.

use std::path::PathBuf;

use anyhow::Result;
use uuid::Uuid;

use crate::model::domain::DomainState;

/// The calls that are made to libvirt. Each call blocks and is idempotent: it succeeds if its work is already done.
pub trait Libvirt: Send {
    /// Returns the best accelerator that this machine offers for running a guest.
    fn accelerator(&self) -> Result<Accelerator>;
    fn state(&self, domain: Uuid) -> Result<DomainState>;
    fn define(&self, xml: &str) -> Result<()>;
    fn start(&self, domain: Uuid) -> Result<()>;
    fn shut_down(&self, domain: Uuid) -> Result<()>;
    fn destroy(&self, domain: Uuid) -> Result<()>;
    fn undefine(&self, domain: Uuid) -> Result<()>;
    fn create_volume(&self, pool: &Pool, name: &str, xml: &str) -> Result<()>;
    fn delete_volume(&self, pool: &Pool, name: &str) -> Result<()>;
    fn close_pool(&self, pool: &Pool) -> Result<()>;
}

/// How a guest is run. It prints as the `type` of a domain in libvirt's XML.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(not(feature = "libvirt"), expect(dead_code, reason = "only a connection finds one"))]
pub enum Accelerator {
    Kvm,
    /// Software emulation.
    #[strum(to_string = "qemu")]
    Tcg,
    /// libvirt's `test:///` driver, which runs nothing.
    Test,
}

/// A cluster's storage pool in libvirt. The pool is transient, which means that libvirt does not keep its definition,
/// so it is created again whenever it is needed and missing.
#[cfg_attr(not(feature = "libvirt"), expect(dead_code, reason = "only a connection opens one"))]
pub struct Pool {
    pub name: String,
    pub uuid: Uuid,
    pub folder: PathBuf,
}

#[cfg(not(feature = "libvirt"))]
pub fn connect(_uri: Option<&str>) -> Result<Box<dyn Libvirt>> {
    anyhow::bail!(
        "this build has no libvirt backend; install libvirt's headers (Debian: `apt install libvirt-dev`), \
         and build it with `cargo build --release --features libvirt`"
    )
}
