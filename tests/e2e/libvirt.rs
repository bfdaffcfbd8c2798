//! Tests the libvirt backend. Only the tests in the two `scenarios!` blocks boot real VMs.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use fauxmetal::api::{Machine, Phase, keys};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::json;
use virt::{connect::Connect, domain::Domain, storage_pool::StoragePool};

use crate::harness::{
    Running, Sandbox, TestCluster, docker_archive, eventually, expect_slow_progress, gone, machine_set, scenarios,
    tar_of, until,
};

const IMAGE: &str = "localhost/busybox:1";
/// The script of a server pod, which serves a page with its Node's name. On SIGTERM it sends a line to the client pod,
/// whose log can still be read after the server is gone. The page is in `/dev/shm`, since the pod's SCC makes it an
/// ordinary user who cannot write to the image's folders.
const SERVER: &str = "echo \"hello from $NODE\" >/dev/shm/index.html; httpd -p 8080 -h /dev/shm; echo serving; \
                      trap 'nc $WITNESS 9000 -e echo got SIGTERM on $NODE; exit' TERM; sleep 9999 & wait";

scenarios! {
    on_one_real_vm:
    {
        expect_slow_progress();
        let cluster = TestCluster::up("--backend libvirt --workers 1 --spare-hosts 1").await;
    }
    only_claimed_hosts_are_running_vms_with_real_kubelets(&cluster).await;
    debugging_a_node_gives_a_shell_on_the_guest(&cluster).await;
    a_deleted_machine_takes_its_vm_and_its_disk(&cluster).await;
}

scenarios! {
    on_real_vms:
    {
        expect_slow_progress();
        let cluster = TestCluster::up("--backend libvirt --spare-hosts 1").await;
    }
    a_pod_fetches_a_page_from_the_other_vm_by_its_services_name(&cluster).await;
    a_pod_reaches_the_api_server_and_the_bmcs(&cluster).await;
    a_scale_down_stops_a_real_container_and_removes_its_vm(&cluster).await;
    a_vm_reboots_by_redfish_while_a_libvirt_set_goes_from_0_to_1_to_0(&cluster).await;
    faults_reach_the_guest(&cluster).await;
    a_stopped_cluster_comes_back_and_a_removed_one_leaves_nothing(&cluster).await;
}

async fn only_claimed_hosts_are_running_vms_with_real_kubelets(cluster: &TestCluster) {
    let node = cluster.nodes().get("worker-0").await.unwrap();
    assert!(is_ready(&node) && node.labels().contains_key(keys::ROLE_WORKER));
    assert!(node.status.unwrap().node_info.unwrap().container_runtime_version.starts_with("containerd://"));
    assert!(cluster.fauxmetal("logs worker-0").contains("fauxmetal: booting worker-0"));
    assert_eq!((domains(cluster).len(), overlays(cluster)), (1, 1));
}

async fn a_deleted_machine_takes_its_vm_and_its_disk(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    cluster.kubectl("scale machineset worker --replicas=0");
    cluster.until_removed(&machine, "worker-0").await;
    assert_eq!((domains(cluster).len(), overlays(cluster)), (0, 0));
    cluster.fauxmetal("check");
}

fn load_busybox(cluster: &TestCluster) {
    let archive = cluster.file("busybox.tar");
    write_archive(&Path::new(cluster.fauxmetal("image build").trim_end()).join("busybox"), &archive);
    assert_eq!(cluster.fauxmetal(&format!("image load '{}'", archive.display())).trim_end(), IMAGE);
}

