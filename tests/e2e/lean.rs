//! Tests the ways in which a cluster is made cheaper to run: `up --lean`, the API server's memory limit and token file,
//! and starting a new cluster from a cached copy of the API server's default objects, such as its ClusterRoles.

use std::fs;

use fauxmetal::api::Machine;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::harness::{Recorder, TestCluster, scenarios};

scenarios! {
    a_lean_cluster_does_the_same:
    { let cluster = TestCluster::up("--lean").await; }
    every_phase_and_event_appears(&cluster).await;
    server_side_apply_has_its_conflicts(&cluster).await;
    the_flag_is_remembered_and_can_be_ended(&cluster).await;
    the_api_server_gets_more_memory_once_it_is_outgrown(&cluster);
    the_users_own_file_of_tokens_locks_nobody_out(&cluster).await;
    another_cluster_from_the_cache_has_its_own_keys_and_identity(&cluster).await;
}

async fn new_worker(cluster: &TestCluster, replicas: usize) -> Machine {
    let before = cluster.members("worker").await.iter().map(ResourceExt::uid).collect_vec();
    cluster.scale("worker", replicas).await.into_iter().find(|it| !before.contains(&it.uid())).unwrap()
}

async fn every_phase_and_event_appears(cluster: &TestCluster) {
    let machines = Recorder::start(cluster.machines()).await;
    let host = cluster.lone_machine("brief").await;
    assert_eq!(cluster.hosts().get(&host).await.unwrap().managed_fields(), []);
    cluster.kubectl("delete machine brief");
    machines.until_deleted("brief").await;
    let seen = machines.seen().into_iter().filter(|seen| seen.object.name_any() == "brief");
    assert_eq!(
        seen.filter_map(|seen| seen.object.phase()).dedup().join(" "),
        "Provisioning Provisioned Running Deleting"
    );
    cluster.until_event("brief", "DrainSucceeded").await;
    cluster.until_event(&host, "DeprovisioningComplete").await;
    cluster.fauxmetal("check");
}

async fn server_side_apply_has_its_conflicts(cluster: &TestCluster) {
    let apply = |manager: &str, spec| {
        let host = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "worker-2"}, "spec": spec});
        cluster.pipe(&host.to_string(), &format!("kubectl apply --server-side --field-manager {manager} -f -"))
    };
    apply("alice", json!({"bootMACAddress": "02:00:00:00:99:99"})).fails(1, "conflict");
    apply("alice", json!({"description": "hers"})).success();

    // The emulator patches the host when it claims it, and must keep the record of which fields alice owns.
    assert_eq!(new_worker(cluster, 3).await.node_ref().unwrap().name, "worker-2");
    apply("bob", json!({"description": "his"})).fails(1, r#"conflict with "alice""#);
    apply("alice", json!({})).success();
    assert_eq!(cluster.kubectl("get bmh worker-2 -o jsonpath={.spec.description}"), "");
}

async fn the_flag_is_remembered_and_can_be_ended(cluster: &TestCluster) {
    cluster.kill("emulator").await;
    cluster.restart();
    assert_eq!(new_worker(cluster, 4).await.managed_fields(), []);
    cluster.scale("worker", 1).await;
    cluster.fauxmetal("up --lean=false");
    assert_ne!(new_worker(cluster, 2).await.managed_fields(), []);
}

fn the_api_server_gets_more_memory_once_it_is_outgrown(cluster: &TestCluster) {
    let api_server = || cluster.pid("kube-apiserver").unwrap().as_raw_nonzero();
    let first = api_server();
    cluster.fauxmetal("host add");
    assert_eq!(api_server(), first);

    // Lowering the recorded memory limit has the same effect as adding a thousand hosts, and is much quicker.
    let path = cluster.home().join("clusters/fauxmetal/fauxmetal.json");
    for command in ["host add", "up"] {
        let (before, mut record) = (api_server(), serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap());
        record["memoryLimit"]["mebibytes"] = 1000.into();
        fs::write(&path, record.to_string()).unwrap();
        cluster.fauxmetal(command);
        assert_ne!(api_server(), before, "{command}");
        assert!(fs::read_to_string(format!("/proc/{}/environ", api_server())).unwrap().contains("GOMEMLIMIT=1500MiB"));
    }
}

async fn the_users_own_file_of_tokens_locks_nobody_out(cluster: &TestCluster) {
    let tokens = cluster.file("tokens.csv");
    fs::write(&tokens, "secret,alice,1\n").unwrap();
    cluster.fauxmetal(&format!("up --apiserver-arg=--token-auth-file={}", tokens.display()));
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": "secret"}});
    let user = cluster.pipe(&review.to_string(), "kubectl create -f - -o jsonpath={.status.user.username}");
    assert_eq!(user.success(), "alice");
    assert_eq!(cluster.scale("worker", 3).await.len(), 3);
}

async fn another_cluster_from_the_cache_has_its_own_keys_and_identity(first: &TestCluster) {
    let second = TestCluster::up("--workers 0 --spare-hosts 0").await;
    let born = |object| second.kubectl(&format!("get {object} -o jsonpath={{.metadata.creationTimestamp}}"));
    assert!(born("clusterrole/admin") < born("namespace/default"), "its roles are not from the cache");

    for fact in [
        "namespace kube-system -o jsonpath={.metadata.uid}",
        "clusterversion version -o jsonpath={.spec.clusterID}",
        "-n default service kubernetes -o jsonpath={.spec.ports[0].targetPort}",
    ] {
        assert_ne!(first.kubectl(&format!("get {fact}")), second.kubectl(&format!("get {fact}")), "{fact}");
    }
    let trusted = second
        .kubectl("-n kube-system get configmap extension-apiserver-authentication -o jsonpath={.data.client-ca-file}");
    assert_eq!(trusted, fs::read_to_string(second.home().join("clusters/fauxmetal/pki/ca.crt")).unwrap());
}
