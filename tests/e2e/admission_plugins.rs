//! OpenShift's admission plugins. These are scenarios of [`openshifts_refusals`](crate::openshifts_refusals), in whose
//! cluster the account `app` may edit the project `shop`.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::harness::{Run, TestCluster, until, until_it_prints};

pub const AS_APP: &str = "--as system:serviceaccount:shop:app -n shop";
const AS_ADMIN: &str = "-n shop";
const FITS_NO_SCC: &str = "unable to validate against any security context constraint";

/// Returns a command that creates this object, and prints it as it is stored.
fn create(cluster: &TestCluster, who: &str, object: &Value) -> String {
    let file = cluster.file("object.json");
    std::fs::write(&file, object.to_string()).unwrap();
    format!("kubectl {who} create -o json -f '{}'", file.display())
}

fn dry_run(cluster: &TestCluster, who: &str, object: &Value) -> String {
    create(cluster, &format!("{who} --dry-run=server"), object)
}

fn tried(cluster: &TestCluster, who: &str, object: &Value) -> Run {
    cluster.run(&dry_run(cluster, who, object))
}

fn pod(name: &str, spec: Value) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
    pod["spec"] = json!({"containers": [{"name": "main", "image": "app"}]});
    json_patch::merge(&mut pod["spec"], &spec);
    pod
}

async fn until_it_runs(cluster: &TestCluster, namespace: &str, pod: &str) -> Value {
    let pods = kube::Api::<Pod>::namespaced(cluster.client.clone(), namespace);
    json!(until(&pods, pod, "runs", |pod| json!(pod.status)["phase"] == "Running").await)
}

pub async fn an_scc_allows_volumes_and_sysctls_as_upstream_defaults_it(cluster: &TestCluster) {
    let store = |name: &str, volumes: Value| {
        let scc = json!({
            "apiVersion": "security.openshift.io/v1",
            "kind": "SecurityContextConstraints",
            "metadata": {"name": name},
            "runAsUser": {"type": "RunAsAny"},
            "seLinuxContext": {"type": "RunAsAny"},
            "volumes": volumes,
        });
        cluster.run(&create(cluster, "", &scc)).json::<Value>()["volumes"].to_string()
    };
    let under = |scc: &str, spec: Value| {
        let mut pod = pod("tried", spec);
        pod["metadata"]["annotations"] = json!({"openshift.io/required-scc": scc});
        dry_run(cluster, AS_ADMIN, &pod)
    };
    let sysctls = ["net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"].map(|name| json!({"name": name, "value": "1 2 3"}));
    for (name, volumes) in
        [("star", json!(["*"])), ("listed", json!(["hostPath", "secret"])), ("unlisted", json!(null))]
    {
        let stored = store(name, volumes);
        assert!(stored.contains("secret") && !stored.contains("hostPath") && !stored.contains('*'), "{stored}");
        let with_token = under(name, json!({"securityContext": {"sysctls": sysctls}}));
        until_it_prints(cluster, &with_token, &format!(r#""openshift.io/scc": "{name}""#)).await;
        let with_host_path = under(name, json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}));
        cluster.run(&with_host_path).fails(1, "hostPath volumes are not allowed to be used");
    }
    cluster.kubectl("delete scc star listed unlisted");
}

pub async fn a_pod_beyond_ones_sccs_cannot_be_entered_or_changed(cluster: &TestCluster) {
    cluster.kubectl("-n shop run mighty --image app --privileged");
    cluster.kubectl(&format!("{AS_APP} run modest --image app"));
    until_it_runs(cluster, "shop", "mighty").await;
    until_it_runs(cluster, "shop", "modest").await;
    for (command, operation) in [("exec mighty -- true", "exec"), ("attach mighty", "attach")] {
        let refusal = format!("{operation} operation is not allowed because the pod's security context exceeds your");
        cluster.run(&format!("kubectl {AS_APP} {command}")).fails(1, &refusal);
    }
    // The error "runs nothing" comes from the kubelet, so it shows that these two requests have passed admission.
    cluster.run(&format!("kubectl {AS_APP} exec modest -- true")).fails(1, "runs nothing");
    cluster.run("kubectl -n shop exec mighty -- true").fails(1, "runs nothing");

    cluster.run(&format!("kubectl {AS_APP} set image pod/mighty mighty=other")).fails(1, FITS_NO_SCC);
    cluster.run(&format!("kubectl {AS_APP} label pod mighty a=b")).fails(1, FITS_NO_SCC);
    cluster.kubectl(&format!("{AS_APP} label pod modest a=b"));
    cluster.kubectl("-n shop label pod mighty a=b");
}

