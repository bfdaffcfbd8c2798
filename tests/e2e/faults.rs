//! Tests how injected Faults affect hosts, and tests the `fauxmetal fault` command.

use fauxmetal::api::{Fault, HostErrorType, HostState::*};
use serde_json::{Value, json};

use crate::{
    harness::{TestCluster, eventually, gone, scenarios, until},
    host::{IMAGE, NO_IMAGE, add_available, add_provisioned, host, in_state, powered, secret, set_spec, status},
};

scenarios! {
    faults_hold_for_as_long_as_they_last:
    { let cluster = TestCluster::up("--masters 0 --workers 1 --spare-hosts 0").await; }
    faults_on_a_machine_and_its_set_hold_while_it_is_deleted(&cluster).await;
    { add_provisioned(&cluster, "h").await; }
    a_power_loss_is_listed_and_survives_a_restart(&cluster).await;
    a_fault_ends_after_its_duration(&cluster).await;
    a_boot_ends_a_kubelet_fault_unless_it_is_persistent(&cluster).await;
    a_bmc_that_fails_leaves_the_host_running(&cluster).await;
    deprovisioning_fails_or_hangs_until_the_fault_is_cleared(&cluster).await;
    provisioning_fails_until_the_fault_is_cleared(&cluster).await;
    a_fault_may_be_applied_before_its_host(&cluster).await;
    bad_input_is_refused(&cluster);
}

async fn faults_on_a_machine_and_its_set_hold_while_it_is_deleted(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    let targets = [format!("machine/{machine}"), "machineset/worker".to_owned()];
    let faults = targets.map(|target| add(cluster, &format!("deprovision-hang {target}")));
    cluster.kubectl("scale machineset worker --replicas=0");
    for fault in faults {
        is_held_running(cluster, "worker-0", &fault).await;
        cluster.fauxmetal(&format!("fault clear {fault}"));
    }
    gone(&cluster.machines(), &machine).await;
}

async fn a_power_loss_is_listed_and_survives_a_restart(cluster: &TestCluster) {
    let name = add(cluster, "Power-Loss BMH/h");
    assert!(!status(&cluster.hosts().get("h").await.unwrap()).powered_on);
    let listed: Value = cluster.run("fauxmetal fault list -o json").json();
    assert_eq!([&listed[0]["name"], &listed[0]["target"]], [&json!(name), &json!("host/h")]);
    assert_eq!(cluster.status()["faults"], listed);
    assert!(cluster.fauxmetal("status").contains("power-loss on host/h, ends when cleared"));

    cluster.kill("emulator").await;
    cluster.run("fauxmetal fault clear --all").fails(2, "emulator");
    let failures = status(&cluster.hosts().get("h").await.unwrap()).error_count;
    cluster.restart();
    fails(cluster, "h", HostErrorType::PowerManagement, failures + 1).await;

    cluster.fauxmetal(&format!("fault clear {name} --kubeconfig {}", cluster.file("kubeconfig").display()));
    assert_eq!(cluster.run("fauxmetal fault list -o json").json::<Value>(), json!([]));
    assert_eq!(status(&powered(cluster, "h", true).await).error_type, None);
}

async fn a_fault_ends_after_its_duration(cluster: &TestCluster) {
    let name = add(cluster, "power-loss node/h --for 300ms");
    gone(&cluster.all::<Fault>(), &name).await;
    powered(cluster, "h", true).await;
}

async fn a_boot_ends_a_kubelet_fault_unless_it_is_persistent(cluster: &TestCluster) {
    let [passing, lasting] = ["", "--persistent"].map(|flag| add(cluster, &format!("kubelet-down host/h {flag}")));
    cluster.kubectl("annotate bmh h reboot.metal3.io=");
    gone(&cluster.all::<Fault>(), &passing).await;
    assert_eq!(cluster.fauxmetal("fault clear --all").trim_end(), lasting);
}

