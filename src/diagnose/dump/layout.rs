//! Works out which objects a file holds from its path, in the folder layout of `oc adm inspect`. A must-gather contains
//! several such folders, at any depth.

use std::{
    collections::HashSet,
    ffi::OsStr,
    path::{Path, PathBuf},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Place<'a> {
    /// The namespace, which is empty for a cluster-scoped kind.
    pub namespace: &'a str,
    /// The API group, which is empty for the core group.
    pub group: &'a str,
    pub plural: &'a str,
    /// Whether the file has all objects of the kind in its namespace, and not just one.
    pub is_list: bool,
}

impl<'a> Place<'a> {
    /// Returns `None` for a file that holds no objects, such as a log.
    pub fn of(path: &'a Path) -> Option<Self> {
        let parts = Vec::from_iter(path.to_str()?.strip_suffix(".yaml")?.split('/'));
        let (namespace, group, plural, is_list) = match parts[..] {
            // These are metadata files, which macOS adds beside each file in an archive.
            [.., name] if name.starts_with("._") => return None,
            [.., "cluster-scoped-resources", group, plural] => ("", group, plural, true),
            [.., "cluster-scoped-resources", group, plural, _] => ("", group, plural, false),
            [.., "namespaces", namespace, name] if name == namespace => ("", "core", "namespaces", false),
            [.., "namespaces", namespace, "pods", _, _] => (namespace, "core", "pods", false),
            [.., "namespaces", namespace, group, plural] => (namespace, group, plural, true),
            [.., "namespaces", namespace, group, plural, _] => (namespace, group, plural, false),
            _ => return None,
        };
        Some(Self { namespace, group: if group == "core" { "" } else { group }, plural, is_list })
    }
}

/// Picks the files that someone may have saved from `oc get`. Files inside a folder from `oc adm inspect` are left out,
/// since such a folder has many other files in YAML and JSON.
pub fn loose_files(paths: &[PathBuf]) -> HashSet<&Path> {
    let gathered: HashSet<_> = paths.iter().filter_map(|path| gathered_folder(path)).collect();
    let is_loose = |path: &&Path| {
        let name = path.file_name().map(OsStr::to_string_lossy).unwrap_or_default().to_lowercase();
        let has_objects = match name.trim_end_matches(".gz").trim_end_matches(".xz").rsplit_once('.') {
            Some((_, ending)) => ["yaml", "yml", "json", "jsonl", "ndjson", "txt", "out"].contains(&ending),
            // A file without an extension is read only if there is no folder from `oc adm inspect`. Beside such a
            // folder, it is one of the must-gather's own files, such as `timestamp`.
            None => gathered.is_empty(),
        };
        has_objects && !name.starts_with('.') && !path.ancestors().any(|folder| gathered.contains(folder))
    };
    paths.iter().map(PathBuf::as_path).filter(is_loose).collect()
}

/// If the path is a file of objects from `oc adm inspect`, returns the folder that the command has filled.
fn gathered_folder(path: &Path) -> Option<&Path> {
    Place::of(path)?;
    path.ancestors().find(|it| it.ends_with("namespaces") || it.ends_with("cluster-scoped-resources"))?.parent()
}