async fn a_pod_fetches_a_page_from_the_other_vm_by_its_services_name(cluster: &TestCluster) {
    assert_eq!((domains(cluster).len(), overlays(cluster)), (2, 2));
    load_busybox(cluster);
    let container =
        |script: &str, env| json!([{"name": "main", "image": IMAGE, "command": ["sh", "-c", script], "env": env}]);
    let mut spec =
        json!({"nodeName": "worker-0", "containers": container("while true; do nc -l -p 9000; done", json!([]))});
    spec["volumes"] = json!([{"name": "guest", "hostPath": {"path": "/"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "guest", "mountPath": "/guest"}]);
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}).to_string());
    let env = json!([
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        {"name": "WITNESS", "value": "witness.openshift-machine-api.svc.cluster.local."},
    ]);
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": container(SERVER, env)}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    cluster.kubectl("patch node worker-0 -p '{\"spec\":{\"unschedulable\":true}}'");
    cluster.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    cluster.kubectl("label pod client app=client");
    cluster.run("kubectl expose pod client --name witness --port 9000").success();
    cluster.run("kubectl expose deployment web --port 80 --target-port 8080").success();
    let web = web_pod_on(cluster, "worker-1").await;
    let is_running = |pod: &Pod| pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
    until(&cluster.api(), "client", "runs", is_running).await;
    cluster.kubectl("patch node worker-0 -p '{\"spec\":{\"unschedulable\":false}}'");

    until_client_sees(cluster, "wget -qO- http://web.openshift-machine-api.svc.cluster.local.", "hello from worker-1")
        .await;
    assert_eq!(cluster.run(&format!("kubectl logs {web}")).success(), "serving\n");
    let proxied = cluster.run("kubectl get --raw /api/v1/namespaces/openshift-machine-api/services/web:80/proxy/");
    assert_eq!(proxied.success(), "hello from worker-1\n");

    let forward = Running::start(&mut cluster.command(&format!("kubectl port-forward {web} :8080")));
    let page = eventually("the forwarded port answers", async || {
        let said = forward.stdout();
        let address = said.split_whitespace().nth(2).context("it does not listen yet")?;
        Ok(http().get(format!("http://{address}")).send().await?.text().await?)
    });
    assert_eq!(page.await, "hello from worker-1\n");
}

async fn a_pod_reaches_the_api_server_and_the_bmcs(cluster: &TestCluster) {
    // busybox's TLS support is too limited, so the pod runs the VM's own openssl.
    let get = |address: &str, path: &str| {
        format!(
            "printf 'GET {path} HTTP/1.0\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' \
             $(cat /var/run/secrets/kubernetes.io/serviceaccount/token) | chroot /guest /usr/bin/openssl s_client \
             -quiet -verify_return_error -CAfile /run/seed/ca.crt -connect {address}"
        )
    };
    until_client_sees(cluster, &get("$KUBERNETES_SERVICE_HOST:443", "/version"), "gitVersion").await;
    let port = reqwest::Url::parse(&bmc_url(cluster, "worker-0").await).unwrap().port().unwrap();
    until_client_sees(cluster, &get(&format!("10.0.2.2:{port}"), "/redfish/v1/"), "RedfishVersion").await;
}

async fn debugging_a_node_gives_a_shell_on_the_guest(cluster: &TestCluster) {
    load_busybox(cluster);
    let said = cluster.oc(&format!(
        "debug node/worker-0 --image={IMAGE} -- sh -c 'chroot /host /bin/bash -c \"cat /etc/machine-id\"'"
    ));
    let node = cluster.nodes().get("worker-0").await.unwrap();
    assert_eq!(said.trim_end(), node.status.unwrap().node_info.unwrap().machine_id);
}

async fn a_scale_down_stops_a_real_container_and_removes_its_vm(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-1").await;
    cluster.kubectl(&format!("annotate machine {machine} {}=yes", keys::DELETE_MACHINE[1]));
    cluster.kubectl("scale machineset worker --replicas=1");
    cluster.until_removed(&machine, "worker-1").await;
    assert_eq!((domains(cluster).len(), overlays(cluster)), (1, 1));
    assert_eq!(cluster.oc("logs client"), "got SIGTERM on worker-1\n");
    web_pod_on(cluster, "worker-0").await;
    until_client_sees(cluster, "wget -qO- http://web", "hello from worker-0").await;
    cluster.kubectl("delete deployment web");
}

