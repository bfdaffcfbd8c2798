//! Tests the schemas of the kinds that fauxmetal stores but no controller acts on, and the certificates and annotations
//! that the service-ca controller writes. [`openshifts_refusals`](crate::openshifts_refusals) runs these tests on its
//! cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    admission_plugins::route,
    harness::{Run, TestCluster, has_tools, until_it_prints},
};

fn object(version: &str, kind: &str, name: &str, content: Value) -> Value {
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &content);
    object
}

fn tried(cluster: &TestCluster, object: &Value) -> Run {
    cluster.pipe(&object.to_string(), "kubectl -n shop apply --server-side --force-conflicts --dry-run=server -f -")
}

pub fn a_stored_kind_takes_what_upstream_takes_and_nothing_else(cluster: &TestCluster) {
    let monitoring = |kind, spec: Value| object("monitoring.coreos.com/v1", kind, "m", json!({"spec": spec}));
    let monitor = |endpoint: Value| monitoring("ServiceMonitor", json!({"selector": {}, "endpoints": [endpoint]}));
    let rules = |rule: Value| monitoring("PrometheusRule", json!({"groups": [{"name": "a", "rules": [rule]}]}));
    let config = |kind, spec: Value| object("config.openshift.io/v1", kind, "cluster", json!({"spec": spec}));
    let scc = |fields: Value| {
        let mut least = json!({"runAsUser": {"type": "RunAsAny"}, "seLinuxContext": {"type": "RunAsAny"}});
        json_patch::merge(&mut least, &fields);
        object("security.openshift.io/v1", "SecurityContextConstraints", "s", least)
    };
    let header = |name: &str, value: &str| {
        let action = json!({"name": name, "action": {"type": "Set", "set": {"value": value}}});
        route("r", json!({"httpHeaders": {"actions": {"request": [action]}}}))
    };
    let autoscaler =
        |spec: Value| object("autoscaling.openshift.io/v1", "ClusterAutoscaler", "default", json!({"spec": spec}));

    let tls = json!({"caFile": "/ca", "serverName": "a", "keySecret": {"name": "a", "key": "b"}});
    let valid = [
        monitor(
            json!({"targetPort": 8443, "interval": "1m30s", "tlsConfig": tls, "relabelings": [{"action": "labeldrop"}]}),
        ),
        monitoring("PodMonitor", json!({"selector": {}, "podMetricsEndpoints": [{"port": "metrics"}]})),
        rules(json!({"alert": "Down", "expr": "up == 0", "for": "5m", "labels": {"severity": "warning"}})),
        route("r", json!({"port": {"targetPort": "https"}, "tls": {"termination": "Passthrough"}})),
        header("X-Client", "%{+Q}[ssl_c_der,base64]"),
        config("APIServer", json!({"tlsSecurityProfile": {"type": "Modern", "modern": {}}})),
        scc(json!({"allowedUnsafeSysctls": ["kernel.msg*"], "forbiddenSysctls": ["net.*"], "volumes": ["*"]})),
    ];
    tried(cluster, &json!({"apiVersion": "v1", "kind": "List", "items": valid})).success();

    let passthrough = |more: &str| route("r", json!({"tls": {"termination": "passthrough", more: "Allow"}}));
    for (object, refusal) in [
        (monitoring("ServiceMonitor", json!({"selector": {}, "endpoint": 7})), ".spec.endpoint: field not declared"),
        (monitoring("ServiceMonitor", json!({"selector": {}})), "spec.endpoints: Required value"),
        (monitor(json!({"port": 8443})), "expected string"),
        (monitor(json!({"interval": "30"})), "spec.endpoints[0].interval in body should match"),
        (monitoring("PodMonitor", json!({})), "spec.selector: Required value"),
        (rules(json!({"alert": "Down"})), "rules[0].expr: Required value"),
        (route("r", json!({"tls": {"termination": "banana"}})), r#"spec.tls.termination: Unsupported value: "banana""#),
        (route("r", json!({"host": "Shop_1.test"})), "host must conform to DNS 952 subdomain conventions"),
        (route("r", json!({"path": "a"})), "path must begin with /"),
        (route("r", json!({"port": {"targetPort": 0}})), "spec.port.targetPort"),
        (route("r", json!({"wildcardPolicy": "Subdomain"})), "host name not specified for wildcard policy"),
        (passthrough("key"), "passthrough termination does not support certificates"),
        (passthrough("insecureEdgeTerminationPolicy"), "acceptable values are None, Redirect, or empty"),
        (header("Cookie", "a"), "the following headers may not be modified"),
        (header("X-Client", "%[src]"), "set.value in body should match"),
        (scc(json!({"runAsUser": null})), "runAsUser: Required value"),
        (scc(json!({"allowHostPath": true})), ".allowHostPath: field not declared"),
        (scc(json!({"volumes": ["none", "secret"]})), "if 'none' is specified, no other values are allowed"),
        (scc(json!({"allowedCapabilities": ["*"], "requiredDropCapabilities": ["KILL"]})), "must be empty when all"),
        (scc(json!({"allowedUnsafeSysctls": ["net.core.a"], "forbiddenSysctls": ["net.*"]})), "sysctl overlaps"),
        (config("APIServer", json!({"tlsSecurityProfile": {"type": "Modern"}})), "the corresponding field is unset"),
        (config("Proxy", json!({"noProxy": ["a"]})), "expected string"),
        (config("Network", json!({"serviceNodePortRange": "1-70000"})), "serviceNodePortRange in body should match"),
        (config("DNS", json!({"platform": {"type": "AWS"}})), "aws configuration is required"),
        (config("Ingress", json!({"domian": "a"})), ".spec.domian: field not declared"),
        (config("Console", json!({"authentication": {"logoutRedirect": "http://a"}})), "logoutRedirect in body"),
        (config("Scheduler", json!({"profile": "Fast"})), r#"Unsupported value: "Fast""#),
        (
            object("metal3.io/v1alpha1", "Provisioning", "p", json!({"spec": {"provisioningNetwork": "On"}})),
            "Unsupported",
        ),
        (autoscaler(json!({"enforceNodeGroupMinSize": "Enabled"})), "enforceNodeGroupMinSize: field not declared"),
        (autoscaler(json!({"startupTaints": ["a"]})), "startupTaints: field not declared"),
    ] {
        tried(cluster, &object).fails(1, refusal);
    }
}

pub async fn a_service_gets_an_rsa_key_and_both_get_their_annotations(cluster: &TestCluster) {
    cluster.kubectl("-n shop create service clusterip secure --tcp 443");
    cluster.kubectl("-n shop annotate service secure service.beta.openshift.io/serving-cert-secret-name=secure");
    let signed = r#""service.beta.openshift.io/serving-cert-signed-by": "openshift-service-serving-signer""#;
    until_it_prints(cluster, "kubectl -n shop get service secure -o json", signed).await;

    let secret: Value = cluster.run("kubectl -n shop get secret secure -o json").json();
    let file = |name: &str| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][name].as_str().unwrap()).unwrap()).unwrap()
    };
    assert!(file("tls.key").starts_with("-----BEGIN RSA PRIVATE KEY-----\n"));
    let expiry: Timestamp =
        secret["metadata"]["annotations"]["service.beta.openshift.io/expiry"].as_str().unwrap().parse().unwrap();
    assert_eq!(Timestamp::now().duration_until(expiry).as_hours() / 24, 2 * 365 - 1);
    if has_tools("reading a Service's certificate", &["openssl"], &[]) {
        let text = cluster.pipe(&file("tls.crt"), "openssl x509 -noout -text -modulus").success();
        let end = expiry.strftime("Not After : %b %e %H:%M:%S %Y GMT").to_string();
        assert!(text.contains("Public-Key: (2048 bit)") && text.contains(&end), "{text}");
        assert!(text.contains(&cluster.pipe(&file("tls.key"), "openssl rsa -noout -modulus").success()));
    }
}

