//! Exports a snapshot as one file, and starts another cluster from such a file.
//!
//! The file is a gzipped tar archive. It has the manifest (a JSON description of the snapshot) first, and then the
//! snapshot's contents, the bound images, and the cluster's private keys and certificates. The new cluster takes those
//! keys over, since the tokens and certificates in its Secrets are signed with them.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{self, Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tar::EntryType;

use super::{
    difference::Baseline,
    identity::Identity,
    name::SnapshotName,
    objects::{Objects, ObjectsWriter},
    registry::{BINDINGS, EVENT_LIFE},
    relocate::Relocation,
    shelf::{DATA_FOLDER, Manifest},
};
use crate::{
    api::meta::whole_seconds,
    backends::containers::{Folder, ownership::Owners, remove_tree},
    cluster::{
        bindings::BindRequest,
        control_plane::{pki, ports::Ports},
        folder::record::ClusterRecord,
        local::Cluster,
        objects::ipmi_ports::IpmiPorts,
    },
    model::image::{Binding, Bindings, ImageName, ImageSource},
    system::{durable, etcd::KeyValue},
};

const MANIFEST: &str = "fauxmetal-snapshot.json";
const CONTENTS: &str = "contents";
const IMAGES: &str = "images";
const KEYS: &str = "pki";
/// The subfolder of the new cluster's folder into which the archive is unpacked.
const UNPACKED: &str = "unpacked";
const MOST_MANIFEST_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const FOREIGN: &str = "it is not a file from `fauxmetal snapshot save --output`";

/// A file that has been read to its end, and found to be a whole snapshot.
pub struct Archive {
    path: PathBuf,
    manifest: Manifest,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let manifest = inspect(path).with_context(|| refusal(path))?;
        Ok(Self { path: path.to_owned(), manifest })
    }

    pub fn name(&self) -> &SnapshotName {
        &self.manifest.name
    }

    /// The version, size, ports and flags of the cluster that was saved.
    pub fn record(&self) -> &ClusterRecord {
        &self.manifest.cluster
    }

    pub fn binds(&self, image: &ImageName) -> bool {
        self.manifest.bindings.iter().any(|binding| binding.image.is_same_as(image))
    }

    /// Fails if an image is bound to a program that this machine lacks, unless `rebound` binds it to something else.
    pub fn ensure_programs_exist(&self, rebound: &[BindRequest]) -> Result<()> {
        for Binding { image, source, .. } in &self.manifest.bindings {
            if let ImageSource::Program { path } = source
                && !path.is_file()
                && !rebound.iter().any(|request| request.image.is_same_as(image))
            {
                let (refusal, path) = (refusal(&self.path), path.display());
                bail!("{refusal}: it binds {image} to {path}, which is missing here; add --image {image}=PATH");
            }
        }
        Ok(())
    }
}

fn refusal(path: &Path) -> String {
    format!("cannot start from {}", path.display())
}

fn reader(path: &Path) -> Result<tar::Archive<GzDecoder<BufReader<File>>>> {
    let mut file = BufReader::new(File::open(path)?);
    ensure!(file.fill_buf()?.starts_with(GZIP_MAGIC), FOREIGN);
    Ok(tar::Archive::new(GzDecoder::new(file)))
}

/// Reads the whole file without unpacking it, and returns its manifest, the JSON description of the snapshot.
fn inspect(path: &Path) -> Result<Manifest> {
    const DAMAGED: &str = "it is damaged or cut short";
    let mut archive = reader(path)?;
    let mut entries = archive.entries()?;
    let first = entries.next().and_then(Result::ok).filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let mut text = Vec::new();
    first.context(FOREIGN)?.take(MOST_MANIFEST_BYTES).read_to_end(&mut text).context(DAMAGED)?;
    let manifest = Manifest::parse(&text)?;
    manifest.cluster.ensure_readable()?;

    let mut symlinks = HashSet::new();
    for entry in entries {
        let entry = entry.context(DAMAGED)?;
        let (path, type_) = (entry.path().context(DAMAGED)?.into_owned(), entry.header().entry_type());
        let is_below_symlink = path.ancestors().any(|folder| symlinks.contains(folder));
        ensure!(may_hold(&path, type_) && !is_below_symlink, "it holds {}, which no snapshot does", path.display());
        symlinks.extend(type_.is_symlink().then_some(path));
    }
    // The rest is read too, since gzip's checksum of the whole archive comes at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context(DAMAGED)?;
    Ok(manifest)
}

