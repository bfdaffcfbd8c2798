//! A scale-down drains its Node as `kubectl drain` would.

use std::collections::BTreeSet;

use fauxmetal::api::keys;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{EvictParams, ListParams},
};
use serde_json::{Value, json};

use crate::harness::{Recorder, TestCluster, condition, gone, machine_set, patch, scenarios, until};

scenarios! {
    a_node_is_drained_before_it_goes:
    {
        let cluster = TestCluster::up("--masters 3 --spare-hosts 3 --pace fast --deletion-deadline never").await;
        cluster.fauxmetal("snapshot save clean");
    }
    a_budget_is_never_broken(&cluster).await;
    oc_drains_and_uncordons(&cluster).await;
    { cluster.check_and_restore("clean"); }
    each_kind_of_pod_is_treated_as_upstream_treats_it(&cluster).await;
    { cluster.check_and_restore("clean"); }
    pods_that_tolerate_the_cordon_are_evicted_once_across_a_crash(&cluster).await;
    { cluster.check_and_restore("clean"); }
    a_pod_that_outlasts_its_grace_period_is_killed(&cluster).await;
    the_pods_of_a_dead_node_are_not_awaited(&cluster).await;
    an_excluded_machine_is_not_drained(&cluster).await;
    { cluster.check_and_restore("clean"); }
    the_guards_budget_holds_the_drain_of_a_second_master(&cluster).await;
    masters_go_one_at_a_time(&cluster).await;
}

async fn a_budget_is_never_broken(cluster: &TestCluster) {
    let pods = Recorder::start(Api::<Pod>::namespaced(cluster.client.clone(), "shop")).await;
    cluster.example("drain.sh");

    let mut serving = BTreeSet::new();
    let mut counts = Vec::new();
    for seen in pods.seen() {
        let is_ready = json!(seen.object.status)["containerStatuses"][0]["ready"] == true;
        if is_ready && !seen.deleted && seen.object.metadata.deletion_timestamp.is_none() {
            serving.insert(seen.object.name_any());
        } else {
            serving.remove(&seen.object.name_any());
        }
        counts.push(serving.len());
    }
    let once_rolled_out = counts.into_iter().skip_while(|count| *count < 6);
    assert_eq!(once_rolled_out.min(), Some(5));
}

async fn oc_drains_and_uncordons(cluster: &TestCluster) {
    let node = cluster.members("worker").await[0].node_ref().unwrap().name.clone();
    cluster.oc(&format!("adm drain {node} --ignore-daemonsets --timeout=90s"));
    assert_eq!(cluster.kubectl(&format!("get pods -A --field-selector spec.nodeName={node} -o name")), "");
    cluster.oc("-n shop rollout status deployment web --timeout=90s");
    cluster.oc(&format!("adm uncordon {node}"));
    until(&cluster.nodes(), &node, "is untainted", |node| json!(node.spec)["taints"].is_null()).await;
}

