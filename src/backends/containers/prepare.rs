//! Works out everything that a container is started with, and writes the files that a kubelet generates for it.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Container, Volume};

use super::{
    environment::expand,
    invocation::{self, Invocation},
    isolation::{
        filesystem::{Filesystem, Mount},
        machine_root,
        pod_namespaces::PodNamespaces,
        privileges::Privileges,
        spawn::FirstProcess,
        system_calls::Filter,
        write_rules::WriteRules,
    },
    limits, name_files,
    ownership::{Access, Owners, User},
    pod::RunningPod,
    process::Profile,
    volume_access,
    volumes::Projection,
};
use crate::model::{
    image::{Binding, ImageSource},
    pod::PodExt,
    quantity,
    sandbox::SandboxSpec,
};

/// The period of a cgroup's CPU quota, in microseconds.
const CPU_PERIOD: i128 = 100_000;

/// One container of a sandbox, about to be started.
pub struct Preparation<'a> {
    pub pod: &'a RunningPod,
    pub spec: &'a SandboxSpec,
    pub container: &'a Container,
    pub binding: &'a Binding,
    pub invocation: Invocation,
}

/// A file or folder of this machine that is mounted into the container.
struct Attachment {
    source: PathBuf,
    sub_path: PathBuf,
    target: PathBuf,
    permission: Permission,
    /// The files in this mount that the container's user may not read.
    unreadable: Vec<PathBuf>,
}

/// Who may write to a mount.
#[derive(Clone, Copy, PartialEq)]
enum Permission {
    Nobody,
    OnlyRoot,
    TheUser,
}

impl Attachment {
    fn whole(source: PathBuf, target: impl AsRef<Path>, permission: Permission) -> Self {
        Self {
            source,
            sub_path: PathBuf::new(),
            target: Path::new("/").join(target),
            permission,
            unreadable: Vec::new(),
        }
    }
}

