//! The programs of this machine that running containers takes.

use std::{env, os::unix::fs::PermissionsExt, path::PathBuf};

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    /// Makes a container's namespaces and mounts.
    Bwrap,
    /// Makes the pods' network.
    Ip,
    /// Runs a command in a container.
    Nsenter,
    /// Pulls images, and reads archives.
    Skopeo,
}

impl Tool {
    /// Its name in Debian and Fedora, and in conda-forge where that has it.
    pub fn package(self) -> &'static str {
        match self {
            Self::Bwrap => "bubblewrap",
            Self::Ip => "iproute2",
            Self::Nsenter => "util-linux",
            Self::Skopeo => "skopeo",
        }
    }
}

/// Looks on `PATH`, then where a user's `PATH` often does not reach, then among those that were fetched.
#[derive(Clone, Debug)]
pub struct Tools {
    /// Holds a conda environment for each fetched package.
    pub fetched: PathBuf,
}

impl Tools {
    /// A fetched environment counts once it has this file.
    pub const WHOLE_MARK: &str = ".whole";

    pub fn prefix(&self, tool: Tool) -> PathBuf {
        self.fetched.join(tool.package())
    }

    pub fn find(&self, tool: Tool) -> Result<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let system = ["/usr/bin", "/usr/sbin", "/sbin"].map(PathBuf::from);
        let fetched = Some(self.prefix(tool)).filter(|prefix| prefix.join(Self::WHOLE_MARK).exists());
        let folders = env::split_paths(&path).chain(system).chain(fetched.map(|prefix| prefix.join("bin")));
        let is_program =
            |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        let found = folders.map(|folder| folder.join(tool.to_string())).find(is_program);
        found.with_context(|| format!("{tool} is missing; install the package {}", tool.package()))
    }
}
