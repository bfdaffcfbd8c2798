//! Tests when a Certificate is issued and renewed, what it waits for, and which CA certificates are injected.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret};
use rcgen::{BasicConstraints, CertificateParams, IsCa, date_time_ymd};
use serde_json::{Value, from_value, json};

use super::{
    certificate::{self, Wait},
    injection,
    issuers::{self, Unready, text_in},
};
use crate::{
    api::{
        cert_manager::{Certificate, ClusterIssuer, Issuer, READY},
        meta::{Meta, ObjectKey},
    },
    controllers::{certificates::Trusting, descriptor::Authority},
    engine::{ObjectId, Plan, Snapshot},
    model::certificate::{CertificateRequest, KeyPair, Signer},
};

/// Makes real certificates, since the planners read their validity. Each one signs itself.
struct QuickAuthority;

impl Authority for QuickAuthority {
    fn certificate(&self) -> &'static str {
        ""
    }

    fn issue(&self, _: &str, request: &CertificateRequest, _: Signer) -> anyhow::Result<Option<KeyPair>> {
        let time = |it: Option<Timestamp>| date_time_ymd(1970, 1, 1) + it.unwrap().as_duration().unsigned_abs();
        let (mut params, key) = (CertificateParams::new(request.dns_names.clone())?, rcgen::KeyPair::generate()?);
        (params.not_before, params.not_after) = (time(request.not_before), time(request.not_after));
        if request.is_authority {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        Ok(Some(KeyPair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() }))
    }
}

fn day(number: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_hours(24 * number)
}

fn issuer(name: &str, spec: Value) -> Issuer {
    from_value(json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec})).unwrap()
}

fn with_self_signed_issuer() -> Snapshot {
    let mut cluster = Snapshot::default();
    cluster.put(issuer("own", json!({"selfSigned": {}})));
    cluster
}

/// A Certificate whose Secret has the same name.
fn certificate(name: &str, change: Value) -> Certificate {
    let mut spec = json!({"secretName": name, "dnsNames": ["web.shop.svc"], "issuerRef": {"name": "own"}});
    json_patch::merge(&mut spec, &change);
    from_value(json!({"metadata": {"namespace": "shop", "name": name, "uid": name}, "spec": spec})).unwrap()
}

fn plan(cluster: &Snapshot, certificate: &Certificate, now: Timestamp) -> Plan<Wait> {
    certificate::plan(&cluster.view(now), certificate, &QuickAuthority)
}

/// Carries out the plans until there is nothing left to do, and returns the Certificate's Secret.
fn settle(cluster: &mut Snapshot, certificate: &mut Certificate, now: Timestamp) -> Secret {
    let key = certificate.key().sibling(&certificate.spec.secret_name);
    let secret = |cluster: &Snapshot| cluster.view(now).get::<Secret>(&key).cloned().unwrap_or_default();
    for _ in 0..2 {
        for write in plan(cluster, certificate, now).effects {
            if write.target.kind.is::<Secret>() {
                cluster.put(write.applied_to(&secret(cluster)));
            } else {
                *certificate = write.applied_to(certificate);
            }
        }
    }
    cluster.put(certificate.clone());
    assert_eq!(plan(cluster, certificate, now), Plan::idle());
    secret(cluster)
}

#[test]
fn a_certificate_is_never_due_in_the_second_of_its_issue() {
    let mut eager = certificate("web", json!({"duration": "1h", "renewBefore": "59m59.9s"}));
    settle(&mut with_self_signed_issuer(), &mut eager, day(0));
    assert_eq!(eager.status.renewal_time, Some(day(0) + Duration::from_secs(1)));
}

#[test]
fn a_certificate_is_issued_once_and_renewed_when_it_is_due() {
    for (change, due) in [(json!({}), 60), (json!({"renewBefore": "240h"}), 80), (json!({"duration": "72h"}), 2)] {
        let (mut cluster, mut web) = (with_self_signed_issuer(), certificate("web", change));
        let first = settle(&mut cluster, &mut web, day(0));
        assert!(web.status.conditions.is_true(READY));
        assert_eq!((web.status.revision, web.status.renewal_time), (Some(1), Some(day(due))));
        assert_eq!(text_in(&first, "ca.crt"), text_in(&first, "tls.crt"));

        assert_eq!(settle(&mut cluster, &mut web, day(due - 1)), first);
        assert_ne!(settle(&mut cluster, &mut web, day(due)).data, first.data);
        assert_eq!((web.status.revision, web.status.not_before), (Some(2), Some(day(due))));
    }
}

