//! `logs`, `exec` and `port-forward` lose no byte.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use anyhow::Context;
use rustix::process::Signal;
use serde_json::json;

use super::{IDLE, SHELL, can_run_containers, inside, start, until_container, until_it_prints, until_ready};
use crate::harness::{Running, TestCluster, eventually, scenarios};

scenarios! {
    nothing_is_dropped:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = TestCluster::up(&format!("--masters 0 --workers 1 --spare-hosts 0 {SHELL}")).await;
        start(&cluster, "app", IDLE, json!({}), json!({})).await;
    }
    a_follower_gets_every_line_of_a_burst(&cluster).await;
    a_stalled_follower_gets_the_files_that_were_rotated_away(&cluster).await;
    a_long_line_has_one_timestamp(&cluster).await;
    exec_passes_all_input_and_output(&cluster);
    a_command_that_cannot_start_says_why(&cluster);
    port_forward_passes_a_whole_answer(&cluster).await;
}

/// What `seq` prints, with each number as wide as given.
fn numbers(last: usize, width: usize) -> String {
    (1..=last).map(|number| format!("{number:width$}\n")).collect()
}

/// Follows a pod that prints `waiting`, and runs its script once [`release`] is called.
async fn follow(cluster: &TestCluster, pod: &str, script: &str) -> Running {
    let script = format!("mkfifo /tmp/go; echo waiting; read </tmp/go; {script}");
    start(cluster, pod, &script, json!({}), json!({"restartPolicy": "Never"})).await;
    until_ready(cluster, pod).await;
    let follower = Running::start(&mut cluster.command(&format!("oc logs --follow {pod}")));
    eventually("the log is followed", async || follower.stdout().find("waiting").context("it is empty")).await;
    follower
}

async fn release(cluster: &TestCluster, pod: &str) {
    // The pod may end, and this command with it, before the command has reported its success.
    let _ = cluster.run(&format!("kubectl exec {pod} -- sh -c 'echo >/tmp/go'"));
    until_container(cluster, pod, "/state/terminated/exitCode", 0).await;
}

#[track_caller]
fn assert_same(found: &str, expected: &str) {
    assert!(found == expected, "{} lines came in place of {}", found.lines().count(), expected.lines().count());
}

async fn a_follower_gets_every_line_of_a_burst(cluster: &TestCluster) {
    let follower = follow(cluster, "burst", "seq 5000").await;
    release(cluster, "burst").await;
    assert_same(&follower.finish().success(), &format!("waiting\n{}", numbers(5000, 1)));
}

async fn a_stalled_follower_gets_the_files_that_were_rotated_away(cluster: &TestCluster) {
    let follower = follow(cluster, "flood", "seq -f %9999.0f 4000").await;
    follower.signal(Signal::STOP);
    release(cluster, "flood").await;
    cluster.kubectl("delete pod flood");
    follower.signal(Signal::CONT);
    assert_same(&follower.finish().success(), &format!("waiting\n{}", numbers(4000, 9999)));
}

async fn a_long_line_has_one_timestamp(cluster: &TestCluster) {
    until_ready(cluster, "app").await;
    inside(cluster, "app", "printf '%40000s\\n' end >/proc/1/fd/1");
    let log = until_it_prints(cluster, "kubectl logs app --timestamps", "end\n").await;
    assert_eq!(log.split_whitespace().skip(1).collect::<Vec<_>>(), ["end"]);
}

fn exec_passes_all_input_and_output(cluster: &TestCluster) {
    let text = numbers(200_000, 1);
    let echoed = cluster.pipe(&text, "kubectl exec -i app -- sh -c 'tee /dev/stderr'");
    assert_same(&echoed.stderr, &text);
    assert_same(&echoed.success(), &text);

    let on_terminal = cluster.run("script -qec 'kubectl exec -it app -- seq 200000' /dev/null").success();
    // The terminal may echo the end of `script`'s input.
    let digits: String = on_terminal.chars().filter(|it| it.is_ascii_digit() || *it == '\n').collect();
    assert_same(&digits, &text);
}

fn a_command_that_cannot_start_says_why(cluster: &TestCluster) {
    cluster.run("kubectl exec app -- no-such-program").fails(127, "cannot run no-such-program: No such file");
    cluster.run("kubectl exec app -- /etc/hosts").fails(126, "cannot run /etc/hosts: Permission denied");
    cluster.run("kubectl exec app -- sh -c 'kill -TERM $$'").fails(143, "exit code 143");
}

async fn port_forward_passes_a_whole_answer(cluster: &TestCluster) {
    let script = format!("seq 500000 >/tmp/numbers; python3 -m http.server -d /tmp 8080 & {IDLE}");
    start(cluster, "web", &script, json!({"readinessProbe": {"tcpSocket": {"port": 8080}}}), json!({})).await;
    until_ready(cluster, "web").await;
    let forward = Running::start(&mut cluster.command("oc port-forward web :8080"));
    let listening = async || Ok(forward.stdout().split_whitespace().nth(2).context("it does not yet")?.to_owned());
    let mut connection = TcpStream::connect(eventually("it listens", listening).await).unwrap();

    connection.write_all(b"GET /numbers HTTP/1.0\r\n\r\n").unwrap();
    connection.shutdown(std::net::Shutdown::Write).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert_same(answer.split_once("\r\n\r\n").unwrap().1, &numbers(500_000, 1));
}
