//! Tests the emulated cert-manager that `fauxmetal up --cert-manager` adds: its issuers, its Certificates and its
//! injection of CA certificates.

use base64::prelude::{BASE64_STANDARD, Engine};
use fauxmetal::api::NAMESPACE;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use x509_parser::pem::Pem;

use crate::{
    containers::can_run_containers,
    harness::{Run, Sandbox, TestCluster, eventually, has_tools, scenarios, until, until_it_prints},
};

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/operator");

scenarios! {
    cert_manager_issues_and_injects:
    {
        if !can_run_containers() || !has_tools("certificate chains", &["openssl"], &[]) {
            return;
        }
        let flags = format!("--cert-manager --masters 0 --spare-hosts 0 --image 'controller={EXAMPLE}/manager.py'");
        let cluster = TestCluster::up(&flags).await;
    }
    the_example_deploys_unedited_and_its_webhook_answers(&cluster).await;
    a_certificate_waits_for_its_chain_and_why_names_the_missing_link(&cluster).await;
    openssl_accepts_the_chain(&cluster).await;
    a_conversion_webhook_gets_the_root(&cluster).await;
    a_changed_spec_or_a_lost_secret_gives_a_new_certificate(&cluster).await;
    what_cert_managers_webhook_refuses_is_refused(&cluster);
    a_restart_keeps_cert_manager_and_issues_nothing_anew(&cluster).await;
}

#[test]
fn without_the_flag_the_error_suggests_it() {
    let flags = format!("--masters 0 --workers 0 --spare-hosts 0 --apply '{EXAMPLE}/config/certmanager/issuer.yaml'");
    Sandbox::new().run(&format!("fauxmetal up {flags}")).fails(2, "Issuer").fails(2, "--cert-manager");
}

async fn the_example_deploys_unedited_and_its_webhook_answers(cluster: &TestCluster) {
    cluster.oc(&format!("apply -k '{EXAMPLE}/config/with-cert-manager'"));
    cluster.kubectl("-n hold-operator-system wait issuers,certificates --all --for=condition=Ready --timeout=90s");
    until_the_webhook_answers(cluster).await;

    let secret = "-n hold-operator-system get secret webhook-server-cert -o 'jsonpath={.data.ca\\.crt}'";
    let webhook = "get validatingwebhookconfiguration hold-operator-validating-webhook-configuration";
    assert_eq!(cluster.kubectl(&format!("{webhook} -o jsonpath={{..caBundle}}")), cluster.kubectl(secret));
    eventually("the injector's second write removes its annotation", async || {
        let annotations = cluster.kubectl(&format!("{webhook} -o jsonpath={{.metadata.annotations}}"));
        anyhow::ensure!(!annotations.contains("fauxmetal.test/reload"), annotations);
        Ok(())
    })
    .await;
}

