//! Tests that a scale-down deletes the Machine that is annotated for deletion, and that the steps of a deletion happen
//! in the right order.

use fauxmetal::api::{HostState, Phase, keys};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::harness::{Recorder, TestCluster, condition, gone, machine_set, scenarios, until};

scenarios! {
    annotated_scale_down_works_with_oc:
    {
        let cluster = TestCluster::up("--masters 3 --spare-hosts 4").await;
        cluster.fauxmetal("snapshot save clean");
    }
    the_scale_down_example_passes(&cluster);
    a_released_host_can_be_deleted_at_once(&cluster).await;
    a_watcher_sees_every_step_in_order(&cluster).await;
    each_annotation_wins_under_each_policy(&cluster).await;
    an_annotation_just_before_the_scaling_counts(&cluster).await;
    machines_without_a_host_go_first(&cluster).await;
    { cluster.check_and_restore("clean"); }
    scaling_honours_current_replicas(&cluster).await;
}

pub fn the_scale_down_example_passes(cluster: &TestCluster) {
    cluster.example("scale-down.sh");
}

async fn a_released_host_can_be_deleted_at_once(cluster: &TestCluster) {
    let host = cluster.hosts().get("worker-0").await.unwrap();
    assert_eq!((host.finalizers(), &host.spec.consumer_ref), (&[keys::HOST_FINALIZER.to_owned()][..], &None));
    cluster.oc("delete bmh worker-0 --timeout=60s");
}

pub async fn a_watcher_sees_every_step_in_order(cluster: &TestCluster) {
    let machines = Recorder::start(cluster.machines()).await;
    let hosts = Recorder::start(cluster.hosts()).await;
    let nodes = Recorder::start(cluster.nodes()).await;
    let host = cluster.lone_machine("watched").await;
    cluster.oc("delete machine watched");
    let (last_machine, last_node) = (machines.until_deleted("watched").await, nodes.until_deleted(&host).await);

    let phases = [Phase::Provisioning, Phase::Provisioned, Phase::Running, Phase::Deleting].map(Some);
    assert_eq!(machines.history("watched", |machine| machine.phase())[1..], phases);
    let version = |object: Option<String>| object.unwrap().parse::<u64>().unwrap();
    let drained = machines.until("watched", "is drained", |seen| condition(&seen.object, "Drained").is_true()).await;
    let drained = version(drained.resource_version());
    let released = hosts.until(&host, "is released", |seen| {
        version(seen.object.resource_version()) > drained && seen.object.spec.consumer_ref.is_none()
    });
    let released = released.await;
    use HostState::*;
    assert_eq!(
        hosts.history(&host, |host| host.state()),
        [Available, Provisioning, Provisioned, Deprovisioning, Available]
    );

    // All kinds share one etcd here, so resourceVersions give the order of writes even across kinds.
    let cordoned =
        nodes.until(&host, "is cordoned", |seen| seen.object.spec.as_ref().unwrap().unschedulable == Some(true)).await;
    let deprovisioning = hosts.until(&host, "is deprovisioning", |seen| seen.object.state() == Deprovisioning).await;
    let steps = [
        version(cordoned.resource_version()),
        drained,
        version(deprovisioning.resource_version()),
        version(released.resource_version()),
        version(last_node.resource_version()),
        version(last_machine.resource_version()),
    ];
    assert!(steps.is_sorted(), "{steps:?}");
    assert_eq!(last_machine.node_ref().unwrap().name, host);
    assert_eq!(cluster.until_event("watched", "Deleted").await, [format!("Node \"{host}\" drained")]);
    assert_eq!(cluster.until_event("watched", "DrainSucceeded").await, ["Node drain succeeded"]);
    assert_eq!(cluster.event_messages("watched", "DrainProceeds").await, ["Node drain proceeds"]);
    gone(
        &kube::Api::<k8s_openapi::api::coordination::v1::Lease>::namespaced(cluster.client.clone(), "kube-node-lease"),
        &host,
    )
    .await;
}

