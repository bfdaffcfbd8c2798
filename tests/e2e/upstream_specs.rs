//! Checks what the test specs of OpenShift's cluster-api-actuator-pkg assume of a cluster, with the same steps that
//! they use.

use std::time::Duration;

use anyhow::ensure;
use fauxmetal::api::{Infrastructure, Machine, MachineHealthCheck, keys};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, Node, NodeCondition, Pod},
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, PostParams},
};
use serde_json::json;

use crate::harness::{TestCluster, eventually, gone, scenarios, until};

const SET: &str = "e2e";
const TAINT: &str = "cluster-api-actuator-pkg";

scenarios! {
    upstreams_specs_find_what_they_assume:
    { let cluster = TestCluster::up("--workers 1 --spare-hosts 8 --delay deprovision=12s").await; }
    a_set_is_cloned_from_the_workers(&cluster).await;
    an_hpa_scales_a_set_to_its_minimum(&cluster).await;
    idle_machines_can_be_updated_without_a_retry(&cluster).await;
    a_slow_poll_catches_the_drain(&cluster).await;
    a_custom_node_condition_outlasts_heartbeats_and_is_remediated(&cluster).await;
    a_set_recovers_from_a_deleted_node(&cluster).await;
}

async fn a_set_is_cloned_from_the_workers(cluster: &TestCluster) {
    let infrastructure = cluster.all::<Infrastructure>().get("cluster").await.unwrap().status.unwrap();
    assert_eq!(infrastructure.platform_status.unwrap().type_, "BareMetal");
    let template = cluster.machine_sets().get("worker").await.unwrap().spec.template;
    assert_eq!(template.metadata.labels[keys::CLUSTER], infrastructure.infrastructure_name);
    assert_eq!(template.metadata.labels[keys::MACHINE_ROLE], "worker");

    let labels = json!({keys::CLUSTER: infrastructure.infrastructure_name, keys::MACHINE_SET: SET});
    let spec = json!({
        "authoritativeAPI": "MachineAPI",
        "metadata": {"labels": {"e2e.openshift.io": SET}},
        "providerSpec": template.spec.provider_spec,
        "taints": [{"key": TAINT, "effect": "PreferNoSchedule"}],
    });
    let set = json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineSet",
        "metadata": {"name": SET, "labels": labels},
        "spec": {
            "authoritativeAPI": "MachineAPI",
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    });
    // `--validate=warn` imitates a Go client, which gets only a warning for an unknown field. OpenShift drops
    // `authoritativeAPI` too, unless a feature gate is on.
    cluster
        .pipe(&set.to_string(), "kubectl create --validate=warn -f -")
        .fails(0, r#"unknown field "spec.authoritativeAPI""#);
    let machine = cluster.scale(SET, 1).await.remove(0);
    assert_eq!(machine.spec.extra.get("authoritativeAPI"), None);
    until(&cluster.nodes(), &node_name(&machine), "has its Machine's taint and annotation", |node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        taints.any(|taint| taint.key == TAINT && taint.effect == "PreferNoSchedule")
            && node.annotations()[keys::NODE_MACHINE] == format!("openshift-machine-api/{}", machine.name_any())
    })
    .await;
}

fn node_name(machine: &Machine) -> String {
    machine.node_ref().unwrap().name.clone()
}

async fn an_hpa_scales_a_set_to_its_minimum(cluster: &TestCluster) {
    let target = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": SET});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 4});
    let hpa = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": SET}, "spec": spec});
    cluster.apply(&hpa.to_string());
    cluster.until_running(SET, 3).await;
    // This event shows that the HPA has accepted the set's selector, since it asks for metrics only after that.
    cluster.until_event(SET, "FailedGetResourceMetric").await;
    cluster.kubectl(&format!("delete hpa {SET}"));
}

