//! An operator that panics at start: every way of installing it gives up and says why, and the artifacts lead to the
//! panic.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use anyhow::Context;
use rustix::process::Signal;

use super::{can_run_containers, source_file};
use crate::{
    harness::{Run, Running, Sandbox, eventually, scenarios, zip_folder},
    lifecycle::until_nothing_is_left,
    manual::{assert_prints_what_it_shows, blocks},
};

const SMALL: &str = "--masters 0 --workers 1 --spare-hosts 0";
const PANIC: &str = "panic: no region is configured";
const GIVES_UP: &str = "Deployment hold-operator-system/hold-operator-controller-manager does not start";

scenarios! {
    an_operator_that_panics_at_start:
    {
        if !can_run_containers() {
            return;
        }
        let sandbox = Sandbox::new();
    }
    ends_exec_with_its_panic_on_the_screen_and_in_the_artifacts(&sandbox);
    the_guide_for_ci_finds_the_panic_in_the_zip(&sandbox);
    is_not_taken_for_ready_if_it_has_no_probe(&sandbox);
    does_not_fail_the_install_that_cures_it(&sandbox);
    a_signal_during_the_set_up_leaves_the_logs(&sandbox).await;
}

fn program(sandbox: &Sandbox, name: &str, script: &str) -> PathBuf {
    let path = sandbox.file(name);
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Writes a program that exits like a Go program that panics, with a stack trace that is longer than a screen.
fn panicking(sandbox: &Sandbox) -> PathBuf {
    let stack = r"for i in $(seq 40); do printf 'main.setUp()\n\t/src/main.go:12 +0x1d\n'; done";
    program(sandbox, "manager", &format!("echo starting manager; echo '{PANIC}'; {stack}; exit 2"))
}

fn exec(sandbox: &Sandbox, manager: PathBuf, flags: &str) -> Running {
    let operator = format!("--image 'controller={}' --install '{}'", manager.display(), bundle());
    let mut exec = sandbox.command(&format!("fauxmetal exec {SMALL} {operator} {flags} -- echo the tests"));
    Running::start(exec.current_dir(sandbox.file("")))
}

fn bundle() -> String {
    source_file("examples/operator/bundle")
}

/// The text of each of the manager's logs in a folder of artifacts.
fn logs(sandbox: &Sandbox, artifacts: &str) -> [Option<String>; 2] {
    let mut pods = fs::read_dir(sandbox.file(artifacts).join("logs/pods/hold-operator-system")).unwrap();
    let pod = pods.next().unwrap().unwrap().path();
    ["manager.log", "manager.previous.log"].map(|log| fs::read_to_string(pod.join(log)).ok())
}

fn ends_exec_with_its_panic_on_the_screen_and_in_the_artifacts(sandbox: &Sandbox) {
    let run = exec(sandbox, panicking(sandbox), "--artifacts out --keep --name fauxmetal").finish();
    run.fails(2, GIVES_UP).fails(2, &format!("| {PANIC}\n")).fails(2, "Cluster fauxmetal is kept");
    assert_eq!(run.stdout, "");
    let last_screen = run.stderr.split_once("\nWaiting\n").unwrap().1;
    assert!(last_screen.lines().count() < 24, "{last_screen}");
    assert!(fs::read_to_string(sandbox.file("out/summary.txt")).unwrap().contains(PANIC));

    let [latest, previous] = logs(sandbox, "out");
    assert!(latest.is_some() && previous.unwrap().starts_with(&format!("starting manager\n{PANIC}\nmain.setUp()\n")));
    // The cluster that `exec` kept is complete, so `up` starts it with its objects and does not create a new one.
    sandbox.run("fauxmetal up").success();
    sandbox.run("fauxmetal kubectl get namespace hold-operator-system").success();
}

fn the_guide_for_ci_finds_the_panic_in_the_zip(sandbox: &Sandbox) {
    let (_, section) = include_str!("../../../docs/guides/ci.md").split_once("\n## When the job is red\n").unwrap();
    let section = section.split("\n## ").next().unwrap();
    // A fresh `FAUXMETAL_HOME` imitates the computer of someone who follows the guide: it has the zip, and no cluster.
    let reader = Sandbox::new();
    zip_folder(&sandbox.file("out"), "", &reader.file("fauxmetal.zip"));
    let mut shell = reader.command("bash -euo pipefail -c");
    let printed = Run::of(shell.arg(blocks(section, "sh").concat()).current_dir(reader.file(""))).success();
    assert_prints_what_it_shows(section, &printed);
    assert!(blocks(section, "text").concat().contains(PANIC));
}

fn is_not_taken_for_ready_if_it_has_no_probe(sandbox: &Sandbox) {
    let copy = sandbox.file("bundle without a probe");
    sandbox.run(&format!("cp -r '{}' '{}'", bundle(), copy.display())).success();
    let csv = copy.join("manifests/hold-operator.clusterserviceversion.yaml");
    let (with_probe, probe) = (fs::read_to_string(&csv).unwrap(), "readinessProbe:");
    assert!(with_probe.contains(probe));
    fs::write(&csv, with_probe.replace(probe, &format!("# {probe}"))).unwrap();

    let manager = program(sandbox, "slower", &format!("sleep 0.3; echo '{PANIC}'; exit 2"));
    let install = format!("fauxmetal install '{}' --image 'controller={}'", copy.display(), manager.display());
    sandbox.run(&install).fails(2, GIVES_UP).fails(2, &format!("| {PANIC}\n"));
}

fn does_not_fail_the_install_that_cures_it(sandbox: &Sandbox) {
    let manager = source_file("examples/operator/manager.py");
    sandbox.run(&format!("fauxmetal install '{}' --image 'controller={manager}'", bundle())).success();
    sandbox.run("fauxmetal down").success();
}

async fn a_signal_during_the_set_up_leaves_the_logs(sandbox: &Sandbox) {
    let never_ready = program(sandbox, "never-ready", "echo waiting for a lease; exec sleep infinity");
    let exec = exec(sandbox, never_ready, "--artifacts out --name fauxmetal");
    eventually("the operator has spoken", async || {
        let logs = sandbox.run("fauxmetal kubectl -- -n hold-operator-system logs -l control-plane");
        logs.stdout.find("waiting for a lease").with_context(|| exec.stderr())
    })
    .await;
    exec.signal(Signal::TERM);
    exec.finish().fails(2, "container manager runs, and is not ready").fails(2, "interrupted during the set-up");
    // The earlier run's logs are gone from the folder.
    assert_eq!(logs(sandbox, "out"), [Some("waiting for a lease\n".to_owned()), None]);
    until_nothing_is_left(sandbox).await;
}

#[tokio::test]
async fn the_handle_gives_up_on_an_operator_that_panics() {
    if !can_run_containers() {
        return;
    }
    let sandbox = Sandbox::new();
    let cluster = fauxmetal::Cluster::builder().masters(0).workers(1).spare_hosts(0);
    let error = cluster.image("controller", panicking(&sandbox)).install(bundle()).start().await.unwrap_err();
    assert!([GIVES_UP, PANIC].iter().all(|text| format!("{error:?}").contains(text)), "{error:?}");
}
