//! Gets an image's layers and configuration from a registry or an archive, with skopeo.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{process::Command, task::spawn_blocking};

use super::{
    archive::Format,
    layers::{self, MOST_BYTES},
};
use crate::{
    backends::containers::{
        ownership::Owners,
        tools::{Tool, Tools},
    },
    cluster::{
        connection::{deadline::Deadlines, stall::unless_stalled},
        control_plane::binaries,
        progress,
    },
    model::image::{ImageConfig, ImageName, ImageSource},
    system::{child, durable},
};

/// The suffix of an unpacked image's ID, which is the version of the unpacked format. An image in an older format has a
/// different ID, so binding it again unpacks it into a new folder, and running containers keep the old folder.
const ID_SUFFIX: &str = "-v2";

#[derive(Deserialize)]
struct Manifest {
    config: Blob,
    layers: Vec<Blob>,
}

#[derive(Deserialize)]
struct Blob {
    /// The blob's digest, which skopeo has checked against its content.
    digest: String,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    config: ImageConfig,
}

impl Blob {
    fn name(&self) -> &str {
        self.digest.rsplit([':', '/']).next().unwrap_or_default()
    }
}

/// Unpacks the image's root filesystem into a folder below `images`. Beside that folder it writes the [`Owners`] file,
/// which lists the user and group that own the image's files. The caller must hold the lock on `images`.
pub async fn unpack(tools: &Tools, image: &ImageName, archive: Option<&Path>, images: &Path) -> Result<ImageSource> {
    let skopeo =
        Skopeo { program: binaries::obtain_tool(tools, Tool::Skopeo).await?, work: tempfile::tempdir_in(images)? };
    let _step = progress::step(format!("{} {image}", if archive.is_some() { "Unpacking" } else { "Pulling" }));
    match archive {
        Some(archive) => skopeo.read_archive(archive).await?,
        None => {
            skopeo.copy(&format!("docker://{}", image.for_pulling()), Stdio::null(), !image.is_on_loopback()).await?
        }
    }
    let manifest: Manifest = skopeo.read("manifest.json")?;
    let Configuration { config } = skopeo.read(manifest.config.name())?;

    let id = format!("{}{ID_SUFFIX}", manifest.config.name());
    if !images.join(&id).exists() {
        let layers: Vec<_> = manifest.layers.iter().map(|layer| skopeo.blobs().join(layer.name())).collect();
        let root = skopeo.work.path().join("root");
        let (owners, root) = spawn_blocking(move || (layers::unpack(&layers, &root, MOST_BYTES), root)).await?;
        // The `Owners` file is written before the folder gets its final name, so that a crash cannot leave an unpacked
        // image without that file.
        durable::write(&Owners::file(images, &id), serde_json::to_vec(&owners?)?)?;
        durable::rename_folder(&root, &images.join(&id))?;
    }
    Ok(ImageSource::Image { path: archive.map(Path::to_owned), id, config })
}

struct Skopeo {
    program: PathBuf,
    work: tempfile::TempDir,
}

impl Skopeo {
    /// Reads a docker or OCI archive with skopeo. The archive is passed as standard input, since skopeo would take a
    /// colon in its path for the start of a tag.
    async fn read_archive(&self, archive: &Path) -> Result<()> {
        let unusable = || format!("{} is neither a program nor an archive of one image", archive.display());
        let format = Format::of(archive).await.with_context(unusable)?;
        self.copy(&format!("{format}:/dev/stdin"), File::open(archive)?.into(), true).await.with_context(unusable)
    }

    async fn copy(&self, source: &str, input: Stdio, verifies_tls: bool) -> Result<()> {
        let mut command = Command::from(child::tool(&self.program));
        // `--insecure-policy` is passed because most machines have no policy file for image signatures, and skopeo
        // would otherwise refuse to work.
        command.args(["--insecure-policy", "--tmpdir"]).arg(self.work.path());
        command.args(["copy", "--quiet", "--dest-decompress"]);
        command.arg(format!("--src-tls-verify={verifies_tls}")).args([source, "dir:blobs"]);
        let child = command.current_dir(&self.work).stdin(input).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // An error is ignored: setting the limit on file size fails only if the limit is lower already.
            let _ =
                prlimit(Some(pid), Resource::Fsize, Rlimit { current: Some(MOST_BYTES), maximum: Some(MOST_BYTES) });
        }
        let output = unless_stalled(self.work.path(), Deadlines::from_env()?.download, child.wait_with_output()).await;
        let output = output.with_context(|| format!("gave up on {source}"))??;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    fn blobs(&self) -> PathBuf {
        self.work.path().join("blobs")
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(&fs::read(self.blobs().join(name))?)
            .with_context(|| format!("cannot read the image's {name}"))
    }
}
