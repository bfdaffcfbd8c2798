//! Reads and validates one MachineConfig.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    api::{KernelType, MachineConfigSpec},
    controllers::machine_config::go,
    model::ignition::{self, Config},
};

const VERSIONS: [&str; 7] = ["2.2", "3.0", "3.1", "3.2", "3.3", "3.4", "3.5"];
const EXTENSIONS: [&str; 7] =
    ["usbguard", "kerberos", "kernel-devel", "sandboxed-containers", "ipsec", "sysstat", "two-node-ha"];
const UNIT_TYPES: [&str; 12] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];
const SCHEMES: [&str; 6] = ["http", "https", "tftp", "s3", "gs", "arn"];

/// Why a MachineConfig is not valid. The messages are upstream's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidConfig {
    #[error("kernelType={0} is invalid")]
    KernelType(String),
    #[error("invalid extensions found: {}", go::list(.0))]
    Extensions(Vec<String>),
    #[error("installing kernel-devel extension is not supported with kernelType: {0}")]
    KernelDevel(KernelType),
    #[error("parsing Ignition config failed: invalid version. Supported spec versions: {}", VERSIONS.join(", "))]
    InvalidVersion,
    #[error("parsing Ignition config failed: unknown version. Supported spec versions: {}", VERSIONS.join(", "))]
    UnknownVersion,
    #[error("parsing Ignition config spec v3 failed with error: config is not valid\nReport: {0}")]
    Ignition(String),
}

pub fn kernel_type(spec: &MachineConfigSpec) -> Result<KernelType, InvalidConfig> {
    spec.kernel_type.parse().map_err(|_| InvalidConfig::KernelType(spec.kernel_type.clone()))
}

pub fn check_extensions(spec: &MachineConfigSpec) -> Result<(), InvalidConfig> {
    let unknown = spec.extensions.iter().filter(|name| !EXTENSIONS.contains(&name.as_str())).cloned().collect_vec();
    if unknown.is_empty() { Ok(()) } else { Err(InvalidConfig::Extensions(unknown)) }
}

/// Parses an Ignition config of any supported version into the newest form. Like Ignition, it drops unknown keys.
pub fn config(json: &Value) -> Result<Config, InvalidConfig> {
    let version = json["ignition"]["version"].as_str().unwrap_or_default();
    let numbers = version.split('-').next().unwrap_or_default().split('.').map(str::parse::<u32>);
    let Some((Ok(major), ..)) = numbers.collect_tuple().filter(|(_, minor, patch)| minor.is_ok() && patch.is_ok())
    else {
        return Err(InvalidConfig::InvalidVersion);
    };
    if !version.strip_suffix(".0").is_some_and(|version| VERSIONS.contains(&version)) {
        return Err(InvalidConfig::UnknownVersion);
    }
    let mut json = json.clone();
    if major == 2 {
        translate_version_2(&mut json);
    }
    let config = ignition::parse(&json)
        .map_err(|error| InvalidConfig::Ignition(format!("error at $.{}: {}", error.path(), error.inner())))?;
    match faults(&config).join("\n") {
        report if report.is_empty() => Ok(config),
        report => Err(InvalidConfig::Ignition(report)),
    }
}

/// Rewrites the fields of an Ignition version 2 config that version 3 spells differently.
fn translate_version_2(json: &mut Value) {
    let mut each = |list: &str, change: fn(&mut serde_json::Map<String, Value>)| {
        let entries = json.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        entries.filter_map(Value::as_object_mut).for_each(change);
    };
    each("/storage/files", |file| {
        if file.remove("append") == Some(json!(true)) {
            let contents = file.remove("contents");
            file.insert("append".into(), Value::from_iter(contents));
        }
    });
    each("/systemd/units", |unit| {
        if unit.remove("enable") == Some(json!(true)) {
            unit.entry("enabled").or_insert(json!(true));
        }
    });
}

fn faults(config: &Config) -> Vec<String> {
    let mut faults = Vec::new();
    let mut paths = BTreeSet::new();
    for (index, file) in ignition::files(config).iter().enumerate() {
        let contents = file.contents.as_ref();
        let compression = contents.and_then(|contents| contents.compression.as_deref());
        let found = [
            (".path", (!file.path.starts_with('/')).then_some("path not absolute")),
            ("", (!paths.insert(&file.path)).then_some("duplicate entry defined")),
            (".mode", file.mode.filter(|mode| !(0..=0o7777).contains(mode)).map(|_| "illegal file mode")),
            (".contents.source", contents.and_then(|contents| source_fault(contents.source.as_deref()?))),
            (
                ".contents.compression",
                (!matches!(compression, None | Some("" | "gzip"))).then_some("invalid compression method"),
            ),
        ];
        faults.extend(lines("storage.files", index, found));
    }
    let mut names = BTreeSet::new();
    for (index, unit) in ignition::units(config).iter().enumerate() {
        let has_type = unit.name.rsplit_once('.').is_some_and(|(_, type_)| UNIT_TYPES.contains(&type_));
        let misnamed = unit.dropins.iter().flatten().find(|dropin| !dropin.name.ends_with(".conf"));
        let found = [
            (".name", (!has_type).then_some("invalid systemd unit extension")),
            ("", (!names.insert(&unit.name)).then_some("duplicate entry defined")),
            (".dropins", misnamed.map(|_| "invalid systemd drop-in extension")),
        ];
        faults.extend(lines("systemd.units", index, found));
    }
    faults
}

fn lines<const N: usize>(list: &str, index: usize, found: [(&str, Option<&str>); N]) -> Vec<String> {
    found
        .into_iter()
        .filter_map(|(field, fault)| Some(format!("error at $.{list}.{index}{field}: {}", fault?)))
        .collect()
}

fn source_fault(source: &str) -> Option<&'static str> {
    match source.split_once(':') {
        None if source.is_empty() => None,
        Some(("data", _)) => ignition::decode(source).is_none().then_some("invalid data URL"),
        Some((scheme, _)) if SCHEMES.contains(&scheme) => None,
        _ => Some("invalid url scheme"),
    }
}
