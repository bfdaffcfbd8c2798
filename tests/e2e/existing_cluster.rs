//! Tests the manifests in `deploy/` and the command `fauxmetal run` on an existing cluster, whose control plane
//! fauxmetal did not start. Local processes stand in for the pods of the emulator's Deployment.

use std::{fs, process::Command};

use anyhow::ensure;
use fauxmetal::api::keys;
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration,
    coordination::v1::Lease,
    core::v1::{Pod, Service},
};
use kube::{Api, ResourceExt};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{
        BareCluster, Running, TestCluster, eventually, gone, http_builder, http_client, patch, scenarios, skip, until,
        upstream_crds,
    },
    health,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

scenarios! {
    the_deployment_serves_a_cluster_and_leaves_no_trace:
    {
        let bare = deployed().await;
        let cluster = &bare.cluster;
    }
    run_needs_to_be_told_the_cluster(cluster);
    {
        let first = Replica::start(&bare, None).await;
        add_workers(cluster).await;
    }
    a_stub_node_is_tainted(cluster);
    no_webhook_has_a_side_effect(cluster, &first).await;
    a_scale_down_takes_the_annotated_machine(cluster).await;
    a_machine_keeps_its_node_ref(cluster).await;
    a_selector_is_immutable_and_must_match(cluster);
    pool_counts_follow_the_nodes(cluster);
    a_profile_needs_a_pool_that_selects_it(cluster);
    a_foreign_node_is_untouched(cluster).await;
    beside_kindnet_a_stub_has_no_address_and_takes_no_pod_cidr(cluster).await;
    { let second = Replica::start(&bare, in_a_pod(&bare)).await; }
    a_successor_finishes_the_deletion(cluster, &first, &second).await;
    check_passes_and_no_request_was_forbidden(cluster, &[&first, &second]);
    the_remove_script_leaves_no_trace(cluster);
}

fn run_needs_to_be_told_the_cluster(cluster: &TestCluster) {
    cluster.run("fauxmetal run").fails(2, "name a cluster with --kubeconfig");
}

fn a_stub_node_is_tainted(cluster: &TestCluster) {
    assert_eq!(cluster.kubectl("get node worker-0 -o jsonpath={.spec.taints[*].key}"), keys::STUB_TAINT);
}

/// An API server that we did not start has no token for our webhooks, so they must answer any caller. That is safe only
/// if no call has a side effect.
async fn no_webhook_has_a_side_effect(cluster: &TestCluster, replica: &Replica) {
    let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let effects = cluster.kubectl(&format!("get {kinds} -o jsonpath={{.items[*].webhooks[*].sideEffects}}"));
    assert!(effects.split(' ').all(|effect| effect == "None"), "{effects}");

    let log = replica.process.stderr();
    let address = log.split(" https=").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    let client = http_builder().tls_danger_accept_invalid_certs(true).build().unwrap();
    for (kind, status) in
        [("metal3-io-v1alpha1-baremetalhost", 400), ("apiextensions-k8s-io-v1-customresourcedefinition", 404)]
    {
        let empty = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
        let answer = client.post(format!("https://{address}/validate-{kind}")).json(&empty).send().await.unwrap();
        assert_eq!(answer.status(), status, "{kind}");
    }
}

fn check_passes_and_no_request_was_forbidden(cluster: &TestCluster, replicas: &[&Replica]) {
    fauxmetal_on(cluster, "check");
    replicas.iter().for_each(|replica| replica.assert_nothing_was_forbidden());
}

fn the_remove_script_leaves_no_trace(cluster: &TestCluster) {
    cluster.run(&format!("'{ROOT}/deploy/remove'")).success();
    assert_eq!(cluster.kubectl("get nodes -o name"), "node/real\n");
    assert_eq!(cluster.kubectl("get crds,runtimeclasses,validatingwebhookconfigurations -o name"), "");
    assert_eq!(cluster.kubectl("get mutatingwebhookconfigurations -o name"), "");
    let namespaces = cluster.kubectl("get namespaces -o jsonpath={.items[*].metadata.name}");
    assert_eq!(namespaces, "default kube-node-lease kube-public kube-system");
}

