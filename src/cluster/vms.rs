//! Prepares, shuts down and removes a cluster's VMs, for the commands `up`, `stop` and `down`.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::task::spawn_blocking;
use url::Url;

use super::control_plane::binaries::OPENSHIFT_OF_VMS;
use super::{
    control_plane::pki,
    folder::{lock::FolderLock, paths::VMS_FOLDER, record::ClusterRecord},
    guest_image,
    local::Cluster,
    progress,
};
use crate::model::openshift::OpenShift;
use crate::{
    backends::vms::{
        self, Accelerator, Hypervisor, Settings, VmFolder, archives::Archive, discard_damaged_records, machine,
        recorded_domains,
    },
    model::domain::{Domain, LEAST_MEMORY_MIB},
};

/// Checks a `--libvirt-uri`.
pub fn parse_uri(text: &str) -> Result<String> {
    let uri = Url::parse(text).context("write it like qemu:///session")?;
    ensure!(uri.host_str().is_none_or(str::is_empty), "VMs use files and sockets of this machine, so it names no host");
    Ok(text.to_owned())
}

/// Opens the hypervisor for the emulator of the cluster in `folder`. A cluster that `up` did not create has no folder,
/// and its hypervisor refuses every VM.
pub fn hypervisor(folder: Option<&Path>) -> Result<Hypervisor> {
    let Some(folder) = folder.map(path::absolute).transpose()? else {
        // This temporary folder is created only if a VM is requested. It then holds the VM's record file, whose status
        // says why the request failed.
        let settings = Settings::new("fauxmetal", PathBuf::new());
        let vm_folder = VmFolder { path: env::temp_dir().join(format!("fauxmetal-{}", settings.id)), settings };
        let refuse = || Err(anyhow!("VMs need the certificate authority of a cluster that `fauxmetal up` has created"));
        return Hypervisor::open(vm_folder, refuse, |_| Ok(Vec::new()));
    };
    let vm_folder =
        VmFolder::load(folder.join(VMS_FOLDER))?.context("the cluster has no settings for VMs; run `fauxmetal up`")?;
    let uri = vm_folder.settings.uri.clone();
    let issue = move |domain: &Domain| pki::node_files(&folder, ClusterRecord::load(&folder)?.ports.api, domain);
    Hypervisor::open(vm_folder, move || vms::connect(uri.as_deref()), issue)
}

/// Fails unless VMs can join a cluster of this version. A kubelet may not be newer than its control plane.
pub fn ensure_image_fits(openshift: OpenShift) -> Result<()> {
    ensure!(openshift == OPENSHIFT_OF_VMS, "VMs need OpenShift {OPENSHIFT_OF_VMS}, and this cluster is of {openshift}");
    Ok(())
}

/// Fails unless `count` more VMs can start, with an error that says what to do. Builds the guest image if need be.
pub async fn prepare(vm_folder: &VmFolder, count: u64, memory_mib: u64) -> Result<()> {
    let uri = vm_folder.settings.uri.clone();
    let accelerator = spawn_blocking(move || vms::connect(uri.as_deref())?.accelerator()).await??;
    ensure!(memory_mib >= LEAST_MEMORY_MIB || count == 0, "a VM needs at least --memory {LEAST_MEMORY_MIB}Mi");
    vm_folder.ensure_sockets_fit()?;
    machine::ensure_memory(count, memory_mib)?;
    if accelerator == Accelerator::Tcg {
        progress::note("This machine has no usable KVM, so VMs are emulated (TCG) and take most of a minute to boot");
    }
    guest_image::obtain().await.map(drop)
}

impl Cluster {
    /// Returns the cluster's VMs as their record files describe them, without asking libvirt.
    pub fn vms(&self) -> Result<Vec<Domain>> {
        self.vm_folder()?.map_or(Ok(Vec::new()), |vm_folder| recorded_domains(&vm_folder))
    }

