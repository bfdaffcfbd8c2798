//! Why a namespace is still terminating.
//!
//! The namespace's pods and any unavailable APIs are found by reading those objects. The rest of its content may be of
//! any kind, and so is known only from the conditions that Kubernetes' namespace controller writes.

use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{Namespace, Pod},
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::ResourceExt;

use super::{endpoints, members::Members, webhooks};
use crate::{
    api::meta::{Meta, ObjectKey},
    diagnose::why::{
        explanation::{Explanation, span},
        holds, reasons, unknown,
    },
    engine::{ObjectId, Unknown, View},
    model::reason::{Code, Reason, Remedy},
};

/// The namespace controller's own finalizer, which it removes once the content has gone.
const OWN_FINALIZER: &str = "kubernetes";

pub fn namespace(view: &View, namespace: &Namespace) -> Explanation {
    let (id, name) = (ObjectId::of(namespace), namespace.short_name());
    let state = namespace.deleted_at().map(|since| format!("has been terminating for {}", span(since, view.now())));
    let mut explanation = Explanation::new(id.clone(), state.as_deref().unwrap_or("is Active"));
    explanation.since = namespace.deleted_at();
    explanation.add_waits(reasons::of(view, &id));
    if !namespace.is_deleting() {
        return explanation;
    }

    let of_spec = namespace.spec.iter().flat_map(|spec| spec.finalizers.iter().flatten());
    let (own, foreign): (Vec<_>, Vec<_>) = of_spec.partition(|finalizer| *finalizer == OWN_FINALIZER);
    if !own.is_empty() {
        add_content(view, namespace, &mut explanation);
    }
    explanation.add_waits(foreign.into_iter().map(|finalizer| {
        let message = format!("Namespace {name} is held by finalizer {finalizer} in its spec");
        Reason::new(Code::Finalizer, message).naming([id.clone()])
    }));
    explanation.add_waits(holds::finalizers(namespace, Code::Finalizer, namespace.finalizers()));
    explanation
}

/// Adds what keeps the namespace controller from emptying the namespace.
fn add_content(view: &View, namespace: &Namespace, explanation: &mut Explanation) {
    let (name, before) = (namespace.short_name(), explanation.entries.len());
    let (pods, unread) = view.trace(|| view.all_in::<Pod>(name));
    Members::of(view, pods).add_to(explanation);
    if let Some(said) = said(namespace, "NamespaceDeletionDiscoveryFailure") {
        let (apis, gaps) = view.trace(|| unavailable_apis(view));
        explanation.add_waits(or_quoted(view, apis, Reason::new(Code::ApiUnavailable, said), &gaps));
    }
    if let Some(said) = said(namespace, "NamespaceDeletionContentFailure") {
        let (mut webhooks, gaps) = view.trace(|| webhooks::failed_in(view, said));
        webhooks.retain(|_| gaps.is_empty());
        explanation.add_waits(or_quoted(view, webhooks, Reason::new(Code::ContentRemains, said), &gaps));
    }
    explanation.add_waits(held_content(namespace));
    explanation.add_waits((!unread.is_empty()).then(|| unknown::missing(view, &unread)));
    if explanation.entries.len() == before {
        explanation.add_waits([Reason::new(Code::ContentRemains, "Kubernetes is deleting its content")]);
    }
}

/// Returns `causes`, which were worked out from objects. If there are none, returns `quote`, the namespace controller's
/// own message.
fn or_quoted(view: &View, causes: Vec<Reason>, quote: Reason, gaps: &Unknown) -> Vec<Reason> {
    if causes.is_empty() { vec![unknown::qualified(view, quote, gaps)] } else { causes }
}

/// The message of one of the namespace's conditions, if that condition is true.
fn said<'a>(namespace: &'a Namespace, type_: &str) -> Option<&'a str> {
    let conditions = namespace.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == type_ && it.status == "True")?.message.as_deref()
}

/// Lists the aggregated APIs that are down. The namespace controller waits for each of them, since it must list every
/// kind before it may call the namespace empty.
fn unavailable_apis(view: &View) -> Vec<Reason> {
    view.all::<APIService>().into_iter().filter_map(|api| unavailable(view, api)).collect()
}

fn unavailable(view: &View, api: &APIService) -> Option<Reason> {
    let conditions = api.status.as_ref()?.conditions.as_ref()?;
    let condition = conditions.iter().find(|it| it.type_ == "Available" && it.status != "True")?;
    let service = api.spec.as_ref().and_then(|spec| spec.service.as_ref());
    let key = service.and_then(|it| Some(ObjectKey::new(it.namespace.as_ref()?, it.name.as_ref()?)));
    let cause = key.and_then(|key| endpoints::outage(view, &key)?.cause);
    let said = condition.message.as_deref().unwrap_or("no cause is recorded");
    let reason = Reason::new(Code::ApiUnavailable, format!("APIService {} is unavailable: {said}", api.short_name()));
    let delete = Remedy::Delete(ObjectId::of(api)).risking("leaving behind the objects of that API");
    let since = condition.last_transition_time.as_ref().map(|time| time.0);
    Some(reason.naming([ObjectId::of(api)]).since(since).with_remedy(delete).rooted_in(cause))
}

/// Explains the objects in the namespace, other than pods, whose deletion is blocked by finalizers.
fn held_content(namespace: &Namespace) -> Option<Reason> {
    let listed = |type_| said(namespace, type_).map(first_words).unwrap_or_default();
    let resources = listed("NamespaceContentRemaining").into_iter().filter(|it| *it != "pods").collect_vec();
    let (name, finalizers) = (namespace.short_name(), listed("NamespaceFinalizersRemaining"));
    (!resources.is_empty() && !finalizers.is_empty()).then_some(())?;
    let message =
        format!("the {} in namespace {name} are held by finalizer {}", resources.join(", "), finalizers.join(", "));
    let remedies = resources.into_iter().flat_map(|resource| {
        let (namespace, resource) = (name.to_owned(), resource.to_owned());
        let strip = Remedy::RemoveAllFinalizers { namespace: namespace.clone(), resource: resource.clone() };
        [
            Remedy::ListFinalizers { namespace, resource },
            strip.risking("leaving behind what their owners would clean up"),
        ]
    });
    Some(remedies.fold(Reason::new(Code::Finalizer, message).naming([ObjectId::of(namespace)]), Reason::with_remedy))
}

/// Picks the names from a message of the form `Some resources are remaining: secrets. has 1 resource instances, …`.
/// The name of a resource of the core group ends in a dot there.
pub(super) fn first_words(message: &str) -> Vec<&str> {
    let entries = message.split_once(": ").into_iter().flat_map(|(_, list)| list.split(", "));
    let names = entries.filter_map(|entry| Some(entry.split_once(' ')?.0.trim_end_matches('.')));
    names.filter(|name| name.starts_with(char::is_alphanumeric)).collect()
}
