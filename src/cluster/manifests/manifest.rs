//! Defines `Manifest`, an object that was read from one of the user's files, and `Stage`, which decides the order in
//! which such objects are applied.

use std::{fmt, path::Path, sync::Arc};

use kube::{
    ResourceExt,
    api::{DynamicObject, GroupVersionKind},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Manifest {
    pub file: Arc<Path>,
    pub kind: GroupVersionKind,
    pub object: DynamicObject,
}

/// The fields that identify an object. The API version is left out, since every version shows the same object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    /// The namespace is ignored if the kind is cluster-scoped.
    pub namespace: Option<String>,
    pub name: String,
}

/// The stages in which objects are applied, from first to last. Within a stage, objects keep the order that they have
/// in the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Namespace,
    Definition,
    /// The objects that a pod or a host needs in order to be admitted and to work, such as ServiceAccounts, Secrets and
    /// RBAC rules.
    Prerequisite,
    Ordinary,
    /// Webhooks and APIServices come last, since they would make other writes fail while their servers are not up yet.
    Webhook,
}

impl Manifest {
    pub fn identity(&self) -> Identity {
        let Self { kind, object, .. } = self;
        Identity {
            group: kind.group.clone(),
            kind: kind.kind.clone(),
            namespace: object.namespace(),
            name: object.name_any(),
        }
    }

    pub fn stage(&self) -> Stage {
        self.identity().stage()
    }
}

impl Identity {
    pub fn of_crd(name: &str) -> Self {
        let (group, kind) = ("apiextensions.k8s.io".to_owned(), "CustomResourceDefinition".to_owned());
        Self { group, kind, namespace: None, name: name.to_owned() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self { group: String::new(), kind: "Namespace".to_owned(), namespace: None, name: name.to_owned() }
    }

    pub fn is_crd(&self) -> bool {
        self.stage() == Stage::Definition
    }

    pub fn stage(&self) -> Stage {
        match (self.group.as_str(), self.kind.as_str()) {
            ("", "Namespace") | ("project.openshift.io", "Project") => Stage::Namespace,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Stage::Definition,
            ("", "ServiceAccount" | "Secret" | "ConfigMap")
            | ("rbac.authorization.k8s.io" | "security.openshift.io", _)
            | ("scheduling.k8s.io", "PriorityClass")
            | ("node.k8s.io", "RuntimeClass") => Stage::Prerequisite,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Stage::Webhook,
            _ => Stage::Ordinary,
        }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.identity(), self.file.display())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, self.name)
    }
}
