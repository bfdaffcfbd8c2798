//! OpenShift's service-ca operator: issues serving certificates for Services, and publishes the CA bundle for clients.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::{ConfigMap, Namespace, Secret, Service},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceConversion, CustomResourceDefinition},
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::{
    api::meta::{Meta, ObjectKey},
    controllers::{
        descriptor::{Authority, Controller, Name, Needs, Right, Why, may},
        trimmed::{self, BUNDLE_KEY},
    },
    engine::{
        Effect, Event, Object, ObjectId, Plan, Planner,
        Verb::{Create, Patch},
        View, Watch,
    },
    model::{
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

/// Each annotation is read under both prefixes, and written under the first.
const PREFIXES: [&str; 2] = ["service.beta.openshift.io", "service.alpha.openshift.io"];
const SECRET_NAME: &str = "serving-cert-secret-name";
const SERVICE_NAME: &str = "originating-service-name";
const SERVICE_UID: &str = "originating-service-uid";
const INJECT: &str = "inject-cabundle";
const BUNDLE_NAME: &str = "openshift-service-ca.crt";

/// A CRD without its schemas, which would be slow to read and large to keep.
#[derive(Clone, Debug, PartialEq, Resource, Serialize, Deserialize)]
#[resource(inherit = CustomResourceDefinition)]
struct Crd {
    metadata: ObjectMeta,
    spec: CrdSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CrdSpec {
    conversion: Option<CustomResourceConversion>,
}

#[derive(Debug, thiserror::Error)]
#[error("Secret {} exists, and was not made for this Service", .0.name)]
struct ForeignSecret(ObjectKey);

impl Explain for ForeignSecret {
    fn explain(&self, service: &ObjectId) -> Reason {
        let secret = ObjectId::keyed::<Secret>(&self.0);
        Reason::new(Code::InvalidSpec, self).naming([secret]).with_remedy(Remedy::Edit(service.clone()))
    }
}

/// Whether this controller has run in the cluster, as shown by the CA bundle that only it publishes. Where it does not
/// run, the user has to create a Service's Secret.
fn has_run(view: &View) -> bool {
    view.get::<ConfigMap>(&ObjectKey::new(SETTINGS_NAMESPACE, BUNDLE_NAME)).is_some()
}

fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<Namespace>(),
        Watch::of::<Service>(),
        Watch::of::<APIService>(),
        Watch::of::<Crd>(),
        Watch::of::<MutatingWebhookConfiguration>(),
        Watch::of::<ValidatingWebhookConfiguration>(),
        trimmed::config_maps(),
        trimmed::secrets(),
    ]
}

fn rights() -> Vec<Right> {
    vec![
        may::<Secret>(&[Create]),
        may::<ConfigMap>(&[Create, Patch]),
        may::<ValidatingWebhookConfiguration>(&[Patch]),
        may::<MutatingWebhookConfiguration>(&[Patch]),
        may::<APIService>(&[Patch]),
        may::<Crd>(&[Patch]),
    ]
}

fn planners(authority: Arc<dyn Authority>) -> Vec<Planner> {
    let text = authority.certificate().to_owned();
    let bundle = Some(ByteString(text.clone().into_bytes()));
    let in_map = text.clone();
    vec![
        Planner::for_each(move |view, service| serving_certificate(view, service, &*authority)),
        Planner::for_each(move |view, namespace| publish_bundle(view, namespace, &text)),
        injector(in_map, |map: &mut ConfigMap, text| {
            _ = map.data.get_or_insert_default().insert(BUNDLE_KEY.to_owned(), text)
        }),
        injector(bundle.clone(), |it: &mut ValidatingWebhookConfiguration, bundle| {
            it.webhooks.iter_mut().flatten().for_each(|webhook| webhook.client_config.ca_bundle.clone_from(&bundle));
        }),
        injector(bundle.clone(), |it: &mut MutatingWebhookConfiguration, bundle| {
            it.webhooks.iter_mut().flatten().for_each(|webhook| webhook.client_config.ca_bundle.clone_from(&bundle));
        }),
        injector(bundle.clone(), |it: &mut APIService, bundle| it.spec.get_or_insert_default().ca_bundle = bundle),
        injector(bundle, |crd: &mut Crd, bundle| {
            if let Some(client) =
                crd.spec.conversion.as_mut().and_then(|it| it.webhook.as_mut()?.client_config.as_mut())
            {
                client.ca_bundle = bundle;
            }
        }),
    ]
}

fn annotation<'a>(object: &'a impl Meta, name: &str) -> Option<&'a str> {
    PREFIXES.iter().find_map(|prefix| object.annotation(&format!("{prefix}/{name}")))
}

