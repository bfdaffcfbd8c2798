//! What the containers of a pod share besides the network: the hostname, IPC, in-memory volumes and, under
//! `shareProcessNamespace`, a PID namespace. These last until the pod ends or its host reboots.

use std::{
    fs, io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{Mode, OFlags, open},
    mount::{MountFlags, MountPropagationFlags, mount, mount_change},
    thread::{UnshareFlags, move_into_link_name_space},
};

use super::{
    c_string,
    spawn::{FirstProcess, continue_as_sibling},
};
use crate::{
    backends::containers::{
        launcher::Launcher,
        namespaces::{Namespace, unshare, write_file},
    },
    system::child,
};

/// What a pod's namespaces are made with.
pub struct Settings {
    pub hostname: String,
    /// The folders that get a filesystem in memory. Only the pod's containers see it.
    pub memory_folders: Vec<MemoryFolder>,
    /// The name and the value of each sysctl to set.
    pub sysctls: Vec<(String, String)>,
    pub shares_processes: bool,
}

pub struct MemoryFolder {
    pub path: PathBuf,
    pub bytes: u64,
    pub mode: u32,
}

pub struct PodNamespaces {
    /// The namespaces for IPC, the hostname and mounts.
    shared: Vec<OwnedFd>,
    /// The process that is process 1 for all containers, if they share their processes.
    pause: Option<Arc<FirstProcess>>,
}

impl PodNamespaces {
    pub async fn create(network: &Namespace, settings: Settings, launcher: &Launcher) -> Result<Self> {
        let (own, shares_processes) = (network.clone(), settings.shares_processes);
        let shared = tokio::task::spawn_blocking(move || create_shared(&own, settings)).await??;
        let pause = if shares_processes { Some(Arc::new(start_pause(network, launcher).await?)) } else { None };
        Ok(Self { shared, pause })
    }

    pub fn pause(&self) -> Option<Arc<FirstProcess>> {
        self.pause.clone()
    }

    /// Moves the calling child into the namespaces for IPC, the hostname and mounts.
    pub fn enter(&self) -> io::Result<()> {
        Ok(self.shared.iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?)
    }
}

fn create_shared(network: &Namespace, settings: Settings) -> Result<Vec<OwnedFd>> {
    let Settings { hostname, memory_folders, sysctls, .. } = settings;
    let memory_folders = memory_folders.iter().map(|MemoryFolder { path, bytes, mode }| {
        fs::create_dir_all(path)?;
        Ok((c_string(path)?, c_string(format!("size={bytes},mode={mode:o}"))?))
    });
    let memory_folders: Vec<_> = memory_folders.collect::<io::Result<_>>()?;
    let files = sysctls.iter().map(|(name, value)| {
        // The kernel refuses a `ping_group_range` with groups that are not mapped in the user namespace that owns the
        // pod's network. Only group 0 is mapped there, and every container's group maps to it, so the range `0 0`
        // covers all containers.
        let value = if name.ends_with("ping_group_range") { "0 0" } else { value };
        Ok((c_string(sysctl_file(name))?, value.to_owned()))
    });
    let files: Vec<_> = files.collect::<io::Result<_>>()?;
    let made = network.descriptors_from_inside(move |send| {
        unshare(UnshareFlags::NEWIPC | UnshareFlags::NEWUTS | UnshareFlags::NEWNS)?;
        write_hostname(&hostname)?;
        // With this propagation, a container's mounts show nowhere else, and `pivot_root` is allowed.
        mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        for (path, options) in &memory_folders {
            mount(c"tmpfs", &**path, c"tmpfs", MountFlags::NOSUID | MountFlags::NODEV, &**options)?;
        }
        files.iter().try_for_each(|(file, value)| write_file(file, value))?;
        let namespaces = [c"/proc/self/ns/ipc", c"/proc/self/ns/uts", c"/proc/self/ns/mnt"];
        namespaces.into_iter().try_for_each(|path| send(open(path, OFlags::CLOEXEC, Mode::empty())?))
    });
    let names = Vec::from_iter(sysctls.iter().map(|(name, _)| name.as_str())).join(", ");
    let with = if names.is_empty() { names } else { format!(" with the sysctls {names}") };
    made.with_context(|| format!("cannot make the pod's namespaces{with}"))
}

/// Returns a sysctl's path in /proc/sys. The parts of its name are separated by either dots or slashes. If they are
/// separated by dots, a slash stands for a dot within a part.
fn sysctl_file(name: &str) -> String {
    let has_dots = name.chars().find(|it| ['.', '/'].contains(it)) == Some('.');
    let parts = name.split('.').map(|part| part.replace('/', "."));
    format!("/proc/sys/{}", if has_dots { Vec::from_iter(parts).join("/") } else { name.to_owned() })
}

#[expect(unsafe_code, reason = "it spares the build one more feature of rustix")]
fn write_hostname(name: &str) -> io::Result<()> {
    // SAFETY: the kernel only reads the name.
    if unsafe { libc::sethostname(name.as_ptr().cast(), name.len()) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

async fn start_pause(network: &Namespace, launcher: &Launcher) -> Result<FirstProcess> {
    let ((from_child, to_emulator), mut command) = (UnixStream::pair()?, child::detached("/bin/sleep"));
    network.start_inside(command.arg("2147483647"), move || {
        continue_as_sibling(None, &to_emulator)?;
        child::reap_children_unseen();
        Ok(())
    });
    child::end_with_thread(&mut command);
    let started = launcher.run(command).await;
    let pause = FirstProcess::receive(&from_child)?;
    started.ok().and(pause).context("cannot start /bin/sleep, which holds the pod's shared processes")
}
