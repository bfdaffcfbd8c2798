//! Finds the admission webhooks that refuse a request because they cannot be reached.

use itertools::chain;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{
            MutatingWebhookConfiguration, RuleWithOperations, ServiceReference, ValidatingWebhookConfiguration,
        },
        core::v1::{Namespace, Pod},
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::ResourceExt;

use super::endpoints;
use crate::{
    api::{
        keys::MANAGED_BY,
        meta::{Meta, ObjectKey},
        selector::Selector,
    },
    engine::{FIELD_MANAGER, ObjectId, View},
    model::reason::{Code, Reason, Remedy},
};

/// The fields that mutating and validating webhooks share.
struct Webhook<'a> {
    configuration: ObjectId,
    name: &'a str,
    service: Option<&'a ServiceReference>,
    rules: &'a [RuleWithOperations],
    namespaces: Option<&'a LabelSelector>,
    objects: Option<&'a LabelSelector>,
    /// Whether the webhook has `matchConditions`, which only the API server can evaluate.
    is_conditional: bool,
}

/// Lists the webhooks that fail closed (whose `failurePolicy` is not `Ignore`), from the configurations of one kind.
/// The emulator's own webhooks are left out, since `why` should not suggest deleting them.
macro_rules! failing_closed {
    ($view:expr, $kind:ty) => {
        $view.all::<$kind>().into_iter().filter(|it| it.label(MANAGED_BY) != Some(FIELD_MANAGER)).flat_map(|owner| {
            let webhooks = owner.webhooks.iter().flatten();
            webhooks.filter(|it| it.failure_policy.as_deref() != Some("Ignore")).map(move |it| Webhook {
                configuration: ObjectId::of(owner),
                name: &it.name,
                service: it.client_config.service.as_ref(),
                rules: it.rules.as_deref().unwrap_or_default(),
                namespaces: it.namespace_selector.as_ref(),
                objects: it.object_selector.as_ref(),
                is_conditional: it.match_conditions.iter().any(|conditions| !conditions.is_empty()),
            })
        })
    };
}

fn all<'a>(view: &View<'a>) -> Vec<Webhook<'a>> {
    chain(failing_closed!(view, MutatingWebhookConfiguration), failing_closed!(view, ValidatingWebhookConfiguration))
        .collect()
}

/// Lists the unreachable webhooks that the API server calls when this pod is created. `said` is the error of the last
/// attempt to create the pod.
pub fn refusing(view: &View, pod: &Pod, said: Option<&str>) -> Vec<Reason> {
    let is_asked = |it: &Webhook| it.is_asked_about(view, pod) || said.is_some_and(|said| it.has_failed_in(said));
    all(view).into_iter().filter(is_asked).filter_map(|it| it.unreachable(view, said)).collect()
}

/// Lists the unreachable webhooks that are named in `said`, an error message of the API server.
pub fn failed_in(view: &View, said: &str) -> Vec<Reason> {
    all(view)
        .into_iter()
        .filter(|it| it.has_failed_in(said))
        .filter_map(|it| it.unreachable(view, Some(said)))
        .collect()
}

impl Webhook<'_> {
    fn is_asked_about(&self, view: &View, pod: &Pod) -> bool {
        let has = |list: &Option<Vec<String>>, words: &[&str]| {
            list.iter().flatten().any(|word| word == "*" || words.contains(&word.as_str()))
        };
        let covers = |rule: &RuleWithOperations| {
            has(&rule.operations, &["CREATE"])
                && has(&rule.api_groups, &[""])
                && has(&rule.api_versions, &["v1"])
                && has(&rule.resources, &["pods", "pods/*", "*/*"])
                && rule.scope.as_deref() != Some("Cluster")
        };
        let selects = |selector: Option<&LabelSelector>, labels: Option<_>| match selector.map(Selector::parse) {
            None => true,
            Some(parsed) => parsed.is_ok_and(|it| it.is_empty() || labels.is_some_and(|labels| it.matches(labels))),
        };
        let namespace = view.named::<Namespace>(&pod.key().namespace);
        !self.is_conditional
            && self.rules.iter().any(covers)
            && selects(self.namespaces, namespace.map(ResourceExt::labels))
            && selects(self.objects, Some(pod.labels()))
    }

    /// Whether an error says, in the API server's words, that this webhook could not be called.
    fn has_failed_in(&self, said: &str) -> bool {
        said.contains(&format!("failed calling webhook {:?}", self.name))
    }

    /// Explains from its Service why the webhook cannot be reached. A webhook at a URL has no Service, so only the API
    /// server's error message `said` can tell.
    fn unreachable(&self, view: &View, said: Option<&str>) -> Option<Reason> {
        let (effect, configuration) = (format!("webhook {} cannot be reached", self.name), &self.configuration);
        let reason = match self.service {
            Some(service) => endpoints::outage(view, &ObjectKey::new(&service.namespace, &service.name))?.explain(
                Code::WebhookUnreachable,
                &effect,
                configuration.clone(),
            ),
            None => {
                let said = said.filter(|said| self.has_failed_in(said))?;
                Reason::new(Code::WebhookUnreachable, format!("{effect}: {said}")).naming([configuration.clone()])
            }
        };
        Some(
            reason
                .with_remedy(Remedy::Delete(configuration.clone()).risking("admitting what its webhooks would refuse")),
        )
    }
}
