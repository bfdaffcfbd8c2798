//! Tests how the simulated kubelet maintains its Node, how the node monitor notices a lost Node, and what injected
//! kubelet faults do.

use anyhow::ensure;
use fauxmetal::api::{HostState, Phase, keys};
use itertools::Itertools;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, NodeSystemInfo, Pod},
};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;

use crate::{
    harness::{Recorder, TestCluster, eventually, gone, scenarios, until},
    pods::{bound_pod, is_ready, restarts, until_pods_may_be_created},
};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

scenarios! {
    a_kubelet_follows_its_host:
    {
        let cluster = TestCluster::up("").await;
        until_pods_may_be_created(&cluster).await;
    }
    nodes_look_like_real_ones(&cluster).await;
    the_emulator_reports_its_health(&cluster).await;
    the_kubelet_resets_only_the_ready_condition(&cluster).await;
    a_node_that_is_off_is_lost_and_comes_back(&cluster).await;
    a_deleted_node_returns_after_a_boot(&cluster).await;
    a_dead_kubelet_finishes_no_pod_until_a_boot(&cluster).await;
    an_unhealthy_kubelet_starts_no_pod(&cluster).await;
    a_host_that_never_joins_has_no_node(&cluster).await;
}

async fn nodes_look_like_real_ones(cluster: &TestCluster) {
    let table = cluster.kubectl("get nodes --no-headers");
    let rows = table.lines().map(|row| row.split_whitespace().take(3).join(" ")).collect_vec();
    assert_eq!(rows, ["master-0 Ready control-plane,master", "worker-0 Ready worker", "worker-1 Ready worker"]);

    let nodes = cluster.nodes().list(&Default::default()).await.unwrap().items;
    assert_eq!(nodes.iter().map(taints).collect_vec(), [vec![keys::ROLE_MASTER], vec![], vec![]]);
    assert!(nodes.iter().map(|node| json!(node.status)["addresses"][0].to_string()).all_unique());
    for node in &nodes {
        let (name, status) = (node.name_any(), json!(node.status));
        let host = cluster.hosts().get(&name).await.unwrap();
        assert_eq!(json!(node.spec)["providerID"], host.provider_id());
        assert_eq!(status["addresses"][0]["address"], host.status.unwrap().hardware.unwrap().nics[0].ip);
        assert_eq!([&status["capacity"]["cpu"], &status["capacity"]["memory"]], ["16", "64Gi"]);
        assert_eq!([&status["allocatable"]["cpu"], &status["allocatable"]["memory"]], ["15500m", "64412Mi"]);
        assert_eq!(node.labels()["kubernetes.io/hostname"], name);
        let leases = Api::<Lease>::namespaced(cluster.client.clone(), "kube-node-lease");
        until(&leases, &name, "is owned by its Node", |lease| {
            Some(&lease.owner_references()[0].uid) == node.uid().as_ref()
        })
        .await;
    }
}

async fn the_emulator_reports_its_health(cluster: &TestCluster) {
    let metrics: http::Uri = cluster.status()["urls"]["metrics"].as_str().unwrap().parse().unwrap();
    let client =
        Client::try_from(Config::new(format!("http://{}", metrics.authority().unwrap()).parse().unwrap())).unwrap();
    for path in ["/healthz", "/readyz"] {
        let get = async || Ok(client.request_text(http::Request::get(path).body(Vec::new())?).await?);
        assert_eq!(eventually(&format!("{path} answers"), get).await, "ok\n");
    }
}

async fn the_kubelet_resets_only_the_ready_condition(cluster: &TestCluster) {
    cluster.oc("adm cordon worker-1");
    let conditions = [("Ready", "False"), ("MemoryPressure", "True"), ("KernelDeadlock", "True")];
    let conditions = conditions.map(|(type_, status)| json!({"type": type_, "status": status}));
    cluster.kubectl(&format!(
        "patch node worker-1 --subresource status -p '{}'",
        json!({"status": {"conditions": conditions}})
    ));
    let node = until_ready_is(cluster, "worker-1", "True").await;
    assert_eq!([condition(&node, "MemoryPressure"), condition(&node, "KernelDeadlock")], ["True"; 2]);
    assert_eq!(node.spec.unwrap().unschedulable, Some(true));
    cluster.oc("adm uncordon worker-1");
}

async fn a_node_that_is_off_is_lost_and_comes_back(cluster: &TestCluster) {
    let (nodes, pods) = (cluster.nodes(), cluster.api::<Pod>());
    cluster.apply(&bound_pod("survivor", "worker-0", json!({})));
    until(&pods, "survivor", "is ready", is_ready).await;
    let before = nodes.get("worker-0").await.unwrap();

    cluster.kubectl("annotate bmh worker-0 reboot.metal3.io/test=");
    let lost = until(&nodes, "worker-0", "is tainted", |node| taints(node).contains(&UNREACHABLE)).await;
    assert_eq!(condition(&lost, "Ready"), "Unknown");
    assert!(cluster.oc("describe node worker-0").contains("NodeStatusUnknown   Kubelet stopped posting node status."));
    until(&pods, "survivor", "is unready", |pod| !is_ready(pod)).await;

    cluster.kubectl("annotate bmh worker-0 reboot.metal3.io/test-");
    let is_back = |node: &Node| condition(node, "Ready") == "True" && taints(node).is_empty();
    let after = until(&nodes, "worker-0", "is back", is_back).await;
    assert_eq!((after.uid(), &info(&after).machine_id), (before.uid(), &info(&before).machine_id));
    assert_ne!(info(&after).boot_id, info(&before).boot_id);
    assert_eq!(restarts(&until(&pods, "survivor", "is ready", is_ready).await), 1);
}

