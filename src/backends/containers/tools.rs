//! Finds the programs of this machine that are needed to run containers.

use std::{
    env,
    path::{self, PathBuf},
};

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    /// Makes the pods' network.
    Ip,
    /// Enforces NetworkPolicies.
    Nft,
    /// Pulls images, and reads archives.
    Skopeo,
}

impl Tool {
    /// The name of the tool's package in Debian and Fedora, and in conda-forge if that has it.
    pub fn package(self) -> &'static str {
        match self {
            Self::Ip => "iproute2",
            Self::Nft => "nftables",
            Self::Skopeo => "skopeo",
        }
    }
}

/// Finds tools. It looks on `PATH`, then in system folders that a user's `PATH` often lacks, then among the packages
/// that fauxmetal has fetched from conda-forge.
#[derive(Clone, Debug)]
pub struct Tools {
    /// Holds a conda environment for each fetched package.
    pub fetched: PathBuf,
}

impl Tools {
    /// The name of the file that marks a package's conda environment as completely downloaded. An environment without
    /// this file is not used.
    pub const WHOLE_MARK: &str = ".whole";

    pub fn prefix(&self, tool: Tool) -> PathBuf {
        self.fetched.join(tool.package())
    }

    pub fn find(&self, tool: Tool) -> Result<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let system = ["/usr/bin", "/usr/sbin", "/sbin"].map(PathBuf::from);
        let fetched = Some(self.prefix(tool)).filter(|prefix| prefix.join(Self::WHOLE_MARK).exists());
        let folders = env::split_paths(&path).chain(system).chain(fetched.map(|prefix| prefix.join("bin")));
        // The path is made absolute, since the tools start in another folder.
        let mut files = folders.filter_map(|folder| path::absolute(folder.join(tool.to_string())).ok());
        let found = files.find_map(|file| which::which(file).ok());
        found.with_context(|| format!("{tool} is missing; install the package {}", tool.package()))
    }
}
