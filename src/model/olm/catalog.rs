//! A bundle as the cluster stores it: one ConfigMap with a short description and the compressed objects.
//!
//! A *bundle* is one version of an operator: its ClusterServiceVersion (CSV), its CRDs and a few other objects.

use std::{fmt, io};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use crate::{
    api::meta::{Meta, ObjectKey},
    model::{
        settings::SETTINGS_NAMESPACE,
        shorthand::{config_map, string_map},
    },
};

const FORMAT_VERSION: &str = "1";
/// This label marks the ConfigMaps that hold bundles. Its value is the version of their format.
pub const LABEL: &str = "fauxmetal.test/catalog";
const ENTRY_KEY: &str = "entry.json";
pub const CONTENT_KEY: &str = "bundle.json.gz";
/// This annotation names a bundle's ConfigMap. On an InstallPlan, that is the bundle to install. A Subscription with
/// the annotation installs exactly that bundle, whatever else the catalog offers.
pub const BUNDLE_ANNOTATION: &str = "fauxmetal.test/bundle";

/// What a Subscription needs to know in order to choose a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub package: String,
    /// The name of the bundle's CSV.
    pub name: String,
    pub version: String,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    /// The names of the CSVs that this one replaces or skips.
    pub supersedes: Vec<String>,
    pub skip_range: Option<String>,
    pub needs: Vec<Need>,
    /// Whether every Subscription may choose the bundle. If not, the bundle was stored by the command `install`, and is
    /// only for the Subscription that names it in [`BUNDLE_ANNOTATION`].
    pub is_offered: bool,
}

/// A dependency of a bundle: an API or a package that another operator must provide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    Api { group: String, version: String, kind: String },
    Package { name: String, range: String },
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api { group, version, kind } => {
                write!(f, "an operator providing an API with group: {group}, version: {version}, kind: {kind}")
            }
            Self::Package { name, range } => {
                write!(f, "an operator with package: {name} and with version in range: {range}")
            }
        }
    }
}

/// A bundle's objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    pub csv: DynamicObject,
    pub manifests: Vec<DynamicObject>,
}

pub fn key(name: &str) -> ObjectKey {
    ObjectKey::new(SETTINGS_NAMESPACE, name)
}

impl Entry {
    /// Returns `None` if the ConfigMap holds no bundle, or holds one in another version of the format.
    pub fn read(map: &ConfigMap) -> Option<Self> {
        map.label(LABEL).filter(|version| *version == FORMAT_VERSION && map.key().namespace == SETTINGS_NAMESPACE)?;
        serde_json::from_str(map.data.as_ref()?.get(ENTRY_KEY)?).ok()
    }

    pub fn to_config_map(&self, name: &str, content: &Content) -> io::Result<ConfigMap> {
        let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
        io::Write::write_all(&mut compressed, &serde_json::to_vec(content)?)?;
        let mut map = config_map(key(name), string_map(&[(ENTRY_KEY, &serde_json::to_string(self)?)]));
        map.metadata.labels = Some(string_map(&[(LABEL, FORMAT_VERSION)]));
        map.binary_data = Some([(CONTENT_KEY.to_owned(), ByteString(compressed.finish()?))].into());
        Ok(map)
    }
}

impl Content {
    pub fn read(map: &ConfigMap) -> Option<Self> {
        let ByteString(compressed) = map.binary_data.as_ref()?.get(CONTENT_KEY)?;
        serde_json::from_str(&io::read_to_string(GzDecoder::new(&compressed[..])).ok()?).ok()
    }
}
