//! Missing or inconsistent objects never block a deletion. The cluster has no deletion deadline, so nothing here is
//! forced.

use fauxmetal::api::{HostState, Machine, Phase, keys};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::ResourceExt;
use serde_json::json;

use crate::harness::{TestCluster, condition, gone, machine_set, patch, scenarios, until};

scenarios! {
    an_accident_never_holds_a_deletion:
    {
        let cluster = TestCluster::up("--masters 3 --workers 1 --spare-hosts 8 --deletion-deadline never").await;
        cluster.fauxmetal("snapshot save clean");
    }
    a_missing_label_node_host_or_secret_blocks_no_deletion(&cluster).await;
    { cluster.restore("clean"); }
    a_stripped_finalizer_leaks_nothing(&cluster).await;
    a_node_that_registers_during_the_deletion_is_drained_and_removed(&cluster).await;
    { cluster.restore("clean"); }
    a_lingering_machine_does_not_keep_its_successor_from_linking(&cluster).await;
    a_stale_node_ref_never_reaches_a_successors_node(&cluster).await;
    { cluster.restore("clean"); }
    an_externally_provisioned_host_is_powered_off_and_not_wiped(&cluster).await;
    deleting_the_whole_namespace_finishes(&cluster).await;
}

async fn a_missing_label_node_host_or_secret_blocks_no_deletion(cluster: &TestCluster) {
    let accidents = [
        ("no-label", "label machine MACHINE machine.openshift.io/cluster-api-cluster-"),
        ("no-spec", r#"patch machine MACHINE --type=merge -p '{"spec":{"providerSpec":null}}'"#),
        ("odd-id", r#"patch machine MACHINE --type=merge -p '{"spec":{"providerID":"aws:///i-1"}}'"#),
        ("no-node", "delete node HOST"),
        ("capbm", r#"patch node HOST --type=merge -p '{"metadata":{"finalizers":["metal3.io/capbm"]}}'"#),
        ("no-host", "delete bmh HOST"),
        ("no-secret", "delete secret HOST-bmc-secret --wait=false"),
    ];
    for (name, accident) in accidents {
        let host = cluster.lone_machine(name).await;
        cluster.ready_pod(name, &host, json!({})).await;
        cluster.oc(&accident.replace("MACHINE", name).replace("HOST", &host));
        if name == "no-secret" {
            cluster.oc(&format!(
                r#"patch secret {host}-bmc-secret --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#
            ));
        }
        cluster.kubectl(&format!("delete machine {name} --wait=false"));
        cluster.until_removed(name, &host).await;
        assert!(cluster.api::<Pod>().get_opt(name).await.unwrap().is_none(), "{name}: a pod outlived its Node");
    }
}

async fn a_stripped_finalizer_leaks_nothing(cluster: &TestCluster) {
    let host = cluster.lone_machine("stripped").await;
    cluster.ready_pod("stripped", &host, json!({})).await;
    patch(
        &cluster.machines(),
        "stripped",
        json!({"spec": {"lifecycleHooks": {"preDrain": [{"name": "hold", "owner": "test"}]}}}),
    )
    .await;
    cluster.kubectl("delete machine stripped --wait=false");
    patch(&cluster.machines(), "stripped", json!({"metadata": {"finalizers": null}})).await;
    cluster.until_free(&host).await;
    gone(&cluster.nodes(), &host).await;
    gone(&cluster.api::<Pod>(), "stripped").await;
    let warnings = cluster.until_event(&host, "Reaped").await;
    assert!(warnings.contains(&"Machine stripped went without releasing this host".to_owned()), "{warnings:?}");
}

async fn a_node_that_registers_during_the_deletion_is_drained_and_removed(cluster: &TestCluster) {
    let mut set = machine_set("late", 0);
    set["spec"]["template"]["spec"]["lifecycleHooks"] = json!({"preTerminate": [{"name": "hold", "owner": "test"}]});
    cluster.apply(&set.to_string());
    cluster.fauxmetal("fault add never-joins machineset/late");
    cluster.kubectl("scale machineset late --replicas=1");
    until(&cluster.machine_sets(), "late", "has a Machine", |set| {
        set.status.as_ref().is_some_and(|status| status.replicas == 1)
    })
    .await;
    let (machines, name) = (cluster.machines(), cluster.members("late").await[0].name_any());
    until(&machines, &name, "is Provisioned", |machine| machine.phase() == Some(Phase::Provisioned)).await;

    cluster.kubectl("scale machineset late --replicas=0");
    let drained = |message: &'static str| {
        move |machine: &Machine| condition(machine, "Drained").message.as_deref() == Some(message)
    };
    until(&machines, &name, "skips the drain", drained("Node drain skipped")).await;
    cluster.fauxmetal("fault clear --all");
    until(&machines, &name, "is drained after all", drained("Drain finished successfully")).await;
    let node = until(&machines, &name, "is linked", |machine| machine.node_ref().is_some())
        .await
        .node_ref()
        .unwrap()
        .name
        .clone();
    patch(&machines, &name, json!({"spec": {"lifecycleHooks": null}})).await;
    cluster.until_removed(&name, &node).await;
}

async fn a_lingering_machine_does_not_keep_its_successor_from_linking(cluster: &TestCluster) {
    let host = cluster.lone_machine("lingering").await;
    patch(
        &cluster.machines(),
        "lingering",
        json!({"metadata": {"finalizers": [keys::MACHINE_FINALIZER, "example.com/hold"]}}),
    )
    .await;
    cluster.kubectl("delete machine lingering --wait=false");
    cluster.until_blocked("lingering", "MachineFinalizer").await;

    assert_eq!(cluster.lone_machine("successor").await, host);
    let [old, new] =
        [cluster.machines().get("lingering").await.unwrap(), cluster.machines().get("successor").await.unwrap()];
    assert_eq!(old.spec.provider_id, new.spec.provider_id);
    assert_ne!(old.node_ref().unwrap().uid, new.node_ref().unwrap().uid);
    patch(&cluster.machines(), "lingering", json!({"metadata": {"finalizers": null}})).await;
    cluster.kubectl("delete machine successor");
}

async fn a_stale_node_ref_never_reaches_a_successors_node(cluster: &TestCluster) {
    let host = cluster.lone_machine("displaced").await;
    patch(&cluster.hosts(), &host, json!({"spec": {"consumerRef": null, "customDeploy": null, "online": false}})).await;
    until(&cluster.machines(), "displaced", "has Failed", |machine| machine.phase() == Some(Phase::Failed)).await;
    cluster.until_free(&host).await;
    cluster.kubectl(&format!("delete node {host}"));
    assert_eq!(cluster.lone_machine("replacement").await, host);
    cluster.ready_pod("replacements-pod", &host, json!({})).await;

    let before = cluster.nodes().get(&host).await.unwrap();
    cluster.kubectl("delete machine displaced --timeout=90s");
    let after = cluster.nodes().get(&host).await.unwrap();
    assert_eq!((after.uid(), after.spec.unwrap().unschedulable), (before.uid(), None));
    assert!(cluster.api::<Pod>().get("replacements-pod").await.unwrap().metadata.deletion_timestamp.is_none());
    assert_eq!(cluster.machine_on(&host).await, "replacement");
}

async fn an_externally_provisioned_host_is_powered_off_and_not_wiped(cluster: &TestCluster) {
    cluster.kubectl("delete machine master-2 --wait=false");
    cluster.remove_etcds_hook("master-2").await;
    cluster.until_removed("master-2", "master-2").await;
    let host = cluster.hosts().get("master-2").await.unwrap();
    assert_eq!(host.state(), HostState::ExternallyProvisioned);
    assert!(host.spec.consumer_ref.is_none() && !host.spec.online && !host.status.unwrap().powered_on);
}

/// Hosts, Secrets and Machines are all deleted at once, and no Event can be created in the terminating namespace.
async fn deleting_the_whole_namespace_finishes(cluster: &TestCluster) {
    cluster.kubectl("delete namespace openshift-machine-api --wait=false");
    // etcd's preDrain hook blocks a master's deletion on purpose, so the test has to remove the hook.
    for master in ["master-0", "master-1"] {
        cluster.until_blocked(master, "PreDrainHook").await;
        cluster.remove_etcds_hook(master).await;
    }
    gone(&cluster.all::<Namespace>(), "openshift-machine-api").await;
    assert_eq!(cluster.kubectl("get nodes -o name"), "");
}