async fn a_deleted_node_returns_after_a_boot(cluster: &TestCluster) {
    let before = cluster.nodes().get("worker-1").await.unwrap();
    let recorder = Recorder::start(cluster.nodes()).await;
    cluster.kubectl("delete node worker-1");
    gone(&Api::<Lease>::namespaced(cluster.client.clone(), "kube-node-lease"), "worker-1").await;
    cluster.kill("emulator").await;
    cluster.restart();

    cluster.kubectl("annotate bmh worker-1 reboot.metal3.io=");
    let after = recorder.until("worker-1", "is back", |seen| seen.object.uid() != before.uid()).await;
    assert_ne!(info(&after).boot_id, info(&before).boot_id);
    assert_eq!(info(&after).machine_id, info(&before).machine_id);
}

async fn a_dead_kubelet_finishes_no_pod_until_a_boot(cluster: &TestCluster) {
    let pods = cluster.api::<Pod>();
    inject(cluster, "kubelet-down", "Node", "worker-0");
    until_ready_is(cluster, "worker-0", "Unknown").await;
    cluster.kubectl("delete pod survivor --grace-period 1 --wait=false");
    until_a_later_pod_runs(cluster, "later-1").await;
    assert_eq!(json!(pods.get("survivor").await.unwrap().status)["phase"], "Running");

    cluster.kubectl("annotate bmh worker-0 reboot.metal3.io=");
    until_ready_is(cluster, "worker-0", "True").await;
    gone(&pods, "survivor").await;
}

async fn an_unhealthy_kubelet_starts_no_pod(cluster: &TestCluster) {
    let pods = cluster.api::<Pod>();
    inject(cluster, "kubelet-unhealthy", "Node", "worker-0");
    until_ready_is(cluster, "worker-0", "False").await;
    cluster.apply(&bound_pod("patient", "worker-0", json!({})));
    until_a_later_pod_runs(cluster, "later-2").await;
    assert_eq!(pods.get("patient").await.unwrap().status.unwrap().start_time, None);

    cluster.kubectl("delete fault kubelet-unhealthy");
    until_ready_is(cluster, "worker-0", "True").await;
    until(&pods, "patient", "is ready", is_ready).await;
}

async fn a_host_that_never_joins_has_no_node(cluster: &TestCluster) {
    inject(cluster, "never-joins", "MachineSet", "worker");
    cluster.kubectl("scale machineset worker --replicas 3");
    let host = eventually("a third worker is provisioned", async || {
        let hosts = cluster.hosts().list(&Default::default()).await?;
        let mut names = hosts.iter().filter(|host| host.state() == HostState::Provisioned).map(ResourceExt::name_any);
        let third = names.nth(2);
        ensure!(third.is_some(), "there are two");
        Ok(third.unwrap())
    })
    .await;
    let machine = cluster.machine_on(&host).await;
    until(&cluster.machines(), &machine, "is Provisioned", |machine| machine.phase() == Some(Phase::Provisioned)).await;
    until_a_later_pod_runs(cluster, "later-3").await;
    assert_eq!(cluster.nodes().get_opt(&host).await.unwrap(), None);

    cluster.kubectl("delete fault never-joins");
    until(&cluster.machines(), &machine, "is Running", |machine| machine.phase() == Some(Phase::Running)).await;
}

/// Adds a Fault that is named after its type.
fn inject(cluster: &TestCluster, type_: &str, kind: &str, name: &str) {
    let spec = json!({"type": type_, "target": {"kind": kind, "name": name}});
    let fault =
        json!({"apiVersion": "fauxmetal.test/v1alpha1", "kind": "Fault", "metadata": {"name": type_}, "spec": spec});
    cluster.apply(&fault.to_string());
    cluster.kubectl(&format!("wait fault {type_} --for jsonpath={{.status.inForce}}=true --timeout 90s"));
}

/// Creates a pod and waits until it is ready. By then the simulated kubelets have also seen every change that was made
/// before this call, so a test can assert that they did not act on such a change.
async fn until_a_later_pod_runs(cluster: &TestCluster, name: &str) {
    cluster.apply(&bound_pod(name, "master-0", json!({"metadata": {"annotations": {keys::READY_AFTER: "1s"}}})));
    until(&cluster.api::<Pod>(), name, "is ready", is_ready).await;
}

async fn until_ready_is(cluster: &TestCluster, name: &str, status: &str) -> Node {
    until(&cluster.nodes(), name, &format!("has Ready {status}"), |node| condition(node, "Ready") == status).await
}

fn condition<'a>(node: &'a Node, type_: &str) -> &'a str {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.find(|condition| condition.type_ == type_).map_or("", |condition| &condition.status)
}

fn taints(node: &Node) -> Vec<&str> {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).map(|taint| taint.key.as_str()).collect()
}

fn info(node: &Node) -> &NodeSystemInfo {
    node.status.as_ref().unwrap().node_info.as_ref().unwrap()
}
