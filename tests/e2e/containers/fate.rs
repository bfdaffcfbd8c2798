//! No process or namespace of a container is left once its host is off or the emulator has ended.

use std::fs;

use anyhow::{Context, ensure};
use rustix::process::Signal;
use serde_json::json;

use super::{IDLE, SHELL, can_run_containers, container_processes, start, until_container, until_ready};
use crate::harness::{Running, Sandbox, TestCluster, eventually, scenarios};

const SMALL: &str = "--masters 0 --workers 1 --spare-hosts 0";

scenarios! {
    one_pod:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = TestCluster::up(&format!("{SMALL} {SHELL}")).await;
        start(&cluster, "app", &format!("setsid sleep infinity & {IDLE}"), json!({}), json!({})).await;
    }
    a_power_loss_kills_it_and_a_boot_restarts_it(&cluster).await;
    sigkill_of_the_emulator_leaves_nothing_and_up_restarts_it(&cluster).await;
    stop_leaves_nothing_and_up_restarts_it(&cluster).await;
    down_leaves_nothing(&cluster).await;
}

/// Gives the network namespaces of the pod, once all three of its processes run.
async fn until_it_runs(sandbox: &Sandbox) -> Vec<String> {
    eventually("the container runs", async || {
        Some(container_processes(sandbox)).filter(|it| it.len() == 3).ok_or(anyhow::anyhow!("it does not"))
    })
    .await
}

/// A Linux namespace exists for as long as a process is in it or has a descriptor for it, so both are checked.
async fn until_nothing_is_left(sandbox: &Sandbox, namespaces: &[String]) {
    eventually("the container's processes and namespaces are gone", async || {
        ensure!(container_processes(sandbox).is_empty(), "a process is left");
        let all: Vec<_> = fs::read_dir("/proc")?.flatten().map(|process| process.path()).collect();
        let mut entered = all.iter().flat_map(|process| process.join("ns/net").read_link());
        ensure!(!entered.any(|it| namespaces.contains(&it.display().to_string())), "a wrapper is left");
        let ours = all.iter().filter(|process| {
            fs::read_to_string(process.join("environ")).is_ok_and(|it| it.contains(&*sandbox.home().to_string_lossy()))
        });
        let mut open = ours
            .flat_map(|process| fs::read_dir(process.join("fd")))
            .flatten()
            .flatten()
            .flat_map(|it| it.path().read_link());
        ensure!(!open.any(|file| namespaces.contains(&file.display().to_string())), "a namespace is held open");
        Ok(())
    })
    .await;
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&*sandbox.home().to_string_lossy()));
}

async fn until_restarted(cluster: &TestCluster, count: u32) {
    until_container(cluster, "app", "/restartCount", count).await;
    until_ready(cluster, "app").await;
}

async fn a_power_loss_kills_it_and_a_boot_restarts_it(cluster: &TestCluster) {
    until_it_runs(cluster).await;
    cluster.fauxmetal("fault add power-loss host/worker-0");
    until_nothing_is_left(cluster, &[]).await;
    cluster.fauxmetal("fault clear --all");
    until_restarted(cluster, 1).await;
}

async fn sigkill_of_the_emulator_leaves_nothing_and_up_restarts_it(cluster: &TestCluster) {
    let namespaces = until_it_runs(cluster).await;
    cluster.kill("emulator").await;
    until_nothing_is_left(cluster, &namespaces).await;
    cluster.restart();
    until_restarted(cluster, 2).await;
}

async fn stop_leaves_nothing_and_up_restarts_it(cluster: &TestCluster) {
    let namespaces = until_it_runs(cluster).await;
    cluster.fauxmetal("stop");
    until_nothing_is_left(cluster, &namespaces).await;
    cluster.restart();
    until_restarted(cluster, 3).await;
}

async fn down_leaves_nothing(cluster: &TestCluster) {
    let namespaces = until_it_runs(cluster).await;
    cluster.fauxmetal("down");
    until_nothing_is_left(cluster, &namespaces).await;
    crate::lifecycle::until_nothing_is_left(cluster).await;
}

#[tokio::test]
async fn sigkill_of_exec_leaves_nothing() {
    if !can_run_containers() {
        return;
    }
    let sandbox = Sandbox::new();
    let pod = format!(
        "--image example.com/shell --env TEST_HOME={} -- -c \"sleep infinity & {IDLE}\"",
        sandbox.home().display()
    );
    let mut exec = sandbox.command(&format!("fauxmetal exec --pace instant {SMALL} {SHELL} -- sh -c"));
    fs::create_dir_all(sandbox.home()).unwrap();
    let exec = Running::start(exec.current_dir(sandbox.home()).arg(format!("kubectl run app {pod}; sleep 600")));
    eventually("the pod is created", async || exec.stdout().find("created").with_context(|| exec.stderr())).await;
    let namespaces = until_it_runs(&sandbox).await;
    exec.signal(Signal::KILL);
    until_nothing_is_left(&sandbox, &namespaces).await;
    crate::lifecycle::until_nothing_is_left(&sandbox).await;
}