/// The reboot and the scaling are tested at the same time, since each has to wait for a VM to boot.
async fn a_vm_reboots_by_redfish_while_a_libvirt_set_goes_from_0_to_1_to_0(cluster: &TestCluster) {
    let mut set = machine_set("virt", 0);
    set["spec"]["template"]["spec"]["providerSpec"]["value"] = json!({
        "apiVersion": "libvirtproviderconfig.openshift.io/v1beta1",
        "kind": "LibvirtMachineProviderConfig",
        "uri": "test:///elsewhere",
        "domainMemory": 768,
        "domainVcpu": 1,
        "volume": {"poolName": "installed", "baseVolumeID": "installed-base"},
        "ignition": {"userDataSecret": "worker-user-data-managed"},
    });
    cluster.apply(&set.to_string());
    cluster.kubectl("scale machineset virt --replicas=1");

    let before = boot_id(&cluster.nodes().get("worker-0").await.unwrap());
    reset(cluster, "worker-0", "ForceOff").await;
    until(&cluster.nodes(), "worker-0", "is not Ready", |node| !is_ready(node)).await;
    reset(cluster, "worker-0", "On").await;
    until_booted(cluster, "worker-0", &before).await;

    let machine = cluster.until_running("virt", 1).await.remove(0);
    let name = machine.name_any();
    until(&cluster.nodes(), &name, "is Ready", is_ready).await;
    assert!(cluster.until_event(&name, "UsingClusterResources").await[0].contains("volume.poolName \"installed\""));
    assert_eq!(machine.status.as_ref().unwrap().addresses.len(), 3);
    assert_eq!(instance_state(&machine), "Running");

    let domain = domains(cluster).into_iter().find(|domain| domain.get_name().unwrap().contains(&name)).unwrap();
    domain.destroy().unwrap();
    until(&cluster.machines(), &name, "says Shutoff", |machine| instance_state(machine) == "Shutoff").await;
    domain.undefine().unwrap();
    until(&cluster.machines(), &name, "is Failed", |machine| machine.phase() == Some(Phase::Failed)).await;
    cluster.kubectl("scale machineset virt --replicas=0");
    cluster.until_removed(&name, &name).await;
    assert_eq!((domains(cluster).len(), overlays(cluster)), (1, 1));
}

async fn faults_reach_the_guest(cluster: &TestCluster) {
    cluster.fauxmetal("fault add kubelet-down node/worker-0");
    until(&cluster.nodes(), "worker-0", "is not Ready", |node| !is_ready(node)).await;
    assert_ne!(cluster.run("oc logs client").code, Some(0));
    cluster.fauxmetal("fault clear --all");
    until(&cluster.nodes(), "worker-0", "is Ready", is_ready).await;
    cluster.fauxmetal("check");
}

async fn a_stopped_cluster_comes_back_and_a_removed_one_leaves_nothing(cluster: &TestCluster) {
    let before = boot_id(&cluster.nodes().get("worker-0").await.unwrap());
    let domain = domains(cluster).remove(0);
    cluster.fauxmetal("stop");
    assert!(!domain.is_active().unwrap());
    cluster.restart();
    until_booted(cluster, "worker-0", &before).await;

    cluster.fauxmetal("down");
    assert_eq!((domains(cluster).len(), pools(cluster).len()), (0, 0));
}

/// libvirt's test driver boots nothing, so no Node ever comes.
#[tokio::test]
async fn a_vm_whose_machine_went_while_the_emulator_was_down_is_found_and_reaped() {
    let cluster = TestCluster::up("--workers 0 --spare-hosts 0 --libvirt-uri test:///default").await;
    cluster.fauxmetal("image build");
    let config = json!({"kind": "LibvirtMachineProviderConfig", "domainMemory": 512, "domainVcpu": 1});
    let metadata = json!({"name": "lone", "labels": {keys::CLUSTER: "fauxmetal"}});
    let spec = json!({"providerSpec": {"value": config}});
    let machine =
        json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": spec});
    cluster.apply(&machine.to_string());
    until(&cluster.machines(), "lone", "is Provisioned", |machine| machine.phase() == Some(Phase::Provisioned)).await;

    cluster.run("fauxmetal snapshot save clean").fails(2, "has VMs, and a snapshot cannot hold their memory and disks");
    cluster.kill("emulator").await;
    cluster.kubectl("patch machine lone --type=merge -p '{\"metadata\":{\"finalizers\":null}}'");
    cluster.kubectl("delete machine lone");
    gone(&cluster.machines(), "lone").await;
    let check = cluster.run("fauxmetal check --settle 0s");
    assert!(check.code == Some(1) && check.stdout.contains("and Machine lone is gone"), "{}", check.stdout);
    cluster.restart();
    cluster.fauxmetal("check");
}

