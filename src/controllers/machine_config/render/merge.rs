//! Merges MachineConfigs into one, with later ones overriding earlier ones.

use kube::ResourceExt;
use semver::Version;
use serde_json::{Value, json};

use super::{
    error::RenderError,
    parse::{self, InvalidConfig},
};
use crate::{
    api::{KernelType, MachineConfig, MachineConfigSpec, keys, meta::Meta},
    model::ignition::Config,
};

pub const IGNITION_VERSION: &str = "3.5.0";

/// An entry of one of Ignition's lists is identified by the first of these fields that it has.
const LIST_KEYS: [&str; 6] = ["name", "device", "path", "number", "label", "source"];

/// Returns the name of a release's operating system image. Each rendered MachineConfig contains this name, so an
/// upgrade gives every pool a new rendered MachineConfig.
pub fn os_image(release: &Version) -> String {
    format!("fauxmetal.test/rhel-coreos:{release}")
}

pub fn all(inputs: &[&MachineConfig], release: &Version) -> Result<MachineConfigSpec, RenderError> {
    let mut merged = MachineConfigSpec {
        kernel_type: KernelType::Default.to_string(),
        os_image_url: os_image(release),
        extensions_image: format!("fauxmetal.test/rhel-coreos-extensions:{release}"),
        ..MachineConfigSpec::default()
    };
    let mut ignition = json!({});
    for input in inputs {
        add(&mut merged, &mut ignition, input)
            .map_err(|cause| RenderError::Invalid { config: input.name_any(), cause })?;
    }
    ignition["ignition"]["version"] = json!(IGNITION_VERSION);
    let files = ignition.pointer_mut("/storage/files").and_then(Value::as_array_mut).into_iter().flatten();
    for file in files.filter_map(Value::as_object_mut) {
        file.entry("overwrite").or_insert(json!(true));
    }
    Ok(MachineConfigSpec { config: Some(ignition), ..merged })
}

fn add(merged: &mut MachineConfigSpec, ignition: &mut Value, input: &MachineConfig) -> Result<(), InvalidConfig> {
    let spec = &input.spec;
    if parse::kernel_type(spec)? != KernelType::Default {
        merged.kernel_type.clone_from(&spec.kernel_type);
    }
    if let Some(config) = &spec.config {
        parse::check_extensions(spec)?;
        overlay(ignition, normal_form(parse::config(config)?));
    }
    merged.kernel_arguments.extend_from_slice(&spec.kernel_arguments);
    merged.extensions.extend_from_slice(&spec.extensions);
    merged.fips |= spec.fips;
    let images =
        [(&mut merged.os_image_url, &spec.os_image_url), (&mut merged.extensions_image, &spec.extensions_image)];
    for (image, stated) in images {
        if !stated.is_empty() && input.annotation(keys::GENERATED_BY).is_none() {
            image.clone_from(stated);
        }
    }
    match parse::kernel_type(merged)? {
        KernelType::Default => Ok(()),
        kernel if merged.extensions.iter().any(|name| name == "kernel-devel") => {
            Err(InvalidConfig::KernelDevel(kernel))
        }
        _ => Ok(()),
    }
}

/// Converts a config to JSON without null or empty fields, so that an input which adds nothing changes no hash.
fn normal_form(mut config: Config) -> Value {
    let files = config.storage.iter_mut().flat_map(|storage| storage.files.iter_mut().flatten());
    for contents in files.filter_map(|file| file.contents.as_mut()).filter(|contents| contents.source.is_some()) {
        // The compression is always set, or new file contents would inherit the compression of the
        // contents they replace.
        contents.compression.get_or_insert_default();
    }
    let mut json = json!(config);
    prune(&mut json);
    json
}

/// Recursively removes nulls, empty objects and empty arrays. Returns whether anything is left.
fn prune(json: &mut Value) -> bool {
    match json {
        Value::Null => false,
        Value::Object(fields) => {
            fields.retain(|_, field| prune(field));
            !fields.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(prune);
            !items.is_empty()
        }
        _ => true,
    }
}

/// Merges `later` into `earlier` by Ignition's own rule: objects merge field by field, and lists entry by entry.
fn overlay(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            later.into_iter().for_each(|(name, field)| overlay(earlier.entry(name).or_insert(Value::Null), field));
        }
        (Value::Array(earlier), Value::Array(later)) => {
            for entry in later {
                match earlier.iter_mut().find(|old| key(old) == key(&entry)) {
                    Some(old) => overlay(old, entry),
                    None => earlier.push(entry),
                }
            }
        }
        (earlier, later) => *earlier = later,
    }
}

fn key(entry: &Value) -> &Value {
    LIST_KEYS.iter().find_map(|field| entry.get(field)).unwrap_or(entry)
}
