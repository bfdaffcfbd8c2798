//! Tests the lifecycle of BareMetalHosts that a user creates: their states, power, annotations and BMC credentials.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::Path,
};

use fauxmetal::api::{
    BareMetalHost, BareMetalHostStatus, HostErrorType, HostState, HostState::*, OperationalStatus, Phase, keys,
};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use crate::harness::{Recorder, TestCluster, eventually, gone, machine_set, scenarios, until, until_it_prints};

pub const IMAGE: &str = r#"{"online":true,"image":{"url":"http://images.example/rhcos.qcow2","checksum":"abc"}}"#;
pub const NO_IMAGE: &str = r#"{"online":false,"image":null}"#;

scenarios! {
    hosts_behave_as_under_metal3:
    { let cluster = TestCluster::up("--masters 0 --workers 0 --spare-hosts 0").await; }
    a_watcher_sees_every_state_from_creation_to_deletion(&cluster).await;
    power_follows_the_spec_and_the_reboot_annotations(&cluster).await;
    paused_and_detached_hosts_are_left_alone(&cluster).await;
    a_bare_reboot_annotation_is_removed_from_a_host_that_is_off(&cluster).await;
    a_host_that_has_installed_itself_as_a_master_is_taken_by_its_machine(&cluster).await;
    a_detached_host_is_deleted_without_cleaning_in_any_state(&cluster).await;
    annotations_set_the_hardware(&cluster).await;
    bad_bmc_details_show_on_the_host_until_they_are_fixed(&cluster).await;
    no_report_quotes_the_password_in_a_url(&cluster).await;
    a_shared_secret_goes_with_its_last_host(&cluster).await;
    a_secret_that_is_gone_holds_up_no_deletion(&cluster).await;
    hosts_that_arrive_together_get_different_addresses(&cluster).await;
}

async fn a_watcher_sees_every_state_from_creation_to_deletion(cluster: &TestCluster) {
    let recorder = Recorder::start(cluster.hosts()).await;
    add_available(cluster, "life").await;
    for (spec, state) in [(IMAGE, Provisioned), (NO_IMAGE, Available), (IMAGE, Provisioned)] {
        set_spec(cluster, "life", spec);
        in_state(cluster, "life", state).await;
    }
    cluster.kubectl("delete bmh life");
    recorder.until_deleted("life").await;

    let states = recorder.history("life", BareMetalHost::state);
    assert_eq!(states[..5], [New, Registering, Inspecting, Preparing, Available]);
    assert_eq!(states[5..9], [Provisioning, Provisioned, Deprovisioning, Available]);
    assert_eq!(states[9..], [Provisioning, Provisioned, Deprovisioning, PoweringOffBeforeDelete, Deleting]);
    eventually("there are events for the first and the last step", async || {
        let events = cluster.kubectl("get events --field-selector involvedObject.name=life,type=Normal");
        anyhow::ensure!(["Registered", "DeprovisioningComplete"].iter().all(|it| events.contains(it)), events);
        Ok(())
    })
    .await;
}