scenarios! {
    the_deployment_works_under_upstreams_crds:
    {
        let Some(upstream) = upstream_crds() else { return };
        let bare = deployed().await;
        let cluster = &bare.cluster;
        cluster.replace_crds(&upstream);
        let replica = Replica::start(&bare, None).await;
        add_workers(cluster).await;
    }
    status_names_the_missing_rules(cluster);
    a_scale_down_takes_the_annotated_machine(cluster).await;
    a_machine_keeps_its_node_ref(cluster).await;
    a_selector_is_immutable_and_must_match(cluster);
    pool_counts_follow_the_nodes(cluster);
    a_profile_needs_a_pool_that_selects_it(cluster);
    check_passes_and_no_request_was_forbidden(cluster, &[&replica]);
    a_terminated_replica_gives_up_its_lease(cluster, &replica).await;
    a_leader_that_cannot_renew_its_lease_steps_down(&bare).await;
}

fn status_names_the_missing_rules(cluster: &TestCluster) {
    let status = fauxmetal_on(cluster, "status");
    for (crd, rule) in [("machines", "nodeRef"), ("machinesets", "selector is immutable")] {
        let lacks = format!("the CRD {crd}.machine.openshift.io lacks");
        assert!(status.lines().any(|line| line.contains(&lacks) && line.contains(rule)), "{status}");
    }
}

async fn a_terminated_replica_gives_up_its_lease(cluster: &TestCluster, replica: &Replica) {
    replica.process.signal(Signal::TERM);
    let leases = Api::<Lease>::namespaced(cluster.client.clone(), "fauxmetal");
    until(&leases, "leader", "is given up", |lease| json!(lease.spec)["holderIdentity"].is_null()).await;
}

async fn deployed() -> BareCluster {
    let bare = BareCluster::start().await;
    let cluster = &bare.cluster;
    cluster.run(&format!("kubectl apply -k '{ROOT}/deploy'")).success();
    cluster.kubectl("wait crd --all --for=condition=Established");

    // The replicas are local processes, so the API server must reach their webhooks on localhost.
    let to_loopback = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null}});
    patch(&Api::<Service>::namespaced(cluster.client.clone(), "fauxmetal"), "fauxmetal", to_loopback).await;
    let token = cluster.oc("-n fauxmetal create token fauxmetal");
    fs::write(cluster.file("token"), token.trim()).unwrap();
    fs::write(cluster.file("service-account"), bare.kubeconfig(token.trim())).unwrap();
    bare
}

