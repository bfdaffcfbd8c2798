//! Reads objects from YAML and JSON files, and from folders of them.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, GroupVersionKind, ObjectMeta};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::manifest::Manifest;
use crate::{model::json, system::yaml};

/// The objects in a file, or in the YAML and JSON files below a folder.
pub fn path(path: &Path) -> Result<Vec<Manifest>> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let files = if path.is_dir() { files_below(path).with_context(|| cannot_read(path))? } else { vec![path.into()] };
    let read = files.iter().map(|path| file(path).with_context(|| cannot_read(path)));
    let manifests: Vec<_> = read.flatten_ok().try_collect()?;
    ensure!(!manifests.is_empty(), "{} holds no objects; --apply takes YAML or JSON manifests", path.display());
    Ok(manifests)
}

fn files_below(folder: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |entry: &DirEntry| {
        entry.file_type().is_file() && ["yaml", "yml", "json"].iter().any(|ending| ends_in(entry.path(), ending))
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    entries.filter_ok(is_manifest).map_ok(DirEntry::into_path).collect()
}

fn ends_in(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(ending))
}

fn file(path: &Path) -> Result<Vec<Manifest>> {
    ensure!(
        path.file_stem() != Some(OsStr::new("kustomization")),
        "a kustomization has to be built first; apply the output of `kubectl kustomize`"
    );
    let (file, mut manifests) = (Arc::from(path), Vec::new());
    for (document, number) in documents(path)?.into_iter().zip(1..) {
        for value in items(document) {
            manifests.push(manifest(&file, value).with_context(|| format!("in document {number}"))?);
        }
    }
    Ok(manifests)
}

/// The documents of a YAML or JSON file.
pub fn documents(path: &Path) -> Result<Vec<Value>> {
    let text = yaml::text(File::open(path)?)?;
    if ends_in(path, "json") {
        return Ok(serde_json::Deserializer::from_str(&text).into_iter().try_collect()?);
    }
    yaml::documents(&text)
}

/// The objects in a document. An empty document has none, and a List has its items.
fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(list)) if is_list => list.drain(..).flat_map(items).collect(),
        Some(Value::Null) if is_list => Vec::new(),
        _ => Vec::from_iter(Some(document).filter(|document| !document.is_null())),
    }
}

/// Reads an object as a CRD.
pub fn crd(object: &DynamicObject) -> Result<CustomResourceDefinition> {
    Ok(json::decode(&serde_json::to_value(object)?)?)
}

pub fn manifest(file: &Arc<Path>, value: Value) -> Result<Manifest> {
    let text = |pointer| value.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    let kind = text("/kind").context("there is no `kind`, so this is not a Kubernetes object")?;
    let name = text("/metadata/name").with_context(|| format!("a {kind} has no `metadata.name` that is a string"))?;
    text("/apiVersion").with_context(|| format!("{kind} {name} has no `apiVersion`"))?;
    let mut object: DynamicObject = json::decode(&value).with_context(|| format!("{kind} {name} is malformed"))?;

    // The rest of the metadata is dropped. `get -o yaml` includes UIDs and versions that this cluster would refuse.
    let ObjectMeta { name, namespace, labels, annotations, finalizers, owner_references, .. } = object.metadata;
    object.metadata =
        ObjectMeta { name, namespace, labels, annotations, finalizers, owner_references, ..ObjectMeta::default() };
    let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
    Ok(Manifest { file: Arc::clone(file), kind, object })
}