pub async fn injection_replaces_data_and_heeds_the_alpha_annotation_only_on_some_kinds(cluster: &TestCluster) {
    let asking = |prefix: &str| json!({format!("service.{prefix}.openshift.io/inject-cabundle"): "true"});
    // The webhook has no `rules`, so the API server never calls it.
    let client = json!({"service": {"namespace": "shop", "name": "absent"}});
    let webhook = json!({"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client});
    for prefix in ["alpha", "beta"] {
        let (name, metadata) = (format!("things.{prefix}.example.test"), json!({"annotations": asking(prefix)}));
        for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
            let content = json!({"metadata": metadata, "webhooks": [webhook]});
            cluster.apply(&object("admissionregistration.k8s.io/v1", kind, &name, content).to_string());
        }
        let spec = json!({
            "group": format!("{prefix}.example.test"),
            "names": {"plural": "things", "kind": "Thing"},
            "scope": "Cluster",
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
            "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]}},
        });
        let content = json!({"metadata": metadata, "spec": spec});
        cluster.apply(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, content).to_string());
    }
    let content = json!({"metadata": {"annotations": asking("alpha")}, "data": {"own": "dropped"}});
    cluster.apply(&object("v1", "ConfigMap", "alpha", content).to_string());
    let data = until_it_prints(cluster, "kubectl get configmap alpha -o jsonpath={.data}", "CERTIFICATE").await;
    assert!(!data.contains("dropped"), "{data}");
    // The `alpha` object was created before the `beta` one, and the emulator sees them in that order. So once `beta`
    // has its CA bundle, the emulator has already decided to skip `alpha`.
    for kind in ["validatingwebhookconfiguration", "mutatingwebhookconfiguration", "crd"] {
        let bundle_of = |prefix| format!("kubectl get {kind} things.{prefix}.example.test -o jsonpath={{..caBundle}}");
        until_it_prints(cluster, &bundle_of("beta"), &BASE64_STANDARD.encode("-----BEGIN C")).await;
        assert_eq!(cluster.run(&bundle_of("alpha")).success(), "", "{kind}");
    }
}