async fn add_workers(cluster: &TestCluster) {
    // That the pod exists shows that the namespace's Pod Security level admits it.
    eventually("the Deployment has a pod", async || {
        ensure!(
            !Api::<Pod>::namespaced(cluster.client.clone(), "fauxmetal").list(&<_>::default()).await?.items.is_empty()
        );
        Ok(())
    })
    .await;
    until(&cluster.all::<ValidatingWebhookConfiguration>(), "machine-api", "exists", |_| true).await;
    cluster.oc(r#"-n fauxmetal patch configmap settings -p '{"data": {"pace": "instant"}}'"#);
    fauxmetal_on(cluster, "host add --count 4");
    cluster.oc(&format!("apply -f '{ROOT}/examples/workers.yaml'"));
    cluster.until_running("worker", 2).await;
}

#[track_caller]
fn fauxmetal_on(cluster: &TestCluster, command: &str) -> String {
    cluster.fauxmetal(&format!("{command} --kubeconfig '{}'", cluster.file("kubeconfig").display()))
}

async fn a_scale_down_takes_the_annotated_machine(cluster: &TestCluster) {
    cluster.example("scale-down.sh");
    cluster.scale("worker", 2).await;
}

async fn a_machine_keeps_its_node_ref(cluster: &TestCluster) {
    cluster.example("node-ref.sh");
    health::a_node_that_a_user_deleted_is_found_by_its_node_ref(cluster).await;
}

fn a_selector_is_immutable_and_must_match(cluster: &TestCluster) {
    cluster.example("immutable-selector.sh");
    let mut mismatched = crate::harness::machine_set("mismatched", 0);
    mismatched["spec"]["selector"]["matchLabels"]["other"] = json!("label");
    cluster.try_apply(&mismatched.to_string()).fails(1, "validation.machineset.machine.openshift.io");
}

fn pool_counts_follow_the_nodes(cluster: &TestCluster) {
    cluster.example("pool-counts.sh");
}

fn a_profile_needs_a_pool_that_selects_it(cluster: &TestCluster) {
    cluster.example("profile-pool.sh");
}

async fn a_foreign_node_is_untouched(cluster: &TestCluster) {
    let host = cluster.lone_machine("impostor").await;
    let mut node = json!(cluster.nodes().get(&host).await.unwrap());
    let to_machine = json!({keys::NODE_MACHINE: "openshift-machine-api/impostor"});
    node["metadata"] = json!({"name": "real", "labels": {keys::ROLE_WORKER: ""}, "annotations": to_machine});
    let node = cluster.nodes().create(&<_>::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
    cluster.oc(r#"-n default run bystander --image=app --overrides='{"spec": {"nodeName": "real"}}'"#);

    // The foreign Node `real` has the same providerID, address and machineID as the Node of the Machine `impostor`. A
    // second Machine, `pointing`, now gets a nodeRef to it too. Deleting both Machines must not touch it.
    let mut pointing = json!(cluster.machines().get("impostor").await.unwrap());
    pointing["metadata"] = json!({"name": "pointing", "labels": pointing["metadata"]["labels"]});
    pointing["spec"]["providerSpec"]["value"]["hostSelector"] = json!({"matchLabels": {"no": "such"}});
    pointing["spec"]["providerID"].take();
    cluster.apply(&pointing.to_string());
    let to_node = json!({"status": {"nodeRef": {"kind": "Node", "name": "real", "uid": node.uid()}}});
    cluster.kubectl(&format!("patch machine pointing --subresource=status --type=merge -p '{to_node}'"));
    cluster.kubectl("delete machine impostor pointing");
    gone(&cluster.nodes(), &host).await;

    let pod = Api::<Pod>::namespaced(cluster.client.clone(), "default").get("bystander").await.unwrap();
    for object in [json!(cluster.nodes().get("real").await.unwrap()), json!(pod)] {
        let metadata = &object["metadata"];
        let is_written = metadata["managedFields"].as_array().unwrap().iter().any(|it| it["manager"] == "fauxmetal");
        assert!(!is_written && metadata["deletionTimestamp"].is_null(), "{object:#}");
    }
    // The foreign Node's annotation names a deleted Machine, but the Node is not ours, so it does not count as leaked.
    assert!(!fauxmetal_on(cluster, "check").contains("leaked-node"));
}

async fn beside_kindnet_a_stub_has_no_address_and_takes_no_pod_cidr(cluster: &TestCluster) {
    cluster.apply(
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kindnet, namespace: kube-system},
          spec: {selector: {matchLabels: {app: kindnet}}, template: {metadata: {labels: {app: kindnet}},
            spec: {containers: [{name: cni, image: kindnetd, env: [{name: POD_SUBNET, value: 10.244.0.0/16}]}]}}}}",
    );
    let node = cluster.lone_machine("on-kind").await;
    let facts =
        cluster.kubectl(&format!("get node {node} -o 'jsonpath={{.status.addresses[*].type}} {{.spec.podCIDR}}'"));
    assert!(!facts.contains("InternalIP") && facts.ends_with(" 10.244.255.0/24"), "{facts}");
    cluster.kubectl("delete machine on-kind");
    cluster.kubectl("-n kube-system delete daemonset kindnet");
}

async fn a_leader_that_cannot_renew_its_lease_steps_down(bare: &BareCluster) {
    let replica = Replica::start(bare, None).await;
    eventually("the replica leads", async || {
        ensure!(replica.probe("readinessProbe").await == 200);
        Ok(())
    })
    .await;
    bare.cluster.kubectl("-n fauxmetal delete rolebinding fauxmetal");
    eventually("the replica has stepped down", async || {
        let is_listening = std::net::TcpStream::connect(&replica.http_address).is_ok();
        ensure!(!is_listening && replica.process.stderr().contains("stepping down, since Lease"));
        Ok(())
    })
    .await;
}

async fn a_successor_finishes_the_deletion(cluster: &TestCluster, leader: &Replica, standby: &Replica) {
    let host = cluster.lone_machine("last").await;
    cluster.ready_pod("tenant", &host, json!({})).await;
    fauxmetal_on(cluster, &format!("fault add deprovision-hang host/{host}"));
    cluster.kubectl("delete machine last --wait=false");
    gone(&cluster.api::<Pod>(), "tenant").await;
    until(&cluster.hosts(), &host, "hangs", |host| host.state().to_string() == "deprovisioning").await;
    assert_eq!([leader.probe("readinessProbe").await, standby.probe("readinessProbe").await], [200, 503]);
    assert_eq!(standby.probe("livenessProbe").await, 200);

    leader.process.signal(Signal::KILL);
    assert_eq!(cluster.machines().get("last").await.unwrap().node_ref().unwrap().name, host);
    fauxmetal_on(cluster, "fault clear --all");
    cluster.until_removed("last", &host).await;
    cluster.until_free(&host).await;
    assert_eq!(standby.probe("readinessProbe").await, 200);
}

/// A local emulator process that stands in for one pod of the Deployment `fauxmetal` from `deploy/`. It runs with that
/// Deployment's arguments and with the token of its ServiceAccount.
struct Replica {
    process: Running,
    container: Value,
    http_address: String,
}

impl Replica {
    async fn start(bare: &BareCluster, pod: Option<Command>) -> Self {
        let cluster = &bare.cluster;
        let query = "oc -n fauxmetal get deployment fauxmetal -o jsonpath={.spec.template.spec.containers[0]}";
        let container: Value = cluster.run(query).json();
        let arguments = container["args"].as_array().unwrap().iter().map(|argument| {
            let argument = argument.as_str().unwrap();
            argument.split_once("=0.0.0.0:").map_or(argument.to_owned(), |(flag, _)| format!("{flag}=127.0.0.1:0"))
        });
        let process = match pod {
            Some(mut pod) => Running::start(pod.args(arguments)),
            None => Running::start(
                cluster.command("fauxmetal").args(arguments).arg("--kubeconfig").arg(cluster.file("service-account")),
            ),
        };
        let http_address = eventually("the emulator listens", async || {
            let log = process.stderr();
            let address = log.split(" http=").nth(1).and_then(|rest| rest.split_once('\n'));
            address.map(|(address, _)| address.to_owned()).ok_or_else(|| anyhow::anyhow!("{log}"))
        })
        .await;
        Self { process, container, http_address }
    }

    async fn probe(&self, name: &str) -> u16 {
        let url = format!("http://{}{}", self.http_address, self.container[name]["httpGet"]["path"].as_str().unwrap());
        http_client().get(url).send().await.unwrap().status().as_u16()
    }

    fn assert_nothing_was_forbidden(&self) {
        let log = self.process.stderr();
        assert_eq!(Vec::from_iter(log.lines().filter(|line| line.contains("is forbidden"))), [""; 0]);
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.stderr();
            let warnings = Vec::from_iter(log.lines().filter(|it| !it.contains("INFO")));
            eprintln!("--- a replica's warnings\n{}", warnings.join("\n"));
        }
    }
}

/// A command that runs `fauxmetal` with a pod's files and variables, in a mount namespace of its own.
fn in_a_pod(bare: &BareCluster) -> Option<Command> {
    const UNSHARE: &str = "unshare --map-root-user --mount";
    if bare.cluster.run(&format!("{UNSHARE} mount -t tmpfs none /var/run")).code != Some(0) {
        skip("in-cluster configuration", &format!("`{UNSHARE}` does not work here"));
        return None;
    }
    let script = "set -e; files=/var/run/secrets/kubernetes.io/serviceaccount; mount -t tmpfs none /var/run; \
                  mkdir -p $files; cp token ca.crt $files; printf fauxmetal >$files/namespace; exec fauxmetal \"$@\"";
    let mut command = bare.cluster.command(&format!("{UNSHARE} sh -c '{script}' sh"));
    command.current_dir(bare.cluster.file("")).env("KUBERNETES_SERVICE_HOST", bare.address.to_string());
    command.env("KUBERNETES_SERVICE_PORT", BareCluster::PORT.to_string());
    Some(command)
}
