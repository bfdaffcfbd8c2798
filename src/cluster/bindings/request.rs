//! A user's request to bind an image to a program, an archive or a registry's image. The request is checked before
//! anything is started or changed.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{Access, access};

use crate::{
    backends::containers,
    model::image::{ImageName, check_reference},
};

/// The first bytes of the files that the kernel can run: ELF programs and scripts.
const PROGRAM_MAGIC: [&[u8]; 2] = [b"\x7fELF", b"#!"];

#[derive(Clone, Debug)]
pub struct BindRequest {
    pub image: ImageName,
    pub(super) origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Origin {
    Program(PathBuf),
    Archive(PathBuf),
    Registry,
}

impl BindRequest {
    /// Creates a request after checking the name, and what kind of file `path` is. It also fails if this machine cannot
    /// run containers.
    pub fn new(image: ImageName, path: Option<&Path>) -> Result<Self> {
        check_reference(&image.to_string())
            .map_err(|message| anyhow!("cannot bind {image}, since a kubelet refuses that name: {message}"))?;
        let origin = path.map_or(Ok(Origin::Registry), |path| {
            Origin::of(path).with_context(|| format!("cannot bind {image} to {}", path.display()))
        })?;
        containers::ensure_permitted()?;
        Ok(Self { image, origin })
    }

    /// Parses `IMAGE[=PATH]`.
    pub fn parse(text: &str) -> Result<Self> {
        let (image, path) = text.split_once('=').map_or((text, None), |(image, path)| (image, Some(Path::new(path))));
        Self::new(image.parse()?, path)
    }
}

impl Origin {
    fn of(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        ensure!(path.is_file(), "it is not a file; name a program, or an archive from `docker save` or `podman save`");
        let mut start = Vec::new();
        File::open(&path)?.take(256).read_to_end(&mut start)?;
        if !PROGRAM_MAGIC.iter().any(|magic| start.starts_with(magic)) {
            return Ok(Self::Archive(path));
        }
        let has_crlf = start.starts_with(b"#!")
            && start.split(|byte| *byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r"));
        ensure!(!has_crlf, "its first line ends in CRLF, which Linux takes for a part of the interpreter's name");
        access(&path, Access::EXEC_OK).context("it may not be run; use `chmod +x`")?;
        Ok(Self::Program(path))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn a_file_is_a_program_by_its_content_and_must_then_be_able_to_run() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().canonicalize().unwrap().join("file");
        let origin = |content: &str, mode| {
            fs::write(&file, content).unwrap();
            fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
            Origin::of(&file).map_err(|error| error.to_string())
        };
        assert_eq!(origin("#!/bin/sh\n", 0o755), Ok(Origin::Program(file.clone())));
        assert_eq!(origin("manifest.json", 0o755), Ok(Origin::Archive(file.clone())));
        assert!(origin("#!/bin/sh\n", 0o644).unwrap_err().contains("chmod +x"));
        assert!(origin("#!/bin/sh\r\n", 0o755).unwrap_err().contains("CRLF"));
        assert!(Origin::of(folder.path()).unwrap_err().to_string().contains("not a file"));
    }
}
