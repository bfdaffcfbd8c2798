//! Tests the persistent volumes that `fauxmetal up --storage` provides. The pods in these tests are simulated, and run
//! no real program.

use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::harness::{TestCluster, scenarios, until_it_prints};

const WHY: &str = "fauxmetal why pod/openshift-machine-api";

scenarios! {
    claims_are_bound_and_attached:
    { let cluster = TestCluster::up("--masters 0 --workers 3").await; }
    without_the_flag_why_suggests_it(&cluster).await;
    a_scale_down_moves_a_pod_and_its_volume(&cluster).await;
    a_second_nodes_pod_waits_for_a_single_writer_volume(&cluster).await;
    two_nodes_share_a_volume_for_many(&cluster).await;
    a_claim_grows(&cluster).await;
    the_faults_hold_an_attachment_and_its_end(&cluster).await;
    a_node_that_goes_during_an_attach_keeps_no_volume(&cluster).await;
    a_released_volume_follows_its_reclaim_policy(&cluster).await;
    a_pod_waits_for_another_drivers_attacher(&cluster).await;
    a_local_volume_is_lost_with_its_node(&cluster).await;
}

fn claim(cluster: &TestCluster, name: &str, change: Value) {
    let mut spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json_patch::merge(&mut spec, &change);
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
    cluster.pipe(&claim.to_string(), "kubectl create -f -").success();
}

