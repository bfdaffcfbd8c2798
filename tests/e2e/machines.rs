//! A Machine's phases, and its link to its Node.

use fauxmetal::api::{HostState, Phase, keys};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::harness::{Recorder, TestCluster, condition, gone, scenarios, until};

scenarios! {
    a_machine_keeps_its_node_ref:
    {
        let cluster = TestCluster::up("--spare-hosts 4").await;
        cluster.fauxmetal("snapshot save clean");
    }
    the_node_ref_survives_its_node(&cluster).await;
    nobody_can_clear_or_rename_the_node_ref(&cluster).await;
    the_machines_labels_and_taints_reach_its_node(&cluster).await;
    a_new_machine_never_links_to_the_previous_machines_node(&cluster).await;
    { cluster.restore("clean"); }
    a_machine_that_loses_its_host_fails(&cluster).await;
    { cluster.restore("clean"); }
    an_invalid_machine_is_left_alone_until_it_is_fixed(&cluster).await;
    a_deletion_under_way_survives_a_crash(&cluster).await;
}

async fn the_node_ref_survives_its_node(cluster: &TestCluster) {
    let recorder = Recorder::start(cluster.machines()).await;
    for (name, finalizers) in [
        ("plain", json!([])),
        ("capbm", json!([keys::LEGACY_NODE_FINALIZER])),
        ("foreign", json!(["example.com/hold"])),
    ] {
        let node = cluster.lone_machine(name).await;
        let before = cluster.machines().get(name).await.unwrap().status.unwrap();
        cluster.kubectl(&format!(
            "patch node {node} --type=merge -p '{}'",
            json!({"metadata": {"finalizers": finalizers}})
        ));
        cluster.kubectl(&format!("delete node {node} --wait=false"));
        if name == "foreign" {
            cluster.kubectl(&format!(r#"patch node {node} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#));
        }
        gone(&cluster.nodes(), &node).await;
        let after = cluster.machines().get(name).await.unwrap().status.unwrap();
        assert_eq!(
            (after.phase, &after.node_ref, &after.addresses),
            (Some(Phase::Running), &before.node_ref, &before.addresses)
        );

        // The Node returns with the next boot, and the nodeRef's UID follows it.
        cluster.kubectl(&format!("annotate bmh {node} reboot.metal3.io="));
        let returned = until(&cluster.nodes(), &node, "is back", |_| true).await.uid().unwrap();
        until(&cluster.machines(), name, "has the new UID", |machine| machine.node_ref().unwrap().uid == returned)
            .await;
        cluster.kubectl(&format!("delete machine {name}"));
        recorder.until_deleted(name).await;
        let names = recorder.history(name, |machine| machine.node_ref().map(|node| node.name.clone()));
        assert_eq!(names, [None, Some(node)]);
    }
}

async fn nobody_can_clear_or_rename_the_node_ref(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    for status in [
        json!(null),
        json!({"nodeRef": null}),
        json!({"nodeRef": {"name": null}}),
        json!({"nodeRef": {"name": "worker-1"}}),
    ] {
        let patch = json!({"status": status});
        let run =
            cluster.run(&format!("kubectl patch machine {machine} --subresource=status --type=merge -p '{patch}'"));
        run.fails(1, "a Machine keeps its nodeRef");
    }
}

async fn the_machines_labels_and_taints_reach_its_node(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    let spec = json!({"spec": {
        "metadata": {"labels": {"tier": "gold"}, "annotations": {"note": "kept"}},
        "taints": [{"key": "from-machine", "effect": "PreferNoSchedule"}],
    }});
    cluster.oc("adm taint node worker-0 from-user:PreferNoSchedule");
    cluster.kubectl(&format!("patch machine {machine} --type=merge -p '{spec}'"));
    let has_label = |node: &Node| node.labels().get("tier").is_some_and(|tier| tier == "gold");
    let node = until(&cluster.nodes(), "worker-0", "has the label", has_label).await;
    assert_eq!(node.annotations()["note"], "kept");
    assert_eq!(node.annotations()[keys::NODE_MACHINE], format!("openshift-machine-api/{machine}"));
    let taints: Vec<_> = node.spec.unwrap().taints.unwrap().into_iter().map(|taint| taint.key).collect();
    assert_eq!(taints, ["from-user", "from-machine"]);

    cluster.kubectl("label node worker-0 tier-");
    until(&cluster.nodes(), "worker-0", "has the label again", has_label).await;
}

async fn a_new_machine_never_links_to_the_previous_machines_node(cluster: &TestCluster) {
    let host = cluster.lone_machine("first").await;
    cluster.kubectl(&format!(
        r#"patch node {host} --type=merge -p '{{"metadata":{{"finalizers":["example.com/hold"]}}}}'"#
    ));
    cluster.kubectl(&format!("annotate machine first {}=never", keys::DELETION_DEADLINE));
    cluster.kubectl("delete machine first");
    let left_over = cluster.nodes().get(&host).await.unwrap();

    assert_ne!(cluster.lone_machine("second").await, host, "the host was claimed while a Node had its name");
    cluster.kubectl(&format!(r#"patch node {host} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#));
    assert_eq!(cluster.lone_machine("third").await, host);
    assert_ne!(Some(&cluster.machines().get("third").await.unwrap().node_ref().unwrap().uid), left_over.uid().as_ref());
}

async fn a_machine_that_loses_its_host_fails(cluster: &TestCluster) {
    let host = cluster.lone_machine("hostless").await;
    cluster.kubectl(&format!("delete bmh {host}"));
    let failed =
        until(&cluster.machines(), "hostless", "has Failed", |machine| machine.phase() == Some(Phase::Failed)).await;
    assert_eq!(condition(&failed, "InstanceExists").reason.unwrap(), "InstanceMissing");
    assert_eq!(failed.annotations()[keys::INSTANCE_STATE], "Unknown");
    assert_eq!(failed.node_ref().unwrap().name, host);
    let status = failed.status.unwrap();
    assert_eq!(
        (status.error_reason, status.error_message.unwrap(), status.addresses),
        (None, "can't find created instance".into(), vec![])
    );

    cluster.kubectl(&format!(
        r#"patch node {host} --type=merge -p '{{"metadata":{{"finalizers":["metal3.io/capbm"]}}}}'"#
    ));
    cluster.kubectl("delete machine hostless --wait=false");
    cluster.until_removed("hostless", &host).await;
}

async fn an_invalid_machine_is_left_alone_until_it_is_fixed(cluster: &TestCluster) {
    let metadata = json!({"name": "empty", "labels": {keys::CLUSTER: "fauxmetal"}});
    cluster.apply(
        &json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": {}})
            .to_string(),
    );
    let complaint = cluster.until_event("empty", "FailedValidate").await.remove(0);
    assert!(
        complaint.starts_with("empty: machine validation failed: ") && complaint.contains("value field must be set")
    );
    let machine = cluster.machines().get("empty").await.unwrap();
    assert!(machine.status.is_none() && machine.finalizers().is_empty());

    cluster.lone_machine("empty").await;
    cluster.kubectl("delete machine empty");
}

async fn a_deletion_under_way_survives_a_crash(cluster: &TestCluster) {
    let host = cluster.lone_machine("crash").await;
    cluster.fauxmetal("up --delay deprovision=1h");
    cluster.kubectl("delete machine crash --wait=false");
    until(&cluster.hosts(), &host, "is deprovisioning", |host| host.state() == HostState::Deprovisioning).await;
    cluster.kill("emulator").await;
    cluster.fauxmetal("up --delay deprovision=0s");
    cluster.until_removed("crash", &host).await;
    cluster.until_free(&host).await;
}
