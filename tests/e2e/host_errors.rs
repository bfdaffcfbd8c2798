//! Tests hosts that are set up the way OpenShift's installers do it, and hosts with a mistake in their spec.

use fauxmetal::api::{BareMetalHost, HardwareData, HostErrorType, HostState::*, Machine, NAMESPACE, Phase, keys};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    harness::{TestCluster, gone, machine_set, scenarios, until, until_it_prints},
    host::{add_available, host, in_state, mac_of, secret, set_spec, status},
};

const MACHINE_API: &str = "machine.openshift.io/v1beta1";

scenarios! {
    hosts_go_wrong_as_under_metal3:
    { let cluster = TestCluster::up("--masters 0 --workers 0 --spare-hosts 1").await; }
    a_host_without_a_bmc_runs_its_machine_until_that_is_deleted(&cluster).await;
    a_missing_user_data_secret_holds_a_machine_until_it_exists(&cluster).await;
    hints_that_match_no_disk_fail_until_they_are_corrected(&cluster).await;
    an_inspected_host_has_hardware_data_until_it_is_deleted(&cluster).await;
    a_mac_address_serves_one_host_at_a_time(&cluster).await;
    raid_that_cannot_be_built_keeps_a_host_preparing(&cluster).await;
    nothing_is_left_behind(&cluster);
}

/// OpenShift's installers link a host and its Machine twice: by the host's `consumerRef`, and by an annotation on the
/// Machine. Either link alone must be enough.
async fn a_host_without_a_bmc_runs_its_machine_until_that_is_deleted(cluster: &TestCluster) {
    for (name, has_consumer_ref) in [("by-ref", true), ("by-annotation", false)] {
        let mut spec = json!({"online": true, "externallyProvisioned": true, "bootMACAddress": mac_of(name)});
        let mut machine = machine_set(name, 1)["spec"]["template"].take();
        (machine["apiVersion"], machine["kind"]) = (json!(MACHINE_API), json!("Machine"));
        machine["metadata"]["name"] = json!(name);
        if has_consumer_ref {
            spec["consumerRef"] =
                json!({"apiVersion": MACHINE_API, "kind": "Machine", "namespace": NAMESPACE, "name": name});
        } else {
            machine["metadata"]["annotations"] = json!({keys::HOST: format!("{NAMESPACE}/{name}")});
        }
        let metadata = json!({"name": name});
        let host =
            json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": metadata, "spec": spec});
        cluster.apply(&host.to_string());
        in_state(cluster, name, Unmanaged).await;
        cluster.apply(&machine.to_string());

        let running = until(&cluster.machines(), name, "is Running", |it| it.phase() == Some(Phase::Running)).await;
        assert_eq!(running.node_ref().unwrap().name, name);
        let unmanaged = status(&cluster.hosts().get(name).await.unwrap());
        assert_eq!((unmanaged.provisioning.state, unmanaged.error_type), (Unmanaged, None));

        cluster.kubectl(&format!("delete machine {name} --wait=false"));
        cluster.until_removed(name, name).await;
        let released = cluster.hosts().get(name).await.unwrap();
        assert_eq!((released.state(), released.spec.consumer_ref), (Unmanaged, None));
    }
}