/// Whether an entry of the tar archive is allowed in a snapshot. A symlink is allowed only inside a container's data or
/// an unpacked image. Symlinks there are followed only from inside a container, so they cannot lead to this machine's
/// files.
fn may_hold(path: &Path, type_: EntryType) -> bool {
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    let is_in_data =
        path.strip_prefix(Path::new(CONTENTS).join(DATA_FOLDER)).is_ok_and(Folder::is_writable_by_containers);
    is_plain
        && match type_ {
            EntryType::Symlink => is_in_data || (path.starts_with(IMAGES) && path.components().count() > 2),
            EntryType::Regular | EntryType::GNUSparse | EntryType::Directory => {
                [CONTENTS, IMAGES, KEYS].iter().any(|folder| path.starts_with(folder))
            }
            _ => false,
        }
}

impl Cluster {
    /// Writes a saved snapshot to a file that only its owner can read, from which `up` can start another cluster.
    pub fn export_snapshot(&self, name: &SnapshotName, file: &Path) -> Result<()> {
        let (snapshot, images) = (self.open_snapshot(name)?, Folder::of_cluster(&self.folder)?.images());
        durable::write_with(&path::absolute(file)?, |file| {
            let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
            archive.follow_symlinks(false);
            let (manifest, mut header) = (serde_json::to_vec(&snapshot.manifest)?, tar::Header::new_gnu());
            header.set_size(manifest.len().try_into()?);
            header.set_mode(0o600);
            archive.append_data(&mut header, MANIFEST, &*manifest)?;
            archive.append_dir_all(KEYS, self.folder.join(KEYS))?;
            archive.append_dir_all(CONTENTS, &snapshot.contents)?;
            for id in snapshot.manifest.images() {
                archive.append_dir_all(Path::new(IMAGES).join(id), images.join(id))?;
                // An image that an earlier release has unpacked has no `Owners` file, which lists who owns the image's
                // files.
                if let Some(owners) = Some(Owners::file(&images, id)).filter(|file| file.exists()) {
                    archive.append_path_with_name(owners, Owners::file(Path::new(IMAGES), id))?;
                }
            }
            archive.into_inner()?.finish()?;
            Ok(())
        })
    }

    /// Unpacks the archive's snapshot, container images and `pki` folder (keys and certificates) into a new cluster
    /// that listens on `ports`.
    ///
    /// The snapshot binds each image name to what really runs for it: a program, an image archive or a registry's
    /// image. A request in `rebound` for one of those names overrides the saved binding.
    pub(in crate::cluster) async fn unpack_snapshot(
        &self,
        archive: &Archive,
        ports: Ports,
        rebound: &[BindRequest],
    ) -> Result<()> {
        let Archive { path, manifest } = archive;
        let unpacked = self.folder.join(UNPACKED);
        let unpack = async {
            let mut reader = reader(path)?;
            reader.set_preserve_permissions(true);
            reader.unpack(&unpacked)?;

            let unused = IpmiPorts::other_than(&manifest.ipmi_ports.iter().copied().collect());
            let ipmi: HashMap<_, _> =
                manifest.ipmi_ports.iter().map(|old| anyhow::Ok((*old, unused.take()?))).try_collect()?;
            let ipmi_ports = ipmi.values().copied().collect();
            let relocation = Relocation::new(manifest.cluster.ports, ports, ipmi)?;
            self.adopt_keys(&unpacked.join(KEYS), &relocation)?;
            let images = Folder::of_cluster(&self.folder)?.images();
            [&images, &unpacked.join(IMAGES)].into_iter().try_for_each(fs::create_dir_all)?;
            fs::rename(unpacked.join(IMAGES), &images)?;
            // A binding says what really runs for a container image. Only that part, its `source`, is replaced here.
            // Its `bound_at` time is kept, since a new time would make the emulator restart every container that uses
            // the image.
            let mut bindings = manifest.bindings.clone();
            for binding in &mut bindings {
                if let Some(request) = rebound.iter().rfind(|request| request.image.is_same_as(&binding.image)) {
                    binding.source = self.image_source(request).await?;
                }
            }
            let adopt = async |contents: &Path, id| {
                adopt_contents(&unpacked.join(CONTENTS), contents, |object| {
                    relocation.entry(object);
                    if object.key == BINDINGS && bindings != manifest.bindings {
                        object.value = stored_bindings(&object.value, &bindings, manifest.saved_at)?;
                    }
                    Ok(())
                })?;
                Ok(Manifest { id, cluster: self.record()?, bindings, ipmi_ports, ..manifest.clone() })
            };
            self.add_snapshot(adopt).await?;
            anyhow::Ok(remove_tree(&unpacked)?)
        };
        unpack.await.with_context(|| refusal(path))
    }

