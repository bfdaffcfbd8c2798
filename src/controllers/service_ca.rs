//! OpenShift's service-ca operator: issues serving certificates for Services, and publishes the CA bundle for clients.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::{ConfigMap, Namespace, Secret, Service},
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{Resource, api::ObjectMeta};

use crate::{
    api::meta::{Meta, ObjectKey, whole_seconds},
    controllers::{
        certificates::{self, Trusting},
        descriptor::{Authority, Controller, Name, Needs, Right, Why, may},
        trimmed::{self, BUNDLE_KEY, CrdOutline},
    },
    engine::{
        Effect, Event, ObjectId, Plan, Planner,
        Verb::{Create, Patch},
        View, Watch,
    },
    model::{
        certificate::{CertificateRequest, KeyPair, KeyType, Signer, Usage},
        network::CLUSTER_DOMAIN,
        reason::{Code, Explain, Reason, Remedy},
        settings::SETTINGS_NAMESPACE,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("service-ca"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |options| planners(options.service_authority.clone()),
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| rights(),
    why: Why::given(has_run).reading_only(|| vec![Watch::of::<Service>(), trimmed::secrets()]),
};

/// The common name of the certificate authority that signs the serving certificates.
pub const SIGNER: &str = "openshift-service-serving-signer";
/// The ConfigMap that holds the service CA's certificate in each namespace.
pub const BUNDLE_NAME: &str = "openshift-service-ca.crt";

/// The two prefixes of the service-ca annotations. `ALPHA`, the older one, is honoured on Services, their Secrets,
/// ConfigMaps and APIServices, but not on webhook configurations or CRDs.
const BETA: &str = "service.beta.openshift.io";
const ALPHA: &str = "service.alpha.openshift.io";
const BOTH: &[&str] = &[BETA, ALPHA];
const SECRET_NAME: &str = "serving-cert-secret-name";
const SIGNED_BY: &str = "serving-cert-signed-by";
const SERVICE_NAME: &str = "originating-service-name";
const SERVICE_UID: &str = "originating-service-uid";
const EXPIRY: &str = "expiry";
const INJECT: &str = "inject-cabundle";

const LIFETIME: SignedDuration = SignedDuration::from_hours(2 * 365 * 24);
/// A certificate is replaced when it has less than this time left.
const LAST_HOUR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, thiserror::Error)]
#[error("Secret {} exists, and was not made for this Service", .0.name)]
struct ForeignSecret(ObjectKey);

impl Explain for ForeignSecret {
    fn explain(&self, service: &ObjectId) -> Reason {
        let secret = ObjectId::keyed::<Secret>(&self.0);
        Reason::new(Code::InvalidSpec, self).naming([secret]).with_remedy(Remedy::Edit(service.clone()))
    }
}

/// Whether this controller has run in the cluster, as shown by the CA bundle that only it publishes. If it has not,
/// users create their Services' TLS Secrets themselves, so `why` must not report such a Secret as a conflict.
fn has_run(view: &View) -> bool {
    view.get::<ConfigMap>(&ObjectKey::new(SETTINGS_NAMESPACE, BUNDLE_NAME)).is_some()
}

fn watches() -> Vec<Watch> {
    [certificates::watches(), vec![Watch::of::<Namespace>(), Watch::of::<Service>(), trimmed::config_maps()]].concat()
}

fn rights() -> Vec<Right> {
    chain(certificates::rights(), [may::<Service>(&[Patch]), may::<ConfigMap>(&[Create, Patch])]).collect()
}

fn planners(authority: Arc<dyn Authority>) -> Vec<Planner> {
    let bundle = authority.certificate().to_owned();
    let injectors = [
        injector::<ConfigMap>(BOTH, &bundle),
        injector::<ValidatingWebhookConfiguration>(&[BETA], &bundle),
        injector::<MutatingWebhookConfiguration>(&[BETA], &bundle),
        injector::<APIService>(BOTH, &bundle),
        injector::<CrdOutline>(&[BETA], &bundle),
    ];
    let issuers = [
        Planner::for_each(move |view, service| serving_certificate(view, service, &*authority)),
        Planner::for_each(move |view, namespace| publish_bundle(view, namespace, &bundle)),
    ];
    chain(issuers, injectors).collect()
}

/// Finds the annotation `name` under the prefix `service.beta.openshift.io`, or else under
/// `service.alpha.openshift.io`. Returns the prefix and the value.
fn annotation<'a>(object: &'a impl Meta, name: &str) -> Option<(&'static str, &'a str)> {
    BOTH.iter().find_map(|prefix| {
        let value = object.annotation(&format!("{prefix}/{name}")).filter(|value| !value.is_empty())?;
        Some((*prefix, value))
    })
}

fn annotate(object: &mut impl Meta, prefixes: &[&str], name: &str, value: &str) {
    prefixes.iter().for_each(|prefix| object.annotate(&format!("{prefix}/{name}"), value));
}