async fn a_missing_user_data_secret_holds_a_machine_until_it_exists(cluster: &TestCluster) {
    let mut set = machine_set("late", 1);
    set["spec"]["template"]["spec"]["providerSpec"]["value"]["userData"] = json!({"name": "late"});
    cluster.apply(&set.to_string());
    let first = held_machine(cluster, r#"secrets "late" not found"#).await;
    assert_eq!(status(&in_state(cluster, "worker-0", Provisioning).await).error_type, None);

    cluster.kubectl(&format!("delete machine {}", first.name_any()));
    cluster.kubectl("create secret generic late --from-literal other=a");
    held_machine(cluster, "Secret late does not contain key userData").await;
    cluster.kubectl(r#"patch secret late -p '{"stringData":{"userData":"{}"}}'"#);
    cluster.until_running("late", 1).await;
    cluster.scale("late", 0).await;
}

async fn hints_that_match_no_disk_fail_until_they_are_corrected(cluster: &TestCluster) {
    const COMPLAINT: &str = "No suitable device was found for deployment using these hints {'name': 's== /dev/sdb'}";
    set_spec(cluster, "worker-0", r#"{"rootDeviceHints":{"deviceName":"/dev/sdb"}}"#);
    cluster.kubectl("scale machineset late --replicas=1");
    fails_with(cluster, "worker-0", HostErrorType::Provisioning, COMPLAINT).await;
    let first = held_machine(cluster, COMPLAINT).await;

    cluster.kubectl(&format!("delete machine {}", first.name_any()));
    set_spec(cluster, "worker-0", r#"{"rootDeviceHints":{"deviceName":"/dev/sda"}}"#);
    cluster.until_running("late", 1).await;
}

async fn an_inspected_host_has_hardware_data_until_it_is_deleted(cluster: &TestCluster) {
    let all = cluster.api::<HardwareData>();
    add_available(cluster, "measured").await;
    let data = until(&all, "measured", "exists", |_| true).await;
    assert_eq!(data.spec.hardware, status(&cluster.hosts().get("measured").await.unwrap()).hardware);
    assert_eq!(cluster.kubectl("get hd -o jsonpath={.items[*].metadata.name}"), "measured worker-0");

    cluster.kubectl("annotate bmh measured fauxmetal.test/cpus=64 inspect.metal3.io=");
    let has_grown = |data: &HardwareData| data.spec.hardware.as_ref().is_some_and(|it| it.cpu.count == 64);
    until(&all, "measured", "has the new size", has_grown).await;
    cluster.kubectl("delete bmh measured");
    gone(&all, "measured").await;
}

async fn a_mac_address_serves_one_host_at_a_time(cluster: &TestCluster) {
    let mac = mac_of("twin-a");
    let twin = host("twin-b", "twin-b").replace(&mac_of("twin-b"), &mac);
    cluster.apply(&[secret("twin-a"), secret("twin-b"), host("twin-a", "twin-a"), twin].concat());
    let conflict = format!("MAC address {mac} conflicts with existing node {NAMESPACE}~twin-a");
    fails_with(cluster, "twin-b", HostErrorType::Registration, &conflict).await;
    cluster.until_caused_by("host/twin-b", "HostError").await;
    cluster.kubectl("delete bmh twin-a");
    in_state(cluster, "twin-b", Available).await;
}

async fn raid_that_cannot_be_built_keeps_a_host_preparing(cluster: &TestCluster) {
    let raid = |level: &str| -> Value { json!({"raid": {"softwareRAIDVolumes": [{"level": level}]}}) };
    set_spec(cluster, "twin-b", &raid("0").to_string());
    assert_eq!(fails_with(cluster, "twin-b", HostErrorType::Preparation, "must be RAID1").await.state(), Preparing);
    cluster.until_caused_by("host/twin-b", "HostError").await;
    set_spec(cluster, "twin-b", &raid("1").to_string());
    assert_eq!(status(&in_state(cluster, "twin-b", Available).await).error_type, None);
}

fn nothing_is_left_behind(cluster: &TestCluster) {
    cluster.fauxmetal("check");
    assert_eq!(cluster.kubectl("get nodes -o name").trim_end(), "node/worker-0");
}

/// Waits until `why` gives this cause for the Machine on `worker-0`, and returns that Machine.
async fn held_machine(cluster: &TestCluster, cause: &str) -> Machine {
    let claimed = until(&cluster.hosts(), "worker-0", "is claimed", |host| host.spec.consumer_ref.is_some()).await;
    let name = claimed.spec.consumer_ref.unwrap().name.unwrap();
    until_it_prints(cluster, &format!("fauxmetal why {name}"), cause).await;
    let machine = cluster.machines().get(&name).await.unwrap();
    assert_eq!(machine.phase(), Some(Phase::Provisioning));
    machine
}

async fn fails_with(cluster: &TestCluster, name: &str, kind: HostErrorType, message: &str) -> BareMetalHost {
    let shows_it = |host: &BareMetalHost| {
        let status = status(host);
        status.error_type == Some(kind) && status.error_message.contains(message)
    };
    until(&cluster.hosts(), name, &format!("has the {kind} {message:?}"), shows_it).await
}
