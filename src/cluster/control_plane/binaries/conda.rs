//! Fetches conda-forge's builds with micromamba.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use semver::Version;
use tokio::process::Command;

use super::versions::{COREDNS, COREDNS_VERSION, ETCD_VERSION, NODE_PROGRAMS, OPENSHIFT_OF_VMS, programs};
use crate::{cluster::progress, system::child};

pub async fn fetch(micromamba: &Path, kubernetes: &Version, into: &Path) -> Result<()> {
    let _step = progress::step(format!("Fetching Kubernetes {kubernetes} and etcd from conda-forge, once"));
    let packages = [
        format!("kubernetes-server=={kubernetes}"),
        format!("kubernetes-client=={kubernetes}"),
        format!("etcd=={ETCD_VERSION}"),
    ];
    install(micromamba, &packages, programs(), into).await
}

pub async fn fetch_for_guest(micromamba: &Path, into: &Path) -> Result<()> {
    let _step = progress::step("Fetching the kubelet, kube-proxy and CoreDNS from conda-forge");
    let packages =
        [format!("kubernetes-node=={}", OPENSHIFT_OF_VMS.kubernetes()), format!("coredns=={COREDNS_VERSION}")];
    install(micromamba, &packages, NODE_PROGRAMS.into_iter().chain([COREDNS]), into).await
}

async fn install(
    micromamba: &Path,
    packages: &[String],
    programs: impl Iterator<Item = &'static str>,
    into: &Path,
) -> Result<()> {
    let prefix = into.join("environment");
    create_environment(micromamba, &["--no-deps"], packages, &prefix).await?;

    // Only the programs are moved out of the conda environment. They need none of its other files, so the environment
    // is then removed.
    for program in programs {
        fs::rename(prefix.join("bin").join(program), into.join(program))
            .with_context(|| format!("conda-forge's packages lack {program}"))?;
    }
    Ok(fs::remove_dir_all(prefix)?)
}

pub async fn create_environment(micromamba: &Path, flags: &[&str], packages: &[String], prefix: &Path) -> Result<()> {
    let output = Command::from(child::tool(micromamba))
        // There is no --quiet, because micromamba would then not say why a download has failed.
        .args(["create", "--yes"])
        .args(flags)
        .args(["--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .env("MAMBA_REGISTER_ENVS", "false")
        .kill_on_drop(true)
        .output()
        .await
        .with_context(|| format!("cannot run {}", micromamba.display()))?;
    ensure!(output.status.success(), "micromamba failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(())
}
