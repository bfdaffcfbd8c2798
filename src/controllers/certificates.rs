//! What service-ca and cert-manager have in common: issuing a certificate, and putting a CA certificate into the
//! objects that tell the API server whom to trust.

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
    controllers::{
        descriptor::{Authority, Right, may},
        trimmed::{self, BUNDLE_KEY, CrdOutline},
    },
    engine::{
        Object,
        Verb::{Create, Patch},
        View, Watch,
    },
    model::certificate::{CertificateRequest, KeyPair, Signer},
};

/// How long a planner waits before it asks again for a private key that is still being generated.
const KEY_RETRY: SignedDuration = SignedDuration::from_millis(25);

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

/// A kind whose objects hold the certificate of an authority that a client should trust.
pub trait Trusting: Object {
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
    fn trust(&mut self, pem: &str) {
        self.webhooks.iter_mut().flatten().for_each(|webhook| webhook.client_config.ca_bundle = ca_bundle(pem));
    }
}

impl Trusting for MutatingWebhookConfiguration {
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
