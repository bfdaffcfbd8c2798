//! The format of the artifacts that `exec` and `explore` save from a run: the names of the files, and the index that
//! says which kinds were saved in full.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{domain::Domain, object::Kind};
use crate::api::meta::{Meta, ObjectKey};

pub const INDEX_FILE: &str = "artifacts.json";
pub const OBJECTS_FILE: &str = "objects.yaml";
/// The journal's two files, the older first.
pub const JOURNAL_FILES: [&str; 2] = ["journal.jsonl.1", "journal.jsonl"];
/// The two files that log the API requests of bound pods (pods that run a real program), the older first.
pub const REQUEST_FILES: [&str; 2] = ["requests.jsonl.1", "requests.jsonl"];
pub const POD_LOGS_FOLDER: &str = "logs/pods";

const FORMAT_VERSION: u32 = 1;

/// The index of the artifacts: when they were captured, which kinds they hold in full, and what `check` needs besides
/// API objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    version: u32,
    pub cluster: String,
    pub captured_at: Timestamp,
    /// Whether the cluster was started with `up --strict`, so that a warning fails `check`.
    pub strict: bool,
    /// The cluster's VMs, or `None` if their records could not be read.
    pub vms: Option<Vec<Domain>>,
    #[serde(flatten)]
    pub contents: Contents,
}

/// What could be listed from the API server when the artifacts were saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The kinds of which [`OBJECTS_FILE`] has every object.
    pub listed: Vec<ListedKind>,
    /// Whether every kind that the cluster served was listed. If so, a kind that is missing from `listed` did not exist
    /// in the cluster.
    pub has_every_kind: bool,
    /// All Secrets without their values, or `None` if they could not be listed.
    pub secrets: Option<Vec<SecretOutline>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedKind {
    #[serde(flatten)]
    pub kind: Kind,
    /// The resourceVersion of the list, which tells where in the journal's history the list was made.
    pub resource_version: Option<u64>,
    /// How many objects there were. It lets a reader notice a file that has lost some.
    pub count: usize,
}

impl Index {
    pub fn new(cluster: String, at: Timestamp, strict: bool, vms: Option<Vec<Domain>>, contents: Contents) -> Self {
        Self { version: FORMAT_VERSION, cluster, captured_at: at, strict, vms, contents }
    }

    pub fn decode(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(json)?;
        ensure!(
            version <= FORMAT_VERSION,
            "it has format version {version}, and this release reads up to {FORMAT_VERSION}; \
             use the release that wrote it, or a later one"
        );
        Ok(serde_json::from_str(json)?)
    }
}

/// A Secret without its values. The artifacts keep this much, so that `why` can tell that the Secret exists and which
/// of its keys are missing or empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretOutline {
    #[serde(flatten)]
    key: ObjectKey,
    uid: String,
    resource_version: Option<String>,
    /// Only the annotations of OpenShift's service CA are kept, since another annotation, such as kubectl's last
    /// applied configuration, may hold a copy of the Secret's values.
    annotations: BTreeMap<String, String>,
    /// Each key, and whether its value is more than white space.
    filled: BTreeMap<String, bool>,
}

impl SecretOutline {
    pub fn of(secret: &Secret) -> Self {
        let mut annotations = secret.annotations().clone();
        let prefixes = ["service.beta.openshift.io/", "service.alpha.openshift.io/"];
        annotations.retain(|name, _| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        let entries = secret.data.iter().flatten();
        Self {
            key: secret.key(),
            uid: secret.id().to_owned(),
            resource_version: secret.resource_version(),
            annotations,
            filled: entries.map(|(key, value)| (key.clone(), !value.0.trim_ascii().is_empty())).collect(),
        }
    }

    /// Builds a Secret with this metadata and these keys, with placeholder text instead of the real values.
    pub fn stand_in(&self) -> Secret {
        let Self { key, uid, resource_version, annotations, filled } = self.clone();
        let mask = |is_filled| ByteString(if is_filled { b"xxxxx".to_vec() } else { Vec::new() });
        let metadata = ObjectMeta {
            namespace: Some(key.namespace),
            name: Some(key.name),
            uid: Some(uid),
            resource_version,
            annotations: Some(annotations),
            ..ObjectMeta::default()
        };
        let data = filled.into_iter().map(|(key, is_filled)| (key, mask(is_filled))).collect();
        Secret { metadata, data: Some(data), ..Secret::default() }
    }
}

/// Names the log of one run of a container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogName {
    pub pod: ObjectKey,
    pub container: String,
    /// Whether this is the log of the container's previous run, as with `oc logs --previous`.
    pub is_previous: bool,
}

impl LogName {
    /// The log's path within the artifacts. A container's name has no dot, so no two logs share a path.
    pub fn path(&self) -> PathBuf {
        let file = format!("{}{}.log", self.container, if self.is_previous { ".previous" } else { "" });
        [POD_LOGS_FOLDER, &self.pod.namespace, &self.pod.name, &file].iter().collect()
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let below = path.strip_prefix(POD_LOGS_FOLDER).ok()?.to_str()?.strip_suffix(".log")?;
        let [namespace, pod, file] = Vec::from_iter(below.split('/'))[..] else { return None };
        let container = file.strip_suffix(".previous");
        let (pod, is_previous) = (ObjectKey::new(namespace, pod), container.is_some());
        Some(Self { pod, container: container.unwrap_or(file).to_owned(), is_previous })
    }
}

/// The parts of a run's artifacts other than the API objects, as read from their files.
#[derive(Default)]
pub struct SavedRun {
    /// The content of `artifacts.json`, which says when the artifacts were saved and which kinds they hold in full. It
    /// is `None` if that file is missing, as it is in artifacts from early releases of fauxmetal.
    pub index: Option<Index>,
    /// The path and the content of each of the journal's files, the older first.
    pub journal: Vec<(PathBuf, Vec<u8>)>,
    /// The path and the content of each file that logs the API requests of the pods that really ran, the older first.
    pub requests: Vec<(PathBuf, Vec<u8>)>,
    /// The end of each container's log.
    pub logs: BTreeMap<LogName, String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_outline_has_a_secrets_shape_and_none_of_its_values() {
        let annotations = json!({
            "kubectl.kubernetes.io/last-applied-configuration": "swordfish",
            "service.beta.openshift.io/originating-service-name": "shop",
        });
        let metadata = json!({"namespace": "a", "name": "b", "annotations": annotations, "labels": {"c": "swordfish"}});
        let secret = json!({"metadata": metadata, "data": {"password": "c3dvcmRmaXNo", "username": "IA=="}});
        let outline = SecretOutline::of(&serde_json::from_value(secret).unwrap());
        let expected = json!({
            "namespace": "a", "name": "b", "uid": "", "resourceVersion": null,
            "annotations": {"service.beta.openshift.io/originating-service-name": "shop"},
            "filled": {"password": true, "username": false},
        });
        assert_eq!(json!(outline), expected);
        assert_eq!(SecretOutline::of(&outline.stand_in()), outline);
    }

    #[test]
    fn a_logs_path_gives_its_name_back() {
        for is_previous in [false, true] {
            let name = LogName { pod: ObjectKey::new("shop", "db.previous"), container: "log".into(), is_previous };
            assert_eq!(LogName::of_path(&name.path()), Some(name));
        }
        assert_eq!(LogName::of_path(Path::new("logs/emulator.log")), None);
    }
}
