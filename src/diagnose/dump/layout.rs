//! Works out which objects a file holds from its path, in the folder layout of `oc adm inspect`. A must-gather contains
//! several such folders, at any depth.

use std::path::Path;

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
            [.., "namespaces", namespace, "pods", _, _] => (namespace, "core", "pods", false),
            [.., "namespaces", namespace, group, plural] => (namespace, group, plural, true),
            [.., "namespaces", namespace, group, plural, _] => (namespace, group, plural, false),
            _ => return None,
        };
        Some(Self { namespace, group: if group == "core" { "" } else { group }, plural, is_list })
    }
}