    /// Returns the folder that holds the VMs' files, with the VM settings that are saved in it. If the settings are
    /// missing or damaged and the cluster has no VMs, this returns `None`, and `up` writes new settings.
    pub fn vm_folder(&self) -> Result<Option<VmFolder>> {
        let path = self.folder.join(VMS_FOLDER);
        if VmFolder::record_files(&path)?.is_empty() {
            return Ok(VmFolder::load(path).ok().flatten());
        }
        let found = VmFolder::load(path).and_then(|found| found.context("their settings are missing"));
        found.map(Some).with_context(|| {
            format!("cannot find the VMs of cluster {} (to start afresh: `{}`)", self.name, self.command_line("down"))
        })
    }

    /// Returns the folder of the VMs, with the settings that `up` is about to save. Every cluster has VM settings,
    /// since it may get VMs later.
    pub fn next_vm_folder(&self, uri: Option<&str>) -> Result<VmFolder> {
        let image = guest_image::folder()?;
        let settings = match self.vm_folder()? {
            Some(VmFolder { settings, .. }) => Settings { image, ..settings },
            None => {
                if self.exists() {
                    progress::note("warning: the settings for VMs were lost, and with them any earlier --libvirt-uri");
                }
                Settings { uri: uri.map(str::to_owned), ..Settings::new(self.name.as_str(), image) }
            }
        };
        ensure!(
            uri.is_none() || uri == settings.uri.as_deref(),
            "cluster {} keeps the --libvirt-uri that it was created with; start afresh after `{}`",
            self.name,
            self.command_line("down")
        );
        Ok(VmFolder { path: self.folder.join(VMS_FOLDER), settings })
    }

    /// Puts the container images of an archive into every VM, present and future.
    pub async fn load_images(&self, mut archive: Archive) -> Result<()> {
        self.ensure_exists()?;
        let vm_folder = self.vm_folder()?.with_context(|| format!("run `{}` first", self.command_line("up")))?;
        let _lock = FolderLock::acquire(&vm_folder.path, "Waiting for another `fauxmetal image load`").await?;
        let load = move || {
            archive.keep(&vm_folder)?;
            for domain in recorded_domains(&vm_folder)?.iter().filter(|domain| domain.has_power()) {
                let node = &domain.spec.node;
                let _step = progress::step(format!("Loading into {node}"));
                archive.send(&vm_folder, domain).with_context(|| format!("cannot load it into {node}"))?;
            }
            Ok(())
        };
        spawn_blocking(load).await?
    }

    /// Shuts the VMs down. Stop the emulator first, or it starts them again.
    pub async fn shut_down_vms(&self) -> Result<()> {
        self.with_vms("Shutting the VMs down", Hypervisor::shut_down).await.context("cannot shut the VMs down")
    }

    /// Removes the VMs. The emulator must not be running. Damaged files are no error, since trying again would not
    /// help.
    pub async fn remove_vms(&self) -> Result<()> {
        let discarded = discard_damaged_records(&self.folder.join(VMS_FOLDER))?;
        let has_settings = self.vm_folder().is_ok();
        if discarded > 0 || !has_settings {
            progress::note(&format!(
                "warning: the files of some VMs are damaged, so libvirt may keep those VMs; \
                 `virsh list --all` and `virsh pool-list --all` show them, with names that begin with {}-",
                self.name
            ));
        }
        if !has_settings {
            return Ok(());
        }
        self.with_vms("Removing the VMs", Hypervisor::remove_all).await.context("cannot remove the VMs")
    }

    async fn with_vms(&self, step: &str, work: fn(&Hypervisor) -> Result<()>) -> Result<()> {
        if self.vms()?.is_empty() {
            return Ok(());
        }
        let (_step, hypervisor) = (progress::step(step), hypervisor(Some(&self.folder))?);
        spawn_blocking(move || work(&hypervisor)).await?
    }
}
