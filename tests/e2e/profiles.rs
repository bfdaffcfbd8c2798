//! Tests how PerformanceProfiles are validated on admission, and how they and KubeletConfigs take effect on Nodes.

use fauxmetal::api::{KubeletConfig, MachineConfig, MachineConfigPool, keys};
use serde_json::{Value, json};

use crate::{
    harness::{Recorder, TestCluster, gone, scenarios, until},
    pools::{boot_id, retarget, wait_for_update},
};

fn profile(name: &str, change: Value) -> String {
    let mut spec = json!({"cpu": {"reserved": "0-3", "isolated": "4-13"}, "nodeSelector": {keys::ROLE_WORKER: ""}});
    json_patch::merge(&mut spec, &change);
    json!({"apiVersion": "performance.openshift.io/v2", "kind": "PerformanceProfile", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn status_of(cluster: &TestCluster, node: &str) -> Value {
    cluster.run(&format!("kubectl get node {node} -o json")).json::<Value>()["status"].take()
}

scenarios! {
    profiles_and_kubelet_configs_reach_the_nodes:
    { let cluster = TestCluster::up("").await; }
    the_profile_pool_example_names_both_remedies(&cluster);
    the_webhook_gives_all_findings_at_once(&cluster);
    a_profile_takes_one_reboot_and_its_deletion_another(&cluster).await;
    a_kubelet_config_sets_max_pods(&cluster).await;
    a_container_runtime_config_is_rolled_out(&cluster).await;
    check_finds_nothing_afterwards(&cluster);
}

fn the_profile_pool_example_names_both_remedies(cluster: &TestCluster) {
    let told = cluster.example("profile-pool.sh");
    for remedy in ["either set spec.machineConfigLabel to", "use the key node-role.kubernetes.io/worker-rwn"] {
        assert!(told.contains(remedy), "{told}");
    }
}

fn check_finds_nothing_afterwards(cluster: &TestCluster) {
    cluster.fauxmetal("check");
}

fn the_webhook_gives_all_findings_at_once(cluster: &TestCluster) {
    let mut faults = json!({"cpu": {"isolated": "2-5"}, "kernelPageSize": "64k"});
    faults["nodeSelector"] = json!({keys::ROLE_WORKER: null, "node-role.kubernetes.io/worker-rwn": ""});
    cluster
        .try_apply(&profile("bad", faults))
        .fails(1, "vwb.performance.openshift.io")
        .fails(1, "reserved and isolated cpus overlap: [2 3]")
        .fails(1, "KernelPageSize should be equal to one of: 4k")
        .fails(1, r#"the same node selector as the performance profile "worker-rwn""#);
}

pub async fn a_profile_takes_one_reboot_and_its_deletion_another(cluster: &TestCluster) {
    let pools = cluster.all::<MachineConfigPool>();
    let (first, plain) = (pools.get("worker").await.unwrap().spec.configuration, status_of(cluster, "worker-1"));
    let nodes = Recorder::start(cluster.nodes()).await;
    let pages = json!([{"size": "1G", "count": 4}, {"size": "2M", "count": 128, "node": 0}]);
    let tuning = json!({
        "cpu": {"offlined": "15"},
        "hugepages": {"defaultHugepagesSize": "1G", "pages": pages},
        "realTimeKernel": {"enabled": true},
    });
    cluster.apply(&profile("rt", tuning));
    until(&pools, "worker", "has the profile's three MachineConfigs", |pool| {
        pool.is_updated() && pool.spec.configuration.source.len() == first.source.len() + 3
    })
    .await;
    cluster.kubectl("wait performanceprofile/rt --for=condition=Available --timeout=1m");
    cluster.kubectl(
        "wait -n openshift-cluster-node-tuning-operator tuned/openshift-node-performance-rt --for=condition=Valid",
    );

    let status = status_of(cluster, "worker-1");
    let allocatable = ["cpu", "memory", "hugepages-1Gi", "hugepages-2Mi"].map(|name| &status["allocatable"][name]);
    assert_eq!(allocatable, ["11", "60084Mi", "4Gi", "256Mi"]);
    assert_eq!([&status["capacity"]["cpu"], &status["capacity"]["memory"]], ["15", "64Gi"]);
    assert!(status["nodeInfo"]["kernelVersion"].as_str().unwrap().ends_with("+rt"));
    let arguments = cluster.all::<MachineConfig>().get("50-nto-worker").await.unwrap().spec.kernel_arguments.join(" ");
    for expected in
        ["isolcpus=managed_irq,4-13", "tuned.non_isolcpus=0000c00f", "hugepagesz=2M hugepages=0", "intel_iommu=on"]
    {
        assert!(arguments.contains(expected), "{arguments}");
    }

    cluster.kubectl("delete performanceprofile rt");
    until(&pools, "worker", "is as before", |pool| pool.is_updated() && pool.spec.configuration == first).await;
    assert_eq!(status_of(cluster, "worker-1")["allocatable"], plain["allocatable"]);
    let last = boot_id(&cluster.nodes().get("worker-1").await.unwrap());
    nodes.until("worker-1", "has booted", |seen| boot_id(&seen.object) == last).await;
    assert_eq!(nodes.history("worker-1", boot_id).len(), 3);
}

async fn a_kubelet_config_sets_max_pods(cluster: &TestCluster) {
    let config = "
        apiVersion: machineconfiguration.openshift.io/v1
        kind: KubeletConfig
        metadata: {name: dense}
        spec:
          machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}}
          kubeletConfig: {maxPods: 500, systemReserved: {cpu: '1'}}";
    retarget(cluster, "worker", || cluster.apply(config)).await;
    cluster.kubectl("wait kubeletconfig/dense --for=condition=Success --timeout=1m");
    wait_for_update(cluster, "worker");
    let allocatable = status_of(cluster, "worker-1")["allocatable"].take();
    assert_eq!([&allocatable["pods"], &allocatable["cpu"]], ["500", "15"]);

    cluster.kubectl("delete kubeletconfig dense --wait=false");
    gone(&cluster.all::<KubeletConfig>(), "dense").await;
    assert_eq!(cluster.kubectl("get mc 99-worker-generated-kubelet --ignore-not-found"), "");
}

async fn a_container_runtime_config_is_rolled_out(cluster: &TestCluster) {
    let config = "
        apiVersion: machineconfiguration.openshift.io/v1
        kind: ContainerRuntimeConfig
        metadata: {name: pids}
        spec:
          machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}}
          containerRuntimeConfig: {pidsLimit: 2048}";
    cluster.apply(config);
    let name = "99-worker-generated-containerruntime";
    until(&cluster.all::<MachineConfigPool>(), "worker", "has rolled it out", |pool| {
        json!(pool.status)["configuration"]["source"].to_string().contains(name) && pool.is_updated()
    })
    .await;
    assert!(cluster.kubectl(&format!("get mc {name} -o json")).contains("01-ctrcfg-pidsLimit"));
}
