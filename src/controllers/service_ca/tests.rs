//! Tests which Services get a certificate, and which namespaces get the CA bundle.

use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Namespace, Secret, Service},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Authority, publish_bundle, serving_certificate};
use crate::{
    controllers::descriptor::FakeAuthority,
    engine::{Effect, Event, Snapshot},
    model::certificate::{CertificateRequest, KeyPair, Signer},
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const SECRET_NAME: &str = "service.beta.openshift.io/serving-cert-secret-name";
const NAMES: &str = "web.shop.svc web.shop.svc.cluster.local";
const EXPIRY: &str = "service.beta.openshift.io/expiry";
const ALPHA_EXPIRY: &str = "service.alpha.openshift.io/expiry";
const IN_TWO_YEARS: &str = "1972-01-01T00:00:00Z";

/// A fake certificate authority that can be made to fail.
struct Issuer {
    is_broken: bool,
}

impl Authority for Issuer {
    fn certificate(&self) -> &str {
        FakeAuthority.certificate()
    }

    fn issue(&self, owner: &str, request: &CertificateRequest, signer: Signer) -> anyhow::Result<Option<KeyPair>> {
        anyhow::ensure!(!self.is_broken, "no key could be made");
        FakeAuthority.issue(owner, request, signer)
    }
}

fn object<K: DeserializeOwned>(mut base: Value, change: Value) -> K {
    json_patch::merge(&mut base, &change);
    serde_json::from_value(base).unwrap()
}

fn deleting() -> Value {
    json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}})
}

fn namespace(change: Value) -> Namespace {
    object(json!({"metadata": {"name": "shop"}}), change)
}

/// A Service that asks for the Secret `tls`.
fn service(change: Value) -> Service {
    let metadata = json!({"namespace": "shop", "name": "web", "uid": "1", "annotations": {SECRET_NAME: "tls"}});
    object(json!({"metadata": metadata}), change)
}

/// Builds the Service's Secret. Its chain holds a certificate for `names`, and then the authority's certificate.
fn secret(names: &str, change: Value) -> Secret {
    let chain = ByteString(format!("{names}\nauthority").into_bytes());
    let key = ByteString(b"key".to_vec());
    let issued = json!({
        "metadata": {
            "namespace": "shop",
            "name": "tls",
            "annotations": {
                "service.beta.openshift.io/originating-service-name": "web",
                "service.beta.openshift.io/originating-service-uid": "1",
                EXPIRY: IN_TWO_YEARS,
                ALPHA_EXPIRY: IN_TWO_YEARS,
            },
            "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": "web", "uid": "1"}],
        },
        "type": "kubernetes.io/tls",
        "data": {"tls.crt": chain, "tls.key": key},
    });
    object(issued, change)
}

/// The writes that are planned for a Service, and the events about it.
fn outcome(cluster: &Snapshot, service: &Service) -> (Vec<Effect>, Vec<Event>) {
    let plan = serving_certificate(&cluster.view(NOW), service, &Issuer { is_broken: false });
    (plan.effects, plan.events)
}

#[test]
fn a_service_gets_a_certificate_once_and_again_when_its_secret_is_deleted() {
    let (mut cluster, web, issued) = (Snapshot::default(), service(json!({})), secret(NAMES, json!({})));
    assert_eq!(outcome(&cluster, &web), (vec![Effect::create(&issued)], vec![]));
    cluster.put(issued.clone());
    let signed = json!({
        "service.beta.openshift.io/serving-cert-signed-by": "openshift-service-serving-signer",
        "service.alpha.openshift.io/serving-cert-signed-by": "openshift-service-serving-signer",
    });
    let web = outcome(&cluster, &web).0[0].applied_to(&web);
    assert_eq!(web, service(json!({"metadata": {"annotations": signed}})));
    assert_eq!(outcome(&cluster, &web), (vec![], vec![]));
    cluster.remove(&issued);
    assert_eq!(outcome(&cluster, &web), (vec![Effect::create(&issued)], vec![]));
}