/// Returns a planner that writes the CA bundle into each object of kind `K` that has the annotation [`INJECT`] under
/// one of these prefixes.
fn injector<K: Trusting>(prefixes: &'static [&'static str], bundle: &str) -> Planner {
    let bundle = bundle.to_owned();
    Planner::for_each(move |view, object: &K| {
        let mut values = prefixes.iter().filter_map(|prefix| object.annotation(&format!("{prefix}/{INJECT}")));
        let is_asked = values.any(|value| value.eq_ignore_ascii_case("true"));
        if is_asked { certificates::inject(view, object, &bundle) } else { Plan::idle() }
    })
}

fn publish_bundle(view: &View, namespace: &Namespace, bundle: &str) -> Plan<Infallible> {
    let key = ObjectKey::new(namespace.short_name(), BUNDLE_NAME);
    if namespace.is_deleting() || view.get::<ConfigMap>(&key).is_some() {
        return Plan::idle();
    }
    let data = Some([(BUNDLE_KEY.to_owned(), bundle.to_owned())].into());
    let mut map = ConfigMap { metadata: metadata(key), data, ..ConfigMap::default() };
    annotate(&mut map, &[BETA], INJECT, "true");
    Plan::of(Effect::create(&map))
}

/// Creates or renews the TLS Secret that a Service's annotation asks for, and then annotates the Service with the
/// signer's name. A deleted Secret is replaced with a new certificate. The Service owns the Secret, so the garbage
/// collector removes them together.
fn serving_certificate(view: &View, service: &Service, authority: &dyn Authority) -> Plan<ForeignSecret> {
    let Some((prefix, name)) = annotation(service, SECRET_NAME).filter(|_| !service.is_deleting()) else {
        return Plan::idle();
    };
    let key = service.key().sibling(name);
    let failure = |text: String| Event::warning(service, "ServingCertFailed", text);
    let is_for_service =
        |secret: &Secret| annotation(secret, SERVICE_NAME).is_some_and(|(_, it)| it == service.short_name());
    let stored = view.get::<Secret>(&key);
    match stored {
        Some(secret) if !is_for_service(secret) => {
            let foreign = ForeignSecret(key);
            let event = failure(foreign.to_string());
            return Plan::wait(foreign).reporting(event);
        }
        Some(secret) if is_valid(view, secret) => {
            authority.forget_key(service.id());
            return Plan::of(Effect::patch(service, |service| annotate(service, BOTH, SIGNED_BY, SIGNER)));
        }
        _ if view.named::<Namespace>(&key.namespace).is_some_and(Meta::is_deleting) => return Plan::idle(),
        _ => {}
    }

    let expiry = whole_seconds(view.now()) + LIFETIME;
    let mut request = CertificateRequest::for_server(names_of(service));
    request.usages.push(Usage::KeyEncipherment);
    (request.not_after, request.key) = (Some(expiry), KeyType::Rsa { bits: 2048, is_pkcs1: true });
    let issued = certificates::issue(view, authority, service.id(), &request, Signer::ServiceAuthority);
    let KeyPair { certificate, key: private_key } = match issued {
        Ok(Some(issued)) => issued,
        Ok(None) => return Plan::idle(),
        Err(error) => return Plan::idle().reporting(failure(format!("{error:#}"))),
    };
    let fill = |secret: &mut Secret| {
        let data = [("tls.crt", certificate + authority.certificate()), ("tls.key", private_key)];
        secret.data = Some(BTreeMap::from(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into_bytes())))));
        annotate(secret, BOTH, EXPIRY, &expiry.to_string());
    };
    if let Some(stored) = stored {
        return Plan::of(Effect::patch(stored, fill));
    }
    let mut secret = Secret { metadata: metadata(key), type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
    secret.metadata.owner_references = service.owner_ref(&()).map(|owner| vec![owner]);
    annotate(&mut secret, &[prefix], SERVICE_NAME, service.short_name());
    annotate(&mut secret, &[prefix], SERVICE_UID, service.id());
    fill(&mut secret);
    Plan::of(Effect::create(&secret))
}

/// Whether a Secret's expiry annotation is more than an hour away. No timer is set, since the expiry is years away and
/// each start of the emulator checks again.
fn is_valid(view: &View, secret: &Secret) -> bool {
    let expiry = annotation(secret, EXPIRY).and_then(|(_, time)| time.parse::<Timestamp>().ok());
    expiry.is_some_and(|expiry| view.now() + LAST_HOUR < expiry)
}

/// Returns the DNS names for a Service's certificate, sorted. For a headless Service, they cover its pods too.
fn names_of(service: &Service) -> Vec<String> {
    let short = format!("{}.{}.svc", service.short_name(), service.key().namespace);
    let own = [format!("{short}.{CLUSTER_DOMAIN}"), short];
    let is_headless = service.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some("None"));
    let of_pods = own.iter().filter(|_| is_headless).map(|name| format!("*.{name}"));
    own.iter().cloned().chain(of_pods).sorted().collect()
}

fn metadata(ObjectKey { namespace, name }: ObjectKey) -> ObjectMeta {
    ObjectMeta { namespace: Some(namespace), name: Some(name), ..ObjectMeta::default() }
}

#[cfg(test)]
mod tests;
