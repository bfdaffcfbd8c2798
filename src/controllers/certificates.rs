//! What service-ca and cert-manager have in common: issuing a certificate, and putting a CA certificate into the
//! objects that tell the API server whom to trust.

use std::convert::Infallible;

use jiff::SignedDuration;
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::{ConfigMap, Secret},
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};

use crate::{
    api::meta::Meta,
    controllers::{
        descriptor::{Authority, Right, may},
        trimmed::{self, BUNDLE_KEY, CrdOutline},
    },
    engine::{
        Effect, Object, Plan,
        Verb::{Create, Patch},
        View, Watch,
    },
    model::certificate::{CertificateRequest, KeyPair, Signer},
};

/// How long a planner waits before it asks again for a private key that is still being generated.
const KEY_RETRY: SignedDuration = SignedDuration::from_millis(25);

/// This annotation marks a webhook configuration that has just got its CA certificate. Removing it after
/// [`RELOAD_DELAY`] is a second update, which makes the API server reload the configuration if it has missed the first.
const RELOAD: &str = "fauxmetal.test/reload";
const RELOAD_DELAY: SignedDuration = SignedDuration::from_millis(500);

pub fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<APIService>(),
        Watch::of::<CrdOutline>(),
        Watch::of::<MutatingWebhookConfiguration>(),
        Watch::of::<ValidatingWebhookConfiguration>(),
        trimmed::secrets(),
    ]
}

pub fn rights() -> Vec<Right> {
    vec![
        may::<Secret>(&[Create, Patch]),
        may::<ValidatingWebhookConfiguration>(&[Patch]),
        may::<MutatingWebhookConfiguration>(&[Patch]),
        may::<APIService>(&[Patch]),
        may::<CrdOutline>(&[Patch]),
    ]
}

/// Works like [`Authority::issue`], and has the planner run again soon if the key is not ready.
pub fn issue(
    view: &View,
    authority: &dyn Authority,
    owner: &str,
    request: &CertificateRequest,
    signer: Signer,
) -> anyhow::Result<Option<KeyPair>> {
    let issued = authority.issue(owner, request, signer)?;
    if issued.is_none() {
        // Asking the view about a future time makes the engine run the planner again at that time.
        view.has_reached(view.now() + KEY_RETRY);
    }
    Ok(issued)
}

/// Plans the writes that make an object trust the certificate `pem`.
///
/// A webhook configuration is written twice, to get around a race in the API server. If the server is loading a
/// configuration just as that is updated, it keeps using the old version until the next update. An injection follows
/// the creation within milliseconds, so on a busy computer the webhook could stay untrusted for good.
pub fn inject<K: Trusting>(view: &View, object: &K, pem: &str) -> Plan<Infallible> {
    if Effect::patch(object, |object| object.trust(pem)).is_some() {
        return Plan::of(Effect::patch(object, |object| {
            object.trust(pem);
            if K::IS_WEBHOOK_CONFIGURATION {
                object.annotate(RELOAD, "");
            }
        }));
    }
    let is_due = object.annotation(RELOAD).is_some() && view.has_reached(view.first_seen(RELOAD) + RELOAD_DELAY);
    Plan::of(is_due.then(|| Effect::patch(object, |object| object.remove_annotation(RELOAD))).flatten())
}

/// A kind whose objects hold the certificate of an authority that a client should trust.
pub trait Trusting: Object {
    const IS_WEBHOOK_CONFIGURATION: bool = false;

    /// Makes the object trust this certificate, and no other.
    fn trust(&mut self, pem: &str);
}

fn ca_bundle(pem: &str) -> Option<ByteString> {
    Some(ByteString(pem.into()))
}

impl Trusting for ConfigMap {
    fn trust(&mut self, pem: &str) {
        self.data = Some([(BUNDLE_KEY.to_owned(), pem.to_owned())].into());
    }
}

impl Trusting for ValidatingWebhookConfiguration {
    const IS_WEBHOOK_CONFIGURATION: bool = true;

    fn trust(&mut self, pem: &str) {
        self.webhooks.iter_mut().flatten().for_each(|webhook| webhook.client_config.ca_bundle = ca_bundle(pem));
    }
}

impl Trusting for MutatingWebhookConfiguration {
    const IS_WEBHOOK_CONFIGURATION: bool = true;

    fn trust(&mut self, pem: &str) {
        self.webhooks.iter_mut().flatten().for_each(|webhook| webhook.client_config.ca_bundle = ca_bundle(pem));
    }
}

impl Trusting for APIService {
    fn trust(&mut self, pem: &str) {
        self.spec.get_or_insert_default().ca_bundle = ca_bundle(pem);
    }
}

impl Trusting for CrdOutline {
    fn trust(&mut self, pem: &str) {
        if let Some(client) = self.spec.conversion.as_mut().and_then(|it| it.webhook.as_mut()?.client_config.as_mut()) {
            client.ca_bundle = ca_bundle(pem);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;
    use crate::engine::Snapshot;

    fn injected<K: Trusting>(object: K) -> K {
        inject(&Snapshot::default().view(Timestamp::UNIX_EPOCH), &object, "authority").effects[0].applied_to(&object)
    }

    #[test]
    fn only_a_webhook_configuration_is_marked_for_a_second_write() {
        let webhook = json!({"name": "a", "clientConfig": {}, "admissionReviewVersions": [], "sideEffects": "None"});
        let configuration = json!({"metadata": {"name": "guard"}, "webhooks": [webhook]});
        let validating = injected::<ValidatingWebhookConfiguration>(from_value(configuration.clone()).unwrap());
        let mutating = injected::<MutatingWebhookConfiguration>(from_value(configuration).unwrap());
        let map = injected(ConfigMap::default());
        let marks = [validating.annotation(RELOAD), mutating.annotation(RELOAD), map.annotation(RELOAD)];
        assert_eq!(marks, [Some(""), Some(""), None]);
    }
}
