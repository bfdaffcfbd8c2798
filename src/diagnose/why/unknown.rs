//! What cannot be told, since objects were not gathered or may not be listed. Absent is not none.

use super::command::resource;
use crate::{
    api::{
        NAMESPACE,
        reason::{Code, Reason, Remedy},
    },
    engine::{Coverage, Kind, View},
};

/// Says that objects of a kind are unknown, and how to get them. `namespace` is empty for a kind that has none.
pub fn objects(view: &View, kind: &Kind, namespace: &str) -> Reason {
    let place = if namespace.is_empty() { String::new() } else { format!(" of namespace {namespace}") };
    let inspect = match namespace {
        "" => Remedy::Inspect { namespace: None, resource: resource(kind) },
        // A namespace comes with Kubernetes' own kinds, and with no others.
        NAMESPACE if kind.api_version.contains(".io/") => {
            Remedy::Inspect { namespace: Some(NAMESPACE), resource: resource(kind) }
        }
        _ => Remedy::Inspect { namespace: None, resource: format!("ns/{namespace}") },
    };
    described(view, kind, &place, inspect)
}

/// As [`objects`], where nothing tells which namespace matters.
pub fn in_some_namespace(view: &View, kind: &Kind) -> Reason {
    described(view, kind, " of some namespaces", Remedy::Inspect { namespace: None, resource: "namespaces".to_owned() })
}

fn described(view: &View, kind: &Kind, place: &str, inspect: Remedy) -> Reason {
    match view.coverage(kind) {
        Coverage::Forbidden(refusal) => {
            Reason::new(Code::NotKnown, format!("the {} are not known: {refusal}", kind.plural))
        }
        _ => Reason::new(Code::NotKnown, format!("the {}{place} were not gathered", kind.plural)).with_remedy(inspect),
    }
}