async fn each_annotation_wins_under_each_policy(cluster: &TestCluster) {
    for policy in ["Random", "Newest", "Oldest"] {
        cluster.oc(&format!(r#"patch machineset worker --type=merge -p '{{"spec":{{"deletePolicy":"{policy}"}}}}'"#));
        for key in keys::DELETE_MACHINE {
            // The Machine to annotate is the one that the delete policy alone would remove last.
            let mut members = cluster.scale("worker", 3).await;
            match policy {
                "Oldest" => members.sort_by_key(|machine| machine.creation_timestamp()),
                "Newest" => members.sort_by_key(|machine| std::cmp::Reverse(machine.creation_timestamp())),
                _ => {}
            }
            let marked = members[2].name_any();
            cluster.oc(&format!("annotate machine {marked} {key}=true"));
            let left = cluster.scale("worker", 2).await;
            assert!(left.iter().all(|machine| machine.name_any() != marked), "{policy} spared {marked}, marked {key}");
        }
    }
}

/// The emulator is suspended while the test annotates a Machine and scales the set. It then finds both changes on their
/// watches at once, and may read them in either order.
async fn an_annotation_just_before_the_scaling_counts(cluster: &TestCluster) {
    use rustix::process::{Signal, kill_process};
    cluster.oc(r#"patch machineset worker --type=merge -p '{"spec":{"deletePolicy":"Random"}}'"#);
    let emulator = cluster.pid("emulator").unwrap();
    for _ in 0..5 {
        let marked = cluster.scale("worker", 3).await[2].name_any();
        kill_process(emulator, Signal::STOP).unwrap();
        let mark = Patch::Merge(json!({"metadata": {"annotations": {keys::DELETE_MACHINE[0]: "now"}}}));
        cluster.machines().patch(&marked, &PatchParams::default(), &mark).await.unwrap();
        let lower = Patch::Merge(json!({"spec": {"replicas": 2}}));
        cluster.machine_sets().patch_scale("worker", &PatchParams::default(), &lower).await.unwrap();
        kill_process(emulator, Signal::CONT).unwrap();
        let left = cluster.until_running("worker", 2).await;
        assert!(left.iter().all(|machine| machine.name_any() != marked));
    }
}

async fn machines_without_a_host_go_first(cluster: &TestCluster) {
    cluster.oc(r#"patch machineset worker --type=merge -p '{"spec":{"deletePolicy":"Oldest"}}'"#);
    let running = cluster.scale("worker", 5).await;
    cluster.oc("scale machineset worker --replicas=7");
    until(&cluster.machine_sets(), "worker", "has 7 replicas", |set| set.status.as_ref().unwrap().replicas == 7).await;
    for machine in cluster.members("worker").await.iter().filter(|machine| machine.node_ref().is_none()) {
        let status = until(&cluster.machines(), &machine.name_any(), "lacks a host", |machine| {
            machine.status.as_ref().is_some_and(|status| status.error_reason.is_some())
        })
        .await;
        let status = status.status.unwrap();
        assert_eq!(status.phase, Some(Phase::Provisioning));
        assert_eq!(status.error_reason.unwrap(), "InsufficientResources");
        assert_eq!(status.error_message.unwrap(), "No available BareMetalHost found");
    }

    // An annotated Machine is deleted even before the Machines that have no host, and one of those then gets its host.
    cluster.oc(&format!("annotate machine {} {}=yes", running[4].name_any(), keys::DELETE_MACHINE[1]));
    cluster.oc("scale machineset worker --replicas=6");
    gone(&cluster.machines(), &running[4].name_any()).await;
    until(&cluster.machine_sets(), "worker", "has 5 ready", |set| set.status.as_ref().unwrap().ready_replicas == 5)
        .await;
    let left = cluster.scale("worker", 5).await;
    assert!(running[..4].iter().all(|before| left.iter().any(|after| after.uid() == before.uid())));
    assert!(left.iter().all(|machine| machine.status.as_ref().unwrap().error_reason.is_none()));
}

async fn scaling_honours_current_replicas(cluster: &TestCluster) {
    cluster
        .run("oc scale machineset worker --current-replicas=5 --replicas=1")
        .fails(1, "Expected replicas to be 5, was 2");
    cluster.oc("scale machineset worker --current-replicas=2 --replicas=1");
    cluster.until_running("worker", 1).await;
    cluster.apply(&machine_set("copied", 1).to_string());
    cluster.until_running("copied", 1).await;
}