async fn until_a_heartbeat(cluster: &TestCluster, node: &str) {
    cluster.oc(r#"-n fauxmetal patch configmap settings -p '{"data":{"leasePeriod":"1s"}}'"#);
    let leases = Api::<Lease>::namespaced(cluster.client.clone(), "kube-node-lease");
    let last = until(&leases, node, "exists", |_| true).await.spec;
    until(&leases, node, "is renewed", |lease| lease.spec != last).await;
}

async fn idle_machines_can_be_updated_without_a_retry(cluster: &TestCluster) {
    for mut machine in cluster.members(SET).await {
        until_a_heartbeat(cluster, &node_name(&machine)).await;
        machine.labels_mut().insert("touched".into(), String::new());
        cluster.machines().replace(&machine.name_any(), &PostParams::default(), &machine).await.unwrap();
    }
}

/// Deletes a Machine, and checks that a client which polls only every 5 s still sees its Node nearly drained before the
/// Node is gone. It also checks that the MachineSet replaces the Machine.
async fn a_slow_poll_catches_the_drain(cluster: &TestCluster) {
    const POLL: Duration = Duration::from_secs(5);
    cluster.apply(
        "
apiVersion: v1
kind: ReplicationController
metadata: {name: work, namespace: default}
spec:
  replicas: 20
  template:
    metadata: {labels: {app: work}}
    spec:
      nodeSelector: {e2e.openshift.io: e2e}
      containers: [{name: work, image: busybox}]
",
    );
    cluster.oc("-n default create pdb work --selector=app=work --max-unavailable=1");
    cluster.kubectl("-n default wait rc work --for=jsonpath={.status.readyReplicas}=20 --timeout=90s");
    let machine = cluster.members(SET).await.remove(0);
    let on_node = ListParams::default().labels("app=work").fields(&format!("spec.nodeName={}", node_name(&machine)));
    let pods_left = async || cluster.all::<Pod>().list(&on_node).await.unwrap().items.len();
    assert!(pods_left().await > 2);

    cluster.kubectl(&format!("delete machine {} --wait=false", machine.name_any()));
    eventually("a poll finds the Node nearly drained", async || {
        // The polling interval is the point of this test. If the whole teardown fitted between two polls, the Machine
        // or the Node would be gone, and these reads would fail.
        tokio::time::sleep(POLL).await;
        cluster.machines().get(&machine.name_any()).await.unwrap();
        let node = cluster.nodes().get(&node_name(&machine)).await.unwrap();
        ensure!(node.spec.unwrap().unschedulable == Some(true) && pods_left().await <= 2);
        Ok(())
    })
    .await;
    cluster.until_removed(&machine.name_any(), &node_name(&machine)).await;
    cluster.until_running(SET, 3).await;
    cluster.kubectl("-n default delete rc/work pdb/work");
}

async fn until_event(cluster: &TestCluster, kind: &str, name: &str, reason: &str) {
    let fields = format!("involvedObject.kind={kind},involvedObject.name={name},reason={reason}");
    eventually(&format!("there is an event with {fields}"), async || {
        ensure!(!cluster.api::<Event>().list(&ListParams::default().fields(&fields)).await?.items.is_empty());
        Ok(())
    })
    .await;
}

async fn a_custom_node_condition_outlasts_heartbeats_and_is_remediated(cluster: &TestCluster) {
    let members = cluster.members(SET).await;
    let is_marked = |node: Node| node.status.unwrap().conditions.unwrap().iter().any(|held| held.type_ == "E2E");
    for name in members[..2].iter().map(node_name) {
        let mut node = cluster.nodes().get(&name).await.unwrap();
        let last_transition_time = Some(jiff::Timestamp::now().into());
        let condition =
            NodeCondition { type_: "E2E".into(), status: "True".into(), last_transition_time, ..Default::default() };
        node.status.as_mut().unwrap().conditions.as_mut().unwrap().push(condition);
        cluster.nodes().replace_status(&name, &PostParams::default(), &node).await.unwrap();
        until_a_heartbeat(cluster, &name).await;
        assert!(is_marked(cluster.nodes().get(&name).await.unwrap()));
    }

    let spec = json!({
        "selector": {"matchLabels": {keys::MACHINE_SET: SET}},
        "unhealthyConditions": [{"type": "E2E", "status": "True", "timeout": "1s"}],
        "maxUnhealthy": 1,
    });
    let check = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineHealthCheck", "metadata": {"name": SET}, "spec": spec});
    cluster.apply(&check.to_string());
    until_event(cluster, "MachineHealthCheck", SET, "RemediationRestricted").await;
    assert_eq!(cluster.members(SET).await, members);

    cluster.kubectl(&format!(r#"patch mhc {SET} --type=merge -p '{{"spec":{{"maxUnhealthy":"100%"}}}}'"#));
    for machine in &members[..2] {
        until_event(cluster, "Machine", &machine.name_any(), "MachineDeleted").await;
    }
    assert!(cluster.until_running(SET, 3).await.contains(&members[2]));
}

/// The recovery needs a health check, as it does upstream. Without one, a Machine that has lost its Node stays
/// `Running`.
async fn a_set_recovers_from_a_deleted_node(cluster: &TestCluster) {
    let machine = cluster.members(SET).await.remove(0);
    cluster.kubectl(&format!("delete node {}", node_name(&machine)));
    gone(&cluster.machines(), &machine.name_any()).await;
    cluster.until_running(SET, 3).await;
    let is_well = |check: &MachineHealthCheck| check.status.as_ref().unwrap().current_healthy == 3;
    until(&cluster.api(), SET, "finds all healthy", is_well).await;
}
