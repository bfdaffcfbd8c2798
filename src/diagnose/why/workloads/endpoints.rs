//! Finds why nothing answers at the Service behind a webhook or an aggregated API.

use k8s_openapi::api::core::v1::{Node, Pod, Service};

use super::members::Members;
use crate::{
    api::{
        keys,
        meta::{Meta, ObjectKey},
    },
    controllers::kubelet::has_real_container,
    engine::{ObjectId, View},
    model::{
        pod::PodExt,
        reason::{Code, Reason},
    },
};

/// Why a Service cannot answer.
pub struct Outage {
    /// A clause that names the Service, such as "Service shop/hook does not exist".
    pub clause: String,
    /// What one of the Service's pods waits for.
    pub cause: Option<Reason>,
}

/// Explains why a Service cannot answer requests. Returns `None` if, as far as we can tell, the Service works.
pub fn outage(view: &View, key: &ObjectKey) -> Option<Outage> {
    let outage = |state: &str, cause| Outage { clause: format!("Service {key} {state}"), cause };
    let Some(service) = view.get::<Service>(key) else {
        return Some(outage("does not exist", None));
    };
    // A Service without a selector has endpoints that someone else maintains.
    let selector = service.spec.as_ref()?.selector.as_ref().filter(|it| !it.is_empty())?;
    let is_selected = |pod: &&Pod| selector.iter().all(|(key, value)| pod.label(key) == Some(value.as_str()));
    let selected = view.all_in::<Pod>(&key.namespace).into_iter().filter(is_selected).filter(|pod| !pod.is_finished());
    let (ready, unready): (Vec<&Pod>, Vec<&Pod>) = selected.partition(|pod| pod.is_ready());
    match (&ready[..], unready.len()) {
        ([], 0) => Some(outage("has no pod", None)),
        ([], _) => Some(outage("has no ready pod", Members::of(view, unready).first())),
        _ if ready.iter().all(|pod| runs_nothing(view, pod)) => Some(outage(
            "has only pods on stubs, which run no code unless `fauxmetal image bind` gives them some",
            None,
        )),
        _ => None,
    }
}

fn runs_nothing(view: &View, pod: &Pod) -> bool {
    let node = pod.node_name().and_then(|name| view.named::<Node>(name));
    node.is_some_and(|node| node.label(keys::BACKEND) == Some("stub")) && !has_real_container(pod)
}

impl Outage {
    /// Makes the reason for which a caller of the Service waits. The reason's message is `effect`, followed by this
    /// outage's `clause`.
    pub fn explain(self, code: Code, effect: &str, caller: ObjectId) -> Reason {
        Reason::new(code, format!("{effect}: {}", self.clause)).naming([caller]).rooted_in(self.cause)
    }
}
