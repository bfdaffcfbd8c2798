//! Tests `fauxmetal exec`, which creates a cluster, runs one command against it, and then removes the cluster.

use std::{fs, path::Path};

use anyhow::ensure;
use itertools::Itertools;
use rustix::process::Signal;
use serde_json::Value;

use crate::{
    harness::{Run, Running, Sandbox, eventually, scenarios},
    lifecycle::{EMPTY, until_nothing_is_left},
};

/// Starts `exec` on a shell script. The script runs in the test's `FAUXMETAL_HOME`, since `Sandbox::processes` finds
/// processes by their working directory.
fn start(sandbox: &Sandbox, flags: &str, script: &str) -> Running {
    fs::create_dir_all(sandbox.home()).unwrap();
    let mut exec = sandbox.command(&format!("fauxmetal exec {flags} -- bash -euc"));
    // The folder in which the test harness provides its programs is taken off `PATH`, so the script finds `fauxmetal`
    // and the right kubectl only if `exec` provides them.
    let path = exec.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
    let rest = std::env::join_paths(std::env::split_paths(&path).skip(1)).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_fauxmetal"));
    command.args(exec.arg(script).get_args()).envs(exec.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(command.env("PATH", rest).env("FAUXMETAL_NAME", "kept").current_dir(sandbox.home()))
}

async fn until_it_says(exec: &Running, word: &str) {
    eventually(&format!("the command says {word}"), async || {
        ensure!(exec.stdout().contains(word), "{}", exec.stderr());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_scale_down_example_passes() {
    let sandbox = Sandbox::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/scale-down.sh");
    let output = Run::of(sandbox.command("fauxmetal exec --").arg(example)).success();
    assert!(output.contains("its host is free again"), "{output}");
    until_nothing_is_left(&sandbox).await;
}

scenarios! {
    beside_a_kept_cluster:
    {
        let mut sandbox = Sandbox::new();
        sandbox.guard("kept");
    }
    a_signal_is_passed_on_and_a_kept_cluster_stays(&sandbox).await;
    four_run_at_once_and_leave_it_alone(&sandbox).await;
}

async fn a_signal_is_passed_on_and_a_kept_cluster_stays(sandbox: &Sandbox) {
    let script = "trap 'kubectl create configmap farewell; exit 5' TERM; sleep 600 & echo started; wait";
    let exec = start(sandbox, &format!("{EMPTY} --keep --name kept"), script);
    until_it_says(&exec, "started").await;
    exec.signal(Signal::TERM);
    exec.finish().fails(5, "fauxmetal --name kept down");

    sandbox.run("fauxmetal --name kept kubectl get configmap farewell").success();
    assert_eq!(sandbox.processes().len(), 5);
}

async fn four_run_at_once_and_leave_it_alone(sandbox: &Sandbox) {
    let status = || sandbox.run("fauxmetal --name kept status -o json").json::<Value>();
    let before = status();
    start(sandbox, "--name kept", "true").finish().fails(2, "cluster kept exists already");

    let script = "fauxmetal status >&2; kubectl get infrastructure cluster -o jsonpath={..infrastructureName}";
    let running = ["exit 0", "exit 7", "kill -KILL $$", "sleep 600 & fauxmetal stop"];
    let runs = running.map(|end| start(sandbox, EMPTY, &format!("{script}; {end}"))).map(Running::finish);

    assert_eq!(runs.each_ref().map(|run| run.code), [0, 7, 137, 2].map(Some), "{runs:#?}");
    assert!(runs.iter().all(|run| run.stdout.starts_with("exec-")), "{runs:#?}");
    assert!(runs.iter().map(|run| &run.stdout).all_unique());
    assert_eq!(status(), before);
    sandbox.run("fauxmetal --name kept down").success();
    until_nothing_is_left(sandbox).await;
}

#[tokio::test]
async fn sigkill_leaves_no_process() {
    let sandbox = Sandbox::new();
    // Processes that are hard to track: an orphan with a session of its own and no environment, and a child with an
    // empty environment.
    let script = "(env -i setsid sleep 600 &); exec env -i /bin/sh -c 'sleep 600 & echo started; wait'";
    let exec = start(&sandbox, &format!("{EMPTY} --artifacts out"), script);
    until_it_says(&exec, "started").await;
    assert_eq!(sandbox.processes().len(), 10, "exec, its keeper, the cluster's five and the command's three");
    exec.signal(Signal::KILL);
    until_nothing_is_left(&sandbox).await;
    let status = sandbox.run(&format!("fauxmetal status -o json --from '{}/out'", sandbox.home().display()));
    assert_eq!(status.json::<Value>()["machines"], serde_json::json!({}), "the keeper has saved the artifacts");

    let exec = start(&sandbox, EMPTY, "true");
    eventually("the API server is starting", async || {
        ensure!(sandbox.processes().len() >= 4);
        Ok(())
    })
    .await;
    exec.signal(Signal::KILL);
    until_nothing_is_left(&sandbox).await;
}

const LEAVE_A_MACHINE_STUCK: &str = "
    kubectl create secret generic token --from-literal=key=swordfish
    fauxmetal fault add deprovision-hang machineset/worker
    kubectl -n openshift-machine-api delete machines --all --wait=false
";

#[tokio::test]
async fn a_failure_of_the_check_or_the_command_comes_with_artifacts() {
    let sandbox = Sandbox::new();
    let flags = "--masters 0 --workers 1 --spare-hosts 0 --pace instant --settle 1s";
    let runs = [0, 9].map(|code| {
        let flags = format!("{flags} --artifacts out/{code} --junit {code}.xml");
        start(&sandbox, &flags, &format!("{LEAVE_A_MACHINE_STUCK} exit {code}"))
    });
    let [passed, failed] = runs.map(Running::finish);
    passed.fails(1, "stuck-deleting");
    failed.fails(9, "stuck-deleting");

    for code in [0, 9] {
        let read = |file: &str| fs::read_to_string(sandbox.home().join(format!("out/{code}/{file}"))).unwrap();
        assert!(read("junit.xml").contains("<failure"));
        assert_eq!(read("junit.xml"), read(&format!("../../{code}.xml")));
        assert!(read("logs/kube-apiserver.log").contains("Serving securely"));
        assert!(read("timeline.txt").contains("Deleting"));
        assert!(read("timeline.html").contains(r#""state":"Deleting""#));
        assert!(read("journal.jsonl").contains("worker-0"));

        let objects: Vec<Value> = serde_saphyr::from_multiple(&read("objects.yaml")).unwrap();
        let kinds = objects.iter().map(|object| object["kind"].as_str().unwrap()).collect_vec();
        assert!(["Machine", "BareMetalHost", "Node", "Fault", "Event"].iter().all(|kind| kinds.contains(kind)));
        assert!(!kinds.contains(&"Secret"));
        for file in ["objects.yaml", "journal.jsonl", "logs/emulator.log", "logs/kube-apiserver.log"] {
            assert!(!read(file).contains("swordfish") && !read(file).contains("c3dvcmRmaXNo"), "{file}");
        }
    }
    until_nothing_is_left(&sandbox).await;
}

#[tokio::test]
async fn a_command_that_cannot_run_is_an_error_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.file("file"), "").unwrap();
    for (arguments, message) in [
        (String::new(), "<COMMAND>"),
        (format!("--artifacts {} -- true", sandbox.file("file").display()), "choose another --artifacts"),
        ("--bin-dir /nonexistent -- true".into(), "lacks etcd"),
        (format!("{EMPTY} -- no-such-program"), "cannot run no-such-program"),
    ] {
        sandbox.run(&format!("fauxmetal exec {arguments}")).fails(2, message);
    }
    until_nothing_is_left(&sandbox).await;
}
