//! What the parts of the runtime share about one pod.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Container, Volume};
use tokio::sync::watch;

use super::{
    environment::expand,
    folder::Folder,
    invocation::{self, Invocation},
    mounts::{self, Arguments, Mount, Overlay},
    network::Interface,
    process::{Launch, Process},
    volumes::Projection,
};
use crate::api::{
    image::{Binding, Source},
    meta::Meta,
    network::{CLUSTER_DOMAIN, DNS_ADDRESS},
    sandbox::{SandboxSpec, SandboxStatus},
};

pub struct RunningPod {
    /// What the planners ask for. It closes when the sandbox is deleted.
    pub spec: watch::Receiver<SandboxSpec>,
    pub(super) status: watch::Sender<SandboxStatus>,
    pub(super) folder: PathBuf,
    /// None before its network is made, and once it has finished.
    pub(super) interface: watch::Sender<Option<Arc<Interface>>>,
    /// By the container's name.
    processes: Mutex<BTreeMap<String, Arc<Process>>>,
    runtime_folder: Folder,
}

impl RunningPod {
    pub(super) fn new(spec: watch::Receiver<SandboxSpec>, runtime_folder: Folder) -> Self {
        let folder = runtime_folder.pods().join(spec.borrow().pod.id());
        let (status, interface, processes) = Default::default();
        Self { spec, status, folder, interface, processes, runtime_folder }
    }

    pub fn interface(&self) -> Option<Arc<Interface>> {
        self.interface.borrow().clone()
    }

    /// Whether a container's image is bound, or was when it last ran.
    pub fn is_bound(&self, container: &str) -> bool {
        let spec = self.spec.borrow();
        spec.bindings.contains_key(container) || (spec.address.is_none() && self.container_folder(container).exists())
    }

    /// None unless the container is running.
    pub fn process(&self, container: &str) -> Option<Arc<Process>> {
        self.processes().get(container).cloned()
    }

    /// Holds its logs, and the files that are generated for it.
    pub fn container_folder(&self, container: &str) -> PathBuf {
        self.folder.join("containers").join(container)
    }

    pub(super) fn processes(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Process>>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn report(&self, change: impl FnOnce(&mut SandboxStatus)) {
        self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }

    /// A hostPath is on a disk of the stub's own. Any other volume is a folder of the pod's.
    pub(super) fn volume_path(&self, volume: &Volume) -> PathBuf {
        let spec = self.spec.borrow();
        match (&volume.host_path, spec.folders.get(&volume.name)) {
            (Some(host), _) => self.runtime_folder.disk(&spec.instance).join(host.path.trim_start_matches('/')),
            (None, Some(folder)) => self.runtime_folder.volume(folder),
            (None, None) => self.folder.join("volumes").join(&volume.name),
        }
    }

    pub(super) fn termination_log(&self, container: &str) -> PathBuf {
        self.container_folder(container).join("termination-log")
    }

    /// Makes the files that a container mounts, and says how to start it.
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
            Source::Program { path } => {
                // Probes and hooks may call it by the name that it stands in for.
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
            Source::Image { id, .. } => {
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
            let below = PathBuf::from(mount.sub_path.clone().or(expanded).unwrap_or_default());
            let source: PathBuf = self.volume_path(volume).iter().chain(&below).collect();
            // A container can have left a link that leads to this machine's files.
            let nearest =
                source.ancestors().find(|part| part.symlink_metadata().is_ok()).and_then(|it| it.canonicalize().ok());
            let is_inside = nearest.is_some_and(|nearest| self.runtime_folder.contains(&nearest));
            ensure!(
                is_inside && !below.iter().any(|part| part == ".."),
                "the mount at {} leads out of its volume",
                mount.mount_path
            );
            let is_file = volume
                .host_path
                .as_ref()
                .and_then(|host| host.type_.as_deref())
                .is_some_and(|it| it.starts_with("File"));
            match source.exists() {
                true => {}
                false if is_file => write_file(&source, "")?,
                false => fs::create_dir_all(&source)?,
            }
            let of_claim = volume.persistent_volume_claim.as_ref().and_then(|claim| claim.read_only);
            let is_read_only = [mount.read_only, of_claim].contains(&Some(true)) || Projection::of(volume).is_some();
            Ok(Mount { source, target: Path::new("/").join(&mount.mount_path), is_read_only })
        });
        mounts.collect()
    }

    /// What a kubelet gives every container.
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

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text))
}
