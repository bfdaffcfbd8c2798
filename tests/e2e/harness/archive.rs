//! Archives, for tests that make their own images or pack their artifacts.

use std::{fs::File, io, path::Path};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// A tar archive of executable files.
pub fn tar_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// An archive as `docker save` writes it, of an image with one layer. `config` has `Env`, `User` and the like.
pub fn docker_archive(name: &str, layer: &[u8], config: &Value) -> Vec<u8> {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let root = json!({"type": "layers", "diff_ids": [format!("sha256:{}", hex::encode(Sha256::digest(layer)))]});
    let config = json!({"architecture": architecture, "os": "linux", "config": config, "rootfs": root}).to_string();
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]).to_string();
    tar_of(&[("layer.tar", layer), ("config.json", config.as_bytes()), ("manifest.json", manifest.as_bytes())])
}

/// Packs a folder as a CI service does. `top` goes before each file's name.
pub fn zip_folder(folder: &Path, top: &str, into: &Path) {
    let mut zip = zip::ZipWriter::new(File::create(into).unwrap());
    for file in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let name = format!("{top}{}", file.path().strip_prefix(folder).unwrap().display());
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        io::copy(&mut File::open(file.path()).unwrap(), &mut zip).unwrap();
    }
    zip.finish().unwrap();
}