fn injector<K: Object, B: Clone + Send + Sync + 'static>(bundle: B, inject: fn(&mut K, B)) -> Planner {
    Planner::for_each(move |_, object: &K| -> Plan<Infallible> {
        let is_asked = annotation(object, INJECT).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Plan::of(is_asked.then(|| Effect::patch(object, |object| inject(object, bundle.clone()))).flatten())
    })
}

fn publish_bundle(view: &View, namespace: &Namespace, bundle: &str) -> Plan<Infallible> {
    let key = ObjectKey::new(namespace.short_name(), BUNDLE_NAME);
    if namespace.is_deleting() || view.get::<ConfigMap>(&key).is_some() {
        return Plan::idle();
    }
    let data = Some([(BUNDLE_KEY.to_owned(), bundle.to_owned())].into());
    Plan::of(Effect::create(&ConfigMap { metadata: metadata(key, &[(INJECT, "true")]), data, ..ConfigMap::default() }))
}

/// Creates the TLS Secret that a Service's annotation asks for. A deleted Secret is replaced with a new certificate.
/// The Service owns the Secret, so the garbage collector removes them together.
fn serving_certificate(view: &View, service: &Service, authority: &dyn Authority) -> Plan<ForeignSecret> {
    let Some(name) = annotation(service, SECRET_NAME).filter(|_| !service.is_deleting()) else { return Plan::idle() };
    let key = service.key().sibling(name);
    let failure = |text: String| Event::warning(service, "ServingCertFailed", text);
    match view.get::<Secret>(&key).map(|secret| annotation(secret, SERVICE_NAME)) {
        Some(Some(origin)) if origin == service.short_name() => return Plan::idle(),
        Some(_) => {
            let foreign = ForeignSecret(key);
            let event = failure(foreign.to_string());
            return Plan::wait(foreign).reporting(event);
        }
        None if view.named::<Namespace>(&key.namespace).is_some_and(Meta::is_deleting) => return Plan::idle(),
        None => {}
    }
    let (certificate, private_key) = match authority.issue(&names_of(service)) {
        Ok(issued) => issued,
        Err(error) => return Plan::idle().reporting(failure(format!("{error:#}"))),
    };
    let data = [("tls.crt", certificate + authority.certificate()), ("tls.key", private_key)];
    let mut metadata = metadata(key, &[(SERVICE_NAME, service.short_name()), (SERVICE_UID, service.id())]);
    metadata.owner_references = service.owner_ref(&()).map(|owner| vec![owner]);
    let data = Some(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into_bytes()))).into());
    Plan::of(Effect::create(&Secret {
        metadata,
        data,
        type_: Some("kubernetes.io/tls".to_owned()),
        ..Secret::default()
    }))
}

/// Returns the DNS names for a Service's certificate. For a headless Service, they cover its pods too.
fn names_of(service: &Service) -> Vec<String> {
    let short = format!("{}.{}.svc", service.short_name(), service.key().namespace);
    let own = [format!("{short}.{CLUSTER_DOMAIN}"), short];
    let is_headless = service.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some("None"));
    let of_pods = own.iter().filter(|_| is_headless).map(|name| format!("*.{name}"));
    own.iter().cloned().chain(of_pods).collect()
}

fn metadata(ObjectKey { namespace, name }: ObjectKey, annotations: &[(&str, &str)]) -> ObjectMeta {
    let annotations = annotations.iter().map(|(name, value)| (format!("{}/{name}", PREFIXES[0]), (*value).to_owned()));
    ObjectMeta {
        namespace: Some(namespace),
        name: Some(name),
        annotations: Some(annotations.collect()),
        ..ObjectMeta::default()
    }
}

#[cfg(test)]
mod tests;