async fn power_follows_the_spec_and_the_reboot_annotations(cluster: &TestCluster) {
    add_provisioned(cluster, "power").await;
    let recorder = Recorder::start(cluster.hosts()).await;
    cluster.kubectl("annotate bmh power reboot.metal3.io=");
    eventually("the host has been off and is on again", async || {
        let power = recorder.history("power", |host| status(host).powered_on);
        anyhow::ensure!(power == [true, false, true], "{power:?}");
        Ok(())
    })
    .await;
    assert!(!cluster.hosts().get("power").await.unwrap().annotations().contains_key("reboot.metal3.io"));

    cluster.kubectl(r#"annotate bmh power 'reboot.metal3.io/fence={"mode":"hard"}'"#);
    powered(cluster, "power", false).await;
    assert!(cluster.fauxmetal("status").contains("reboot.metal3.io/fence holds it powered off"));
    cluster.kubectl("annotate bmh power reboot.metal3.io/fence-");
    powered(cluster, "power", true).await;

    set_spec(cluster, "power", r#"{"online":false}"#);
    assert_eq!(powered(cluster, "power", false).await.state(), Provisioned);
}

async fn paused_and_detached_hosts_are_left_alone(cluster: &TestCluster) {
    add_provisioned(cluster, "held").await;
    for annotation in ["baremetalhost.metal3.io/paused", "baremetalhost.metal3.io/detached"] {
        cluster.kubectl(&format!("annotate bmh held {annotation}="));
        set_spec(cluster, "held", NO_IMAGE);
        // The emulator sees changes to hosts in order, so once this new host is available, it has seen the edit above
        // too.
        add_available(cluster, annotation.rsplit('/').next().unwrap()).await;
        let held = status(&cluster.hosts().get("held").await.unwrap());
        assert_eq!((held.provisioning.state, held.powered_on), (Provisioned, true));
        assert_eq!(held.operational_status == OperationalStatus::Detached, annotation.ends_with("detached"));

        cluster.kubectl(&format!("annotate bmh held {annotation}-"));
        in_state(cluster, "held", Available).await;
        set_spec(cluster, "held", IMAGE);
        in_state(cluster, "held", Provisioned).await;
    }
}

async fn a_bare_reboot_annotation_is_removed_from_a_host_that_is_off(cluster: &TestCluster) {
    add_available(cluster, "spare").await;
    cluster.kubectl("annotate bmh spare reboot.metal3.io=");
    let is_removed = |host: &BareMetalHost| !host.annotations().contains_key("reboot.metal3.io");
    assert!(!status(&until(&cluster.hosts(), "spare", "has lost it", is_removed).await).powered_on);
}

async fn a_host_that_has_installed_itself_as_a_master_is_taken_by_its_machine(cluster: &TestCluster) {
    add_available(cluster, "new-master").await;
    let install =
        r#"{"online":true,"customDeploy":{"method":"install_coreos"},"userData":{"name":"master-user-data-managed"}}"#;
    set_spec(cluster, "new-master", install);
    let approval = cluster.until_caused_by("host/new-master", "CertificatePending").await;
    cluster.run(approval["release"].as_str().unwrap()).success();
    let node = until(&cluster.nodes(), "new-master", "has joined", |_| true).await;
    assert!(node.labels().contains_key(keys::ROLE_MASTER), "{:?}", node.labels());

    let mut machine = machine_set("master", 1)["spec"]["template"].take();
    (machine["apiVersion"], machine["kind"]) = (json!("machine.openshift.io/v1beta1"), json!("Machine"));
    let names_it = json!({"metal3.io/BareMetalHost": "openshift-machine-api/new-master"});
    machine["metadata"] = json!({"name": "master", "labels": {keys::MACHINE_ROLE: "master"}, "annotations": names_it});
    cluster.apply(&machine.to_string());
    let running = until(&cluster.machines(), "master", "is Running", |it| it.phase() == Some(Phase::Running)).await;
    assert_eq!(running.node_ref().unwrap().uid, node.uid().unwrap());
    assert_eq!(cluster.hosts().get("spare").await.unwrap().state(), Available);
}

async fn a_detached_host_is_deleted_without_cleaning_in_any_state(cluster: &TestCluster) {
    add_provisioned(cluster, "loose").await;
    cluster.fauxmetal("fault add deprovision-hang host/loose");
    set_spec(cluster, "loose", NO_IMAGE);
    in_state(cluster, "loose", Deprovisioning).await;
    cluster.kubectl("annotate bmh loose baremetalhost.metal3.io/detached=");
    cluster.kubectl("delete bmh loose --wait=false");
    gone(&cluster.hosts(), "loose").await;
    cluster.fauxmetal("fault clear --all");
}

async fn annotations_set_the_hardware(cluster: &TestCluster) {
    let annotations = r#"{inspect.metal3.io: disabled, inspect.metal3.io/hardwaredetails: '{"cpu":{"count":4}}'}"#;
    cluster.apply(
        &(secret("sized") + &host("sized", "sized").replace("annotations: {}", &format!("annotations: {annotations}"))),
    );
    let sized = in_state(cluster, "sized", Available).await;
    assert_eq!(status(&sized).hardware.unwrap().cpu.count, 4);
    assert!(!sized.annotations().contains_key("inspect.metal3.io/hardwaredetails"));

    cluster.kubectl("annotate --overwrite bmh sized inspect.metal3.io= fauxmetal.test/cpus=64");
    let has_grown = |host: &BareMetalHost| status(host).hardware.is_some_and(|hardware| hardware.cpu.count == 64);
    until(&cluster.hosts(), "sized", "is inspected again", has_grown).await;
}

async fn bad_bmc_details_show_on_the_host_until_they_are_fixed(cluster: &TestCluster) {
    let complains = async |text: &str| {
        let host = until(&cluster.hosts(), "bad", text, |host| status(host).error_message.contains(text)).await;
        assert_eq!((host.state(), status(&host).error_type), (Registering, Some(HostErrorType::Registration)));
    };
    // The webhook would refuse this BMC address, so the host is applied while the emulator is down.
    cluster.kill("emulator").await;
    cluster.apply(&host("bad", "bad").replace("ipmi://", "idrac://root:hunter2@"));
    cluster.restart();
    complains("Unknown BMC type 'idrac' for address idrac://xxxxx@192.0.2.1").await;
    set_spec(cluster, "bad", r#"{"bmc":{"address":"192.0.2.1"}}"#);
    complains("openshift-machine-api/bad does not exist").await;
    cluster.apply(&secret("bad"));
    let mended = status(&in_state(cluster, "bad", Available).await);
    assert_eq!((mended.error_type, mended.error_count), (None, 0));
}

async fn no_report_quotes_the_password_in_a_url(cluster: &TestCluster) {
    set_spec(cluster, "bad", &IMAGE.replace("http://", "http://me:hunter2@"));
    in_state(cluster, "bad", Provisioned).await;
    let events = "kubectl get events --field-selector involvedObject.name=bad";
    until_it_prints(cluster, events, "completed for http://xxxxx@images.example/rhcos.qcow2").await;
    let journal = Path::new(cluster.fauxmetal("kubeconfig").trim_end()).with_file_name("journal.jsonl");
    let journal = until_it_prints(cluster, &format!("cat '{}'", journal.display()), "idrac://xxxxx@192.0.2.1").await;
    let others =
        [events, "fauxmetal timeline", "fauxmetal logs emulator"].map(|command| cluster.run(command).success());
    for report in others.iter().chain([&journal]) {
        assert!(!report.contains("hunter2"), "{report}");
    }
}

async fn a_shared_secret_goes_with_its_last_host(cluster: &TestCluster) {
    let secrets = cluster.api::<Secret>();
    cluster.apply(&[secret("shared"), host("one", "shared"), host("two", "shared")].concat());
    until(&secrets, "shared", "has two owners", |secret| secret.owner_references().len() == 2).await;
    cluster.kubectl("delete bmh one");
    let kept = until(&secrets, "shared", "has one owner", |secret| secret.owner_references().len() == 1).await;
    assert_eq!(kept.finalizers(), ["baremetalhost.metal3.io/secret"]);
    assert_eq!(kept.labels()["environment.metal3.io"], "baremetal");
    cluster.kubectl("delete bmh two");
    gone(&secrets, "shared").await;
}

async fn a_secret_that_is_gone_holds_up_no_deletion(cluster: &TestCluster) {
    add_provisioned(cluster, "orphan").await;
    cluster.kubectl("delete secret orphan --wait=false");
    cluster.kubectl(r#"patch secret orphan --type merge -p '{"metadata":{"finalizers":null}}'"#);
    until(&cluster.hosts(), "orphan", "misses its Secret", |host| status(host).error_type.is_some()).await;
    cluster.kubectl("delete bmh orphan --wait=false");
    gone(&cluster.hosts(), "orphan").await;
}

async fn hosts_that_arrive_together_get_different_addresses(cluster: &TestCluster) {
    cluster.fauxmetal("host add --count 40");
    let hosts = cluster.hosts().list(&Default::default()).await.unwrap();
    let addresses = hosts.iter().map(|host| status(host).hardware.unwrap().nics[0].ip.clone()).collect_vec();
    assert!(addresses.len() > 40 && addresses.iter().all_unique(), "{addresses:?}");
}

pub fn secret(name: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{username: a, password: b}}}}\n"
    )
}

