//! Implements [`Libvirt`] with the `virt` crate.

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt};

use anyhow::{Context, Result, anyhow, ensure};
use uuid::Uuid;
use virt::{
    connect::Connect,
    domain::Domain,
    error::{Error, ErrorNumber},
    storage_pool::StoragePool,
    storage_vol::StorageVol,
    sys,
};

use super::{
    libvirt::{Accelerator, Libvirt, Pool},
    machine, xml,
};
use crate::{model::domain::DomainState, system::child};

const INSTALL: &str = "on Debian: `apt install libvirt-daemon libvirt-daemon-driver-qemu qemu-system-x86 qemu-utils`";
/// The folders of root's libvirt session. The first holds runtime files, which a reboot of this machine removes, and
/// the second holds lasting state.
const ROOT_RUNTIME: &str = "/run/fauxmetal";
const ROOT_STATE: &str = "/var/lib/fauxmetal";

struct Connection(Connect);

/// Connects to libvirt at `uri`. Without one, it connects to the user's own session, whose daemon starts on demand.
pub fn connect(uri: Option<&str>) -> Result<Box<dyn Libvirt>> {
    // By default libvirt also prints every error, even one that only says that a domain is gone.
    virt::error::clear_error_callback();
    let connection = match uri {
        Some(uri) => open(uri).with_context(|| format!("cannot connect to {uri}; start its daemon")),
        None if rustix::process::geteuid().is_root() => open_root_session(),
        None => open("qemu:///session"),
    };
    let connection = connection.with_context(|| format!("libvirt is not usable (to install it {INSTALL})"))?;
    Ok(Box::new(Connection(connection)))
}

fn open(uri: &str) -> Result<Connect> {
    Connect::open(Some(uri)).map_err(plain)
}

/// Connects to a libvirt session for root, starting its daemon if need be. libvirt has per-user session daemons only
/// for ordinary users, so this daemon runs in a user namespace in which root is mapped to an ordinary user. That way no
/// system daemon is needed, and the VMs have no privileges.
fn open_root_session() -> Result<Connect> {
    let uri = format!("qemu+unix:///session?socket={ROOT_RUNTIME}/libvirt/libvirt-sock");
    if let Ok(connection) = open(&uri) {
        return Ok(connection);
    }
    for folder in [ROOT_RUNTIME, ROOT_STATE] {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .with_context(|| format!("cannot make {folder}"))?;
    }
    // Locking the folder makes this process wait if another one is already starting the daemon.
    let turn = std::fs::File::open(ROOT_RUNTIME)?;
    turn.lock()?;
    if let Ok(connection) = open(&uri) {
        return Ok(connection);
    }
    let started = child::detached("unshare")
        .args(["--map-user=1", "--map-group=1", "libvirtd", "--daemon", "--timeout=120"])
        .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .envs([("XDG_RUNTIME_DIR", ROOT_RUNTIME), ("XDG_CACHE_HOME", ROOT_RUNTIME), ("XDG_CONFIG_HOME", ROOT_STATE)])
        .output()
        .context("cannot run unshare")?;
    ensure!(started.status.success(), "cannot start libvirtd: {}", String::from_utf8_lossy(&started.stderr).trim());
    open(&uri)
}

/// Keeps only an error's message, without libvirt's numeric codes.
fn plain(error: Error) -> anyhow::Error {
    anyhow!("{}", error.message())
}

/// Turns the error for a missing domain, pool or volume into `None`.
fn found<T>(result: Result<T, Error>) -> Result<Option<T>> {
    use ErrorNumber::{NoDomain, NoStoragePool, NoStorageVolume};
    match result {
        Err(error) if matches!(error.code(), NoDomain | NoStoragePool | NoStorageVolume) => Ok(None),
        result => result.map(Some).map_err(plain),
    }
}

impl Connection {
    fn domain(&self, uuid: Uuid) -> Result<Option<Domain>> {
        found(Domain::lookup_by_uuid(&self.0, uuid))
    }

    /// Runs `act` on a domain, if the domain exists. A VM can stop by itself at any moment, so an error from `act` is
    /// returned only if the VM is still powered on afterwards.
    fn if_running<T>(&self, uuid: Uuid, act: impl FnOnce(&Domain) -> Result<T, Error>) -> Result<()> {
        match self.domain(uuid)?.map(|domain| act(&domain)) {
            Some(Err(error)) if self.state(uuid)?.has_power() => Err(plain(error)),
            _ => Ok(()),
        }
    }

