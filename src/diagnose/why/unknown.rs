//! Makes the reasons that `why` gives when it lacks objects, because a dump does not include them or the user may not
//! list them. An object that cannot be seen may still exist.

use super::command::resource;
use crate::{
    api::NAMESPACE,
    engine::{Coverage, Kind, View},
    model::reason::{Code, Reason, Remedy},
};

/// Says that objects of a kind are unknown, and how to get them. `namespace` is empty for a cluster-scoped kind.
pub fn objects(view: &View, kind: &Kind, namespace: &str) -> Reason {
    let place = if namespace.is_empty() { String::new() } else { format!(" of namespace {namespace}") };
    let inspect = match namespace {
        "" => Remedy::Inspect { namespace: None, resource: resource(kind) },
        // Inspecting a namespace gathers only Kubernetes' own kinds, so any other kind must be named.
        NAMESPACE if kind.api_version.contains(".io/") => {
            Remedy::Inspect { namespace: Some(NAMESPACE), resource: resource(kind) }
        }
        _ => Remedy::Inspect { namespace: None, resource: format!("ns/{namespace}") },
    };
    described(view, kind, &place, inspect)
}

/// Like [`objects`], for when we do not know which namespace holds the missing objects.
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
