//! The labels with which OLM marks an object's owners.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};

use crate::model::shorthand::string_map;

/// An object has one label with this prefix for each operator that it is a part of.
const COMPONENT_PREFIX: &str = "operators.coreos.com/";
const LONGEST_LABEL_NAME: usize = 63;

/// These three labels identify a single ClusterServiceVersion. On an object that several packages share, they name the
/// package that wrote it last.
pub const CSV_NAME: &str = "olm.owner";
const CSV_KIND: &str = "olm.owner.kind";
const CSV_NAMESPACE: &str = "olm.owner.namespace";

/// A package that is installed in a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub package: String,
    pub namespace: String,
    /// The name of the installed version's ClusterServiceVersion.
    pub csv: String,
}

impl Owner {
    /// The key of the label that marks this owner's objects. It is the same for every version, and its value is empty.
    pub fn label(&self) -> String {
        format!("{COMPONENT_PREFIX}{}", self.operator_name())
    }

    pub fn csv_labels(&self) -> BTreeMap<String, String> {
        string_map(&[(CSV_NAME, &self.csv), (CSV_KIND, "ClusterServiceVersion"), (CSV_NAMESPACE, &self.namespace)])
    }

    /// Returns this owner's field manager. Each owner has its own, so that its server-side apply removes no field that
    /// another owner or `up --apply` has set.
    pub fn field_manager(&self) -> String {
        format!("fauxmetal-install/{}", self.operator_name())
    }

    pub fn owns(&self, object: &DynamicObject) -> bool {
        object.labels().contains_key(&self.label())
    }

    /// `PACKAGE.NAMESPACE`, shortened as OLM does it to fit into a label's key.
    fn operator_name(&self) -> String {
        let name: String = format!("{}.{}", self.package, self.namespace).chars().take(LONGEST_LABEL_NAME).collect();
        name.trim_end_matches(['.', '_', '-']).to_owned()
    }
}

/// Whether the object has the `operators.coreos.com/` label of any operator, even of one that is no longer installed.
pub fn has_had_an_owner(object: &DynamicObject) -> bool {
    object.labels().keys().any(|key| key.starts_with(COMPONENT_PREFIX))
}

pub fn is_owner_label(key: &str) -> bool {
    key.starts_with(COMPONENT_PREFIX) || [CSV_NAME, CSV_KIND, CSV_NAMESPACE].contains(&key)
}
