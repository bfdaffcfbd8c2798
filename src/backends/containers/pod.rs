//! The state of one pod that its worker, its supervisors and the rest of the runtime share.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Container, Volume};
use tokio::sync::watch;

use super::{
    console::Console,
    environment::expand,
    folder::Folder,
    invocation::{self, Invocation},
    logs::Log,
    migration,
    mounts::{self, Arguments, Mount, Overlay},
    network::Interface,
    process::{Launch, Process},
    volumes::Projection,
};
use crate::{
    api::meta::Meta,
    model::{
        backing::Place,
        image::{Binding, ImageSource},
        network::{CLUSTER_DOMAIN, DNS_ADDRESS},
        sandbox::{SandboxSpec, SandboxStatus},
    },
};

type Processes = BTreeMap<String, (Arc<Process>, Arc<Console>)>;

pub struct RunningPod {
    /// What the planners ask for. The channel closes when the sandbox is deleted.
    pub spec: watch::Receiver<SandboxSpec>,
    pub(super) status: watch::Sender<SandboxStatus>,
    pub(super) folder: PathBuf,
    /// The pod's interface, which is `None` before its network is made and after the pod has finished.
    pub(super) interface: watch::Sender<Option<Arc<Interface>>>,
    /// The running processes and their consoles, by the container's name.
    processes: Mutex<Processes>,
    /// The logs, by the container's name.
    logs: Mutex<BTreeMap<String, Arc<Log>>>,
    runtime_folder: Folder,
}