async fn each_kind_of_pod_is_treated_as_upstream_treats_it(cluster: &TestCluster) {
    let node = cluster.lone_machine("mixed").await;
    let template = json!({
        "metadata": {"labels": {"app": "agent"}},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [{"name": "main", "image": "app"}]},
    });
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    cluster.apply(
        &json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}).to_string(),
    );
    cluster.oc("rollout status daemonset agent --timeout=90s");
    let pods = cluster.api::<Pod>();
    let daemon = pods.list(&ListParams::default().labels("app=agent")).await.unwrap().items.remove(0).name_any();

    // The pod `lost-daemon` belongs to a DaemonSet that does not exist. It gets a Node as a second owner, so that the
    // garbage collector does not delete it.
    let anchor = cluster.nodes().get("master-0").await.unwrap().uid();
    let lost = json!([
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "gone", "uid": "0", "controller": true},
        {"apiVersion": "v1", "kind": "Node", "name": "master-0", "uid": anchor},
    ]);
    let kinds: [(_, Value); 6] = [
        ("mirror", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})),
        ("lost-daemon", json!({"metadata": {"ownerReferences": lost}})),
        ("scratch", json!({"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}})),
        ("unowned", json!({})),
        ("finished", json!({"spec": {"restartPolicy": "Never"}})),
        ("terminating", json!({"metadata": {"finalizers": ["example.com/hold"]}})),
    ];
    for (name, change) in kinds {
        cluster.ready_pod(name, &node, change).await;
    }
    patch(&pods, "finished", json!({"metadata": {"annotations": {keys::RUN_FOR: "1ms"}}})).await;
    until(&pods, "finished", "has finished", |pod| json!(pod.status)["phase"] == "Succeeded").await;
    cluster.kubectl("delete pod terminating --wait=false");

    patch(
        &cluster.machines(),
        "mixed",
        json!({"spec": {"lifecycleHooks": {"preTerminate": [{"name": "look", "owner": "test"}]}}}),
    )
    .await;
    cluster.kubectl("delete machine mixed --wait=false");
    assert!(
        cluster
            .until_blocked("mixed", "PodFinalizer")
            .await
            .contains("/terminating is held by finalizer example.com/hold")
    );
    patch(&pods, "terminating", json!({"metadata": {"finalizers": null}})).await;
    let drained =
        until(&cluster.machines(), "mixed", "is drained", |machine| condition(machine, "Drained").is_true()).await;
    assert_eq!(
        condition(&drained, "Terminable").message.unwrap(),
        "Terminate operation currently blocked by: [{Name:look Owner:test}]"
    );
    assert_eq!(cluster.kubectl("get pods -o name"), format!("pod/{daemon}\npod/mirror\n"));

    // The pods that the drain leaves are deleted with the Node, so the host's next Machine finds none of them.
    cluster.kubectl("delete daemonset agent --cascade=orphan");
    patch(&cluster.machines(), "mixed", json!({"spec": {"lifecycleHooks": null}})).await;
    cluster.until_removed("mixed", &node).await;
    assert_eq!(cluster.lone_machine("next").await, node);
    assert_eq!(cluster.kubectl("get pods -o name"), "");
}

/// A Deployment of three pods that tolerate every taint, and have no other Node than this one. Gives their names.
pub async fn tolerant_workload(cluster: &TestCluster, node: &str) -> BTreeSet<String> {
    let pod = json!({
        "nodeSelector": {"kubernetes.io/hostname": node},
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": "main", "image": "app"}],
    });
    let labels = json!({"app": "tolerant"});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let metadata = json!({"name": "tolerant"});
    cluster
        .apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}).to_string());
    cluster.kubectl("rollout status deployment tolerant --timeout=90s");
    let pods = cluster.api::<Pod>().list(&ListParams::default().labels("app=tolerant")).await.unwrap();
    pods.iter().map(Pod::name_any).collect()
}

/// Returns the pods that were evicted, which the Eviction API marks with a condition.
pub fn evicted(pods: &Recorder<Pod>) -> BTreeSet<String> {
    let is_evicted = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.reason.as_deref() == Some("EvictionByEvictionAPI"))
    };
    pods.seen().into_iter().filter(|seen| is_evicted(&seen.object)).map(|seen| seen.object.name_any()).collect()
}

