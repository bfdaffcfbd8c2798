//! What NetworkPolicies do to the pods `web`, `client` and `echo-0`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::{IDLE, address_of, inside, services::ask_echo, start, until_it_prints, until_ready};
use crate::harness::TestCluster;

/// How curl fails when its first packet is dropped.
const DROPPED: &str = "curl: (28)";

/// Applies the `NetworkPolicy` `only-APP`, which selects the pod labelled `app=APP`.
fn isolate(cluster: &TestCluster, app: &str, mut spec: Value) {
    spec["podSelector"] = json!({"matchLabels": {"app": app}});
    let (version, metadata) = ("networking.k8s.io/v1", json!({"name": format!("only-{app}")}));
    cluster.apply(
        &json!({"apiVersion": version, "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}).to_string(),
    );
}

fn fetch(pod: &str, url: &str) -> String {
    format!("kubectl exec {pod} -- curl -sSk --connect-timeout 1 {url}")
}

pub async fn an_ingress_policy_drops_all_but_its_peers_and_the_kubelet(cluster: &TestCluster) {
    let direct = format!("{}:8080", address_of(cluster, "web"));
    let proxy = "kubectl get --raw /api/v1/namespaces/openshift-machine-api/services/web:80/proxy/";
    isolate(cluster, "web", json!({"ingress": [{"from": [{"podSelector": {"matchLabels": {"friend": "yes"}}}]}]}));
    isolate(cluster, "echo-0", json!({}));
    // The Service is called by its long name, since inside the pod `web` the name `web` is the pod's own hostname.
    for url in [&direct, "web.openshift-machine-api.svc"] {
        until_it_prints(cluster, &fetch("client", url), DROPPED).await;
        until_it_prints(cluster, &fetch("web", url), "hello").await;
    }
    until_it_prints(cluster, &ask_echo("udp"), "silence").await;
    let denial = "NetworkPolicy openshift-machine-api/only-web allows no ingress for a connection from the API server";
    cluster.run(proxy).fails(1, denial);

    cluster.kubectl("label pod client friend=yes");
    for url in [&direct, "web"] {
        until_it_prints(cluster, &fetch("client", url), "hello").await;
    }
    let hosts = json!({"namespaceSelector": {"matchLabels": {"policy-group.network.openshift.io/host-network": ""}}});
    isolate(cluster, "web", json!({"ingress": [{"from": [hosts], "ports": [{"port": 8000, "endPort": 9000}]}]}));
    until_it_prints(cluster, proxy, "hello").await;
    until_it_prints(cluster, &fetch("client", &direct), DROPPED).await;
    cluster.kubectl("delete networkpolicies --all");
    until_it_prints(cluster, &fetch("client", "web"), "hello").await;
}

pub async fn an_egress_policy_holds_from_a_pods_start_and_knows_openshifts_ports(cluster: &TestCluster) {
    let bmc = json!(cluster.hosts().get("worker-0").await.unwrap().spec)["bmc"]["address"].take();
    let redfish = format!("https://{}/redfish/v1/", bmc.as_str().unwrap().split('/').nth(2).unwrap());
    let (api, web) = ("https://172.30.0.1", format!("{}:8080", address_of(cluster, "web")));
    let look_up = "kubectl exec sealed -- sh -c 'RES_OPTIONS=\"timeout:1 attempts:1\" \
                   getent ahostsv4 kubernetes.default.svc.cluster.local. || echo unknown'";
    let on_ports = |ports: Value| isolate(cluster, "sealed", json!({"egress": [{"ports": ports}]}));
    let why = |subject: &str| cluster.fauxmetal(&format!("why {subject}"));

    isolate(cluster, "sealed", json!({"policyTypes": ["Egress"]}));
    let script = format!("curl -sSk --connect-timeout 1 {api}; echo \"ended with $?\"; {IDLE}");
    start(cluster, "sealed", &script, json!({"readinessProbe": {"exec": {"command": ["true"]}}}), json!({})).await;
    until_ready(cluster, "sealed").await;
    assert!(until_it_prints(cluster, "kubectl logs sealed", "ended with").await.contains("ended with 28\n"));
    for url in [&redfish, &web] {
        cluster.run(&fetch("sealed", url)).fails(28, DROPPED);
    }
    let no_dns = "NetworkPolicy openshift-machine-api/only-sealed allows no egress to DNS";
    let explained = why("pod/openshift-machine-api/sealed");
    assert!(explained.contains(no_dns) && !explained.contains("API server"), "{explained}");
    assert!(!why("").contains("NetworkPolicy"));

    on_ports(json!([{"port": 53, "protocol": "UDP"}, {"port": 443}, {"port": 80}]));
    until_it_prints(cluster, &fetch("sealed", &redfish), "RedfishVersion").await;
    cluster.run(&fetch("sealed", api)).fails(28, DROPPED);
    assert_eq!(cluster.run(look_up).success(), "unknown\n");
    assert!(why("").contains(no_dns));

    on_ports(json!([{"port": "dns", "protocol": "UDP"}, {"port": 6443}, {"port": 8080}]));
    until_it_prints(cluster, look_up, "172.30.0.1").await;
    until_it_prints(cluster, &fetch("sealed", api), "Unauthorized").await;
    assert_eq!(inside(cluster, "sealed", &format!("curl -sS web {web}")), "hello\nhello\n");
    assert!(!why("").contains("NetworkPolicy"));
    cluster.kubectl("delete networkpolicies --all");
}

pub async fn a_pod_whose_firewall_fails_does_not_start_or_is_cut_off(cluster: &TestCluster) {
    let nft = cluster.file("bin/nft");
    fs::write(&nft, "#!/bin/sh\necho out of order >&2; exit 1\n").unwrap();
    fs::set_permissions(&nft, fs::Permissions::from_mode(0o755)).unwrap();
    isolate(cluster, "held", json!({}));
    isolate(cluster, "sealed", json!({"policyTypes": ["Egress"]}));
    start(cluster, "held", IDLE, json!({}), json!({})).await;
    let cause = "cannot enforce the NetworkPolicies: nft failed: out of order";
    until_it_prints(cluster, "fauxmetal why pod/openshift-machine-api/held", cause).await;
    until_it_prints(cluster, "kubectl get events --field-selector involvedObject.name=sealed", cause).await;
    let web = fetch("sealed", &format!("{}:8080", address_of(cluster, "web")));
    until_it_prints(cluster, &web, "curl: (").await;

    fs::remove_file(nft).unwrap();
    until_ready(cluster, "held").await;
    cluster.kubectl("delete networkpolicies --all");
    until_it_prints(cluster, &web, "hello").await;
}
