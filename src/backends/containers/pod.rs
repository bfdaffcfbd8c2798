//! The state of one pod, shared by the task that runs the pod (its worker), the tasks that run its containers (their
//! supervisors) and the rest of the runtime.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Volume;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    console::Console,
    folder::Folder,
    isolation::{
        filesystem::layer_usage,
        pod_namespaces::{MemoryFolder, PodNamespaces, Settings},
    },
    launcher::Launcher,
    limits::{self, DiskUsage},
    logs::Log,
    migration, name_files,
    network::Interface,
    process::Process,
    volume_access,
};
use crate::{
    api::meta::Meta,
    model::{
        backing::Place,
        pod::PodExt,
        sandbox::{PodEvent, SandboxSpec, SandboxStatus},
    },
};

type Processes = BTreeMap<String, (Arc<Process>, Arc<Console>)>;
/// The size of /dev/shm, as container runtimes make it.
const SHARED_MEMORY_BYTES: u64 = 64 << 20;
const MOST_EVENTS: usize = 32;

pub struct RunningPod {
    /// The sandbox's desired state, as the planners last wrote it. The channel closes when the sandbox is deleted.
    pub spec: watch::Receiver<SandboxSpec>,
    pub(super) status: watch::Sender<SandboxStatus>,
    pub(super) folder: PathBuf,
    /// The pod's interface, which is `None` before its network is made and after the pod has finished.
    pub(super) interface: watch::Sender<Option<Arc<Interface>>>,
    /// The running processes and their consoles, by the container's name.
    processes: Mutex<Processes>,
    /// The logs, by the container's name.
    logs: Mutex<BTreeMap<String, Arc<Log>>>,
    /// The namespaces that the containers share, and the boot of the host in which they were made.
    pub(super) namespaces: tokio::sync::Mutex<Option<(Uuid, Arc<PodNamespaces>)>>,
    pub(super) runtime_folder: Folder,
}

impl RunningPod {
    pub(super) fn new(spec: watch::Receiver<SandboxSpec>, runtime_folder: Folder) -> Self {
        let folder = runtime_folder.pods().join(spec.borrow().pod.id());
        let (status, interface, processes, logs, namespaces) = Default::default();
        Self { spec, status, folder, interface, processes, logs, namespaces, runtime_folder }
    }

    pub fn interface(&self) -> Option<Arc<Interface>> {
        self.interface.borrow().clone()
    }

    /// Whether a container really runs: its image is bound now or, if the pod has finished, was bound when it last ran.
    pub fn is_bound(&self, container: &str) -> bool {
        let spec = self.spec.borrow();
        spec.bindings.contains_key(container) || (spec.address.is_none() && self.container_folder(container).exists())
    }

    /// Returns a container's process, or `None` if the container is not running.
    pub fn process(&self, container: &str) -> Option<Arc<Process>> {
        self.processes().get(container).map(|(process, _)| process.clone())
    }

    /// Returns a container's console, or `None` if the container is not running.
    pub fn console(&self, container: &str) -> Option<Arc<Console>> {
        self.processes().get(container).map(|(_, console)| console.clone())
    }

    pub fn log(&self, container: &str) -> Arc<Log> {
        let mut logs = self.logs.lock().unwrap_or_else(PoisonError::into_inner);
        logs.entry(container.to_owned()).or_insert_with(|| Arc::new(Log::new(self.container_folder(container)))).clone()
    }

    /// The folder with a container's logs and the files that are generated for it.
    pub(super) fn container_folder(&self, container: &str) -> PathBuf {
        self.folder.join(Folder::OF_CONTAINERS).join(container)
    }

