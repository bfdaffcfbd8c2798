//! Tests Nodes whose CSRs OpenShift's machine approver would not approve, so that they wait for `oc adm certificate
//! approve`.
//!
//! The approver also does not approve a new Node's CSR if its Machine is over two hours old. Only the unit tests cover
//! that case, since the API server sets `creationTimestamp`, so a test here cannot create an old Machine.

use anyhow::ensure;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use crate::{
    containers::can_run_containers,
    harness::{TestCluster, eventually, root_cause, scenarios, until, until_it_prints},
    host::{IMAGE, add_provisioned, set_spec},
    pools::boot_id,
};

const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING: &str = "kubernetes.io/kubelet-serving";

scenarios! {
    a_node_that_the_approver_passes_over_waits_for_a_person:
    {
        let cluster = TestCluster::up("--masters 0 --workers 1 --spare-hosts 1 --image shell=/bin/sh").await;
        if !cluster.has_oc_for("certificate requests") || !can_run_containers() {
            return;
        }
    }
    ordinary_machines_make_no_request(&cluster).await;
    a_host_without_a_machine_joins_once_it_is_approved(&cluster).await;
    logs_and_exec_fail_until_its_second_request_is_approved(&cluster).await;
    a_reboot_needs_no_new_approval(&cluster).await;
    a_reinstalled_host_needs_one_approval_and_a_denial_can_be_undone(&cluster).await;
}

async fn ordinary_machines_make_no_request(cluster: &TestCluster) {
    cluster.scale("worker", 2).await;
    assert_eq!(cluster.writes().get("certificatesigningrequests"), None);
}

async fn a_host_without_a_machine_joins_once_it_is_approved(cluster: &TestCluster) {
    add_provisioned(cluster, "loner").await;
    let request = pending(cluster, CLIENT).await;
    let bootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
    assert_eq!(request.spec.username.as_deref(), Some(bootstrapper));
    let cure = cure_for(cluster, "host/loner", "the host has no Machine").await;
    assert_eq!(cure, format!("kubectl certificate approve {}", request.name_any()));

    cluster.kill("emulator").await;
    cluster.restart();
    assert_eq!(pending(cluster, CLIENT).await.uid(), request.uid());
    assert_eq!(cluster.nodes().get_opt("loner").await.unwrap(), None);

    cluster.oc(&format!("adm certificate approve {}", request.name_any()));
    until(&cluster.nodes(), "loner", "has joined", |_| true).await;
    cluster.kubectl("wait node loner --for=condition=Ready --timeout=90s");
    let is_issued = |it: &Csr| it.status.as_ref().is_some_and(|status| status.certificate.is_some());
    until(&cluster.all(), &request.name_any(), "is issued", is_issued).await;
}

async fn logs_and_exec_fail_until_its_second_request_is_approved(cluster: &TestCluster) {
    let script = "echo started; trap exit TERM; sleep infinity & wait";
    let container = json!({"name": "main", "image": "shell", "args": ["-c", script]});
    cluster.ready_pod("talker", "loner", json!({"spec": {"containers": [container]}})).await;
    let request = pending(cluster, SERVING).await;
    assert_eq!(request.spec.username.as_deref(), Some("system:node:loner"));
    for command in ["oc logs talker", "oc exec talker -- true"] {
        cluster.run(command).fails(1, "tls: internal error");
    }

    let cure = cure_for(cluster, "node/loner", "logs and exec fail").await;
    assert_eq!(cure, format!("kubectl certificate approve {}", request.name_any()));
    cluster.run(&cure).success();
    until_it_prints(cluster, "oc logs talker", "started").await;
    assert_eq!(cluster.oc("exec talker -- echo inside"), "inside\n");
}

async fn a_reboot_needs_no_new_approval(cluster: &TestCluster) {
    let first = boot_id(&cluster.nodes().get("loner").await.unwrap());
    cluster.kubectl("annotate bmh loner reboot.metal3.io=");
    until(&cluster.nodes(), "loner", "has booted again", |node| boot_id(node) != first).await;
    assert_eq!(cluster.kubectl("get csr -o name").lines().count(), 2);
    cluster.fauxmetal("check");
}

async fn a_reinstalled_host_needs_one_approval_and_a_denial_can_be_undone(cluster: &TestCluster) {
    // A new image alone does not reinstall a host. Its current `customDeploy` has to be removed as well.
    set_spec(cluster, "worker-0", &IMAGE.replacen('{', r#"{"customDeploy":null,"#, 1));
    until_it_prints(cluster, "kubectl get events --field-selector involvedObject.name=worker-0", "rhcos.qcow2").await;
    cluster.kubectl("delete node worker-0 --ignore-not-found");
    let denied = pending(cluster, CLIENT).await;
    cure_for(cluster, "host/worker-0", "the host was reinstalled").await;

    cluster.oc(&format!("adm certificate deny {}", denied.name_any()));
    cluster.run(&cure_for(cluster, "host/worker-0", "was denied").await).success();
    assert_ne!(pending(cluster, CLIENT).await.uid(), denied.uid());
    assert_eq!(cluster.nodes().get_opt("worker-0").await.unwrap(), None);

    cluster.run(&cure_for(cluster, "host/worker-0", "the host was reinstalled").await).success();
    until(&cluster.nodes(), "worker-0", "has joined", |_| true).await;
    cluster.kubectl("wait node worker-0 --for=condition=Ready --timeout=90s");
    assert_eq!(cluster.kubectl("get csr -o name").lines().count(), 3);
}

/// Waits until exactly one request for this signer has no verdict, and returns it.
async fn pending(cluster: &TestCluster, signer: &str) -> Csr {
    eventually(&format!("one request for {signer} is pending"), async || {
        let of_signer = ListParams::default().fields(&format!("spec.signerName={signer}"));
        let mut requests = cluster.all::<Csr>().list(&of_signer).await?.items;
        requests.retain(|it| it.status.as_ref().is_none_or(|status| status.conditions.is_none()));
        ensure!(requests.len() == 1, "{} are", requests.len());
        Ok(requests.remove(0))
    })
    .await
}

/// Waits until `why` blames a certificate request in these words, and returns the command that it suggests.
async fn cure_for(cluster: &TestCluster, subject: &str, words: &str) -> String {
    until_it_prints(cluster, &format!("fauxmetal why {subject}"), words).await;
    let answer = cluster.why(subject);
    assert_eq!(root_cause(&answer)["code"], "CertificatePending", "{answer:#}");
    answer["release"].as_str().unwrap().to_owned()
}