fn pod(cluster: &TestCluster, name: &str, claim: &str, node: &str) {
    let spec = json!({
        "nodeSelector": {"kubernetes.io/hostname": node},
        "containers": [{"name": "main", "image": "app"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    cluster.pipe(&pod.to_string(), "kubectl create -f -").success();
}

fn until_ready(cluster: &TestCluster, pods: &str) {
    cluster.kubectl(&format!("wait pod {pods} --for=condition=Ready --timeout=90s"));
}

fn node_of(cluster: &TestCluster, pod: &str) -> String {
    cluster.kubectl(&format!("get pod {pod} -o jsonpath={{.spec.nodeName}}"))
}

/// A Node other than this one.
fn other_than(cluster: &TestCluster, node: &str) -> String {
    cluster
        .kubectl(&format!("get nodes --field-selector metadata.name!={node} -o jsonpath={{.items[0].metadata.name}}"))
}

async fn scale_away(cluster: &TestCluster, node: &str, replicas: usize) {
    let machine = cluster.machine_on(node).await;
    cluster.kubectl(&format!("annotate machine {machine} machine.openshift.io/delete-machine=yes"));
    cluster.scale("worker", replicas).await;
}

async fn without_the_flag_why_suggests_it(cluster: &TestCluster) {
    cluster.kubectl(&format!("apply -f '{}/examples/database.yaml'", env!("CARGO_MANIFEST_DIR")));
    until_it_prints(cluster, &format!("{WHY}/db-0"), "fauxmetal up --storage").await;
    assert!(cluster.fauxmetal("why PVC/openshift-machine-api/data-db-0").contains("without --storage"));
    cluster.fauxmetal("up --storage");
    cluster.kubectl("scale statefulset db --replicas=2");
    cluster.kubectl("rollout status statefulset db");
}

async fn a_scale_down_moves_a_pod_and_its_volume(cluster: &TestCluster) {
    cluster.kubectl("create pdb db --selector app=db --max-unavailable 1");
    let old = node_of(cluster, "db-0");
    scale_away(cluster, &old, 2).await;
    cluster.kubectl("rollout status statefulset db");
    until_ready(cluster, "db-0");
    let new = node_of(cluster, "db-0");
    assert!(cluster.fauxmetal("why pvc/openshift-machine-api/data-db-0").contains(&format!("attached to Node {new}.")));
    let story = cluster.fauxmetal("timeline pvc/openshift-machine-api/data-db-0");
    assert!(
        story.contains(&format!("detaching from Node {old}")) && story.contains(&format!("attached to Node {new}")),
        "{story}"
    );
    assert_eq!(cluster.run("fauxmetal check -o json").json::<Value>()["findings"], json!([]));
}

async fn a_second_nodes_pod_waits_for_a_single_writer_volume(cluster: &TestCluster) {
    let first = node_of(cluster, "db-0");
    pod(cluster, "second", "data-db-0", &other_than(cluster, &first));
    assert!(cluster.until_event("second", "FailedAttachVolume").await[0].starts_with("Multi-Attach error for volume"));
    assert!(
        cluster.run(&format!("{WHY}/second")).success().contains(&format!("attached to Node {first} for pod db-0"))
    );
    assert_eq!(cluster.kubectl("get pod second -o jsonpath={.status.phase}"), "Pending");
    cluster.kubectl("delete statefulset/db pdb/db");
    until_ready(cluster, "second");
}

async fn two_nodes_share_a_volume_for_many(cluster: &TestCluster) {
    let node = node_of(cluster, "second");
    claim(cluster, "shared", json!({"accessModes": ["ReadWriteMany"]}));
    pod(cluster, "here", "shared", &node);
    pod(cluster, "there", "shared", &other_than(cluster, &node));
    until_ready(cluster, "here there");
    claim(cluster, "odd", json!({"accessModes": ["ReadWriteMany"], "selector": {"matchLabels": {"a": "b"}}}));
    assert!(cluster.until_event("odd", "ProvisioningFailed").await[0].ends_with("claim Selector is not supported"));
    cluster.kubectl("delete pod/here pod/there pvc/odd");
}

async fn a_claim_grows(cluster: &TestCluster) {
    cluster.kubectl(r#"patch pvc shared -p '{"spec":{"resources":{"requests":{"storage":"3Gi"}}}}'"#);
    until_it_prints(cluster, "kubectl get pvc shared -o jsonpath={.status.capacity.storage}", "3Gi").await;
}

async fn the_faults_hold_an_attachment_and_its_end(cluster: &TestCluster) {
    let node = node_of(cluster, "second");
    cluster.run("fauxmetal fault add power-loss pvc/openshift-machine-api/data-db-1").fails(2, "meets hosts");
    let failing = cluster.fauxmetal("fault add attach-error pvc/openshift-machine-api/data-db-1");
    pod(cluster, "held", "data-db-1", &node);
    until_it_prints(cluster, &format!("{WHY}/held"), &format!("fails, by Fault {failing}")).await;
    cluster.fauxmetal("fault clear --all");
    until_ready(cluster, "held");

    cluster.fauxmetal(&format!("fault add detach-hang node/{node}"));
    cluster.kubectl("delete pod held");
    until_it_prints(cluster, "fauxmetal status", &format!("detaching the volume from Node {node} hangs")).await;
    let check = cluster.run("fauxmetal check --settle 0s");
    assert!(check.code == Some(1) && check.stdout.contains("leaked-attachment"), "{check:?}");
    cluster.fauxmetal("fault clear --all");
    cluster.fauxmetal("check");
}

/// The controller manager needs half a second to notice that a volume is attached, and an emulated Node can be deleted
/// sooner than that. The volume must still be detached promptly. Left to itself, the controller manager would keep it
/// attached to the deleted Node for six minutes.
async fn a_node_that_goes_during_an_attach_keeps_no_volume(cluster: &TestCluster) {
    let node = other_than(cluster, &node_of(cluster, "second"));
    let machine = cluster.machine_on(&node).await;
    let volume = cluster.kubectl("get pvc data-db-1 -o jsonpath={.spec.volumeName}");
    pod(cluster, "brief", "data-db-1", &node);
    until_it_prints(cluster, "kubectl get volumeattachments", &volume).await;
    cluster.machines().delete(&machine, &DeleteParams::default()).await.unwrap();
    cluster.kubectl(&format!("wait machine {machine} --for=delete --timeout=90s"));
    cluster.scale("worker", 2).await;
    cluster.fauxmetal("check");
}

async fn a_released_volume_follows_its_reclaim_policy(cluster: &TestCluster) {
    let [kept, dropped] =
        ["shared", "data-db-1"].map(|it| cluster.kubectl(&format!("get pvc {it} -o jsonpath={{.spec.volumeName}}")));
    for finalizer in ["external-provisioner.volume.kubernetes.io/finalizer", "external-attacher/csi-fauxmetal-test"] {
        assert!(cluster.kubectl(&format!("get pv {dropped} -o jsonpath={{.metadata.finalizers}}")).contains(finalizer));
    }
    cluster.kubectl(&format!(r#"patch pv {kept} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#));
    cluster.kubectl("delete pvc shared data-db-1");
    until_it_prints(cluster, &format!("kubectl get pv {dropped}"), "NotFound").await;
    until_it_prints(cluster, &format!("kubectl get pv {kept}"), "Released").await;
    cluster.kubectl(&format!("delete pv {kept} --timeout=60s"));
}

async fn a_pod_waits_for_another_drivers_attacher(cluster: &TestCluster) {
    cluster.apply(
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: theirs},
          spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: csi.example.com, volumeHandle: a}}}",
    );
    claim(cluster, "theirs", json!({"storageClassName": "", "volumeName": "theirs"}));
    pod(cluster, "guest", "theirs", &node_of(cluster, "second"));
    until_it_prints(cluster, &format!("{WHY}/guest"), "the driver csi.example.com has yet to attach it").await;
    let name = cluster.kubectl(
        r#"get volumeattachments -o 'jsonpath={.items[?(@.spec.attacher=="csi.example.com")].metadata.name}'"#,
    );
    cluster.kubectl(&format!(
        r#"patch volumeattachment {name} --subresource status -p '{{"status":{{"attached":true}}}}'"#
    ));
    until_ready(cluster, "guest");
    cluster.kubectl("delete pod guest");
}

async fn a_local_volume_is_lost_with_its_node(cluster: &TestCluster) {
    let node = node_of(cluster, "second");
    claim(cluster, "local", json!({"storageClassName": "fauxmetal-local"}));
    pod(cluster, "tied", "local", &node);
    until_ready(cluster, "tied");
    scale_away(cluster, &node, 1).await;
    pod(cluster, "tied", "local", &node);
    until_it_prints(cluster, &format!("{WHY}/tied"), &format!("was on Node {node}, which is gone")).await;
    let report: Value = cluster.run("fauxmetal check --allow stranded-volume -o json").json();
    assert_eq!([&report["findings"][0]["rule"], &report["findings"][1]], [&json!("stranded-volume"), &Value::Null]);

    cluster.scale("worker", 5).await;
    until_it_prints(cluster, &format!("{WHY}/tied"), "which has been installed anew").await;
    assert_eq!(node_of(cluster, "tied"), "");
}
