//! Tests how masters leave and join etcd when they are replaced, and what that does to etcd's quorum.

use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::json;

use crate::harness::{Recorder, TestCluster, gone, machine_set, scenarios, until_it_prints};

const BUDGET: &str =
    "kubectl -n openshift-etcd get pdb etcd-guard-pdb -o jsonpath={.spec.minAvailable}/{.status.currentHealthy}";

scenarios! {
    masters_are_members:
    { let cluster = TestCluster::up("--masters 3 --workers 0 --spare-hosts 2").await; }
    a_healthy_master_waits_for_a_fourth(&cluster).await;
    a_dead_master_goes_and_is_replaced(&cluster).await;
    a_healthy_master_does_not_leave_beside_a_dead_one(&cluster).await;
    a_forced_hook_can_cost_the_quorum(&cluster).await;
}

fn add_master(cluster: &TestCluster, name: &str, host: &str) {
    let mut machine = machine_set(name, 1)["spec"]["template"].take();
    (machine["apiVersion"], machine["kind"]) = (json!("machine.openshift.io/v1beta1"), json!("Machine"));
    machine["metadata"] = json!({
        "name": name,
        "labels": {"machine.openshift.io/cluster-api-machine-role": "master"},
        "annotations": {"metal3.io/BareMetalHost": format!("openshift-machine-api/{host}")},
    });
    cluster.apply(&machine.to_string());
}

async fn record_members(cluster: &TestCluster) -> Recorder<ConfigMap> {
    Recorder::start(Api::namespaced(cluster.client.clone(), "openshift-etcd")).await
}

/// Waits until etcd has three members again, and returns the member counts that it went through, in order.
async fn sizes(cluster: &TestCluster, members: &Recorder<ConfigMap>) -> Vec<usize> {
    let size = |map: &ConfigMap| map.data.iter().flatten().count();
    until_it_prints(cluster, BUDGET, "2/3").await;
    crate::harness::eventually("there are three members again", async || {
        let sizes = members.history("etcd-endpoints", size).into_iter().dedup().collect_vec();
        anyhow::ensure!(sizes.len() > 1 && sizes.ends_with(&[3]), "{sizes:?}");
        Ok(sizes)
    })
    .await
}

async fn a_healthy_master_waits_for_a_fourth(cluster: &TestCluster) {
    let members = record_members(cluster).await;
    cluster.kubectl("delete machine master-0 --wait=false");
    assert!(
        cluster
            .until_blocked("master-0", "PreDrainHook")
            .await
            .contains("EtcdQuorumOperator (owner clusteroperator/etcd)")
    );
    assert!(cluster.fauxmetal("why master-0").contains("leaves once a new master has joined"));

    add_master(cluster, "master-3", "worker-0");
    gone(&cluster.machines(), "master-0").await;
    assert_eq!(sizes(cluster, &members).await, [3, 4, 3]);
    cluster.until_event("master-0", "MachineDeletionHook").await;
    assert!(!cluster.fauxmetal("timeline").contains("is unhealthy"));
    cluster.kubectl("-n openshift-etcd get pod etcd-guard-worker-0");
}

async fn a_dead_master_goes_and_is_replaced(cluster: &TestCluster) {
    let members = record_members(cluster).await;
    cluster.fauxmetal("fault add power-loss host/master-1");
    until_it_prints(
        cluster,
        "oc get co etcd -o jsonpath={..message}",
        "2 of 3 members are available, master-1 is unhealthy",
    )
    .await;
    cluster.kubectl("delete machine master-1");
    add_master(cluster, "master-4", "worker-1");
    assert_eq!(sizes(cluster, &members).await, [3, 2, 3]);
    cluster.kubectl("wait co/etcd --for=condition=Degraded=False");
    assert!(!cluster.fauxmetal("timeline").contains("1 of "), "two members were healthy all along");
    cluster.fauxmetal("check");
}

async fn a_healthy_master_does_not_leave_beside_a_dead_one(cluster: &TestCluster) {
    cluster.fauxmetal("fault add network-partition machine/master-3");
    cluster.kubectl("delete machine master-2 --wait=false");
    until_it_prints(cluster, "fauxmetal why master-2", "unhealthy voting etcd members found: [worker-0]").await;
}

async fn a_forced_hook_can_cost_the_quorum(cluster: &TestCluster) {
    cluster.kubectl("annotate machine master-2 fauxmetal.test/deletion-deadline=0s");
    gone(&cluster.machines(), "master-2").await;
    assert!(cluster.until_event("master-2", "DeletionForced").await.concat().contains("EtcdQuorumOperator"));
    cluster.kubectl("wait co/etcd --for=condition=Available=False");
    cluster.fauxmetal("fault clear --all");
    cluster.kubectl("wait co/etcd --for=condition=Degraded=False");
    let check = cluster.run("fauxmetal check --allow forced-deletion");
    assert!(check.code == Some(1) && check.stdout.contains("quorum-lost"), "{check:?}");
}