    fn open_pool(&self, pool: &Pool) -> Result<StoragePool> {
        match found(StoragePool::lookup_by_uuid(&self.0, pool.uuid))? {
            Some(pool) => Ok(pool),
            None => StoragePool::create_xml(&self.0, &xml::pool(pool), 0).map_err(plain),
        }
    }
}

impl Libvirt for Connection {
    fn accelerator(&self) -> Result<Accelerator> {
        if self.0.get_type().map_err(plain)?.eq_ignore_ascii_case("test") {
            return Ok(Accelerator::Test);
        }
        let offers = |it: Accelerator| {
            self.0.get_domain_capabilities(None, Some("x86_64"), Some("pc"), Some(&it.to_string()), 0).map(|_| it)
        };
        match machine::can_virtualize().then(|| offers(Accelerator::Kvm)) {
            Some(Ok(kvm)) => Ok(kvm),
            _ => offers(Accelerator::Tcg).map_err(plain).with_context(|| format!("libvirt finds no QEMU ({INSTALL})")),
        }
    }

    fn state(&self, uuid: Uuid) -> Result<DomainState> {
        let state = self.domain(uuid)?.map(|domain| found(domain.get_state())).transpose()?.flatten();
        Ok(state.map_or(DomainState::Undefined, |(state, _reason)| match state {
            sys::VIR_DOMAIN_NOSTATE => DomainState::None,
            sys::VIR_DOMAIN_RUNNING => DomainState::Running,
            sys::VIR_DOMAIN_BLOCKED => DomainState::Blocked,
            sys::VIR_DOMAIN_PAUSED => DomainState::Paused,
            sys::VIR_DOMAIN_SHUTDOWN => DomainState::Shutdown,
            sys::VIR_DOMAIN_SHUTOFF => DomainState::Shutoff,
            sys::VIR_DOMAIN_CRASHED => DomainState::Crashed,
            sys::VIR_DOMAIN_PMSUSPENDED => DomainState::Suspended,
            _ => DomainState::Unknown,
        }))
    }

    fn define(&self, xml: &str) -> Result<()> {
        Domain::define_xml(&self.0, xml).map(drop).map_err(plain)
    }

    fn start(&self, uuid: Uuid) -> Result<()> {
        let domain = self.domain(uuid)?.context("its domain is not defined")?;
        if self.state(uuid)?.has_power() { Ok(()) } else { domain.create().map(drop).map_err(plain) }
    }

    fn shut_down(&self, uuid: Uuid) -> Result<()> {
        self.if_running(uuid, Domain::shutdown)
    }

    fn destroy(&self, uuid: Uuid) -> Result<()> {
        self.if_running(uuid, Domain::destroy)
    }

    fn undefine(&self, uuid: Uuid) -> Result<()> {
        // Without these flags, a saved state or a snapshot that a user has made by hand would keep the domain defined.
        let flags = sys::VIR_DOMAIN_UNDEFINE_MANAGED_SAVE | sys::VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA;
        self.domain(uuid)?.map_or(Ok(()), |domain| found(domain.undefine_flags(flags)).map(drop))
    }

    fn create_volume(&self, pool: &Pool, name: &str, xml: &str) -> Result<()> {
        let pool = self.open_pool(pool)?;
        match found(StorageVol::lookup_by_name(&pool, name))? {
            Some(_) => Ok(()),
            None => StorageVol::create_xml(&pool, xml, 0).map(drop).map_err(plain),
        }
    }

    fn delete_volume(&self, pool: &Pool, name: &str) -> Result<()> {
        // The pool's folder may be missing, if a crash came before it was made.
        std::fs::create_dir_all(&pool.folder)?;
        let volume = found(StorageVol::lookup_by_name(&self.open_pool(pool)?, name))?;
        volume.map_or(Ok(()), |volume| volume.delete(0).map_err(plain))
    }

    fn close_pool(&self, pool: &Pool) -> Result<()> {
        found(StoragePool::lookup_by_uuid(&self.0, pool.uuid))?.map_or(Ok(()), |pool| pool.destroy().map_err(plain))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.0.close();
    }
}
