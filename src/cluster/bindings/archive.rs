//! Tells a docker archive from an OCI one, by the index file that it holds.

use std::{
    fs::File,
    io::{Read, Seek},
};

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use liblzma::read::XzDecoder;
use tar::{Archive, Entries};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
/// The first bytes of zstd and bzip2, which only skopeo can decompress.
const OPAQUE_MAGIC: [&[u8]; 2] = [b"\x28\xb5\x2f\xfd", b"BZh"];

/// An archive's format. It is displayed under skopeo's name for it.
#[derive(Debug, PartialEq, strum::Display)]
pub enum Format {
    #[strum(serialize = "docker-archive")]
    Docker,
    #[strum(serialize = "oci-archive")]
    Oci,
}

impl Format {
    pub fn of(mut file: File) -> Result<Self> {
        let mut start = Vec::new();
        (&file).take(8).read_to_end(&mut start)?;
        file.rewind()?;
        if start.starts_with(GZIP_MAGIC) {
            Self::by_index(Archive::new(MultiGzDecoder::new(file)).entries()?)
        } else if start.starts_with(XZ_MAGIC) {
            Self::by_index(Archive::new(XzDecoder::new_multi_decoder(file)).entries()?)
        } else if OPAQUE_MAGIC.iter().any(|magic| start.starts_with(magic)) {
            // The index cannot be seen, so this takes the format that `docker save` and `podman save` write by default.
            Ok(Self::Docker)
        } else {
            Self::by_index(Archive::new(file).entries_with_seek()?)
        }
    }

    /// Docker writes both indexes nowadays. Its own one wins, since the OCI one may list platforms that were not saved.
    fn by_index(entries: Entries<impl Read>) -> Result<Self> {
        let mut format = None;
        for entry in entries {
            // The cause is left out, since it would quote the bytes of whatever kind of file this is.
            let entry = entry.ok().context("it is no tar file, or a damaged one")?;
            match String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./") {
                "manifest.json" => return Ok(Self::Docker),
                "index.json" => format = Some(Self::Oci),
                _ => {}
            }
        }
        format.context("it has no manifest.json and no index.json")
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use flate2::{Compression, read::GzEncoder};
    use liblzma::read::XzEncoder;

    use super::*;

    fn tar(names: &[&str]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for name in names {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            archive.append_data(&mut header, name, io::empty()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn format_of(mut content: impl Read) -> Result<Format, String> {
        let mut file = tempfile::tempfile().unwrap();
        io::copy(&mut content, &mut file).and_then(|_| file.rewind()).unwrap();
        Format::of(file).map_err(|error| error.to_string())
    }

    #[test]
    fn the_index_tells_the_format() {
        let oci = tar(&["blobs/manifest.json", "index.json"]);
        assert_eq!(format_of(&oci[..]), Ok(Format::Oci));
        assert_eq!(format_of(GzEncoder::new(&oci[..], Compression::fast())), Ok(Format::Oci));
        assert_eq!(format_of(XzEncoder::new(&oci[..], 0)), Ok(Format::Oci));
        assert_eq!(format_of(&tar(&["index.json", "manifest.json"])[..]), Ok(Format::Docker));
        assert_eq!(format_of(&tar(&["bin/sh"])[..]).unwrap_err(), "it has no manifest.json and no index.json");
        assert_eq!(format_of(&b"text"[..]).unwrap_err(), "it is no tar file, or a damaged one");
    }
}
