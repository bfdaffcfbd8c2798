//! Tests pods on stub Nodes, whose kubelets are simulated. The scheduler and the workload controllers are the real
//! ones.

use anyhow::ensure;
use fauxmetal::api::keys;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::harness::{Recorder, TestCluster, eventually, gone, scenarios, until};

const RUNS_NOTHING: &str = "this pod is on a stub Node and runs nothing";

scenarios! {
    workloads_run_on_stubs:
    {
        let cluster = TestCluster::up("--pace fast").await;
        until_pods_may_be_created(&cluster).await;
    }
    a_deployment_rolls_out_and_over(&cluster).await;
    a_daemon_set_has_its_nodes_addresses(&cluster).await;
    a_stateful_set_comes_and_goes(&cluster).await;
    jobs_succeed_and_fail(&cluster);
    a_pod_goes_through_its_init_containers_to_its_gate(&cluster).await;
    a_pod_bound_where_it_cannot_run_is_rejected(&cluster).await;
    an_unreadable_annotation_is_named(&cluster).await;
    a_stubborn_pod_is_killed_and_keeps_its_finalizer(&cluster).await;
    a_deletion_that_stopped_halfway_is_finished(&cluster).await;
    logs_and_exec_say_that_nothing_runs(&cluster).await;
}

async fn a_deployment_rolls_out_and_over(cluster: &TestCluster) {
    cluster.oc("create deployment web --image web:1 --replicas 6");
    cluster.oc("rollout status deployment web --timeout 90s");
    cluster.oc("set image deployment web web=web:2");
    cluster.oc("rollout status deployment web --timeout 90s");
    let pods = until_there_are(cluster, "web", 6).await;
    assert!(pods.iter().all(is_ready));
    assert_eq!(pods.iter().filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()).unique().count(), 6);
}

async fn a_daemon_set_has_its_nodes_addresses(cluster: &TestCluster) {
    let template = json!({"spec": {"hostNetwork": true, "tolerations": [{"operator": "Exists"}]}});
    cluster.kubectl("create rolebinding agent --clusterrole system:openshift:scc:hostnetwork-v2 --serviceaccount openshift-machine-api:default");
    cluster.apply(&workload("DaemonSet", "agent", json!({"template": template})));
    cluster.oc("rollout status daemonset agent --timeout 90s");
    for pod in until_there_are(cluster, "agent", 3).await {
        let node = cluster.nodes().get(&pod.spec.unwrap().node_name.unwrap()).await.unwrap();
        assert_eq!(json!(pod.status)["podIP"], json!(node.status)["addresses"][0]["address"]);
    }
}

async fn a_stateful_set_comes_and_goes(cluster: &TestCluster) {
    let recorder = Recorder::start(cluster.api::<Pod>()).await;
    cluster.apply(&workload("StatefulSet", "db", json!({"replicas": 3})));
    cluster.oc("rollout status statefulset db --timeout 90s");
    cluster.kubectl("scale statefulset db --replicas 1");
    recorder.until_deleted("db-1").await;
    assert_eq!(recorder.history("db-1", phase), ["Pending", "Running", "Succeeded"]);
    until_there_are(cluster, "db", 1).await;
}

fn jobs_succeed_and_fail(cluster: &TestCluster) {
    let jobs =
        [("good", "Never", "0", "Complete"), ("bad", "Never", "3", "Failed"), ("looping", "OnFailure", "3", "Failed")];
    for (name, policy, code, _) in jobs {
        let annotations = json!({keys::RUN_FOR: "200ms", keys::EXIT_CODE: code});
        let template = json!({"metadata": {"annotations": annotations}, "spec": {"restartPolicy": policy}});
        let limit = i32::from(policy == "OnFailure");
        cluster.apply(&workload("Job", name, json!({"selector": null, "backoffLimit": limit, "template": template})));
    }
    for (name, _, _, condition) in jobs {
        cluster.kubectl(&format!("wait job {name} --for condition={condition} --timeout 90s"));
    }
    assert_eq!(cluster.kubectl("get pods -l app=bad -o jsonpath={..state.terminated.exitCode}"), "3");
}

async fn a_pod_goes_through_its_init_containers_to_its_gate(cluster: &TestCluster) {
    let recorder = Recorder::start(cluster.api::<Pod>()).await;
    let init =
        json!([{"name": "setup", "image": "setup"}, {"name": "proxy", "image": "proxy", "restartPolicy": "Always"}]);
    let spec = json!({"initContainers": init, "readinessGates": [{"conditionType": "example.com/lb"}]});
    cluster.apply(&bound_pod("gated", "worker-0", json!({"spec": spec})));
    let running = recorder.until("gated", "runs", |seen| phase(&seen.object) == "Running").await;
    assert!(!is_ready(&running));
    let setup = |pod: &Pod| json!(pod.status)["initContainerStatuses"][0]["state"].as_object()?.keys().next().cloned();
    let states = recorder.history("gated", setup).into_iter().flatten().collect_vec();
    assert_eq!(states, ["waiting", "running", "terminated"]);
    assert!(cluster.kubectl("get pod gated").contains("2/2"));

    let gate = json!({"status": {"conditions": [{"type": "example.com/lb", "status": "True"}]}});
    cluster.kubectl(&format!("patch pod gated --subresource status -p '{gate}'"));
    until(&cluster.api(), "gated", "is ready", is_ready).await;
}