impl RunningPod {
    pub(super) fn new(spec: watch::Receiver<SandboxSpec>, runtime_folder: Folder) -> Self {
        let folder = runtime_folder.pods().join(spec.borrow().pod.id());
        let (status, interface, processes, logs) = Default::default();
        Self { spec, status, folder, interface, processes, logs, runtime_folder }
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
    fn container_folder(&self, container: &str) -> PathBuf {
        self.folder.join("containers").join(container)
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

    /// Where a volume's data is on this machine.
    pub(super) fn volume_path(&self, spec: &SandboxSpec, volume: &str) -> Result<PathBuf> {
        Ok(match &spec.volumes.get(volume).context("its claim is not bound")?.place {
            Place::Pod => self.own_volume_path(volume),
            Place::Disk { path, .. } => below(self.runtime_folder.disk(&spec.instance), path),
            Place::Remote { folder, path } => below(self.runtime_folder.volume(folder), path),
            Place::Unavailable => bail!("a stub Node has no plugin for this kind of volume"),
        })
    }

    /// The path of a volume that is removed with the pod, such as an emptyDir.
    pub(super) fn own_volume_path(&self, volume: &str) -> PathBuf {
        self.folder.join("volumes").join(volume)
    }

    /// Moves a volume's data from the pod's own folder to the volume's folder, if the data should outlast the pod and
    /// has not been moved yet.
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
    fn stays_inside(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find(|part| part.symlink_metadata().is_ok());
        nearest.and_then(|it| it.canonicalize().ok()).is_some_and(|nearest| self.runtime_folder.contains(&nearest))
    }

    pub(super) fn termination_log(&self, container: &str) -> PathBuf {
        self.container_folder(container).join("termination-log")
    }

    /// Creates the files that a container mounts, and returns everything that is needed to start the container.
    pub(super) fn prepare(
        &self,
        spec: &SandboxSpec,
        container: &Container,
        binding: &Binding,
        invocation: Invocation,
    ) -> Result<Launch> {
        let mut mounts = self.volume_mounts(spec, container, &invocation)?;
        mounts.extend(self.generated_files(spec, container)?);
        let (mut filesystem, mut overlay) = (Arguments::default(), None);
        let mut new_folder = Some(PathBuf::from(&invocation.working_folder));
        match &binding.source {
            ImageSource::Program { path } => {
                // The program is also mounted at the path in the container's command, since probes and hooks may call
                // it by that name.
                let named = container.command.iter().flatten().next().map(PathBuf::from);
                let named = named.filter(|name| name.is_absolute() && !mounts::is_shared(name));
                let targets = named.into_iter().chain([invocation::program_inside(path).into()]);
                mounts.extend(targets.map(|target| Mount { source: path.clone(), target, is_read_only: true }));
                mounts.iter_mut().for_each(|mount| mount.target = mounts::resolve_shared(&mount.target));
                new_folder = new_folder
                    .filter(|it| !(mounts::is_shared(it) && it.exists()))
                    .map(|it| mounts::resolve_shared(&it));
                let places = mounts
                    .iter()
                    .map(|mount| mount.target.clone())
                    .chain(new_folder.clone().filter(|it| mounts::is_shared(it)));
                filesystem.add_machine_root(&Vec::from_iter(places))?;
            }
            ImageSource::Image { id, .. } => {
                let (image, scratch) = (self.runtime_folder.images().join(id), self.folder.join("overlay"));
                fs::create_dir_all(&scratch)?;
                for mount in &mut mounts {
                    mount.target =
                        mounts::resolve_in(&image, &mount.target).context("its image is gone; bind it again")?;
                }
                filesystem.add("--bind", [&overlay.insert(Overlay::new(&image, &scratch)?).root(), &"/"]);
            }
        }
        if let Some(folder) = new_folder {
            filesystem.add("--dir", [&folder]);
        }
        filesystem.add_mounts(mounts);
        if container.security_context.as_ref().is_some_and(|context| context.read_only_root_filesystem == Some(true)) {
            filesystem.add("--remount-ro", [&"/"]);
        }
        let namespace = self.interface().context("its pod has no network")?.namespace().clone();
        Ok(Launch { invocation, hostname: invocation::hostname(&spec.pod).to_owned(), filesystem, overlay, namespace })
    }

    fn volume_mounts(&self, spec: &SandboxSpec, container: &Container, invocation: &Invocation) -> Result<Vec<Mount>> {
        let volumes = spec.pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let mounts = container.volume_mounts.iter().flatten().map(|mount| {
            let volume =
                volumes.clone().find(|volume| volume.name == mount.name).context("a volume is not declared")?;
            let expanded = mount.sub_path_expr.as_ref().map(|path| expand(path, &invocation.environment));
            let sub_path = PathBuf::from(mount.sub_path.clone().or(expanded).unwrap_or_default());
            let source: PathBuf = self.volume_path(spec, &volume.name)?.iter().chain(&sub_path).collect();
            ensure!(
                self.stays_inside(&source) && !sub_path.iter().any(|part| part == ".."),
                "the mount at {} leads out of its volume",
                mount.mount_path
            );
            let is_file = matches!(spec.volumes[&volume.name].place, Place::Disk { is_file: true, .. });
            match source.exists() {
                true => {}
                false if is_file => write_file(&source, "")?,
                false => fs::create_dir_all(&source)?,
            }
            let is_read_only = mount.read_only == Some(true) || is_read_only(volume);
            Ok(Mount { source, target: Path::new("/").join(&mount.mount_path), is_read_only })
        });
        let devices = container.volume_devices.iter().flatten().map(|device| {
            let is_read_only = volumes.clone().any(|volume| volume.name == device.name && is_read_only(volume));
            let target = Path::new("/").join(&device.device_path);
            Ok(Mount { source: self.device_file(spec, &device.name)?, target, is_read_only })
        });
        mounts.chain(devices).collect()
    }

    /// Returns the file that stands in for a block-mode volume's device. It is a sparse file of the volume's size,
    /// since only root can make a real device.
    fn device_file(&self, spec: &SandboxSpec, volume: &str) -> Result<PathBuf> {
        let folder = self.volume_path(spec, volume)?;
        let path = folder.join("device");
        ensure!(self.stays_inside(&path), "the device of {volume} leads out of its volume");
        fs::create_dir_all(folder)?;
        let file = fs::File::options().create(true).append(true).open(&path)?;
        let size = file.metadata()?.len().max(spec.volumes[volume].bytes.unwrap_or_default());
        file.set_len(size).with_context(|| format!("cannot make a device of {size} bytes for {volume}"))?;
        Ok(path)
    }

    /// Writes the files that a kubelet gives every container, such as /etc/hosts, and returns their mounts.
    fn generated_files(&self, spec: &SandboxSpec, container: &Container) -> io::Result<Vec<Mount>> {
        let (hostname, namespace) = (invocation::hostname(&spec.pod), spec.pod.key().namespace);
        let aliases = spec.pod.spec.iter().flat_map(|spec| spec.host_aliases.iter().flatten());
        let aliases =
            aliases.map(|alias| format!("{} {}\n", alias.ip, alias.hostnames.clone().unwrap_or_default().join(" ")));
        let own = spec.address.iter().map(|address| format!("{address} {hostname}\n"));
        let search = format!("{namespace}.svc.{CLUSTER_DOMAIN} svc.{CLUSTER_DOMAIN} {CLUSTER_DOMAIN}");
        let etc = [
            ("hosts", ["127.0.0.1 localhost\n".to_owned()].into_iter().chain(own).chain(aliases).collect()),
            ("hostname", format!("{hostname}\n")),
            ("resolv.conf", format!("search {search}\nnameserver {DNS_ADDRESS}\noptions ndots:5\n")),
        ];
        let etc = etc.map(|(name, text)| {
            (self.container_folder(&container.name).join(name), Path::new("/etc").join(name), text)
        });
        let message = container.termination_message_path.as_ref();
        let message =
            message.map(|path| (self.termination_log(&container.name), Path::new("/").join(path), String::new()));
        let files = etc.into_iter().chain(message);
        files
            .map(|(source, target, text)| {
                write_file(&source, &text).map(|()| Mount { source, target, is_read_only: false })
            })
            .collect()
    }
}

fn is_read_only(volume: &Volume) -> bool {
    let asked = [
        volume.persistent_volume_claim.as_ref().and_then(|it| it.read_only),
        volume.nfs.as_ref().and_then(|it| it.read_only),
        volume.iscsi.as_ref().and_then(|it| it.read_only),
        volume.fc.as_ref().and_then(|it| it.read_only),
    ];
    asked.contains(&Some(true)) || Projection::of(volume).is_some()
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

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text))
}
