//! What pods can reach over the network, and how the API server reaches them.

mod policies;
mod services;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::{
    policies::{
        a_pod_whose_firewall_fails_does_not_start_or_is_cut_off,
        an_egress_policy_holds_from_a_pods_start_and_knows_openshifts_ports,
        an_ingress_policy_drops_all_but_its_peers_and_the_kubelet,
    },
    services::{
        a_pods_resolver_finds_aliases_long_answers_and_the_names_of_addresses,
        a_service_refuses_until_it_has_an_endpoint_which_then_sees_the_client,
    },
};
use super::{IDLE, SHELL, can_run_containers, inside, source_file, start, until_it_prints, until_ready};
use crate::harness::{TestCluster, has_tools, scenarios, skip};

scenarios! {
    two_hosts:
    {
        if !can_run_containers() {
            return;
        }
        let guard = source_file("tests/e2e/fixtures/guard.py");
        let cluster = TestCluster::up(&format!("--masters 0 --spare-hosts 0 {SHELL} --image 'example.com/guard={guard}'")).await;
    }
    a_pod_reaches_another_by_its_address_and_its_services(&cluster).await;
    a_pod_reaches_the_api_server_as_its_account_and_the_bmcs_and_nothing_else(&cluster).await;
    the_api_server_proxies_to_a_pod_or_says_at_once_that_it_runs_nothing(&cluster).await;
    a_partition_cuts_a_host_off_and_a_dead_kubelet_does_not(&cluster).await;
    a_chart_with_a_hook_and_a_service_ca_webhook_installs(&cluster).await;
    pods_and_the_aggregator_trust_a_services_certificate(&cluster).await;
    each_annotated_kind_gets_the_same_bundle(&cluster).await;
    a_service_refuses_until_it_has_an_endpoint_which_then_sees_the_client(&cluster).await;
    a_pods_resolver_finds_aliases_long_answers_and_the_names_of_addresses(&cluster).await;
    {
        if !has_tools("NetworkPolicies", &["nft"], &[]) {
            return;
        }
    }
    an_ingress_policy_drops_all_but_its_peers_and_the_kubelet(&cluster).await;
    an_egress_policy_holds_from_a_pods_start_and_knows_openshifts_ports(&cluster).await;
    a_pod_whose_firewall_fails_does_not_start_or_is_cut_off(&cluster).await;
}

fn address_of(cluster: &TestCluster, pod: &str) -> String {
    cluster.kubectl(&format!("get pod {pod} -o jsonpath={{.status.podIP}}"))
}

async fn a_pod_reaches_another_by_its_address_and_its_services(cluster: &TestCluster) {
    let server = format!("echo hello >/tmp/index.html; python3 -m http.server -d /tmp 8080 & {IDLE}");
    start(
        cluster,
        "web",
        &server,
        json!({"readinessProbe": {"tcpSocket": {"port": 8080}}}),
        json!({"nodeName": "worker-1"}),
    )
    .await;
    start(cluster, "client", IDLE, json!({}), json!({"nodeName": "worker-0"})).await;
    cluster.run("kubectl expose pod web --port 80 --target-port 8080").success();
    cluster.run("kubectl expose pod web --name headless --port 8080 --cluster-ip None").success();
    until_ready(cluster, "web").await;
    let pod = cluster.run("kubectl get pod web -o jsonpath={.status.podIP}:8080").success();
    let service = cluster.run("kubectl get service web -o jsonpath={.spec.clusterIP}").success();
    for host in [&pod, &service, "web", "web.openshift-machine-api.svc", "headless:8080"] {
        until_it_prints(cluster, &format!("kubectl exec client -- curl -sS {host}"), "hello").await;
    }
}

async fn a_pod_reaches_the_api_server_as_its_account_and_the_bmcs_and_nothing_else(cluster: &TestCluster) {
    let review = r#"cd /var/run/secrets/kubernetes.io/serviceaccount; curl -sS --cacert ca.crt -H "Authorization: Bearer $(cat token)" \
        --json {} https://kubernetes.default.svc/apis/authentication.k8s.io/v1/selfsubjectreviews"#;
    let user = serde_json::from_str::<Value>(&inside(cluster, "client", review)).unwrap()["status"]["userInfo"].take();
    assert_eq!(user["username"], "system:serviceaccount:openshift-machine-api:default");
    assert_eq!(user["extra"]["authentication.kubernetes.io/pod-name"][0], "client");

    let bmc = json!(cluster.hosts().get("worker-0").await.unwrap().spec)["bmc"]["address"].take();
    let address = bmc.as_str().unwrap().split('/').nth(2).unwrap();
    assert!(inside(cluster, "client", &format!("curl -sSk https://{address}/redfish/v1/")).contains("RedfishVersion"));
    let dashboard = cluster.status()["urls"]["dashboard"].take();
    cluster.run(&format!("kubectl exec client -- curl -sS {}", dashboard.as_str().unwrap())).fails(7, "connect");
}

