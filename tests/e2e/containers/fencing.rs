//! Tests fencing against pods that keep real data on volumes, and tests the BMCs with the real IPMI clients `ipmitool`
//! and `fence_ipmilan`.

use serde_json::json;

use super::{IDLE, SHELL, can_run_containers, inside, start, until_it_prints, until_ready};
use crate::harness::{Run, TestCluster, has_tools, scenarios};

scenarios! {
    volumes_and_ipmi:
    {
        if !can_run_containers() || !has_tools("IPMI", &["ipmitool", "fence_ipmilan"], &[]) {
            return;
        }
        let flags = format!("--masters 0 --workers 3 --storage --bmc ipmi --delay power-poll=1h {SHELL} --image example.com/db=/bin/sh");
        let cluster = TestCluster::up(&flags).await;
        let bmc = Bmc::of(&cluster, "worker-0");
    }
    ipmitool_reads_and_reboots_with_either_suite(&cluster, &bmc).await;
    a_wrong_login_is_refused(&cluster, &bmc);
    the_boot_device_is_the_one_that_redfish_has(&cluster, &bmc).await;
    fence_ipmilan_reboots_unless_the_bmc_ignores_it(&cluster, &bmc).await;
    a_pod_reaches_a_bmc_that_is_added_later(&cluster).await;
    a_volume_follows_its_pod_once_the_dead_node_is_out_of_service(&cluster);
    fencing_that_lies_is_found(&cluster);
}

#[derive(Clone)]
struct Bmc {
    port: String,
    password: String,
}

impl Bmc {
    fn of(cluster: &TestCluster, host: &str) -> Self {
        let address = cluster.kubectl(&format!("get bmh {host} -o jsonpath={{.spec.bmc.address}}"));
        let password = cluster
            .kubectl(&format!("get secret {host}-bmc-secret -o 'go-template={{{{.data.password | base64decode}}}}'"));
        Self { port: address.strip_prefix("ipmi://127.0.0.1:").unwrap().to_owned(), password }
    }

    fn ipmitool(&self, command: &str) -> String {
        format!("ipmitool -I lanplus -H 127.0.0.1 -p {} -U admin -P {} {command}", self.port, self.password)
    }

    fn fence(&self, cluster: &TestCluster, action: &str) -> Run {
        let login = format!("--ip 127.0.0.1 --ipport {} --username admin --password {}", self.port, self.password);
        cluster.run(&format!("fence_ipmilan --lanplus {login} --power-wait 0 --action {action}"))
    }
}

async fn assert_it_reboots(cluster: &TestCluster, reboot: impl FnOnce()) {
    let boot = cluster.kubectl("get node worker-0 -o jsonpath={..bootID}");
    reboot();
    let is_up_again = |node: &_| json!(node)["status"]["nodeInfo"]["bootID"] != boot.as_str();
    crate::harness::until(&cluster.nodes(), "worker-0", "has booted", is_up_again).await;
}

async fn ipmitool_reads_and_reboots_with_either_suite(cluster: &TestCluster, bmc: &Bmc) {
    for suite in ["", "-C 3", "-C 17"] {
        let status = cluster.run(&bmc.ipmitool(&format!("{suite} chassis power status")));
        assert_eq!((status.stdout.as_str(), status.stderr.as_str()), ("Chassis Power is on\n", ""));
        assert_it_reboots(cluster, || {
            _ = cluster.run(&bmc.ipmitool(&format!("{suite} chassis power cycle"))).success()
        })
        .await;
    }
}

fn a_wrong_login_is_refused(cluster: &TestCluster, bmc: &Bmc) {
    let refused = "Unable to establish IPMI v2 / RMCP+ session";
    cluster.run(&Bmc { password: "wrong".into(), ..bmc.clone() }.ipmitool("chassis power off")).fails(1, refused);
    cluster.run(&bmc.ipmitool("-U other chassis power off")).fails(1, refused);
    cluster.run(&bmc.ipmitool("-C 0 chassis power off")).fails(1, refused);
    cluster.run(&bmc.ipmitool("-L USER chassis power off")).fails(1, "Insufficient privilege level");
    let set_privilege_to_user = "raw 0x06 0x3b 0x02";
    assert_eq!(cluster.run(&bmc.ipmitool(set_privilege_to_user)).success().trim(), "02");
    assert_eq!(bmc.fence(cluster, "status").success(), "Status: ON\n");
}

async fn the_boot_device_is_the_one_that_redfish_has(cluster: &TestCluster, bmc: &Bmc) {
    cluster.run(&bmc.ipmitool("chassis bootdev pxe")).success();
    assert!(cluster.run(&bmc.ipmitool("chassis bootparam get 5")).success().contains("Force PXE"));
    let system = format!("{}/Systems/worker-0", cluster.status()["urls"]["redfish"].as_str().unwrap());
    let document = cluster.run(&format!("curl --noproxy '*' -sk -u admin:{} {system}", bmc.password)).success();
    assert!(document.contains(r#""BootSourceOverrideTarget":"Pxe""#), "{document}");
    cluster.run(&bmc.ipmitool("chassis power reset")).success();
    until_it_prints(cluster, &bmc.ipmitool("chassis bootparam get 5"), "No override").await;
}

async fn fence_ipmilan_reboots_unless_the_bmc_ignores_it(cluster: &TestCluster, bmc: &Bmc) {
    assert_it_reboots(cluster, || assert_eq!(bmc.fence(cluster, "reboot").success(), "Success: Rebooted\n")).await;
    cluster.fauxmetal("fault add power-off-ignored host/worker-0");
    bmc.fence(cluster, "off --power-timeout 2").fails(1, "Timed out waiting to power OFF");
    cluster.fauxmetal("fault add bmc-unreachable host/worker-0");
    cluster.run(&bmc.ipmitool("-C 3 -N 1 -R 1 chassis power status")).fails(1, "Unable to establish");
    cluster.fauxmetal("fault clear --all");
}

async fn a_pod_reaches_a_bmc_that_is_added_later(cluster: &TestCluster) {
    start(cluster, "agent", IDLE, json!({}), json!({})).await;
    until_ready(cluster, "agent").await;
    let bmc = Bmc::of(cluster, cluster.fauxmetal("host add").trim());
    for restart in ["reset", "cycle"] {
        cluster.run(&bmc.ipmitool(&format!("chassis power {restart}"))).fails(1, "not supported in present state");
    }
    assert_eq!(inside(cluster, "agent", &bmc.ipmitool("chassis power status")), "Chassis Power is off\n");
    cluster.kubectl("delete pod agent");
}

fn a_volume_follows_its_pod_once_the_dead_node_is_out_of_service(cluster: &TestCluster) {
    cluster.example("volume-failover.sh");
    cluster.fauxmetal("check");
}

fn fencing_that_lies_is_found(cluster: &TestCluster) {
    assert!(cluster.example("double-writer.sh").contains("was on and still ran pod db-0"));
}
