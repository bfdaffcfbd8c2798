//! The labels and annotations that say which operator an object belongs to.
//!
//! OLM's labels only inform users. The proof that OLM has written an object is a [`Stamp`], an annotation that names
//! the package and the install, and OLM never deletes an object without one. There is no separate list of installed
//! objects: they are found by their stamps.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::{
    api::{is_default, meta::Meta, olm::Csv},
    model::shorthand::string_map,
};

const FORMAT_VERSION: u32 = 1;
/// The field manager of every object that OLM applies.
pub const OLM_MANAGER: &str = "olm";

/// An object has one label with this prefix for each operator that it is a part of.
const COMPONENT_PREFIX: &str = "operators.coreos.com/";
const STAMP_PREFIX: &str = "olm.fauxmetal.test/";
const ORIGIN: &str = "fauxmetal.test/origin";
const LONGEST_NAME: usize = 63;

/// These three labels name the ClusterServiceVersion (CSV) that owns an object. They can name only one, so on an object
/// that several packages share, they name the CSV of the package that wrote it last.
pub const CSV_NAME: &str = "olm.owner";
const CSV_KIND: &str = "olm.owner.kind";
const CSV_NAMESPACE: &str = "olm.owner.namespace";

/// A package that is installed in a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub package: String,
    pub namespace: String,
    /// The name of the installed version's CSV.
    pub csv: String,
}

impl Owner {
    /// Returns the owner of the objects that are installed with this ClusterServiceVersion (CSV). A CSV that a user has
    /// applied by hand is in no package, so its own name is used as the package's name.
    pub fn of(csv: &Csv) -> Self {
        let package = Origin::of(csv).map_or_else(|| csv.short_name().to_owned(), |origin| origin.package);
        Self { package, namespace: csv.key().namespace, csv: csv.short_name().to_owned() }
    }

    /// The key of the label that marks this owner's objects. It is the same for every version, and its value is empty.
    pub fn label(&self) -> String {
        format!("{COMPONENT_PREFIX}{}", self.operator_name())
    }

    pub fn stamp_key(&self) -> String {
        format!("{STAMP_PREFIX}{}", self.operator_name())
    }

    pub fn csv_labels(&self) -> BTreeMap<String, String> {
        string_map(&[(CSV_NAME, &self.csv), (CSV_KIND, "ClusterServiceVersion"), (CSV_NAMESPACE, &self.namespace)])
    }

    pub fn has_labelled(&self, object: &ObjectMeta) -> bool {
        object.labels.as_ref().is_some_and(|labels| labels.contains_key(&self.label()))
    }

    /// `PACKAGE.NAMESPACE`, shortened as OLM does it to fit into a label's key.
    fn operator_name(&self) -> String {
        let name: String = format!("{}.{}", self.package, self.namespace).chars().take(LONGEST_NAME).collect();
        name.trim_end_matches(['.', '_', '-']).to_owned()
    }
}

/// Whether this is the `operators.coreos.com/` label of any operator, even of one that is no longer installed.
pub fn is_component_label(key: &str) -> bool {
    key.starts_with(COMPONENT_PREFIX)
}

pub fn is_owner_label(key: &str) -> bool {
    is_component_label(key) || [CSV_NAME, CSV_KIND, CSV_NAMESPACE].contains(&key)
}

pub fn is_stamp_key(key: &str) -> bool {
    key.starts_with(STAMP_PREFIX)
}

/// An annotation that says which install of which package has written an object. A shared object has one for each
/// package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    version: u32,
    #[serde(flatten)]
    pub owner: Owner,
    /// The number of the install that wrote the object. See [`Origin::edition`].
    pub edition: u64,
    /// A hash of what was written. An object that an earlier release of fauxmetal installed has none, and stays as it
    /// is until the next install.
    pub digest: Option<String>,
    /// Whether the user had created the object before OLM wrote it. Uninstalling the package then leaves it in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_borrowed: bool,
}

impl Stamp {
    pub fn new(owner: Owner, edition: u64) -> Self {
        Self { version: FORMAT_VERSION, owner, edition, digest: None, is_borrowed: false }
    }

    pub fn of(object: &ObjectMeta, owner: &Owner) -> Option<Self> {
        Self::read(object.annotations.as_ref()?.get(&owner.stamp_key())?)
    }

    pub fn all_on(object: &ObjectMeta) -> impl Iterator<Item = Self> {
        object
            .annotations
            .iter()
            .flatten()
            .filter(|(key, _)| is_stamp_key(key))
            .filter_map(|(_, text)| Self::read(text))
    }

    fn read(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|stamp: &Self| stamp.version == FORMAT_VERSION)
    }

    /// The annotation's key and value.
    pub fn annotation(&self) -> (String, String) {
        (self.owner.stamp_key(), serde_json::json!(self).to_string())
    }
}

/// An annotation on a ClusterServiceVersion (CSV) that says which install of which package has created the CSV.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    version: u32,
    pub package: String,
    /// The number of the install, which is its InstallPlan's `spec.generation`. Each install of a package has a higher
    /// number than the last, even if it installs the same version again or an older one.
    pub edition: u64,
    /// Whether the InstallPlan has written all of the bundle's objects. It creates the CSV with `false`, writes the
    /// rest of the bundle, and then sets this to `true`.
    pub is_complete: bool,
}

impl Origin {
    pub fn new(package: &str, edition: u64, is_complete: bool) -> Self {
        Self { version: FORMAT_VERSION, package: package.to_owned(), edition, is_complete }
    }

    pub fn of(csv: &Csv) -> Option<Self> {
        serde_json::from_str(csv.annotation(ORIGIN)?).ok().filter(|origin: &Self| origin.version == FORMAT_VERSION)
    }

    /// Returns the `spec.generation` of the InstallPlan that created a CSV, which is higher for a later install.
    /// Returns 0 for a CSV that a user has applied by hand.
    pub fn edition_of(csv: &Csv) -> u64 {
        Self::of(csv).map_or(0, |origin| origin.edition)
    }

    pub fn is_key(key: &str) -> bool {
        key == ORIGIN
    }

    /// The annotation's key and value.
    pub fn annotation(&self) -> (String, String) {
        (ORIGIN.to_owned(), serde_json::json!(self).to_string())
    }
}
