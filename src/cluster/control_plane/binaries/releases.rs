//! Downloads the official releases, and checks them against their published SHA-256.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use reqwest::{Client, Response, Url};
use semver::Version;
use sha2::{Digest, Sha256};

use super::versions::{
    COREDNS, COREDNS_VERSION, ETCD, ETCD_VERSION, KUBERNETES_PROGRAMS, NODE_PROGRAMS, OPENSHIFT_OF_VMS, programs,
};
use crate::{
    api::masked::MaskedUrl,
    cluster::{
        connection::{client::is_loopback, deadline::Deadlines},
        progress,
    },
};

/// Downloads the programs of Kubernetes and etcd. A `mirror` replaces both projects' download sites, and must have
/// their files at the same paths.
pub async fn fetch(mirror: Option<&str>, kubernetes: &Version, into: &Path) -> Result<()> {
    let arch = match (OS, ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        _ => bail!("Kubernetes releases no servers for {OS} on {ARCH}"),
    };
    let client = client(mirror)?;
    let site = |official| mirror.unwrap_or(official).trim_end_matches('/');

    let folder = format!("{}/release/v{kubernetes}/bin/linux/{arch}", site("https://dl.k8s.io"));
    for program in KUBERNETES_PROGRAMS {
        let mut file = File::create(into.join(program))?;
        download(&client, &folder, program, &format!("{program}.sha256"), &mut file).await?;
    }

    let folder = format!("{}/etcd-io/etcd/releases/download/v{ETCD_VERSION}", site("https://github.com"));
    let name = format!("etcd-v{ETCD_VERSION}-linux-{arch}.tar.gz");
    let mut archive = tempfile::tempfile_in(into)?;
    download(&client, &folder, &name, "SHA256SUMS", &mut archive).await?;
    archive.rewind()?;
    extract(archive, ETCD, into).with_context(|| format!("cannot unpack {name}"))?;

    for program in programs() {
        fs::set_permissions(into.join(program), Permissions::from_mode(0o755))?;
    }
    Ok(())
}

pub async fn fetch_for_guest(mirror: Option<&str>, into: &Path) -> Result<()> {
    let client = client(mirror)?;
    let site = |official| mirror.unwrap_or(official).trim_end_matches('/');

    let kubernetes = OPENSHIFT_OF_VMS.kubernetes();
    let folder = format!("{}/release/v{kubernetes}/bin/linux/amd64", site("https://dl.k8s.io"));
    for program in NODE_PROGRAMS {
        let mut file = File::create(into.join(program))?;
        download(&client, &folder, program, &format!("{program}.sha256"), &mut file).await?;
    }

    let folder = format!("{}/coredns/coredns/releases/download/v{COREDNS_VERSION}", site("https://github.com"));
    let name = format!("coredns_{COREDNS_VERSION}_linux_amd64.tgz");
    let mut archive = tempfile::tempfile_in(into)?;
    download(&client, &folder, &name, &format!("{name}.sha256"), &mut archive).await?;
    archive.rewind()?;
    extract(archive, COREDNS, into).with_context(|| format!("cannot unpack {name}"))
}

fn client(mirror: Option<&str>) -> Result<Client> {
    let mut builder = Client::builder().read_timeout(Deadlines::from_env()?.download);
    if let Some(mirror) = mirror {
        let url =
            Url::parse(mirror).with_context(|| format!("FAUXMETAL_MIRROR is not a URL: {}", MaskedUrl(mirror)))?;
        if url.host_str().is_some_and(is_loopback) {
            builder = builder.no_proxy();
        }
    }
    Ok(builder.build()?)
}

/// Downloads `name` from the URL `folder` into `file`, and verifies it against the checksum file `sums` at the same
/// URL.
async fn download(client: &Client, folder: &str, name: &str, sums: &str, file: &mut File) -> Result<()> {
    let get = async |name: &str| -> reqwest::Result<Response> {
        client.get(format!("{folder}/{name}")).send().await?.error_for_status()
    };
    let broke_off = |name: &str| format!("the download of {name} broke off at {}", MaskedUrl(folder));
    let listing = get(sums).await?.text().await.with_context(|| broke_off(sums))?;
    let expected = checksum_of(name, &listing).with_context(|| format!("{sums} has no checksum for {name}"))?;

    let mut response = get(name).await?;
    let bar = progress::download(format!("Downloading {name}"), response.content_length());
    let mut hasher = Sha256::new();
    while let Some(chunk) = response.chunk().await.with_context(|| broke_off(name))? {
        hasher.update(&chunk);
        file.write_all(&chunk).with_context(|| format!("cannot save {name}"))?;
        bar.inc(chunk.len() as u64);
    }
    let actual = hex::encode(hasher.finalize());
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "{name} is corrupt: its SHA-256 is {actual}, but {sums} says {expected}"
    );
    Ok(())
}

/// Reads a bare checksum, or the output of `sha256sum`.
fn checksum_of<'a>(name: &str, listing: &'a str) -> Option<&'a str> {
    listing.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64)?;
        words.next().is_none_or(|file| file.trim_start_matches('*') == name).then_some(sum)
    })
}

fn extract(archive: File, program: &str, into: &Path) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(program) {
            io::copy(&mut entry, &mut File::create(into.join(program))?)?;
            return Ok(());
        }
    }
    bail!("it holds no {program}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_are_read_bare_or_by_name() {
        let (a, b) = ("a".repeat(64), "b".repeat(64));
        assert_eq!(checksum_of("x", &format!("{a}\r\n")), Some(&*a));
        assert_eq!(checksum_of("y", &format!("{a}  x\n{b} *y\n")), Some(&*b));
        assert_eq!(checksum_of("z", &format!("{a}  x\n")), None);
        assert_eq!(checksum_of("x", "<html>\n"), None);
    }
}
