//! `why` answers from API objects alone.

use std::{fs, path::Path};

use fauxmetal::api::keys;
use serde_json::{Value, json};

use crate::harness::{
    TestCluster, assert_golden, machine_set, patch, root_cause, scenarios, until, until_it_prints, upstream_crds,
    without_ages,
};
use crate::reaching::{
    a_busy_server_is_asked_again_and_lists_are_paged, a_kubeconfigs_own_proxy_is_used,
    a_proxy_in_the_environment_is_not_used_for_loopback, an_oidc_token_is_sent,
};

scenarios! {
    why_names_what_is_waited_for:
    { let cluster = TestCluster::up("--workers 1 --spare-hosts 3").await; }
    a_proxy_in_the_environment_is_not_used_for_loopback(&cluster);
    a_kubeconfigs_own_proxy_is_used(&cluster);
    an_oidc_token_is_sent(&cluster);
    a_busy_server_is_asked_again_and_lists_are_paged(&cluster);
    a_machine_host_or_node_that_is_not_up_is_explained(&cluster).await;
    the_suggested_host_is_one_that_the_machine_takes(&cluster).await;
    { let stuck = StuckMachines::create(&cluster).await; }
    a_stuck_machine_is_explained_without_the_emulator(&cluster, &stuck);
    { let Some(folder) = upstream_crds() else { return }; }
    a_real_clusters_stuck_machine_is_explained(&cluster, &stuck, &folder).await;
    a_user_who_may_only_read_can_ask(&cluster);
    a_machine_that_upstream_passes_over_is_explained(&cluster).await;
}

#[track_caller]
fn assert_says(cluster: &TestCluster, subject: &str, parts: &[&str]) {
    let answer = cluster.fauxmetal(&format!("why {subject}"));
    assert!(parts.iter().all(|part| answer.contains(part)), "expected {parts:?} in\n{answer}");
}

/// Compares the whole answer with a golden file. `names` pairs each name that varies with the word that stands for it.
fn assert_answer(cluster: &TestCluster, subject: &str, file: &str, names: &[(&str, &str)]) {
    assert_golden(&format!("why/{file}.txt"), &without_ages(&cluster.fauxmetal(&format!("why {subject}"))), names);
}

/// The one Machine of a new set, whose selector no host matches.
async fn machine_without_a_host(cluster: &TestCluster, set: &str, selector: Value) -> String {
    let mut picky = machine_set(set, 1);
    picky["spec"]["template"]["spec"]["providerSpec"]["value"]["hostSelector"] = selector;
    cluster.apply(&picky.to_string());
    cluster.kubectl(&format!("wait machineset {set} --for=jsonpath={{.status.replicas}}=1 --timeout=90s"));
    let machine = cluster.members(set).await.remove(0).metadata.name.unwrap();
    cluster.kubectl(&format!("wait machine {machine} --for=jsonpath={{.status.errorReason}} --timeout=90s"));
    machine
}

async fn a_machine_host_or_node_that_is_not_up_is_explained(cluster: &TestCluster) {
    let machine = machine_without_a_host(cluster, "picky", json!({"matchLabels": {"rack": "z"}})).await;
    assert_answer(cluster, &machine, "no-host", &[(machine.as_str(), "MACHINE")]);
    assert_answer(cluster, "MachineSets/picky", "set-with-no-host", &[(machine.as_str(), "MACHINE")]);

    let fault = cluster.fauxmetal("fault add never-joins host/worker-3");
    cluster.kubectl("label bmh worker-3 rack=z");
    cluster.kubectl(&format!("wait machine {machine} --for=jsonpath={{.status.phase}}=Provisioned --timeout=90s"));
    let release = format!("To release it: kubectl delete faults.fauxmetal.test {fault}");
    assert_says(cluster, &format!("machines/{machine}"), &["its Node has not registered", "never-joins", &release]);
    cluster.kubectl("delete machineset picky --cascade=foreground");
    cluster.fauxmetal("fault clear --all");

    cluster.kubectl(&format!("annotate bmh worker-0 {}/fence=", keys::REBOOT));
    until(&cluster.nodes(), "worker-0", "is lost", |node| json!(node.spec)["taints"].is_array()).await;
    assert_says(
        cluster,
        "bmh/worker-0",
        &["is provisioned, powered off and claimed by", "reboot.metal3.io/fence holds it"],
    );
    assert_says(cluster, "node/worker-0", &["Node worker-0 is not Ready", "its host is powered off"]);

    cluster.run("fauxmetal why worker-0").fails(2, "there is no Machine worker-0; for another kind, say which");
    cluster.run("fauxmetal why cronjob/x").fails(2, "is not machine, machineset,");
}

async fn the_suggested_host_is_one_that_the_machine_takes(cluster: &TestCluster) {
    let big = json!({"key": "disks", "operator": "gt", "values": ["3"]});
    let machine =
        machine_without_a_host(cluster, "big", json!({"matchLabels": {"rack": "y"}, "matchExpressions": [big]})).await;
    let kubeconfig = format!("--kubeconfig {}", cluster.file("kubeconfig").display());
    let why: Value = cluster.run(&format!("fauxmetal why machineset/big -o json {kubeconfig}")).json();
    let release = why["release"].as_str().unwrap();
    assert!(release.ends_with(&kubeconfig), "{release}");
    cluster.run(release).success();
    cluster.kubectl(&format!("wait machine {machine} --for=jsonpath={{.status.phase}}=Running --timeout=90s"));
}

