//! A scale-down drains its Node as `kubectl drain` would.

use fauxmetal::api::keys;
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::harness::{Recorder, TestCluster, condition, eventually, gone, patch, scenarios, until};

scenarios! {
    a_node_is_drained_before_it_goes:
    { let cluster = TestCluster::up("--masters 3 --spare-hosts 3 --pace fast --deletion-deadline never").await; }
    a_budget_is_never_broken(&cluster).await;
    oc_drains_and_uncordons(&cluster).await;
    each_kind_of_pod_is_treated_as_upstream_treats_it(&cluster).await;
    a_pod_that_outlasts_its_grace_period_is_killed(&cluster).await;
    the_pods_of_a_dead_node_are_not_awaited(&cluster).await;
    an_excluded_machine_is_not_drained(&cluster).await;
    masters_go_one_at_a_time_and_the_guard_holds_the_second(&cluster).await;
}

async fn a_budget_is_never_broken(cluster: &TestCluster) {
    let pods = Recorder::start(Api::<Pod>::namespaced(cluster.client.clone(), "shop")).await;
    cluster.example("drain.sh");

    let mut serving = std::collections::BTreeSet::new();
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
    cluster.kubectl("-n shop delete deployment web");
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

    // The garbage collector spares a pod that has a living owner too.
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
    cluster.kubectl("delete machine next");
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

async fn masters_go_one_at_a_time_and_the_guard_holds_the_second(cluster: &TestCluster) {
    let nodes = Recorder::start(cluster.nodes()).await;
    cluster.kubectl("delete machine master-1 master-2 --wait=false");
    // Deleted at the same moment, either may reach the gate first.
    let (first, second) = eventually("one of the two is gone", async || {
        for (first, second) in [("master-1", "master-2"), ("master-2", "master-1")] {
            if cluster.machines().get_opt(first).await?.is_none() {
                return Ok((first, second));
            }
        }
        anyhow::bail!("both are there")
    })
    .await;
    cluster.until_removed(first, first).await;
    let message = cluster.until_blocked(second, "DisruptionBudget").await;
    assert!(
        message.ends_with("openshift-etcd/etcd-guard-pdb allows 0 disruptions (2 healthy, 2 required)"),
        "{message}"
    );

    let is_cordoned = |node: &k8s_openapi::api::core::v1::Node| json!(node.spec)["unschedulable"] == true;
    nodes.until(second, "is cordoned", |seen| is_cordoned(&seen.object)).await;
    let seen = nodes.seen();
    let first_gone = seen.iter().position(|seen| seen.deleted && seen.object.name_any() == first);
    let second_cordoned = seen.iter().position(|seen| seen.object.name_any() == second && is_cordoned(&seen.object));
    assert!(first_gone.unwrap() < second_cordoned.unwrap());

    let budgets = Api::<PodDisruptionBudget>::namespaced(cluster.client.clone(), "openshift-etcd");
    patch(&budgets, "etcd-guard-pdb", json!({"spec": {"minAvailable": 1}})).await;
    cluster.until_removed(second, second).await;
}