#[test]
fn a_missing_prerequisite_is_reported_before_anything_is_created() {
    let sandbox = Sandbox::new();
    let nowhere = format!("qemu+unix:///session?socket={}", sandbox.file("no-socket").display());
    for (flags, message) in [
        ("--libvirt-uri test:///default --workers 5000", "too little memory"),
        (format!("--libvirt-uri {nowhere}").as_str(), "apt install libvirt-daemon"),
        ("--libvirt-uri qemu+tcp://127.0.0.1/system", "names no host"),
    ] {
        sandbox.run(&format!("fauxmetal up --backend libvirt {flags}")).fails(2, message);
        assert!(!sandbox.home().join("clusters/fauxmetal").exists());
    }
    sandbox
        .run(&format!("fauxmetal image load '{}'", sandbox.file("bin/kubectl").display()))
        .fails(2, "not an OCI or docker");
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn boot_id(node: &Node) -> String {
    node.status.clone().unwrap().node_info.unwrap().boot_id
}

async fn until_booted(cluster: &TestCluster, node: &str, before: &str) {
    until(&cluster.nodes(), node, "is in a new boot", |node| boot_id(node) != before).await;
    until(&cluster.nodes(), node, "is Ready", is_ready).await;
}

fn instance_state(machine: &Machine) -> String {
    let status = machine.status.as_ref().and_then(|status| status.extra.get("providerStatus"));
    status.and_then(|status| status["instanceState"].as_str()).unwrap_or_default().to_owned()
}

async fn web_pod_on(cluster: &TestCluster, node: &str) -> String {
    let (pods, filter): (Api<Pod>, _) = (cluster.api(), format!("spec.nodeName={node},status.phase=Running"));
    eventually(&format!("web runs on {node}"), async || {
        let running = pods.list(&ListParams::default().labels("app=web").fields(&filter)).await?;
        Ok(running.items.first().context("it does not")?.name_any())
    })
    .await
}

async fn until_client_sees(cluster: &TestCluster, script: &str, text: &str) {
    eventually(&format!("`{script}` says {text}"), async || {
        let run = cluster.run(&format!("kubectl exec client -- sh -c {}", shlex::try_quote(script)?));
        ensure!(run.stdout.contains(text), "{}{}", run.stdout, run.stderr);
        Ok(())
    })
    .await;
}

fn http() -> reqwest::Client {
    #[expect(deprecated, reason = "it is the one provider that kube and rcgen use")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap()
}

async fn bmc_url(cluster: &TestCluster, host: &str) -> String {
    cluster.hosts().get(host).await.unwrap().spec.bmc.address.replace("redfish-virtualmedia", "https")
}

async fn reset(cluster: &TestCluster, host: &str, type_: &str) {
    let password =
        cluster.oc(&format!("get secret {host}-bmc-secret -o 'go-template={{{{.data.password | base64decode}}}}'"));
    let request = http().post(format!("{}/Actions/ComputerSystem.Reset", bmc_url(cluster, host).await));
    let answer = request.basic_auth("admin", Some(password)).json(&json!({"ResetType": type_})).send().await;
    assert_eq!(answer.unwrap().status(), 204);
}

/// Connects to the libvirt session that a cluster uses by default.
fn libvirt() -> Connect {
    let of_root = "qemu+unix:///session?socket=/run/fauxmetal/libvirt/libvirt-sock";
    Connect::open(Some(if rustix::process::geteuid().is_root() { of_root } else { "qemu:///session" })).unwrap()
}

/// The libvirt domains whose definition mentions this test's `FAUXMETAL_HOME`.
fn domains(sandbox: &Sandbox) -> Vec<Domain> {
    let is_ours = |xml: String| xml.contains(sandbox.home().to_str().unwrap());
    libvirt().list_all_domains(0).unwrap().into_iter().filter(|it| it.get_xml_desc(0).is_ok_and(is_ours)).collect()
}

fn pools(sandbox: &Sandbox) -> Vec<StoragePool> {
    let is_ours = |xml: String| xml.contains(sandbox.home().to_str().unwrap());
    libvirt()
        .list_all_storage_pools(0)
        .unwrap()
        .into_iter()
        .filter(|it| it.get_xml_desc(0).is_ok_and(is_ours))
        .collect()
}

fn overlays(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.home().join("clusters/fauxmetal/vms/pool")).unwrap().count()
}

/// An archive as `docker save` writes it, of an image whose `sh` is a static busybox.
fn write_archive(busybox: &Path, archive: &Path) {
    let layer = tar_of(&[("bin/sh", &fs::read(busybox).unwrap())]);
    fs::write(archive, docker_archive(IMAGE, &layer, &json!({"Env": ["PATH=/bin"]}))).unwrap();
}