/// The leaf certificate is applied first and the root of its chain last, so that each object has to wait for its
/// issuer.
async fn a_certificate_waits_for_its_chain_and_why_names_the_missing_link(cluster: &TestCluster) {
    let leaf = json!({
        "secretName": "leaf",
        "dnsNames": ["ironic.example.com"],
        "ipAddresses": ["192.0.2.7"],
        "subject": {"organizations": ["k8s-sig-cluster-lifecycle"]},
        "issuerRef": {"name": "team"},
    });
    cluster.apply(&object("Certificate", NAMESPACE, "leaf", leaf));
    until_it_prints(cluster, "fauxmetal why certificate/leaf", "team does not exist").await;

    cluster.apply(&object("Issuer", NAMESPACE, "team", json!({"ca": {"secretName": "team"}})));
    until_it_prints(cluster, "fauxmetal why certificate/leaf", r#"secrets "team" not found"#).await;
    cluster.kubectl("wait issuer/team certificate/leaf --for=condition=Ready=false --timeout=90s");

    let authority = |name: &str, issuer: &str| {
        let issuer = json!({"kind": "ClusterIssuer", "group": "cert-manager.io", "name": issuer});
        let key = json!({"algorithm": "ECDSA", "size": 256});
        json!({"isCA": true, "commonName": name, "secretName": name, "privateKey": key, "issuerRef": issuer})
    };
    cluster.apply(&object("Certificate", NAMESPACE, "team", authority("team", "company")));
    cluster.apply(&object("ClusterIssuer", "", "company", json!({"ca": {"secretName": "root"}})));
    cluster.apply(&object("Certificate", "cert-manager", "root", authority("root", "selfsigned")));
    cluster.apply(&object("ClusterIssuer", "", "selfsigned", json!({"selfSigned": {}})));
    cluster.kubectl("wait -A clusterissuers,issuers,certificates --all --for=condition=Ready --timeout=90s");
}

async fn openssl_accepts_the_chain(cluster: &TestCluster) {
    let secret = cluster.api::<Secret>().get("leaf").await.unwrap();
    assert_eq!(secret.type_.as_deref(), Some("kubernetes.io/tls"));
    assert_eq!(entry(&secret, "ca.crt"), BASE64_STANDARD.decode(root(cluster)).unwrap());
    for name in ["ca.crt", "tls.crt", "tls.key"] {
        std::fs::write(cluster.file(name), entry(&secret, name)).unwrap();
    }
    let openssl = |line: &str| Run::of(cluster.command(&format!("openssl {line}")).current_dir(cluster.file("")));
    let verify = "verify -x509_strict -CAfile ca.crt -untrusted tls.crt -purpose sslserver";
    openssl(&format!("{verify} -verify_hostname ironic.example.com -verify_ip 192.0.2.7 tls.crt")).success();
    assert_eq!(openssl("x509 -in tls.crt -noout -pubkey").success(), openssl("pkey -in tls.key -pubout").success());

    let subject = |pem: Pem| pem.parse_x509().unwrap().subject().to_string();
    let chain = Vec::from_iter(Pem::iter_from_buffer(entry(&secret, "tls.crt")).map(|pem| subject(pem.unwrap())));
    assert_eq!(chain, ["O=k8s-sig-cluster-lifecycle", "CN=team"]);
}

async fn a_conversion_webhook_gets_the_root(cluster: &TestCluster) {
    let service = json!({"service": {"namespace": NAMESPACE, "name": "converter", "path": "/convert"}});
    let webhook = json!({"clientConfig": service, "conversionReviewVersions": ["v1"]});
    let change = json!({
        "metadata": {"annotations": {"cert-manager.io/inject-ca-from": format!("{NAMESPACE}/leaf")}},
        "spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}},
    });
    cluster.kubectl(&format!("patch crd machineholds.example.com --type=merge -p '{change}'"));
    until_it_prints(cluster, "kubectl get crd machineholds.example.com -o jsonpath={..caBundle}", &root(cluster)).await;
}

async fn a_changed_spec_or_a_lost_secret_gives_a_new_certificate(cluster: &TestCluster) {
    let secrets = cluster.api::<Secret>();
    for change in [r#"patch certificate leaf --type=merge -p '{"spec":{"duration":"48h"}}'"#, "delete secret leaf"] {
        let old = secrets.get("leaf").await.unwrap();
        cluster.kubectl(change);
        let new =
            until(&secrets, "leaf", "is issued anew", |new| entry(new, "tls.crt") != entry(&old, "tls.crt")).await;
        let pem = Pem::iter_from_buffer(entry(&new, "tls.crt")).next().unwrap().unwrap();
        let validity = pem.parse_x509().unwrap().validity().clone();
        assert_eq!(validity.not_after.timestamp() - validity.not_before.timestamp(), 48 * 3600);
    }
    cluster.kubectl("wait certificate/leaf --for=condition=Ready --timeout=90s");
}

fn what_cert_managers_webhook_refuses_is_refused(cluster: &TestCluster) {
    for (spec, message) in [
        (json!({"secretName": "a", "issuerRef": {"name": "team"}}), "at least one of commonName"),
        (
            json!({"secretName": "a", "commonName": "a", "issuerRef": {"name": "team", "kind": "Secret"}}),
            "must be one of Issuer or ClusterIssuer",
        ),
    ] {
        cluster.try_apply(&object("Certificate", NAMESPACE, "bad", spec)).fails(1, message);
    }
}

async fn a_restart_keeps_cert_manager_and_issues_nothing_anew(cluster: &TestCluster) {
    let before = cluster.api::<Secret>().get("leaf").await.unwrap();
    cluster.kill("emulator").await;
    cluster.restart();
    let spec = json!({"secretName": "later", "commonName": "later", "issuerRef": {"name": "team"}});
    cluster.apply(&object("Certificate", NAMESPACE, "later", spec));
    cluster.kubectl("wait certificate/later --for=condition=Ready --timeout=90s");
    assert_eq!(cluster.api::<Secret>().get("leaf").await.unwrap(), before);
    cluster.fauxmetal("check");
}

pub async fn until_the_webhook_answers(cluster: &TestCluster) {
    let hold = "---\n{apiVersion: example.com/v1, kind: MachineHold, metadata: {name: backup}, spec: {machine: any}}";
    eventually("the example's webhook answers", async || {
        let said = cluster.try_apply(hold).stderr;
        anyhow::ensure!(said.contains("a hold must give its reason"), said);
        Ok(())
    })
    .await;
}

fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> String {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": metadata, "spec": spec}).to_string()
}

fn entry<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    &secret.data.as_ref().unwrap()[key].0
}

/// Returns the certificate at the top of the chain, in base64.
fn root(cluster: &TestCluster) -> String {
    cluster.kubectl("-n cert-manager get secret root -o 'jsonpath={.data.tls\\.crt}'")
}
