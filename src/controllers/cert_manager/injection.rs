//! cert-manager's CA injector, which copies a CA certificate into the objects that ask for it.

use std::convert::Infallible;

use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};

use super::{certificate::CERTIFICATE_NAME, issuers::text_in};
use crate::{
    api::{
        cert_manager::Certificate,
        meta::{Meta, ObjectKey},
    },
    controllers::{
        certificates::{self, Trusting},
        trimmed::CrdOutline,
    },
    engine::{Plan, Planner, View},
};

/// With one of these two annotations, an object names the Certificate or the Secret whose CA certificate it wants
/// injected. The value is `NAMESPACE/NAME`.
const FROM_CERTIFICATE: &str = "cert-manager.io/inject-ca-from";
const FROM_SECRET: &str = "cert-manager.io/inject-ca-from-secret";
/// A Secret that is named by the annotation `FROM_SECRET` is used only if it has this annotation, set to `true`.
const ALLOWS_INJECTION: &str = "cert-manager.io/allow-direct-injection";

pub fn planners() -> [Planner; 4] {
    [
        Planner::for_each(plan::<ValidatingWebhookConfiguration>),
        Planner::for_each(plan::<MutatingWebhookConfiguration>),
        Planner::for_each(plan::<APIService>),
        Planner::for_each(plan::<CrdOutline>),
    ]
}

pub(super) fn plan<K: Trusting>(view: &View, object: &K) -> Plan<Infallible> {
    let of_certificate = || {
        let certificate = view.get::<Certificate>(&ObjectKey::parse(object.annotation(FROM_CERTIFICATE)?))?;
        let secret = view.get::<Secret>(&certificate.key().sibling(&certificate.spec.secret_name))?;
        (secret.annotation(CERTIFICATE_NAME) == Some(certificate.short_name())).then_some(secret)
    };
    let named_directly = || {
        let secret = view.get::<Secret>(&ObjectKey::parse(object.annotation(FROM_SECRET)?))?;
        (secret.annotation(ALLOWS_INJECTION) == Some("true")).then_some(secret)
    };
    let authority = of_certificate().or_else(named_directly).and_then(|secret| text_in(secret, "ca.crt"));
    authority.map_or_else(Plan::idle, |pem| certificates::inject(view, object, &pem))
}