    fn adopt_keys(&self, unpacked: &Path, relocation: &Relocation) -> Result<()> {
        for file in fs::read_dir(unpacked).context("it has no keys")? {
            let file = file?;
            let mut text = fs::read(file.path())?;
            relocation.addresses(&mut text);
            durable::write(&self.folder.join(KEYS).join(file.file_name()), text)?;
        }
        let missing = pki::IRREPLACEABLE_FILES.into_iter().find(|file| !self.folder.join(file).is_file());
        missing.map_or(Ok(()), |file| bail!("it lacks {file}"))
    }

    /// Fills a new cluster's etcd from a snapshot, and leaves the rest of the restore to be finished by `up`.
    pub(in crate::cluster) async fn fill_store(&self, name: &SnapshotName) -> Result<()> {
        let (snapshot, etcd) = (self.open_snapshot(name)?, self.etcd()?);
        let read = |entry| snapshot.objects.read(entry, SignedDuration::ZERO);
        let entries: Vec<_> = snapshot.objects.entries.iter().map(read).try_collect()?;
        etcd.store(&entries, Some(&etcd.grant(EVENT_LIFE).await?)).await?;
        let revision = etcd.revision().await?;
        // In the new etcd, each BMC Secret's resourceVersion differs from the one in its host's
        // `status.triedCredentials`. So those hosts are listed in `differing`, the keys that the restore must compare
        // even though nobody has written them since `revision`. The restore then updates them.
        let hosts = snapshot.objects.entries.iter().filter(|entry| entry.secret.is_some());
        let differing = hosts.map(|entry| entry.key.clone()).collect();
        Baseline { snapshot: snapshot.manifest.id, revision, differing }.store(&etcd, name).await?;
        self.begin_restore(name)
    }
}

fn adopt_contents(unpacked: &Path, contents: &Path, change: impl Fn(&mut KeyValue) -> Result<()>) -> Result<()> {
    let (objects, mut writer) = (Objects::open(unpacked)?, ObjectsWriter::create(contents)?);
    for entry in &objects.entries {
        let mut object = objects.read(entry, SignedDuration::ZERO)?;
        change(&mut object)?;
        writer.add(object)?;
    }
    writer.finish()?;
    fs::rename(unpacked.join(DATA_FOLDER), contents.join(DATA_FOLDER)).context("it has no folder of data")
}

/// Returns the ConfigMap `fauxmetal/images`, encoded as etcd stores it. Its content is `bindings`, which say what
/// really runs for each bound container image. The result keeps the UID of `old`, the ConfigMap's previous value in
/// etcd.
fn stored_bindings(old: &[u8], bindings: &[Binding], created: Timestamp) -> Result<Vec<u8>> {
    let mut all = Bindings::default();
    all.bindings = bindings.to_vec();
    let mut map = all.to_config_map();
    map.metadata.uid = Identity::of(old).map(|identity| identity.uid);
    map.metadata.creation_timestamp = Some(whole_seconds(created).into());
    Ok(serde_json::to_vec(&map)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_entry_leads_out_of_the_snapshots_own_folders() {
        use EntryType::{Char, Link, Regular, Symlink};
        for (path, type_, is_allowed) in [
            ("contents/values", Regular, true),
            ("contents/data/volumes/a/link", Symlink, true),
            ("contents/data/pods/u/volumes/token/..data", Symlink, true),
            ("images/id/bin", Symlink, true),
            ("fauxmetal.json", Regular, false),
            ("/pki/ca.key", Regular, false),
            ("contents/../../kubeconfig", Regular, false),
            ("pki/ca.key", Symlink, false),
            ("images/id", Symlink, false),
            ("contents/data/volumes/a", Symlink, false),
            ("contents/data/pods/u/containers/a/log", Symlink, false),
            ("contents/data/volumes/a/file", Link, false),
            ("contents/data/volumes/a/file", Char, false),
        ] {
            assert_eq!(may_hold(Path::new(path), type_), is_allowed, "{path}");
        }
    }
}
