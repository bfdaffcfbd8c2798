//! Tests the Rust handle `fauxmetal::Cluster` together with the command line. `examples/controller.rs` tests the handle
//! alone.

use std::process::{self, Command};

use fauxmetal::{
    Cluster, Pace,
    api::{MachineSet, NAMESPACE},
};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::harness::{Run, gone, patch};

#[tokio::test]
async fn commands_read_a_tests_cluster_and_leave_its_life_to_the_test() {
    let cluster = Cluster::builder().masters(0).workers(1).spare_hosts(0).pace(Pace::Instant).start().await.unwrap();
    // `Cluster` finds its folder through this process's environment, and the commands must find the same folder. So
    // they run without the test harness's `Sandbox`, which would give them another `FAUXMETAL_HOME`.
    let run =
        |command| Run::of(Command::new(env!("CARGO_BIN_EXE_fauxmetal")).args(["--name", cluster.name(), command]));

    for command in ["stop", "down", "up"] {
        run(command).fails(2, &format!("belongs to a `fauxmetal::Cluster` in process {}", process::id()));
    }
    assert!(run("timeline").success().contains("worker-0"));
    cluster.check().await.unwrap();
}

#[tokio::test]
async fn a_test_saves_and_restores_its_cluster_and_starts_another_from_it() {
    let builder = Cluster::builder().masters(0).workers(1).spare_hosts(0).pace(Pace::Instant);
    let (cluster, folder) = (builder.start().await.unwrap(), tempfile::tempdir().unwrap());
    let nodes = |cluster: &Cluster| Api::<Node>::all(cluster.client());
    let uid = nodes(&cluster).get("worker-0").await.unwrap().uid();
    cluster.save_snapshot("clean").await.unwrap();
    for _ in 0..2 {
        let sets = Api::<MachineSet>::namespaced(cluster.client(), NAMESPACE);
        patch(&sets, "worker", json!({"spec": {"replicas": 0}})).await;
        gone(&nodes(&cluster), "worker-0").await;
        cluster.restore_snapshot("clean").await.unwrap();
        assert_eq!(nodes(&cluster).get("worker-0").await.unwrap().uid(), uid);
    }
    cluster.check().await.unwrap();

    cluster.export_snapshot("clean", folder.path().join("clean")).unwrap();
    cluster.delete_snapshot("clean").await.unwrap();
    assert_eq!(cluster.snapshots().unwrap(), [""; 0]);
    assert!(cluster.restore_snapshot("clean").await.unwrap_err().to_string().contains("has no snapshot clean"));
    drop(cluster);
    let copy = Cluster::builder().from_snapshot(folder.path().join("clean")).start().await.unwrap();
    assert_eq!(
        (nodes(&copy).get("worker-0").await.unwrap().uid(), copy.snapshots().unwrap()),
        (uid, vec!["clean".into()])
    );
}