async fn the_api_server_proxies_to_a_pod_or_says_at_once_that_it_runs_nothing(cluster: &TestCluster) {
    let proxy =
        |to: &str| cluster.run(&format!("kubectl get --raw /api/v1/namespaces/openshift-machine-api/{to}/proxy/"));
    assert_eq!([proxy("services/web:80").success(), proxy("pods/web:8080").success()], ["hello\n"; 2]);
    cluster.ready_pod("unbound", "worker-0", json!({})).await;
    proxy("pods/unbound:80").fails(1, "runs nothing; give it a program with `fauxmetal image bind app PATH`");
}

async fn a_partition_cuts_a_host_off_and_a_dead_kubelet_does_not(cluster: &TestCluster) {
    let web = cluster.run("kubectl get pod web -o jsonpath={.status.podIP}:8080").success();
    let fetch = format!("kubectl exec client -- curl -sS --max-time 2 {web}");
    cluster.fauxmetal("fault add kubelet-down node/worker-1");
    until_it_prints(cluster, "kubectl get node worker-1", "NotReady").await;
    until_it_prints(cluster, &fetch, "hello").await;

    cluster.fauxmetal("fault add network-partition node/worker-1");
    until_it_prints(cluster, &fetch, "curl: (").await;
    cluster.fauxmetal("fault clear --all");
    until_it_prints(cluster, &fetch, "hello").await;
    assert_eq!(cluster.run("kubectl get pod web -o jsonpath={..restartCount}").success(), "0");
}

fn has_helm(cluster: &TestCluster) -> bool {
    cluster.command("helm version").output().is_ok()
}

async fn a_chart_with_a_hook_and_a_service_ca_webhook_installs(cluster: &TestCluster) {
    if !has_helm(cluster) {
        return skip("the chart", "helm is missing; tests/run installs it");
    }
    cluster
        .run(&format!("helm install guard '{}' --wait --timeout 4m", source_file("tests/e2e/fixtures/chart")))
        .success();
    assert_eq!(cluster.oc("logs job/guard-prepare"), "preparing guard\n");
    std::fs::write(cluster.file("limits"), "apiVersion: v1\nkind: LimitRange\nmetadata: {name: a}").unwrap();
    let create = format!("kubectl create --dry-run=server -f '{}'", cluster.file("limits").display());
    until_it_prints(cluster, &create, "denied the request: guarded").await;
    assert_eq!(cluster.status()["warnings"], json!([]));
}

async fn pods_and_the_aggregator_trust_a_services_certificate(cluster: &TestCluster) {
    if !has_helm(cluster) {
        return skip("service-ca", "helm is missing; tests/run installs it");
    }
    start(cluster, "trusting", IDLE, json!({}), json!({})).await;
    let fetch = "kubectl exec trusting -- curl -sS --cacert /var/run/secrets/kubernetes.io/serviceaccount/service-ca.crt \
                 https://guard.openshift-machine-api.svc";
    until_it_prints(cluster, fetch, "APIResourceList").await;

    cluster.apply(
        r#"apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.guard.example.com, annotations: {service.beta.openshift.io/inject-cabundle: "true"}}
spec: {group: guard.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: openshift-machine-api, name: guard}}"#,
    );
    until_it_prints(cluster, "kubectl get --raw /apis/guard.example.com/v1", r#""user": "system:admin""#).await;
}

async fn each_annotated_kind_gets_the_same_bundle(cluster: &TestCluster) {
    let asking = r#"annotations: {service.beta.openshift.io/inject-cabundle: "true"}"#;
    let client = "clientConfig: {service: {namespace: default, name: absent}}";
    cluster.apply(&format!(
        "apiVersion: v1
kind: ConfigMap
metadata: {{name: asking, {asking}}}
data: {{own: dropped}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{name: asking, {asking}}}
webhooks: [{{name: a.example.com, {client}, admissionReviewVersions: [v1], sideEffects: None}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.example.com, {asking}}}
spec:
  group: example.com
  names: {{kind: Widget, plural: widgets}}
  scope: Cluster
  versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]
  conversion: {{strategy: Webhook, webhook: {{{client}, conversionReviewVersions: [v1]}}}}"
    ));
    let data = |map: &str| format!("kubectl get configmap {map} -o 'jsonpath={{.data.service-ca\\.crt}}{{.data.own}}'");
    let bundle = until_it_prints(cluster, &data("openshift-service-ca.crt -n kube-system"), "CERTIFICATE").await;
    assert_eq!(until_it_prints(cluster, &data("asking"), &bundle).await, bundle);
    for object in ["mutatingwebhookconfiguration/asking", "crd/widgets.example.com"] {
        until_it_prints(
            cluster,
            &format!("kubectl get {object} -o jsonpath={{..caBundle}}"),
            &BASE64_STANDARD.encode(&bundle),
        )
        .await;
    }
}
