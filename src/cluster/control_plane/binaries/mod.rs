//! Finds the control plane's programs, in a folder that the user names or in a cache that is filled once.
//!
//! A download enters the cache only once it is complete, so an interrupted download is never used.

mod conda;
mod releases;
mod versions;

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use semver::Version;
use tokio::process::Command;

pub use self::versions::{COREDNS_VERSION, OPENSHIFT_OF_VMS};
use self::versions::{ETCD_VERSION, programs};
use crate::{
    backends::containers::{
        remove_tree,
        tools::{Tool, Tools},
    },
    cluster::{
        folder::{lock::FolderLock, paths},
        progress,
    },
    model::openshift::OpenShift,
    system::{child, durable},
};

/// A folder that holds the control plane's programs, such as `etcd` and `kube-apiserver`.
pub struct Binaries(PathBuf);

impl Binaries {
    /// The programs in `bin_dir`, or else in the cache, which is filled if need be.
    pub async fn obtain(bin_dir: Option<&Path>, openshift: OpenShift) -> Result<Self> {
        match bin_dir {
            Some(folder) => Self::given(folder),
            None => {
                let cache = paths::cache()?.join("bin");
                Self::cached(&cache, &openshift.kubernetes()).await.with_context(|| {
                    format!(
                        "cannot fetch the control plane into {} (try again, or name a folder that has it with --bin-dir)",
                        cache.display()
                    )
                })
            }
        }
    }

    /// Returns the version of OpenShift that corresponds to the Kubernetes version of the programs in `bin_dir`. Fails
    /// if there is none, or if `wanted` names another. Without a `bin_dir`, this returns `wanted` or the default
    /// version, since the right programs can then be downloaded.
    pub async fn openshift_of(bin_dir: Option<&Path>, wanted: Option<OpenShift>) -> Result<OpenShift> {
        let Some(folder) = bin_dir else { return Ok(wanted.unwrap_or_default()) };
        let kubernetes = Self::given(folder)?.kubernetes().await?;
        let fitting = OpenShift::all().filter(|it| wanted.is_none_or(|wanted| wanted == *it)).collect_vec();
        OpenShift::on_kubernetes(&kubernetes).filter(|it| fitting.contains(it)).with_context(|| {
            let need = |it: &OpenShift| format!("OpenShift {it} needs 1.{}", it.kubernetes().minor);
            let (folder, needs) = (folder.display(), fitting.iter().map(need).join(", and "));
            format!("{folder} has Kubernetes {kubernetes}, but {needs}; name another folder with --bin-dir, or none")
        })
    }

    async fn kubernetes(&self) -> Result<Version> {
        let program = self.path("kube-apiserver");
        let ask = async {
            let output = Command::from(child::tool(&program)).arg("--version").kill_on_drop(true).output().await?;
            anyhow::Ok(str::from_utf8(&output.stdout)?.trim().trim_start_matches("Kubernetes v").parse()?)
        };
        ask.await.with_context(|| format!("`{} --version` gives no version", program.display()))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.0.join(program)
    }

    fn missing(&self) -> Vec<&'static str> {
        programs().filter(|program| !self.path(program).is_file()).collect()
    }

    fn given(folder: &Path) -> Result<Self> {
        let binaries = Self(folder.to_owned());
        let missing = binaries.missing();
        ensure!(
            missing.is_empty(),
            "{} lacks {}; add what is missing, or name another folder with --bin-dir",
            folder.display(),
            missing.iter().join(", ")
        );
        Ok(binaries)
    }

    async fn cached(cache: &Path, kubernetes: &Version) -> Result<Self> {
        let release = format!("kubernetes-{kubernetes}-etcd-{ETCD_VERSION}-{OS}-{ARCH}");
        let binaries = Self(cache.join(release));
        if binaries.missing().is_empty() {
            return Ok(binaries);
        }
        let notice = "Waiting for another fauxmetal command, which is fetching the control plane";
        let _lock = FolderLock::acquire(cache, notice).await?;
        if binaries.missing().is_empty() {
            return Ok(binaries);
        }

        // A download goes to `.partial`, which is renamed to the release's folder only once it is complete. Both
        // folders are removed first. If `.partial` exists, a killed command left it. If the release's folder exists, it
        // is damaged, since this code runs only when programs are missing.
        for stale in [&cache.join(".partial"), &binaries.0] {
            if stale.exists() {
                fs::remove_dir_all(stale).with_context(|| format!("cannot remove {}", stale.display()))?;
            }
        }
        let partial = tempfile::Builder::new().prefix(".partial").rand_bytes(0).tempdir_in(cache)?;
        fetch(kubernetes, partial.path()).await?;
        durable::rename_folder(partial.path(), &binaries.0)?;
        Ok(binaries)
    }
}

async fn fetch(kubernetes: &Version, into: &Path) -> Result<()> {
    match (mirror(), which::which("micromamba").ok()) {
        (None, Some(micromamba)) => conda::fetch(&micromamba, kubernetes, into).await,
        (mirror, _) => releases::fetch(mirror.as_deref(), kubernetes, into).await,
    }
}

/// Fetches the programs of a VM's image, from the same place as the control plane's.
pub async fn fetch_for_guest(into: &Path) -> Result<()> {
    match (mirror(), which::which("micromamba").ok()) {
        (None, Some(micromamba)) => conda::fetch_for_guest(&micromamba, into).await,
        (mirror, _) => releases::fetch_for_guest(mirror.as_deref(), into).await,
    }
}

/// Returns the path of a tool that containers need. If this machine lacks the tool and conda-forge has it, it is
/// fetched.
pub async fn obtain_tool(tools: &Tools, tool: Tool) -> Result<PathBuf> {
    let micromamba = which::which("micromamba").ok().filter(|_| tool == Tool::Skopeo);
    let Some(micromamba) = micromamba.filter(|_| tools.find(tool).is_err()) else { return tools.find(tool) };
    let _lock =
        FolderLock::acquire(&tools.fetched, "Waiting for another fauxmetal command, which is fetching a tool").await?;
    if tools.find(tool).is_err() {
        let (package, prefix) = (tool.package(), tools.prefix(tool));
        let _step = progress::step(format!("Fetching {package} from conda-forge, once"));
        // A conda environment cannot be moved, so it is created at its final path, and a file marks it as complete.
        remove_tree(&prefix)?;
        conda::create_environment(&micromamba, &[], &[package.to_owned()], &prefix).await?;
        durable::sync_file_system(&prefix)?;
        durable::write(&prefix.join(Tools::WHOLE_MARK), "")?;
    }
    tools.find(tool)
}

fn mirror() -> Option<String> {
    env::var("FAUXMETAL_MIRROR").ok().filter(|url| !url.is_empty())
}