async fn a_pod_bound_where_it_cannot_run_is_rejected(cluster: &TestCluster) {
    let requesting =
        |requests| json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}]});
    for (reason, spec) in [
        ("OutOfcpu", requesting(json!({"cpu": "16"}))),
        ("OutOfmemory", requesting(json!({"memory": "64Gi"}))),
        ("NodeAffinity", json!({"nodeSelector": {"rack": "7"}})),
    ] {
        let name = reason.to_lowercase();
        cluster.apply(&bound_pod(&name, "worker-0", json!({"spec": spec})));
        let pod = until(&cluster.api(), &name, "has failed", |pod| phase(pod) == "Failed").await;
        assert_eq!(json!(pod.status)["reason"], reason);
    }
    until_warned(
        cluster,
        "outofcpu",
        "Node didn't have enough resource: cpu, requested: 16000, used: 0, capacity: 15500",
    )
    .await;
}

async fn an_unreadable_annotation_is_named(cluster: &TestCluster) {
    cluster.apply(&bound_pod("typo", "worker-0", json!({"metadata": {"annotations": {keys::READY_AFTER: "soon"}}})));
    until(&cluster.api(), "typo", "is ready", is_ready).await;
    until_warned(cluster, "typo", r#"fauxmetal.test/ready-after is ignored: "soon" is not a duration"#).await;
}

async fn a_stubborn_pod_is_killed_and_keeps_its_finalizer(cluster: &TestCluster) {
    let pods = cluster.api::<Pod>();
    let metadata = json!({"annotations": {keys::STOP_AFTER: "never"}, "finalizers": ["example.com/hold"]});
    cluster.apply(&bound_pod("stubborn", "worker-1", json!({"metadata": metadata})));
    until(&pods, "stubborn", "is ready", is_ready).await;
    cluster.kubectl("delete pod stubborn --grace-period 1 --wait=false");
    let pod = until(&pods, "stubborn", "is let go", |pod| pod.metadata.deletion_grace_period_seconds == Some(0)).await;
    assert_eq!(phase(&pod), "Failed");
    assert_eq!(json!(pod.status)["containerStatuses"][0]["state"]["terminated"]["exitCode"], 137);
    assert_eq!(pod.metadata.finalizers.unwrap(), ["example.com/hold"]);
    cluster.kubectl(r#"patch pod stubborn --type merge -p '{"metadata": {"finalizers": null}}'"#);
    gone(&pods, "stubborn").await;
}

/// The API server deletes a pod in two steps: it sets the grace period to zero, and then removes the object. If the
/// client is killed in between, the second step never happens. The test gets the same state from a policy that denies
/// only the second step.
async fn a_deletion_that_stopped_halfway_is_finished(cluster: &TestCluster) {
    let pods = cluster.api::<Pod>();
    cluster.apply(&bound_pod("halfway", "worker-1", json!({})));
    until(&pods, "halfway", "is ready", is_ready).await;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"], "resourceNames": ["halfway"]});
    let is_first_step = "!request.dryRun && oldObject.metadata.?deletionGracePeriodSeconds.orValue(1) > 0";
    cluster.add_policy("halfway", rule, json!({"expression": is_first_step}));
    eventually("the policy is in force", async || {
        ensure!(cluster.run("kubectl delete pod halfway --dry-run=server").stderr.contains("denied"));
        Ok(())
    })
    .await;

    cluster.kubectl("delete pod halfway --wait=false");
    until(&pods, "halfway", "is let go", |pod| pod.metadata.deletion_grace_period_seconds == Some(0)).await;
    cluster.kubectl("delete validatingadmissionpolicybinding halfway");
    gone(&pods, "halfway").await;
}

async fn logs_and_exec_say_that_nothing_runs(cluster: &TestCluster) {
    cluster.apply(&bound_pod("quiet", "worker-1", json!({})));
    until(&cluster.api(), "quiet", "is ready", is_ready).await;
    for command in ["logs quiet", "logs -f quiet"] {
        assert_eq!(cluster.oc(command), format!("fauxmetal: {RUNS_NOTHING}, so it has no logs\n"));
    }
    for command in ["exec quiet -- true", "attach quiet", "port-forward quiet :80"] {
        cluster.run(&format!("oc {command}")).fails(1, RUNS_NOTHING);
    }
}

pub async fn until_pods_may_be_created(cluster: &TestCluster) {
    until(&cluster.api::<ServiceAccount>(), "default", "exists", |_| true).await;
}

/// The manifest of a pod with one container on this Node, and whatever `patch` adds.
pub fn bound_pod(name: &str, node: &str, patch: Value) -> String {
    let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app"}]});
    merged(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}), patch).to_string()
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn restarts(pod: &Pod) -> Value {
    json!(pod.status)["containerStatuses"][0]["restartCount"].take()
}

fn phase(pod: &Pod) -> String {
    pod.status.as_ref().and_then(|status| status.phase.clone()).unwrap_or_default()
}

/// The manifest of a controller whose pods are labelled `app: NAME`, with `patch` added to its spec.
fn workload(kind: &str, name: &str, patch: Value) -> String {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let spec = merged(json!({"selector": {"matchLabels": {"app": name}}, "template": template}), patch);
    let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

async fn until_there_are(cluster: &TestCluster, app: &str, count: usize) -> Vec<Pod> {
    eventually(&format!("{app} has {count} pods"), async || {
        let pods = cluster.api::<Pod>().list(&ListParams::default().labels(&format!("app={app}"))).await?.items;
        ensure!(pods.len() == count, "it has {}", pods.len());
        Ok(pods)
    })
    .await
}

async fn until_warned(cluster: &TestCluster, pod: &str, message: &str) {
    eventually(&format!("{pod} has the warning"), async || {
        let events = cluster.kubectl(&format!("get events --field-selector type=Warning,involvedObject.name={pod}"));
        ensure!(events.contains(message), "it has\n{events}");
        Ok(())
    })
    .await;
}