    pub(super) fn processes(&self) -> MutexGuard<'_, Processes> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn report(&self, change: impl FnOnce(&mut SandboxStatus)) {
        self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }

    /// Records an event for the planners to send, unless the same one was recorded recently.
    pub(super) fn announce(&self, event: PodEvent) {
        self.report(|status| {
            if !status.events.contains(&event) {
                status.events.push(event);
                status.events.drain(..status.events.len().saturating_sub(MOST_EVENTS));
            }
        });
    }

    /// Where a volume's data is on this machine.
    pub(super) fn volume_path(&self, spec: &SandboxSpec, volume: &str) -> Result<PathBuf> {
        Ok(match &spec.volumes.get(volume).context("its claim is not bound")?.place {
            Place::Pod => self.own_volume_path(volume),
            Place::Disk { path, .. } => below(self.runtime_folder.disk(&spec.instance), path),
            Place::Remote { folder, path } => below(self.runtime_folder.volume(folder), path),
            Place::Image { id } => self.runtime_folder.images().join(id),
            Place::UnboundImage => {
                bail!("its image is not bound to an archive or a registry's image; see `fauxmetal image bind`")
            }
            Place::Unavailable => bail!("a stub Node has no plugin for this kind of volume"),
        })
    }

    /// Makes a volume's folder, unless it exists, and checks that a hostPath has the type that the pod asks for.
    pub(super) fn set_up_volume(&self, spec: &SandboxSpec, volume: &Volume) -> Result<()> {
        let path = self.volume_path(spec, &volume.name)?;
        ensure!(self.stays_inside(&path), "its path leads out of the volume");
        volume_access::set_up(&spec.pod, volume, &spec.volumes[&volume.name], &path)
    }

    /// The path of a volume that is removed with the pod, such as an emptyDir.
    pub(super) fn own_volume_path(&self, volume: &str) -> PathBuf {
        self.folder.join("volumes").join(volume)
    }

    /// Moves a volume's data from the pod's own folder, where an earlier release of fauxmetal may have stored it, to
    /// the volume's folder. Does nothing if the volume is meant to be removed with the pod, or if its data has already
    /// been moved.
    pub(super) fn migrate_volume(&self, spec: &SandboxSpec, volume: &str) -> Result<()> {
        let old = self.own_volume_path(volume);
        if let Some(new) = self.volume_path(spec, volume).ok().filter(|new| *new != old && old.is_dir()) {
            ensure!(self.stays_inside(&new), "its path leads out of the volume");
            migration::move_into_volume(&old, &new).with_context(|| format!("cannot move {}", old.display()))?;
        }
        Ok(())
    }

    /// Whether a path, with its symlinks resolved, is inside the runtime's folder. A container may have left a symlink
    /// that leads to this machine's other files.
    pub(super) fn stays_inside(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find(|part| part.symlink_metadata().is_ok());
        nearest.and_then(|it| it.canonicalize().ok()).is_some_and(|nearest| self.runtime_folder.contains(&nearest))
    }

    pub(super) fn termination_log(&self, container: &str) -> PathBuf {
        self.container_folder(container).join("termination-log")
    }

    pub(super) fn shared_memory(&self) -> PathBuf {
        self.folder.join("shm")
    }

    /// Returns the namespaces that the containers share. They are made for the first container after each boot of the
    /// host.
    pub(super) async fn namespaces(&self, spec: &SandboxSpec, launcher: &Launcher) -> Result<Arc<PodNamespaces>> {
        let mut known = self.namespaces.lock().await;
        if let Some((_, namespaces)) = known.as_ref().filter(|(boot, _)| *boot == spec.boot) {
            return Ok(namespaces.clone());
        }
        let network = self.interface().context("its pod has no network")?.namespace().clone();
        let namespaces = Arc::new(PodNamespaces::create(&network, self.namespace_settings(spec), launcher).await?);
        *known = Some((spec.boot, namespaces.clone()));
        Ok(namespaces)
    }

    fn namespace_settings(&self, SandboxSpec { pod, allocatable, .. }: &SandboxSpec) -> Settings {
        // An emptyDir in memory can be no larger than the sum of the containers' memory limits.
        let of_containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|it| limits::memory(pod, it));
        let of_pod = of_containers.reduce(|sum, next| Some(sum?.saturating_add(next?))).flatten();
        let most = of_pod.or(allocatable.get(limits::MEMORY).map(limits::bytes)).unwrap_or(SHARED_MEMORY_BYTES);
        let volumes = pod.volumes().filter_map(|volume| {
            let source = volume.empty_dir.as_ref().filter(|it| it.medium.as_deref() == Some("Memory"))?;
            let bytes = source.size_limit.iter().map(limits::bytes).filter(|size| *size > 0).fold(most, u64::min);
            Some(MemoryFolder {
                path: self.own_volume_path(&volume.name),
                bytes,
                mode: volume_access::memory_mode(pod),
            })
        });
        let shared_memory = MemoryFolder { path: self.shared_memory(), bytes: SHARED_MEMORY_BYTES, mode: 0o1777 };
        let sysctls = pod.security_context().into_iter().flat_map(|context| context.sysctls.iter().flatten());
        Settings {
            hostname: name_files::hostname(pod),
            memory_folders: volumes.chain([shared_memory]).collect(),
            sysctls: sysctls.map(|sysctl| (sysctl.name.clone(), sysctl.value.clone())).collect(),
            shares_processes: pod.spec.as_ref().is_some_and(|spec| spec.share_process_namespace == Some(true)),
        }
    }

    /// Returns the file that stands in for a block-mode volume's device. It is a sparse file of the volume's size,
    /// since only root can make a real device.
    pub(super) fn device_file(&self, spec: &SandboxSpec, volume: &str) -> Result<PathBuf> {
        let folder = self.volume_path(spec, volume)?;
        let path = folder.join("device");
        ensure!(self.stays_inside(&path), "the device of {volume} leads out of its volume");
        fs::create_dir_all(folder)?;
        let file = fs::File::options().create(true).append(true).open(&path)?;
        let size = file.metadata()?.len().max(spec.volumes[volume].bytes.unwrap_or_default());
        file.set_len(size).with_context(|| format!("cannot make a device of {size} bytes for {volume}"))?;
        Ok(path)
    }
}

impl DiskUsage for RunningPod {
    fn of_volume(&self, name: &str) -> u64 {
        limits::disk_usage(&self.own_volume_path(name))
    }

    fn of_container(&self, name: &str) -> u64 {
        let layer = self.process(name).map_or(0, |process| layer_usage(&process.root()));
        layer + limits::disk_usage(&self.container_folder(name))
    }
}

/// Resolves `path` as if `root` were `/`, so that `..` cannot lead above `root`.
fn below(root: PathBuf, path: &str) -> PathBuf {
    let mut inside = PathBuf::new();
    for part in Path::new(path).components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => _ = inside.pop(),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    root.iter().chain(&inside).collect()
}
