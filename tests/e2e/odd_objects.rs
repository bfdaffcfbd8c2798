//! Tests that the promises in `docs/reference/guarantees.md` hold when users put objects into odd states or suspend the
//! cluster's processes. Where a promise cannot be kept, fauxmetal must report that.

use fauxmetal::api::{HostState, Phase, keys};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Recorder, TestCluster, gone, patch, scenarios, until};

scenarios! {
    odd_states:
    {
        let cluster = TestCluster::up("--workers 1 --spare-hosts 3").await;
        cluster.fauxmetal("snapshot save clean");
    }
    a_machine_with_a_time_past_ours_is_deleted(&cluster).await;
    an_unreadable_object_is_named_and_fails_the_check(&cluster).await;
    the_node_of_a_deleted_host_is_lost_while_a_hook_holds_its_machine(&cluster).await;
    { cluster.check_and_restore("clean"); }
    a_host_whose_consumer_was_removed_is_cleaned(&cluster).await;
    { cluster.check_and_restore("clean"); }
    a_machine_in_another_namespace_is_reported(&cluster);
    a_host_gets_its_time_after_the_laptop_wakes(&cluster).await;
}

/// The rule and the message of each finding of a check that fails.
fn findings(cluster: &TestCluster) -> String {
    let run = cluster.run("fauxmetal check --settle 0s -o json");
    let report: Value = serde_json::from_str(&run.fails(1, "").stdout).unwrap();
    report["findings"].as_array().unwrap().iter().map(|it| format!("{} {}\n", it["rule"], it["message"])).collect()
}

async fn a_machine_with_a_time_past_ours_is_deleted(cluster: &TestCluster) {
    let host = cluster.lone_machine("late").await;
    let status = json!({"status": {"lastUpdated": "9999-12-31T23:59:59Z"}});
    cluster.kubectl(&format!("patch machine late --subresource=status --type=merge -p '{status}'"));
    assert!(cluster.until_event("late", "Malformed").await[0].contains("status.lastUpdated"));
    assert!(cluster.fauxmetal("why late").starts_with("Machine late is Running"));
    assert_eq!(cluster.status()["machines"], json!({"Running": 3}));

    cluster.kubectl("delete machine late --timeout=90s");
    cluster.until_free(&host).await;
}

async fn an_unreadable_object_is_named_and_fails_the_check(cluster: &TestCluster) {
    let host = cluster.lone_machine("odd").await;
    // The schema allows the time zone offset `+99:00`, which the emulator cannot parse. The webhook would refuse it,
    // but is skipped while the emulator is down.
    cluster.kill("emulator").await;
    let taint = json!({"key": "a", "effect": "NoExecute", "timeAdded": "2001-01-01T00:00:00+99:00"});
    cluster.kubectl(&format!("patch machine odd --type=merge -p '{}'", json!({"spec": {"taints": [taint]}})));
    cluster.restart();

    let why: Value = cluster.run("fauxmetal why odd -o json").json();
    assert!(why["steps"][0]["code"] == "Unreadable" && why.to_string().contains("spec.taints[0].timeAdded"), "{why:#}");
    assert_eq!(cluster.status()["waiting"][0]["code"], "Unreadable");
    let found = findings(cluster);
    assert!(found.starts_with(r#""unreadable-object" "Machine odd cannot be read: spec.taints"#), "{found}");
    assert_eq!(cluster.hosts().get(&host).await.unwrap().state(), HostState::Provisioned);

    cluster.kubectl("delete machine odd --timeout=90s");
    cluster.until_free(&host).await;
    cluster.fauxmetal("check");
}

async fn the_node_of_a_deleted_host_is_lost_while_a_hook_holds_its_machine(cluster: &TestCluster) {
    let host = cluster.lone_machine("hooked").await;
    let hooks = |hooks: Value| json!({"spec": {"lifecycleHooks": {"preTerminate": hooks}}});
    patch(&cluster.machines(), "hooked", hooks(json!([{"name": "backup", "owner": "storage"}]))).await;
    cluster.kubectl("delete machine hooked --wait=false");
    cluster.until_blocked("hooked", "PreTerminateHook").await;

    cluster.kubectl(&format!("delete bmh {host} --timeout=90s"));
    cluster.kubectl(&format!("wait node {host} --for=condition=Ready=Unknown --timeout=90s"));
    patch(&cluster.machines(), "hooked", hooks(Value::Null)).await;
    cluster.until_removed("hooked", &host).await;
}

async fn a_host_whose_consumer_was_removed_is_cleaned(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    patch(&cluster.hosts(), "worker-0", json!({"spec": {"consumerRef": null}})).await;
    until(&cluster.machines(), &machine, "has Failed", |machine| machine.phase() == Some(Phase::Failed)).await;
    cluster.scale("worker", 0).await;
    assert_eq!(cluster.hosts().get("worker-0").await.unwrap().state(), HostState::Available);
    gone(&cluster.nodes(), "worker-0").await;
    cluster.fauxmetal("check");
}

fn a_machine_in_another_namespace_is_reported(cluster: &TestCluster) {
    let metadata = json!({"namespace": "default", "name": "astray", "finalizers": [keys::MACHINE_FINALIZER]});
    let machine =
        json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": {}});
    cluster.apply(&machine.to_string());
    cluster.kubectl("-n default delete machine astray --wait=false");

    let found = findings(cluster);
    assert!(found.starts_with(r#""stuck-deleting" "Machine default/astray"#), "{found}");
    let why: Value = cluster.run("fauxmetal why astray -o json").json();
    assert_eq!(why["steps"][0]["code"], "NamespaceNotServed");
    cluster.run(why["release"].as_str().unwrap()).success();
    cluster.fauxmetal("check");
}

async fn a_host_gets_its_time_after_the_laptop_wakes(cluster: &TestCluster) {
    cluster.fauxmetal("up --delay deprovision=3s --deletion-deadline 10s");
    let host = cluster.lone_machine("asleep").await;
    let processes = ["emulator", "kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd"];
    let pids = processes.map(|process| cluster.pid(process).unwrap());
    let recorder = Recorder::start(cluster.machines()).await;
    cluster.machines().delete("asleep", &Default::default()).await.unwrap();
    until(&cluster.hosts(), &host, "is deprovisioning", |host| host.state() == HostState::Deprovisioning).await;

    pids.iter().for_each(|pid| kill_process(*pid, Signal::STOP).unwrap());
    // This sleep sets how long the processes stay suspended. It does not wait for any condition.
    tokio::time::sleep(std::time::Duration::from_secs(15)).await;
    pids.iter().for_each(|pid| kill_process(*pid, Signal::CONT).unwrap());

    assert_eq!(recorder.until_deleted("asleep").await.condition("DeletionForced"), None);
    cluster.fauxmetal("check");
}