/// The pods tolerate the cordon, so each replacement is scheduled to the Node that is being drained, and the drain
/// could go on for ever. This is OpenShift's Bugzilla 2115308.
async fn pods_that_tolerate_the_cordon_are_evicted_once_across_a_crash(cluster: &TestCluster) {
    cluster.apply(&machine_set("tolerant", 1).to_string());
    let machine = cluster.until_running("tolerant", 1).await.remove(0);
    let (machine, node) = (machine.name_any(), machine.node_ref().unwrap().name.clone());
    let listed = tolerant_workload(cluster, &node).await;
    let pods = Recorder::start(cluster.api::<Pod>()).await;

    // The budget lets one pod go at a time, and the finalizer holds the drain until the emulator has been killed.
    cluster.kubectl("create pdb tolerant --selector=app=tolerant --min-available=2");
    let held = listed.first().unwrap();
    patch(&cluster.api::<Pod>(), held, json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    cluster.kubectl("scale machineset tolerant --replicas=0");
    cluster.until_blocked(&machine, "PodFinalizer").await;
    cluster.kill("emulator").await;
    cluster.restart();
    patch(&cluster.api::<Pod>(), held, json!({"metadata": {"finalizers": null}})).await;
    cluster.until_removed(&machine, &node).await;

    pods.until_deleted(held).await;
    assert_eq!(evicted(&pods), listed);
}

async fn a_pod_that_outlasts_its_grace_period_is_killed(cluster: &TestCluster) {
    let node = cluster.lone_machine("patient").await;
    let stubborn =
        json!({"metadata": {"annotations": {keys::STOP_AFTER: "never"}}, "spec": {"terminationGracePeriodSeconds": 2}});
    cluster.ready_pod("stubborn", &node, stubborn).await;
    let pods = Recorder::start(cluster.api::<Pod>()).await;
    cluster.kubectl("delete machine patient --timeout=90s");
    let last = pods.until_deleted("stubborn").await;
    assert_eq!(json!(last.status)["containerStatuses"][0]["state"]["terminated"]["exitCode"], 137);
    assert_eq!(pods.history("stubborn", |pod| pod.metadata.deletion_grace_period_seconds), [None, Some(2), Some(0)]);
}

async fn the_pods_of_a_dead_node_are_not_awaited(cluster: &TestCluster) {
    for death in ["kubelet-down", "power-loss"] {
        let node = cluster.lone_machine(death).await;
        cluster.ready_pod(death, &node, json!({"spec": {"terminationGracePeriodSeconds": 3600}})).await;
        cluster.fauxmetal(&format!("fault add {death} machine/{death}"));
        cluster.kubectl(&format!("delete machine {death} --wait=false"));
        cluster.until_removed(death, &node).await;
        gone(&cluster.api::<Pod>(), death).await;
    }
}

async fn an_excluded_machine_is_not_drained(cluster: &TestCluster) {
    let node = cluster.lone_machine("excluded").await;
    cluster.ready_pod("guarded", &node, json!({})).await;
    cluster.budget("guarded", "guarded").await;
    let nodes = Recorder::start(cluster.nodes()).await;
    let hooks = json!({"lifecycleHooks": {"preDrain": [{"name": "bypassed", "owner": "test"}]}});
    patch(
        &cluster.machines(),
        "excluded",
        json!({"metadata": {"annotations": {keys::EXCLUDE_NODE_DRAINING: ""}}, "spec": hooks}),
    )
    .await;
    cluster.kubectl("delete machine excluded --timeout=90s");
    assert_eq!(nodes.until_deleted(&node).await.spec.unwrap().unschedulable, None);
    assert_eq!(cluster.until_event("excluded", "DrainSkipped").await, ["Node drain skipped"]);
}

async fn the_guards_budget_holds_the_drain_of_a_second_master(cluster: &TestCluster) {
    const BUDGET: &str =
        "-n openshift-etcd wait pdb etcd-guard-pdb --timeout=90s --for=jsonpath={.status.currentHealthy}";
    cluster.oc("adm drain master-0 --ignore-daemonsets --force --timeout=90s");
    cluster.kubectl(&format!("{BUDGET}=2"));
    let guards = Api::<Pod>::namespaced(cluster.client.clone(), "openshift-etcd");
    let refusal = guards.evict("etcd-guard-master-1", &EvictParams::default()).await.unwrap_err().to_string();
    assert!(refusal.contains("would violate the pod's disruption budget"), "{refusal}");
    cluster.oc("adm uncordon master-0");
    cluster.kubectl(&format!("{BUDGET}=3"));
}

async fn masters_go_one_at_a_time(cluster: &TestCluster) {
    let hook = json!({"spec": {"lifecycleHooks": {"preTerminate": [{"name": "stay", "owner": "test"}]}}});
    patch(&cluster.machines(), "master-1", hook).await;
    // etcd's preDrain hook would block both deletions until other masters had joined, so the test removes it.
    let delete_past_etcd = async |master: &str| {
        cluster.kubectl(&format!("delete machine {master} --wait=false"));
        patch(&cluster.machines(), master, json!({"spec": {"lifecycleHooks": {"preDrain": null}}})).await;
    };
    let nodes = Recorder::start(cluster.nodes()).await;
    delete_past_etcd("master-1").await;
    cluster.until_blocked("master-1", "PreTerminateHook").await;
    delete_past_etcd("master-2").await;
    assert!(cluster.until_blocked("master-2", "ControlPlaneGate").await.contains("Node master-1 is cordoned"));
    patch(&cluster.machines(), "master-1", json!({"spec": {"lifecycleHooks": null}})).await;
    for master in ["master-1", "master-2"] {
        cluster.until_removed(master, master).await;
    }

    let is_cordoned = |node: &Node| json!(node.spec)["unschedulable"] == true;
    nodes.until_deleted("master-2").await;
    let seen = nodes.seen();
    let first_gone = seen.iter().position(|seen| seen.deleted && seen.object.name_any() == "master-1");
    let second_cordoned =
        seen.iter().position(|seen| seen.object.name_any() == "master-2" && is_cordoned(&seen.object));
    assert!(first_gone.unwrap() < second_cordoned.unwrap());
}
