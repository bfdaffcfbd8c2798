//! One of the user's objects, and when it is applied.

use std::{fmt, path::Path, sync::Arc};

use kube::{
    ResourceExt,
    api::{DynamicObject, GroupVersionKind},
};

#[derive(Clone, Debug)]
pub struct Manifest {
    pub file: Arc<Path>,
    pub kind: GroupVersionKind,
    pub object: DynamicObject,
}

/// Objects are applied by stage, and within a stage as they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Namespace,
    Definition,
    /// What a pod or a host is refused without, or reports missing.
    Prerequisite,
    Ordinary,
    /// Last, since one whose server is not up yet would refuse the rest.
    Webhook,
}

impl Manifest {
    pub fn stage(&self) -> Stage {
        match (self.kind.group.as_str(), self.kind.kind.as_str()) {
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
        let namespace = self.object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
        write!(f, "{} {namespace}{} from {}", self.kind.kind, self.object.name_any(), self.file.display())
    }
}