/// Derives a MAC address from a host's name, since two hosts with the same one cannot both register.
pub fn mac_of(name: &str) -> String {
    let bytes = BuildHasherDefault::<DefaultHasher>::default().hash_one(name).to_be_bytes();
    format!("06:{:02x}", bytes[..5].iter().format(":"))
}

pub fn host(name: &str, secret: &str) -> String {
    let mac = mac_of(name);
    format!(
        "---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {{name: {name}, annotations: {{}}}}
spec:
  online: false
  bootMACAddress: '{mac}'
  bmc: {{address: 'ipmi://192.0.2.1', credentialsName: {secret}}}
"
    )
}

pub async fn add_available(cluster: &TestCluster, name: &str) {
    cluster.apply(&(secret(name) + &host(name, name)));
    in_state(cluster, name, Available).await;
}

pub async fn add_provisioned(cluster: &TestCluster, name: &str) {
    add_available(cluster, name).await;
    set_spec(cluster, name, IMAGE);
    in_state(cluster, name, Provisioned).await;
}

pub fn set_spec(cluster: &TestCluster, name: &str, spec: &str) {
    cluster.kubectl(&format!(r#"patch bmh {name} --type merge -p '{{"spec":{spec}}}'"#));
}

pub fn status(host: &BareMetalHost) -> BareMetalHostStatus {
    host.status.clone().unwrap_or_default()
}

pub async fn in_state(cluster: &TestCluster, name: &str, state: HostState) -> BareMetalHost {
    until(&cluster.hosts(), name, &format!("is {state}"), |host| host.state() == state).await
}

pub async fn powered(cluster: &TestCluster, name: &str, on: bool) -> BareMetalHost {
    until(&cluster.hosts(), name, &format!("has poweredOn {on}"), |host| status(host).powered_on == on).await
}
