//! Tests OpenShift's projects, that a user's CRD can replace one that fauxmetal preinstalls without a controller, and
//! that `up` passes extra flags to the control plane.

use k8s_openapi::api::core::v1::Namespace;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{TestCluster, gone, scenarios, until_it_prints};

const AS_ALICE: &str = "--as alice --as-group system:authenticated:oauth --as-group system:authenticated";

scenarios! {
    openshifts_own_kinds:
    { let cluster = TestCluster::up("--masters 0 --workers 0 --spare-hosts 0").await; }
    a_project_is_a_namespace_that_its_requester_administers(&cluster);
    a_user_sees_only_their_own_projects(&cluster);
    a_deleted_project_takes_its_namespace(&cluster).await;
    a_users_own_crd_takes_the_place_of_ours(&cluster);
    a_frozen_emulator_wedges_neither_discovery_nor_deletion(&cluster).await;
    nor_does_a_killed_one(&cluster).await;
    the_control_plane_takes_more_flags_and_remembers_them(&cluster);
}

fn a_project_is_a_namespace_that_its_requester_administers(cluster: &TestCluster) {
    cluster.oc(&format!("{AS_ALICE} new-project shop --display-name 'The shop' --skip-config-write"));
    let annotations = cluster.run("kubectl get ns shop -o json").json::<Value>()["metadata"]["annotations"].take();
    assert_eq!(annotations["openshift.io/requester"], "alice");
    assert!(annotations["openshift.io/sa.scc.uid-range"].as_str().unwrap().ends_with("0000/10000"), "{annotations}");
    assert!(cluster.oc("get project shop").contains("The shop"));
    cluster.kubectl(&format!("{AS_ALICE} -n shop run web --image web"));

    cluster.run("oc new-project shop").fails(1, r#"project.project.openshift.io "shop" already exists"#);
    cluster.run("oc new-project openshift-shop").fails(1, r#"cannot request a project starting with "openshift-""#);
    cluster.run("oc new-project Shop_2").fails(1, "Shop_2");
}

fn a_user_sees_only_their_own_projects(cluster: &TestCluster) {
    assert_eq!(cluster.oc(&format!("{AS_ALICE} get projects -o name")), "project.project.openshift.io/shop\n");
    cluster.run(&format!("oc {AS_ALICE} get project default")).fails(1, "forbidden");
    cluster.run(&format!("oc {AS_ALICE} delete project default")).fails(1, "forbidden");
    assert!(cluster.oc("get projects").contains("openshift-machine-api"));
}

async fn a_deleted_project_takes_its_namespace(cluster: &TestCluster) {
    cluster.kubectl("-n shop create rolebinding bob --clusterrole edit --user bob");
    until_it_prints(cluster, "kubectl --as bob get projects", "shop").await;
    cluster.run("oc --as bob delete project shop").fails(1, r#"User "bob" cannot delete resource "projects""#);
    cluster.oc("delete project shop");
    assert_eq!(cluster.all::<Namespace>().get_opt("shop").await.unwrap(), None);

    cluster.oc(&format!("{AS_ALICE} new-project own --skip-config-write"));
    cluster.oc(&format!("{AS_ALICE} delete project own"));
    gone(&cluster.all::<Namespace>(), "own").await;
}

fn a_users_own_crd_takes_the_place_of_ours(cluster: &TestCluster) {
    let ways = [
        ("kubectl create -f -", "ServiceMonitor"),
        ("kubectl apply -f -", "PodMonitor"),
        ("kubectl apply --server-side -f -", "PrometheusRule"),
    ];
    for (command, kind) in ways {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "required": ["mine"], "properties": {"mine": {"type": "string"}}});
        let spec = json!({
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        });
        let metadata = json!({"name": format!("{plural}.monitoring.coreos.com")});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
        cluster.pipe(&crd.to_string(), command).success();
    }
    cluster.restart();
    let required = cluster
        .kubectl("get crds -o 'jsonpath={range .items[?(@.spec.group==\"monitoring.coreos.com\")]}{..required}{end}'");
    assert_eq!(required, r#"["mine"]"#.repeat(3));
}

async fn assert_nothing_is_wedged(cluster: &TestCluster, namespace: &str) {
    cluster.kubectl(&format!("delete namespace {namespace} --wait=false"));
    gone(&cluster.all::<Namespace>(), namespace).await;
    until_it_prints(cluster, "kubectl get apiservice v1.project.openshift.io", "NotFound").await;
    cluster.kubectl("api-resources");
}

async fn a_frozen_emulator_wedges_neither_discovery_nor_deletion(cluster: &TestCluster) {
    cluster.oc("new-project frozen --skip-config-write");
    let emulator = cluster.pid("emulator").unwrap();
    kill_process(emulator, Signal::STOP).unwrap();
    assert_nothing_is_wedged(cluster, "frozen").await;
    kill_process(emulator, Signal::CONT).unwrap();
    until_it_prints(cluster, "kubectl get --raw /apis/project.openshift.io/v1/projects/default", "Active").await;
}

async fn nor_does_a_killed_one(cluster: &TestCluster) {
    cluster.kubectl("create namespace killed");
    cluster.kill("emulator").await;
    assert_nothing_is_wedged(cluster, "killed").await;
    cluster.restart();
    cluster.oc("new-project again --skip-config-write");
}

fn the_control_plane_takes_more_flags_and_remembers_them(cluster: &TestCluster) {
    let before = cluster.pid("kube-apiserver");
    cluster.run("fauxmetal up --apiserver-arg --no-such-flag").fails(2, "unknown flag: --no-such-flag");
    assert_eq!(cluster.pid("kube-apiserver"), before);

    cluster.fauxmetal(
        "up --apiserver-arg --service-node-port-range=80-80 --controller-manager-arg terminated-pod-gc-threshold=7",
    );
    cluster.restart();
    let node_port = cluster.kubectl("create service nodeport web --tcp 443 -o jsonpath={..nodePort}");
    assert_eq!(node_port, "80");
    let manager = cluster.pid("kube-controller-manager").unwrap().as_raw_nonzero();
    assert!(
        std::fs::read_to_string(format!("/proc/{manager}/cmdline"))
            .unwrap()
            .contains("--terminated-pod-gc-threshold=7")
    );
}