pub async fn an_ephemeral_container_must_fit_an_scc(cluster: &TestCluster) {
    cluster.kubectl("-n shop create role debug --verb get,patch --resource pods/ephemeralcontainers");
    cluster.kubectl("-n shop create rolebinding debug --role debug --serviceaccount shop:app");
    let debug = |context: Value| {
        let patch =
            json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "app", "securityContext": context}]}});
        format!("kubectl {AS_APP} patch pod modest --subresource ephemeralcontainers -o json -p '{patch}'")
    };
    let refusal = ".ephemeralContainers[0].privileged: Invalid value: true";
    until_it_prints(cluster, &debug(json!({"privileged": true})), refusal).await;
    let spec = cluster.run(&debug(json!({}))).json::<Value>()["spec"].take();
    assert_eq!(spec["ephemeralContainers"][0]["securityContext"], spec["containers"][0]["securityContext"]);
}

pub async fn a_namespace_gives_its_pods_selectors_tolerations_and_policies(cluster: &TestCluster) {
    let tolerations = json!([{"key": "rack", "operator": "Exists"}]).to_string();
    let metadata = json!({
        "name": "placed",
        "labels": {"storage.openshift.io/fsgroup-change-policy": "OnRootMismatch"},
        "annotations": {"openshift.io/node-selector": "zone=a", "scheduler.alpha.kubernetes.io/defaultTolerations": tolerations},
    });
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string());
    let mut plain = pod("plain", json!({}));
    plain["metadata"]["annotations"] = json!({"target.workload.openshift.io/management": "{}"});
    let stored = until_it_prints(cluster, &dry_run(cluster, "-n placed", &plain), r#""zone": "a""#).await;
    assert!(stored.contains(r#""key": "rack""#) && stored.contains("OnRootMismatch"), "{stored}");
    assert!(!stored.contains("target.workload"), "{stored}");
    tried(cluster, "-n placed", &pod("elsewhere", json!({"nodeSelector": {"zone": "b"}})))
        .fails(1, "pod node label selector conflicts with its project node label selector");
    cluster.kubectl("annotate namespace placed scheduler.alpha.kubernetes.io/node-selector=zone=c");
    until_it_prints(cluster, &dry_run(cluster, "-n placed", &plain), r#""zone": "c""#).await;

    cluster.kubectl(r#"patch scheduler cluster --type merge -p '{"spec": {"defaultNodeSelector": "zone=d"}}'"#);
    until_it_prints(cluster, &dry_run(cluster, AS_APP, &plain), r#""zone": "d""#).await;
    assert!(!tried(cluster, "-n openshift-machine-api", &plain).success().contains("nodeSelector"));
    cluster.kubectl(r#"patch scheduler cluster --type merge -p '{"spec": {"defaultNodeSelector": null}}'"#);
}

pub fn an_image_volume_is_kept_and_an_inline_csi_volume_refused(cluster: &TestCluster) {
    let with = |volume: Value| tried(cluster, AS_APP, &pod("tried", json!({"volumes": [volume]})));
    let stored: Value = with(json!({"name": "data", "image": {"reference": "example.test/data:1"}})).json();
    assert_eq!(stored["spec"]["volumes"][0]["image"]["reference"], "example.test/data:1");
    with(json!({"name": "data", "csi": {"driver": "csi.example.test"}}))
        .fails(1, "namespace shop has a pod security enforce level that is lower than privileged");
}

fn external_service(address: &str) -> Value {
    let spec = json!({"ports": [{"port": 80}], "externalIPs": [address]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "outside"}, "spec": spec})
}

pub async fn external_addresses_take_a_policy_or_an_administrator(cluster: &TestCluster) {
    let service = external_service("192.0.2.1");
    tried(cluster, AS_APP, &service).fails(1, "spec.externalIPs: Forbidden: externalIPs have been disabled");
    tried(cluster, AS_ADMIN, &service).success();
    let policy = json!({"spec": {"externalIP": {"policy": {"allowedCIDRs": ["192.0.2.0/24"]}}}});
    cluster.kubectl(&format!("patch networks.config.openshift.io cluster --type merge -p '{policy}'"));
    until_it_prints(cluster, &dry_run(cluster, AS_APP, &service), r#""externalIPs": ["#).await;
    tried(cluster, AS_APP, &external_service("198.51.100.1")).fails(1, "externalIP is not allowed");
}

fn slice(address: &str, port: u16) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "by-hand"},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"]}, {"addresses": [address]}],
        "ports": [{"name": "any"}, {"name": "one", "port": port}],
    })
}

/// Every object here is only a dry run, so nothing ever connects to these addresses.
pub async fn endpoints_written_by_hand_may_not_lead_into_the_cluster(cluster: &TestCluster) {
    cluster.kubectl("-n shop create role endpoints --verb create --resource endpoints,endpointslices");
    cluster.kubectl("-n shop create rolebinding endpoints --role endpoints --serviceaccount shop:app");
    until_it_prints(cluster, &dry_run(cluster, AS_APP, &slice("192.0.2.2", 80)), "192.0.2.2").await;
    let endpoints = |address: &str, port: u16| {
        let subset = json!({"notReadyAddresses": [{"ip": address}], "ports": [{"port": port}]});
        json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "by-hand"}, "subsets": [subset]})
    };
    tried(cluster, AS_APP, &endpoints("192.0.2.2", 80)).success();
    let mut empty = slice("", 0);
    json_patch::merge(&mut empty, &json!({"endpoints": null, "ports": null}));
    tried(cluster, AS_APP, &empty).success();
    for (address, port, refusal) in [
        ("10.128.0.9", 80, "endpoint address 10.128.0.9 is not allowed"),
        ("172.30.0.9", 80, "endpoint address 172.30.0.9 is not allowed"),
        ("192.0.2.2", 22623, "endpoint port TCP:22623 is not allowed"),
    ] {
        for object in [slice(address, port), endpoints(address, port)] {
            tried(cluster, AS_APP, &object).fails(1, refusal);
            tried(cluster, AS_ADMIN, &object).success();
        }
    }
}