#[test]
fn the_alpha_prefix_asks_for_a_secret_whose_origin_has_that_prefix() {
    let annotations = json!({SECRET_NAME: null, "service.alpha.openshift.io/serving-cert-secret-name": "tls"});
    let web = service(json!({"metadata": {"annotations": annotations}}));
    let origin = json!({
        "service.beta.openshift.io/originating-service-name": null,
        "service.beta.openshift.io/originating-service-uid": null,
        "service.alpha.openshift.io/originating-service-name": "web",
        "service.alpha.openshift.io/originating-service-uid": "1",
    });
    let issued = secret(NAMES, json!({"metadata": {"annotations": origin}}));
    assert_eq!(outcome(&Snapshot::default(), &web), (vec![Effect::create(&issued)], vec![]));
}

#[test]
fn a_certificate_in_its_last_hour_or_without_an_expiry_is_replaced() {
    for expiry in [json!("1970-01-01T00:59:00Z"), Value::Null] {
        let old = secret("old", json!({"metadata": {"annotations": {EXPIRY: expiry, ALPHA_EXPIRY: expiry}}}));
        let mut cluster = Snapshot::default();
        cluster.put(old.clone());
        assert_eq!(outcome(&cluster, &service(json!({}))).0[0].applied_to(&old), secret(NAMES, json!({})));
    }
}

#[test]
fn a_headless_services_certificate_covers_its_pods() {
    let headless = service(json!({"spec": {"clusterIP": "None"}}));
    let issued = secret(&format!("*.web.shop.svc *.web.shop.svc.cluster.local {NAMES}"), json!({}));
    assert_eq!(outcome(&Snapshot::default(), &headless), (vec![Effect::create(&issued)], vec![]));
}

#[test]
fn nothing_is_issued_unasked_or_during_a_deletion() {
    let mut cluster = Snapshot::default();
    assert_eq!(outcome(&cluster, &service(json!({"metadata": {"annotations": null}}))), (vec![], vec![]));
    assert_eq!(outcome(&cluster, &service(deleting())), (vec![], vec![]));
    cluster.put(namespace(deleting()));
    assert_eq!(outcome(&cluster, &service(json!({}))), (vec![], vec![]));
}

#[test]
fn a_secret_that_was_not_made_for_the_service_is_reported_and_left_alone() {
    let web = service(json!({}));
    for annotations in [Value::Null, json!({"service.beta.openshift.io/originating-service-name": "other"})] {
        let mut cluster = Snapshot::default();
        cluster.put(secret(NAMES, json!({"metadata": {"annotations": annotations}})));
        let warning = Event::warning(&web, "ServingCertFailed", "Secret tls exists, and was not made for this Service");
        assert_eq!(outcome(&cluster, &web), (vec![], vec![warning]));
    }
}

#[test]
fn a_failure_to_issue_is_reported_and_writes_nothing() {
    let (cluster, web) = (Snapshot::default(), service(json!({})));
    let plan = serving_certificate(&cluster.view(NOW), &web, &Issuer { is_broken: true });
    let warning = Event::warning(&web, "ServingCertFailed", "no key could be made");
    assert_eq!((plan.effects, plan.events), (vec![], vec![warning]));
}

#[test]
fn each_namespace_gets_the_bundle_unless_it_is_being_deleted() {
    let annotations = json!({"service.beta.openshift.io/inject-cabundle": "true"});
    let bundle: ConfigMap = object(
        json!({"metadata": {"namespace": "shop", "name": "openshift-service-ca.crt", "annotations": annotations}}),
        json!({"data": {"service-ca.crt": "authority"}}),
    );
    let (mut cluster, shop) = (Snapshot::default(), namespace(json!({})));
    assert!(publish_bundle(&cluster.view(NOW), &namespace(deleting()), "authority").is_done());
    assert_eq!(publish_bundle(&cluster.view(NOW), &shop, "authority").effects, [Effect::create(&bundle)]);
    cluster.put(bundle);
    assert!(publish_bundle(&cluster.view(NOW), &shop, "authority").is_done());
}
