//! Tells a docker archive from an OCI one, by the index file that it holds.

use std::{fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::system::child;

/// An archive's format. It is displayed under skopeo's name for it.
#[derive(Clone, Copy, strum::Display)]
pub enum Format {
    #[strum(serialize = "docker-archive")]
    Docker,
    #[strum(serialize = "oci-archive")]
    Oci,
}

/// Each format's index file, in order of preference. `docker save` writes both files. Docker's format is preferred,
/// since the OCI index may list platforms that were not saved.
const INDEXES: [(&str, Format); 2] = [("manifest.json", Format::Docker), ("index.json", Format::Oci)];

impl Format {
    /// Detects an archive's format by listing its files with `tar`, which supports every compression that skopeo does.
    pub async fn of(archive: &Path) -> Result<Self> {
        // The archive is passed as standard input, since `tar` would take a colon in its path for a host's name.
        let mut list = Command::from(child::tool("tar"));
        let listed =
            list.args(["-tf", "/dev/stdin"]).stdin(File::open(archive)?).output().await.context("cannot run tar")?;
        ensure!(listed.status.success(), "it is no tar file, or a damaged one");
        let names = String::from_utf8_lossy(&listed.stdout);
        let has = |index: &str| names.lines().any(|name| name.trim_start_matches("./") == index);
        Ok(INDEXES.iter().find(|(index, _)| has(index)).context("it has no manifest.json and no index.json")?.1)
    }
}