/// The Machines `budget`, `hook` and `host`, which were deleted with the emulator down. Each is named after what blocks
/// its deletion.
struct StuckMachines {
    /// Each Machine with its host, whose name its Node has too.
    hosts: [(&'static str, String); 3],
}

impl StuckMachines {
    async fn create(cluster: &TestCluster) -> Self {
        let node = cluster.lone_machine("budget").await;
        cluster.ready_pod("db-0", &node, json!({})).await;
        cluster.budget("db", "db-0").await;
        let hooked = cluster.lone_machine("hook").await;
        let hooks = json!({"preTerminate": [{"name": "backup", "owner": "storage"}]});
        patch(&cluster.machines(), "hook", json!({"spec": {"lifecycleHooks": hooks}})).await;
        let host = cluster.lone_machine("host").await;
        cluster.kubectl(&format!("annotate bmh {host} {}=", keys::PAUSED));

        cluster.kill("emulator").await;
        cluster.kubectl("delete machine budget hook host --wait=false");
        Self { hosts: [("budget", node), ("hook", hooked), ("host", host)] }
    }

    fn assert_explained(&self, cluster: &TestCluster, kind_of_cluster: &str) {
        for (machine, host) in &self.hosts {
            assert_answer(
                cluster,
                machine,
                &format!("{kind_of_cluster}-held-by-{machine}"),
                &[(host.as_str(), "HOST")],
            );
        }
    }
}

fn a_stuck_machine_is_explained_without_the_emulator(cluster: &TestCluster, stuck: &StuckMachines) {
    stuck.assert_explained(cluster, "emulated");
    let why: Value = cluster
        .run(&format!("fauxmetal why hook -o json --kubeconfig {}", cluster.file("kubeconfig").display()))
        .json();
    assert!(why["since"].as_str() < why["forcedAt"].as_str() && why["reason"] == "PreTerminateHook", "{why}");
}

/// With upstream's CRDs, and without any annotation or object of ours, the cluster looks like a real one.
async fn a_real_clusters_stuck_machine_is_explained(cluster: &TestCluster, stuck: &StuckMachines, folder: &Path) {
    cluster.use_upstream_crds(folder).await;
    cluster.kubectl("delete crd faults.fauxmetal.test");
    cluster.kubectl("-n fauxmetal delete configmap settings");
    cluster.kubectl(&format!("annotate machines,bmh --all {}- {}-", keys::INSTANCE, keys::CLAIMED_BY));
    cluster.kubectl(&format!("label nodes --all {}-", keys::BACKEND));
    stuck.assert_explained(cluster, "real");
}

/// This cluster no longer has the CRD of Faults. A user who may not list them gets 403 for them instead of 404, and
/// `why` must cope with that.
fn a_user_who_may_only_read_can_ask(cluster: &TestCluster) {
    let kinds = "machines,machinesets,baremetalhosts,nodes,pods,poddisruptionbudgets";
    cluster.kubectl(&format!("create clusterrole reader --verb get,list --resource {kinds}"));
    cluster.kubectl("create serviceaccount reader");
    cluster
        .kubectl("create clusterrolebinding reader --clusterrole reader --serviceaccount openshift-machine-api:reader");
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.file("kubeconfig")).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": cluster.kubectl("create token reader").trim()});
    fs::write(cluster.file("reader"), kubeconfig.to_string()).unwrap();
    let as_reader = format!("--kubeconfig '{}'", cluster.file("reader").display());

    for machine in ["budget", "hook", "host"] {
        let [read, known] = [format!("{machine} {as_reader}"), machine.to_owned()].map(|it| cluster.why(&it));
        assert_eq!(root_cause(&read)["message"], root_cause(&known)["message"]);
    }
    assert_says(cluster, &as_reader, &["Cause: ", "holds    Machine budget"]);
    let check = cluster.run(&format!("fauxmetal check --settle 0 {as_reader}"));
    assert!(check.code == Some(1) && check.stdout.contains("allows 0 disruptions"), "{check:?}");
}

async fn a_machine_that_upstream_passes_over_is_explained(cluster: &TestCluster) {
    let machines = cluster.machines();
    cluster.kubectl(&format!("label machine host {}-", keys::CLUSTER));
    let answer = cluster.until_caused_by("host", "MachineNotReconciled").await;
    cluster.run(answer["release"].as_str().unwrap()).success();
    assert_eq!(root_cause(&cluster.why("host"))["code"], "HostPaused");

    patch(&machines, "hook", json!({"spec": {"providerSpec": {"value": null}}})).await;
    assert_says(cluster, "hook", &["passes it over, since it has no providerSpec", "later    preTerminate hook"]);

    // Upstream's CRD has `authoritativeAPI` only behind a feature gate, so the test adds the field.
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/authoritativeAPI";
    let add = json!([{"op": "add", "path": field, "value": {"type": "string"}}]);
    cluster.kubectl(&format!("patch crd machines.machine.openshift.io --type json -p '{add}'"));
    let migrate = r#"kubectl patch machine budget --subresource status --type merge -o yaml -p '{"status":{"authoritativeAPI":"ClusterAPI"}}'"#;
    until_it_prints(cluster, migrate, "authoritativeAPI: ClusterAPI").await;
    assert_says(cluster, "budget", &["its authoritativeAPI is ClusterAPI"]);
}
