//! The VMs' guest image, which is built once from the recipe in `libvirt/`.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::{
    control_plane::binaries,
    folder::{lock::FolderLock, paths},
    progress,
};
use crate::{
    api::identity::Digest,
    system::{child, durable},
};

macro_rules! recipe {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../libvirt/", $name)))),*] };
}

const SCRIPT: &str = "build-image";
const RECIPE: [(&str, &str); 9] = recipe!(
    "build-image",
    "guest/agent",
    "guest/boot",
    "guest/containerd.toml",
    "guest/Corefile",
    "guest/initrd-init",
    "guest/inittab",
    "guest/kubelet.yaml",
    "guest/service"
);

/// Returns the cache folder for this release's guest image, which may not be built yet. Existing VMs keep the image
/// that they were made from.
pub fn folder() -> Result<PathBuf> {
    let recipe = RECIPE.iter().map(|(_, content)| content).join("\0");
    let digest = Digest::of(&[&recipe, &binaries::OPENSHIFT_OF_VMS.kubernetes(), &binaries::COREDNS_VERSION]);
    Ok(paths::cache()?.join("images").join(format!("guest-{:08x}", digest.0 as u32)))
}

/// Returns the image's folder, after building the image if the cache lacks it.
pub async fn obtain() -> Result<PathBuf> {
    let folder = folder()?;
    if folder.is_dir() {
        return Ok(folder);
    }
    ensure!(ARCH == "x86_64", "VMs need an x86_64 machine, and this is {ARCH}; use --backend stub");
    ensure!(
        which::which("mmdebstrap").is_ok(),
        "the VM image is built with mmdebstrap; install it (on Debian: `apt install mmdebstrap e2fsprogs`)"
    );
    let images = folder.parent().context("the cache has no folder")?;
    let _lock =
        FolderLock::acquire(images, "Waiting for another fauxmetal command, which is building the image").await?;
    if !folder.is_dir() {
        build(images, &folder).await.context("cannot build the VM image")?;
    }
    Ok(folder)
}

/// Builds the image in a temporary folder, and renames that to `folder` at the end, so that an interrupted build is
/// never mistaken for a complete image.
async fn build(images: &Path, folder: &Path) -> Result<()> {
    // A command that was killed may have left this folder behind.
    let _ = fs::remove_dir_all(images.join(".partial"));
    let work = tempfile::Builder::new().prefix(".partial").rand_bytes(0).tempdir_in(images)?;
    let [recipe, programs, output] = ["recipe", "programs", "output"].map(|name| work.path().join(name));
    for folder in [&recipe.join("guest"), &programs, &output] {
        fs::create_dir_all(folder)?;
    }
    for (name, content) in RECIPE {
        fs::write(recipe.join(name), content)?;
    }
    binaries::fetch_for_guest(&programs).await?;

    let log = work.path().join("log");
    let mut script = Command::from(child::tool("bash"))
        .args([&recipe.join(SCRIPT), &programs, &output])
        .stdout(Stdio::piped())
        .stderr(File::create(&log)?)
        .kill_on_drop(true)
        .spawn()
        .context("cannot run bash")?;
    let mut steps = BufReader::new(script.stdout.take().context("bash has no output")?).lines();
    let mut shown = None;
    while let Some(step) = steps.next_line().await? {
        drop(shown.take());
        shown = Some(progress::step(format!("Building the VM image, once: {step}")));
    }
    let has_succeeded = script.wait().await?.success();
    ensure!(has_succeeded, "its script failed:\n{}", fs::read_to_string(log)?.lines().tail(15).join("\n"));
    Ok(durable::rename_folder(&output, folder)?)
}