#[test]
fn a_new_name_needs_a_new_certificate_and_a_new_label_does_not() {
    let (mut cluster, mut web) = (with_self_signed_issuer(), certificate("web", json!({})));
    let first = settle(&mut cluster, &mut web, day(0));
    web.spec.secret_template.labels.insert("team".into(), "shop".into());
    let labelled = settle(&mut cluster, &mut web, day(0));
    assert_eq!((labelled.label("team"), &labelled.data), (Some("shop"), &first.data));
    web.spec.dns_names.push("web.example.com".into());
    assert_ne!(settle(&mut cluster, &mut web, day(0)).data, first.data);
    assert_eq!(web.status.revision, Some(2));
}

#[test]
fn a_ca_issuer_signs_once_its_secret_holds_an_authority() {
    let (mut cluster, by_root) = (with_self_signed_issuer(), issuer("by-root", json!({"ca": {"secretName": "root"}})));
    cluster.put(by_root.clone());
    let mut web = certificate("web", json!({"issuerRef": {"name": "by-root"}}));
    let unready = |cluster: &Snapshot| issuers::plan_issuer(&cluster.view(day(0)), &by_root).waiting;
    assert_eq!(unready(&cluster), Some(Unready::NoSecret(ObjectKey::new("shop", "root"))));
    assert_eq!(plan(&cluster, &web, day(0)).waiting, Some(Wait::IssuerNotReady(ObjectId::of(&by_root))));

    settle(&mut cluster, &mut certificate("root", json!({})), day(0));
    assert_eq!(unready(&cluster), Some(Unready::NoAuthority(ObjectKey::new("shop", "root"))));

    let root = settle(&mut cluster, &mut certificate("root", json!({"isCA": true})), day(0));
    assert_eq!(unready(&cluster), None);
    assert_eq!(text_in(&settle(&mut cluster, &mut web, day(0)), "ca.crt"), text_in(&root, "tls.crt"));
}

#[test]
fn a_certificate_that_cannot_be_issued_says_why_and_writes_no_secret() {
    let mut cluster = with_self_signed_issuer();
    settle(&mut cluster, &mut certificate("other", json!({})), day(0));
    let cases = [
        (json!({"issuerRef": {"kind": "ClusterIssuer"}}), Wait::NoIssuer(ObjectId::named::<ClusterIssuer>("own"))),
        (json!({"issuerRef": {"group": "example.com"}}), Wait::ForeignIssuer("example.com".into())),
        (json!({"secretName": "other"}), Wait::SharedSecret("other".into())),
    ];
    for (change, wait) in cases {
        let web = certificate("web", change);
        let Plan { effects, waiting, .. } = plan(&cluster, &web, day(0));
        assert_eq!((effects.len(), waiting), (1, Some(wait)));
        assert!(!effects[0].applied_to(&web).status.conditions.get(READY).unwrap().is_true());
    }
    let tiny_key = certificate("web", json!({"privateKey": {"size": 512}}));
    assert!(matches!(plan(&cluster, &tiny_key, day(0)).waiting, Some(Wait::Failed(_))));
}

#[test]
fn an_authority_is_injected_from_a_certificate_or_from_a_secret_that_allows_it() {
    let mut cluster = with_self_signed_issuer();
    let mut secret = settle(&mut cluster, &mut certificate("web", json!({})), day(0));
    let authority = text_in(&secret, "ca.crt").unwrap();
    let is_injected = |cluster: &Snapshot, annotation: &str| {
        let metadata = json!({"name": "web", "annotations": {annotation: "shop/web"}});
        let webhooks = json!([{"name": "web", "clientConfig": {}}]);
        let mut configuration: ValidatingWebhookConfiguration =
            from_value(json!({"metadata": metadata, "webhooks": webhooks})).unwrap();
        let writes = injection::plan(&cluster.view(day(0)), &configuration).effects;
        let after = writes.first().map(|write| write.applied_to(&configuration));
        configuration.trust(&authority);
        configuration.annotate("fauxmetal.test/reload", "");
        after == Some(configuration)
    };
    assert!(is_injected(&cluster, "cert-manager.io/inject-ca-from"));
    assert!(!is_injected(&cluster, "cert-manager.io/inject-ca-from-secret"));
    secret.annotate("cert-manager.io/allow-direct-injection", true);
    assert!(is_injected(cluster.put(secret), "cert-manager.io/inject-ca-from-secret"));
}
