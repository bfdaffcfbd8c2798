//! Tests that users can run their own controllers and webhooks alongside the emulator's.

use fauxmetal::api::{HostState, Phase};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;

use crate::{
    harness::{Sandbox, TestCluster, gone, has_tools, until},
    host::{add_available, host, in_state, secret},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_disabled_controller_leaves_its_work_to_the_user() {
    let cluster = TestCluster::up("--masters 0 --disable machineset --disable Webhooks").await;
    let configurations = cluster.all::<ValidatingWebhookConfiguration>();
    cluster.until_running("worker", 2).await;
    gone(&configurations, "machine-api").await;

    cluster.kubectl("scale machineset worker --replicas=3");
    cluster.kill("emulator").await;
    cluster.restart();
    // Once this host is available, the restarted emulator has listed the set and had time for many writes. So it would
    // have created a third Machine by now, if the MachineSet controller were enabled.
    add_available(&cluster, "first").await;
    assert_eq!(cluster.members("worker").await.len(), 2);

    cluster.fauxmetal("up --disable host,nodelink");
    cluster.apply(&(secret("second") + &host("second", "second")));
    until(&configurations, "machine-api", "is back", |_| true).await;
    until(&cluster.hosts(), "first", "is claimed", |host| host.spec.consumer_ref.is_some()).await;
    let machine = cluster.machines().get(&cluster.machine_on("first").await).await.unwrap();
    assert_eq!(machine.phase(), Some(Phase::Provisioning));
    assert_eq!(cluster.hosts().get("second").await.unwrap().status, None);

    cluster.fauxmetal("up --disable none");
    cluster.until_running("worker", 3).await;
    in_state(&cluster, "second", HostState::Available).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_process_serves_a_webhook_by_url() {
    if has_tools("the example of a local operator", &["python3", "openssl"], &[]) {
        TestCluster::up("--masters 0 --spare-hosts 0").await.example("local-operator.sh");
    }
}

#[test]
fn an_unknown_controller_is_refused_with_the_list() {
    let sandbox = Sandbox::new();
    for command in ["up", "run --kubeconfig none"] {
        let run = sandbox.run(&format!("fauxmetal {command} --disable scheduler"));
        run.fails(2, "invalid value 'scheduler'").fails(2, "nodelink");
    }
}
