//! Goes through the files of a folder or an archive, one at a time and without unpacking, and decodes a file's text.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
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

use crate::system::yaml;

/// The memory limit of the xz decoder, which is enough for an archive from `xz -9`.
const MOST_XZ_MEMORY: u64 = 80 << 20;

/// A folder or an archive.
pub enum Tree<'a> {
    Folder(&'a Path),
    Tar(&'a Path),
    Zip(&'a Path),
}

/// Why some files of a folder or an archive were not visited.
pub enum Trouble {
    Skipped(walkdir::Error),
    BrokeOff(io::Error),
}

/// A callback that is given each file's path, and a reader of the file or the error from opening it.
pub trait Visitor: FnMut(&Path, Result<&mut dyn Read>) -> Result<()> {}

impl<F: FnMut(&Path, Result<&mut dyn Read>) -> Result<()>> Visitor for F {}

impl<'a> Tree<'a> {
    /// Returns `None` if the path names a single file.
    pub fn at(path: &'a Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let is_tar = [".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz"].iter().any(|ending| name.ends_with(ending));
        match () {
            () if path.is_dir() => Some(Self::Folder(path)),
            () if is_tar => Some(Self::Tar(path)),
            () => name.ends_with(".zip").then_some(Self::Zip(path)),
        }
    }

    pub fn visit(&self, visitor: impl Visitor) -> Result<Vec<Trouble>> {
        match self {
            Self::Folder(path) => folder(path, visitor),
            Self::Tar(path) => tar(decompressed(File::open(path)?)?, visitor),
            Self::Zip(path) => zip(BufReader::new(File::open(path)?), visitor).map(|()| Vec::new()),
        }
    }
}

fn folder(root: &Path, mut visitor: impl Visitor) -> Result<Vec<Trouble>> {
    // The path is made absolute, because the folder names that tell what a file holds may lie above `root`.
    let (root, mut troubles) = (root.canonicalize()?, Vec::new());
    for entry in WalkDir::new(&root).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_file() => offer(entry.path(), File::open(entry.path()), &mut visitor)?,
            Ok(_) => {}
            Err(error) => troubles.push(Trouble::Skipped(error)),
        }
    }
    Ok(troubles)
}

fn tar(stream: impl Read, mut visitor: impl Visitor) -> Result<Vec<Trouble>> {
    for entry in tar::Archive::new(stream).entries()? {
        match entry.and_then(|entry| Ok((entry.path()?.into_owned(), entry))) {
            Ok((path, mut entry)) if entry.header().entry_type().is_file() => visitor(&path, Ok(&mut entry))?,
            Ok(_) => {}
            Err(error) => return Ok(vec![Trouble::BrokeOff(error)]),
        }
    }
    Ok(Vec::new())
}

fn zip(file: BufReader<File>, mut visitor: impl Visitor) -> Result<()> {
    let mut archive = ZipArchive::new(file)?;
    // Some Windows programs write backslashes as separators.
    let names = Vec::from_iter(
        (0..archive.len()).map(|index| archive.name_for_index(index).unwrap_or_default().replace('\\', "/")),
    );
    let mut files = names.iter().enumerate().filter(|(_, name)| !name.ends_with('/'));
    files.try_for_each(|(index, name)| offer(Path::new(name), archive.by_index(index), &mut visitor))
}

fn offer(path: &Path, opened: Result<impl Read, impl Into<anyhow::Error>>, visitor: &mut impl Visitor) -> Result<()> {
    match opened {
        Ok(mut file) => visitor(path, Ok(&mut file)),
        Err(error) => visitor(path, Err(error.into())),
    }
}

/// Decompresses a file if its first bytes show that it is gzip or xz, whatever its name.
fn decompressed<'a>(file: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut file = BufReader::new(file);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(XzDecoder::new_stream(file, Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED)?))
        }
        _ => Box::new(file),
    })
}

pub struct Text {
    pub content: String,
    /// Whether the file was compressed, and ends too early.
    pub is_cut_off: bool,
}

/// Decodes the text of a file that may be compressed. If the file is cut off, the text up to that point is returned.
pub fn text(file: impl Read) -> Result<Text> {
    let mut bytes = Vec::new();
    let is_cut_off = match decompressed(file)?.take((yaml::MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => true,
        read => read.map(|_| false)?,
    };
    // A file may be cut off in the middle of a character.
    let unfinished = str::from_utf8(&bytes).err().filter(|error| error.error_len().is_none());
    let is_within_limit = bytes.len() as u64 <= yaml::MAX_FILE_MIB << 20;
    if let Some(error) = unfinished.filter(|_| is_within_limit) {
        bytes.truncate(error.valid_up_to());
    }
    let mut content = yaml::text(bytes.as_slice())?;
    if is_cut_off {
        // The final line break is removed, because the parser would otherwise treat the last, cut-off object as
        // complete.
        content.truncate(content.trim_end().len());
    }
    Ok(Text { content, is_cut_off })
}
