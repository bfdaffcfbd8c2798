//! The Ignition config inside a MachineConfig.

mod sections;

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use data_url::DataUrl;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

pub use self::sections::{Config, File, Unit, User};
use crate::api::MachineConfigSpec;

/// Decompression stops after this many bytes, since a compressed file could expand to any size. No configuration file
/// that we read comes near the limit.
const LONGEST_TEXT: u64 = 4 << 20;

pub fn parse(config: &Value) -> Result<Config, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(config)
}

/// Parses the Ignition config of a rendered MachineConfig, which always uses the newest Ignition version.
pub fn of(rendered: &MachineConfigSpec) -> Config {
    rendered.config.as_ref().and_then(|config| parse(config).ok()).unwrap_or_default()
}

pub fn files(config: &Config) -> &[File] {
    config.storage.as_ref().and_then(|storage| storage.files.as_deref()).unwrap_or_default()
}

pub fn units(config: &Config) -> &[Unit] {
    config.systemd.as_ref().and_then(|systemd| systemd.units.as_deref()).unwrap_or_default()
}

pub fn users(config: &Config) -> &[User] {
    config.passwd.as_ref().and_then(|passwd| passwd.users.as_deref()).unwrap_or_default()
}

/// Returns the text of the file at `path`, if the config embeds it. A remote source is never fetched.
pub fn text(config: &Config, path: &str) -> Option<String> {
    let contents = files(config).iter().find(|file| file.path == path)?.contents.as_ref()?;
    let bytes = decode(contents.source.as_deref()?)?;
    match contents.compression.as_deref() {
        Some("gzip") => std::io::read_to_string(GzDecoder::new(&bytes[..]).take(LONGEST_TEXT)).ok(),
        _ => String::from_utf8(bytes).ok(),
    }
}

/// Decodes the content of a `data:` URL.
pub fn decode(source: &str) -> Option<Vec<u8>> {
    Some(DataUrl::process(source).ok()?.decode_to_vec().ok()?.0)
}

/// Builds an Ignition config from files and enabled systemd units, each given as a name and a text.
pub fn build(version: &str, files: &[(&str, String)], units: &[(String, String)]) -> Value {
    let file = |(path, text): &(&str, String)| {
        let source = format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(text));
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        json!({"path": path, "mode": mode, "overwrite": true, "contents": {"source": source}})
    };
    let unit = |(name, text): &(String, String)| json!({"name": name, "enabled": true, "contents": text});
    json!({
        "ignition": {"version": version},
        "storage": {"files": Value::from_iter(files.iter().map(file))},
        "systemd": {"units": Value::from_iter(units.iter().map(unit))},
    })
}