impl Preparation<'_> {
    pub fn finish(self, namespaces: Arc<PodNamespaces>) -> Result<(Profile, Filesystem)> {
        let mut attachments = self.volumes()?;
        let mut access = self.access()?;
        for generated in self.generated_files(&access)? {
            if !attachments.iter().any(|own| own.target == generated.target) {
                attachments.push(generated);
            }
        }
        let mut files = self.root(&mut attachments)?;
        files.add_kernel_files(&self.write_limits()?, &self.pod.shared_memory())?;
        // Sorting by path puts each mount before the mounts that are nested in it.
        attachments.sort_by(|a, b| a.target.cmp(&b.target));
        for Attachment { source, sub_path, target, .. } in &attachments {
            files.add_mount(&Mount { source, sub_path, target })?;
        }
        files.add_folder(&self.working_folder())?;

        let with = |permission| attachments.iter().filter(move |it| it.permission == permission).map(|it| &it.target);
        let context = self.container.security_context.as_ref();
        // This machine's private files are hidden even from a container that runs as root.
        if self.image_id().is_none() {
            machine_root::private_paths().iter().try_for_each(|path| files.add_mask(path))?;
        }
        let mut write_rules = None;
        if self.user().uid != 0 {
            access.unreadable.retain(|path| !attachments.iter().any(|it| path.starts_with(&it.target)));
            let in_volumes = attachments.iter().flat_map(|it| &it.unreadable);
            access.unreadable.iter().chain(in_volumes).try_for_each(|path| files.add_mask(path))?;
            access.writable.extend(with(Permission::TheUser).cloned());
            // `/` needs protection from this user's writes only if the container has an image. Without an image,
            // `Self::root` already creates the root filesystem's folders with mode 0555 for a non-root user.
            let is_protected = self.image_id().is_some() && !access.writable.iter().any(|it| it == Path::new("/"));
            let protected = with(Permission::OnlyRoot).cloned().chain(is_protected.then(|| "/".into()));
            write_rules = Some(WriteRules::new(&access.writable, &Vec::from_iter(protected))?);
        }
        with(Permission::Nobody).try_for_each(|target| files.add_read_only(target, false))?;
        if context.is_some_and(|context| context.read_only_root_filesystem == Some(true)) {
            files.add_read_only("/".as_ref(), false)?;
        }
        let profile = Profile {
            network: self.pod.interface().context("its pod has no network")?.namespace().clone(),
            neighbour: self.target()?.or_else(|| namespaces.pause()),
            pod: namespaces,
            privileges: Privileges::of(self.user(), context),
            filter: Filter::new(self.has_seccomp_profile(), &self.user().groups),
            write_rules,
            invocation: self.invocation,
        };
        Ok((profile, files))
    }

    /// For an ephemeral container with a `targetContainerName`, finds the first process of that target container.
    fn target(&self) -> Result<Option<Arc<FirstProcess>>> {
        let own = self.spec.processes.values().find(|process| process.container == self.container.name);
        let Some(name) = own.and_then(|own| own.target.as_ref()) else { return Ok(None) };
        Ok(Some(self.pod.process(name).with_context(|| format!("its target {name} has no process"))?.first.clone()))
    }

    fn user(&self) -> &User {
        &self.invocation.account.user
    }

    fn image_id(&self) -> Option<&str> {
        if let ImageSource::Image { id, .. } = &self.binding.source { Some(id) } else { None }
    }

    fn working_folder(&self) -> PathBuf {
        let folder = Path::new(&self.invocation.working_folder);
        if self.image_id().is_some() { folder.to_owned() } else { machine_root::resolve(folder) }
    }

    fn has_seccomp_profile(&self) -> bool {
        let own = self.container.security_context.as_ref();
        let shared = || self.spec.pod.security_context()?.seccomp_profile.as_ref();
        let profile = own.and_then(|own| own.seccomp_profile.as_ref()).or_else(shared);
        profile.is_some_and(|it| it.type_ != "Unconfined") && own.is_none_or(|own| own.privileged != Some(true))
    }

    /// Returns which paths of the root filesystem the container's user may write, and which it may not read. The result
    /// is meaningful only if that user is not root.
    fn access(&self) -> Result<Access> {
        Ok(match self.image_id() {
            Some(id) => {
                ensure!(self.pod.runtime_folder.images().join(id).is_dir(), "its image is gone; bind it again");
                Owners::load(&self.pod.runtime_folder, id)?.access(self.user())
            }
            None => Access { writable: vec!["/tmp".into()], unreadable: Vec::new() },
        })
    }

    /// Builds the base of the container's filesystem: from the image's files, or from this machine's files if the
    /// container runs a program of this machine.
    fn root(&self, attachments: &mut Vec<Attachment>) -> Result<Filesystem> {
        let (scratch, size) = (self.pod.folder.join("overlay"), limits::layer_bytes(self.container));
        fs::create_dir_all(&scratch)?;
        let program = match &self.binding.source {
            ImageSource::Program { path } => path,
            ImageSource::Image { id, .. } => {
                let image = self.pod.runtime_folder.images().join(id);
                return Ok(Filesystem::new(&scratch, Some(&image), size, 0o755)?);
            }
        };
        // The program is also mounted at the path in the container's command, since probes and hooks may call it by
        // that name.
        let named = self.container.command.iter().flatten().next().map(PathBuf::from);
        let named = named.filter(|name| name.is_absolute() && !machine_root::is_shared(name));
        let targets = named.into_iter().chain([invocation::program_inside(program).into()]);
        attachments.extend(targets.map(|target| Attachment::whole(program.clone(), target, Permission::Nobody)));
        attachments.iter_mut().for_each(|it| it.target = machine_root::resolve(&it.target));

        let new_folder = Some(self.working_folder()).filter(|it| machine_root::is_shared(it) && !it.exists());
        let mount_points = attachments.iter().map(|it| it.target.clone()).chain(new_folder);
        let mut files = Filesystem::new(&scratch, None, size, if self.user().uid == 0 { 0o755 } else { 0o555 })?;
        machine_root::add(&mut files, &Vec::from_iter(mount_points))?;
        Ok(files)
    }

    fn volumes(&self) -> Result<Vec<Attachment>> {
        let declared =
            |name: &str| self.spec.pod.volumes().find(|it| it.name == name).context("a volume is not declared");
        let mounts = self.container.volume_mounts.iter().flatten().map(|mount| {
            let (volume, source) = (declared(&mount.name)?, self.pod.volume_path(self.spec, &mount.name)?);
            let expanded = mount.sub_path_expr.as_ref().map(|path| expand(path, &self.invocation.environment));
            let sub_path = PathBuf::from(mount.sub_path.clone().or(expanded).unwrap_or_default());
            ensure!(
                self.pod.stays_inside(&source.join(&sub_path)) && !sub_path.iter().any(|part| part == ".."),
                "the mount at {} leads out of its volume",
                mount.mount_path
            );
            let mounted = volume_access::Mounted {
                pod: &self.spec.pod,
                backing: &self.spec.volumes[&mount.name],
                user: self.user(),
            };
            let permission = match mounted.is_writable(&source) {
                _ if mount.read_only == Some(true) || is_read_only(volume) => Permission::Nobody,
                true => Permission::TheUser,
                false => Permission::OnlyRoot,
            };
            let target = Path::new("/").join(&mount.mount_path);
            let unreadable = Projection::of(volume).map(|it| mounted.unreadable(&it, &source)).unwrap_or_default();
            let unreadable = unreadable.iter().filter_map(|file| file.strip_prefix(&sub_path).ok());
            let unreadable = unreadable.map(|file| target.iter().chain(file).collect()).collect();
            Ok(Attachment { source, sub_path, target, permission, unreadable })
        });
        let devices = self.container.volume_devices.iter().flatten().map(|device| {
            let permission =
                if is_read_only(declared(&device.name)?) { Permission::Nobody } else { Permission::TheUser };
            Ok(Attachment::whole(self.pod.device_file(self.spec, &device.name)?, &device.device_path, permission))
        });
        mounts.chain(devices).collect()
    }

    /// Writes the files that a kubelet and CRI-O give a container, such as /etc/hosts.
    fn generated_files(&self, access: &Access) -> io::Result<Vec<Attachment>> {
        let (pod, account, name) = (&self.spec.pod, &self.invocation.account, &self.container.name);
        // CRI-O does not replace /etc/passwd or /etc/group if the container's user may write that file, since the
        // container can then add its own entry.
        let is_closed = |file: &str| !access.writable.iter().any(|open| open == Path::new(file));
        let etc = [
            ("hosts", Some(name_files::hosts(pod))),
            ("hostname", Some(name_files::hostname(pod) + "\n")),
            ("resolv.conf", Some(name_files::resolv_conf(pod))),
            ("passwd", account.passwd.clone().filter(|_| is_closed("/etc/passwd"))),
            ("group", account.group.clone().filter(|_| is_closed("/etc/group"))),
        ];
        let etc = etc.into_iter().filter_map(|(file, text)| Some((file, text?))).map(|(file, text)| {
            let source = write_file(self.pod.container_folder(name).join(file), &text, 0o644)?;
            Ok(Attachment::whole(source, Path::new("etc").join(file), Permission::OnlyRoot))
        });
        let message = self.container.termination_message_path.iter().map(|target| {
            Ok(Attachment::whole(write_file(self.pod.termination_log(name), "", 0o666)?, target, Permission::TheUser))
        });
        etc.chain(message).collect()
    }

    /// Writes the container's limits as cgroup v2 shows them, for programs that size themselves by those files. Returns
    /// their folder.
    fn write_limits(&self) -> io::Result<PathBuf> {
        let folder = self.pod.container_folder(&self.container.name).join("cgroup");
        let cpu =
            limits::limit(self.container.resources.as_ref(), "cpu").and_then(|it| quantity::parse_millis(&it.0).ok());
        let quota = cpu.map_or("max".to_owned(), |millis| (millis.saturating_mul(CPU_PERIOD) / 1000).to_string());
        let memory = limits::memory(&self.spec.pod, self.container).map_or("max".to_owned(), |it| it.to_string());
        write_file(folder.join("cpu.max"), &format!("{quota} {CPU_PERIOD}\n"), 0o644)?;
        write_file(folder.join("memory.max"), &format!("{memory}\n"), 0o644)?;
        Ok(folder)
    }
}

fn is_read_only(volume: &Volume) -> bool {
    let asked = [
        volume.persistent_volume_claim.as_ref().and_then(|it| it.read_only),
        volume.nfs.as_ref().and_then(|it| it.read_only),
        volume.iscsi.as_ref().and_then(|it| it.read_only),
        volume.fc.as_ref().and_then(|it| it.read_only),
    ];
    asked.contains(&Some(true)) || volume.image.is_some() || Projection::of(volume).is_some()
}

fn write_file(path: PathBuf, text: &str, mode: u32) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(&path, text)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
    Ok(path)
}