async fn a_bmc_that_fails_leaves_the_host_running(cluster: &TestCluster) {
    for fault in ["power-off-ignored", "bmc-unreachable"] {
        let name = add(cluster, &format!("{fault} host/h"));
        set_spec(cluster, "h", r#"{"online":false}"#);
        if fault == "bmc-unreachable" {
            fails(cluster, "h", HostErrorType::PowerManagement, 2).await;
        }
        is_held_running(cluster, "h", &name).await;
        cluster.fauxmetal("fault clear --all");
        powered(cluster, "h", false).await;
        set_spec(cluster, "h", IMAGE);
        powered(cluster, "h", true).await;
    }
}

async fn deprovisioning_fails_or_hangs_until_the_fault_is_cleared(cluster: &TestCluster) {
    for fault in ["deprovision-hang", "deprovision-error"] {
        let name = add(cluster, &format!("{fault} host/h"));
        set_spec(cluster, "h", NO_IMAGE);
        in_state(cluster, "h", Deprovisioning).await;
        if fault == "deprovision-error" {
            fails(cluster, "h", HostErrorType::Provisioning, 2).await;
        }
        is_held_running(cluster, "h", &name).await;
        cluster.fauxmetal("fault clear --all");
        assert_eq!(status(&in_state(cluster, "h", Available).await).error_count, 0);
        set_spec(cluster, "h", IMAGE);
        in_state(cluster, "h", Provisioned).await;
    }
}

async fn provisioning_fails_until_the_fault_is_cleared(cluster: &TestCluster) {
    add_available(cluster, "spare").await;
    add(cluster, "provision-error hosts/spare");
    set_spec(cluster, "spare", IMAGE);
    fails(cluster, "spare", HostErrorType::Provisioning, 3).await;
    cluster.fauxmetal("fault clear --all");
    assert_eq!(status(&in_state(cluster, "spare", Provisioned).await).provisioning_fail_count, 0);
}

async fn a_fault_may_be_applied_before_its_host(cluster: &TestCluster) {
    for (name, kind) in [("bmc-unreachable", "BareMetalHost"), ("inspection-error", "host")] {
        cluster.apply(&fault(name, kind, "1h"));
        until(&cluster.all(), name, "is in force", Fault::is_in_force).await;
    }
    cluster.apply(&(secret("late") + &host("late", "late")));
    fails(cluster, "late", HostErrorType::Registration, 2).await;
    cluster.kubectl("delete fault bmc-unreachable");
    fails(cluster, "late", HostErrorType::Inspection, 2).await;
    cluster.kubectl("delete fault inspection-error");
    in_state(cluster, "late", Available).await;
}

fn bad_input_is_refused(cluster: &TestCluster) {
    for (arguments, complaint) in [
        ("add meteor host/h", "power-loss"),
        ("add power-loss h", "write host/NAME"),
        ("add power-loss machine/nobody", "machine/nobody was not found"),
        ("add power-loss host/h --for soon", "not a duration"),
        ("clear nothing", "fault nothing was not found"),
        ("clear", "<NAME>"),
    ] {
        cluster.run(&format!("fauxmetal fault {arguments}")).fails(2, complaint);
    }
    cluster.try_apply(&fault("meteor", "host", "1h")).fails(1, "spec.type");
    cluster.try_apply(&fault("power-loss", "Service", "1h")).fails(1, "spec.target.kind");
    cluster.try_apply(&fault("power-loss", "host", "soon")).fails(1, "spec.duration");
    assert_eq!(cluster.kubectl("get faults -o name"), "");
}

fn add(cluster: &TestCluster, arguments: &str) -> String {
    cluster.fauxmetal(&format!("fault add {arguments}")).trim_end().to_owned()
}

fn fault(type_: &str, kind: &str, duration: &str) -> String {
    let spec = json!({"type": type_, "target": {"kind": kind, "name": "late"}, "duration": duration});
    json!({"apiVersion": "fauxmetal.test/v1alpha1", "kind": "Fault", "metadata": {"name": type_}, "spec": spec})
        .to_string()
}

async fn fails(cluster: &TestCluster, name: &str, kind: HostErrorType, times: u32) {
    until(&cluster.hosts(), name, &format!("has had {times} of {kind}"), |host| {
        status(host).error_type == Some(kind) && status(host).error_count >= times
    })
    .await;
}

async fn is_held_running(cluster: &TestCluster, host: &str, fault: &str) {
    eventually("status names the fault that holds the host", async || {
        let waiting = cluster.status()["waiting"].to_string();
        anyhow::ensure!(waiting.contains(&format!("Fault {fault}")), waiting);
        Ok(())
    })
    .await;
    assert!(status(&cluster.hosts().get(host).await.unwrap()).powered_on);
}