pub fn route(name: &str, spec: Value) -> Value {
    let mut route = json!({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": {"name": name}});
    route["spec"] = json!({"to": {"name": "web"}});
    json_patch::merge(&mut route["spec"], &spec);
    route
}

pub async fn a_route_gets_a_host_and_choosing_one_takes_a_right(cluster: &TestCluster) {
    let as_go_sends_it = route("web", json!({"to": {"kind": "", "weight": null}, "tls": {"termination": ""}}));
    let stored: Value = cluster.run(&create(cluster, AS_APP, &as_go_sends_it)).json();
    assert_eq!(stored["metadata"]["annotations"], json!({"openshift.io/host.generated": "true"}));
    let expected = json!({
        "host": "web-shop.apps.fauxmetal.test",
        "tls": {"termination": "edge"},
        "to": {"kind": "Service", "name": "web", "weight": 100},
        "wildcardPolicy": "None",
    });
    assert_eq!(stored["spec"], expected);
    let patch = |who: &str, spec: Value| {
        let patch = json!({"spec": spec});
        cluster.run(&format!("kubectl {who} patch route web --type merge -o jsonpath={{.spec.host}} -p '{patch}'"))
    };
    assert_eq!(patch(AS_APP, json!({"host": null, "path": "/a"})).success(), "web-shop.apps.fauxmetal.test");
    let no_right = "you do not have permission to set the host field of the route";
    patch(AS_APP, json!({"host": "other.test"})).fails(1, no_right);
    patch(AS_ADMIN, json!({"host": "other.test"})).success();
    patch(AS_ADMIN, json!({"wildcardPolicy": "Subdomain"})).fails(1, "field is immutable");
    tried(cluster, AS_APP, &route(&"a".repeat(60), json!({}))).fails(1, "must be no more than 63 characters");

    let (chosen, with_key) = (route("own", json!({"host": "own.test"})), route("own", json!({"tls": {"key": "k"}})));
    tried(cluster, AS_APP, &chosen).success();
    tried(cluster, AS_APP, &with_key).success();
    let as_operator = "-n shop --as operator";
    cluster.kubectl("-n shop create role routes --verb create --resource routes");
    cluster.kubectl("-n shop create rolebinding routes --role routes --user operator");
    let mut unnamed = route("", json!({}));
    unnamed["metadata"] = json!({"generateName": "any-"});
    until_it_prints(cluster, &dry_run(cluster, as_operator, &unnamed), r#""host": "any-"#).await;
    tried(cluster, as_operator, &chosen).fails(1, no_right);
    tried(cluster, as_operator, &with_key).fails(1, "you do not have permission to set certificate fields");
}

pub fn the_clusters_configuration_cannot_be_deleted_or_doubled(cluster: &TestCluster) {
    for (resource, name) in [("proxies", "cluster"), ("clusterversions", "version")] {
        let refusal =
            format!("deleting required {resource}.config.openshift.io resource, named {name}, is not allowed");
        cluster.run(&format!("kubectl delete {resource} {name}")).fails(1, &refusal);
    }
    cluster.kubectl("delete clusteroperator machine-api --dry-run=server");
    let second =
        json!({"apiVersion": "config.openshift.io/v1", "kind": "Scheduler", "metadata": {"name": "b"}, "spec": {}});
    tried(cluster, "", &second).fails(1, "must be cluster");
}

pub async fn a_stopped_emulator_lets_nothing_through_but_finalizers(cluster: &TestCluster) {
    cluster.kill("emulator").await;
    tried(cluster, AS_APP, &slice("10.128.0.9", 80)).fails(1, "is not allowed");
    tried(cluster, AS_APP, &external_service("198.51.100.1")).fails(1, "failed calling webhook");
    cluster.run(&format!("kubectl {AS_APP} label pod mighty c=d")).fails(1, "failed calling webhook");
    cluster.run(&format!("kubectl {AS_APP} exec mighty -- true")).fails(1, "failed calling webhook");
    for finalizers in [json!(["example.test/hold"]), Value::Null] {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        cluster.kubectl(&format!("{AS_APP} patch pod/mighty route/web --type merge -p '{patch}'"));
    }
}

pub async fn a_pod_has_the_service_ca_beside_its_token_and_never_hangs_on_it(cluster: &TestCluster) {
    let items = json!([{"key": "service-ca.crt", "path": "service-ca.crt"}]);
    let required = json!({"name": "openshift-service-ca.crt", "items": items});
    let optional = json!({"name": "openshift-service-ca.crt", "items": items, "optional": true});
    for (disabled, expected) in [("service-ca", optional), ("none", required)] {
        cluster.fauxmetal(&format!("up --disable {disabled}"));
        let fresh = format!("without-{disabled}");
        cluster.kubectl(&format!("create namespace {fresh}"));
        for namespace in [fresh.as_str(), "default"] {
            until_it_prints(cluster, &format!("kubectl -n {namespace} run {fresh} --image app"), "created").await;
            let pod = until_it_runs(cluster, namespace, &fresh).await;
            assert_eq!(pod["spec"]["volumes"][0]["projected"]["sources"][3]["configMap"], expected);
            cluster.kubectl(&format!("-n {namespace} delete pod {fresh}"));
        }
    }
    cluster.kubectl("-n shop delete pods --all");
}
