//! Goes through the files of a folder or an archive, one at a time and without unpacking.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::Result;
use flate2::bufread::MultiGzDecoder;
use liblzma::{
    bufread::XzDecoder,
    stream::{CONCATENATED, Stream},
};
use walkdir::WalkDir;
use zip::ZipArchive;

use super::collector::Collector;

/// The memory limit of the xz decoder, which is enough for an archive from `xz -9`.
const MOST_XZ_MEMORY: u64 = 80 << 20;

pub fn visit(path: &Path, collector: &mut Collector) -> Result<()> {
    if path.is_dir() {
        return folder(path, collector);
    }
    let (name, file) = (path.to_string_lossy().to_lowercase(), BufReader::new(File::open(path)?));
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    match () {
        () if ends_in(&[".tar"]) => tar(file, collector),
        () if ends_in(&[".tar.gz", ".tgz"]) => tar(MultiGzDecoder::new(file), collector),
        () if ends_in(&[".tar.xz", ".txz"]) => {
            tar(XzDecoder::new_stream(file, Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED)?), collector)
        }
        () if ends_in(&[".zip"]) => zip(file, collector),
        () => collector.saved_file(path, file),
    }
}

fn folder(root: &Path, collector: &mut Collector) -> Result<()> {
    // The path is made absolute, because the folder names that tell what a file holds may lie above `root`.
    let root = root.canonicalize()?;
    for entry in WalkDir::new(&root).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                collector.file(entry.path(), || Ok(File::open(entry.path())?))?
            }
            Ok(_) => {}
            Err(error) => collector.caveat(error),
        }
    }
    Ok(())
}

fn tar(stream: impl Read, collector: &mut Collector) -> Result<()> {
    for entry in tar::Archive::new(stream).entries()? {
        match entry.and_then(|entry| Ok((entry.path()?.into_owned(), entry))) {
            Ok((path, entry)) if entry.header().entry_type().is_file() => collector.file(&path, || Ok(entry))?,
            Ok(_) => {}
            Err(error) => {
                collector.breaks_off(error);
                break;
            }
        }
    }
    Ok(())
}

fn zip(file: BufReader<File>, collector: &mut Collector) -> Result<()> {
    let mut archive = ZipArchive::new(file)?;
    // Some Windows programs write backslashes as separators.
    let names = Vec::from_iter(
        (0..archive.len()).map(|index| archive.name_for_index(index).unwrap_or_default().replace('\\', "/")),
    );
    let mut files = names.iter().enumerate().filter(|(_, name)| !name.ends_with('/'));
    files.try_for_each(|(index, name)| collector.file(Path::new(name), || Ok(archive.by_index(index)?)))
}
