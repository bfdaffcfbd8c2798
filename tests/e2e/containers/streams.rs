//! `logs`, `exec`, `attach` and `port-forward` lose no byte, with the clients of Go, Python and Rust.

use std::{
    env,
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
};

use anyhow::Context;
use etcetera::{BaseStrategy, base_strategy::Xdg};
use futures::SinkExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, TerminalSize};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{
    IDLE, SHELL, can_run_containers, inside, source_file, start, until_container, until_it_prints, until_ready,
};
use crate::harness::{Run, Running, TestCluster, eventually, scenarios, skip};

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
    a_shell_with_stdin_waits_for_one_client_after_another(&cluster).await;
    stdin_once_ends_the_input_and_the_client_gets_both_streams(&cluster).await;
    run_gives_a_shell_on_a_terminal(&cluster);
    kube_rs_execs(&cluster).await;
    kube_rs_attaches_to_a_terminal_and_resizes_it(&cluster).await;
    kube_rs_forwards_ports(&cluster).await;
    pythons_client_execs_and_forwards_ports(&cluster).await;
}

/// The numbers from 1 to `last`, one on each line as `seq` prints them, and padded to `width`.
fn numbers(last: usize, width: usize) -> String {
    (1..=last).map(|number| format!("{number:width$}\n")).collect()
}

/// Starts a pod and follows its log. The pod prints `waiting`, and runs `script` once [`release`] is called.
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
    // The terminal may echo the end-of-file character that `script` sends, so only digits and newlines are compared.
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

async fn a_shell_with_stdin_waits_for_one_client_after_another(cluster: &TestCluster) {
    start(cluster, "shell", "", json!({"command": ["sh"], "stdin": true}), json!({})).await;
    until_ready(cluster, "shell").await;
    cluster.pipe("word=kept\n", "oc attach -i shell").success();
    cluster.pipe("echo $word\n", "kubectl attach -i shell").success();
    assert_eq!(until_it_prints(cluster, "kubectl logs shell", "kept").await, "kept\n");
}

async fn stdin_once_ends_the_input_and_the_client_gets_both_streams(cluster: &TestCluster) {
    let container = json!({"stdin": true, "stdinOnce": true});
    start(cluster, "once", "cat; echo ended >&2", container, json!({"restartPolicy": "Never"})).await;
    until_ready(cluster, "once").await;
    let text = numbers(200_000, 1);
    let echoed = cluster.pipe(&text, "kubectl attach -qi once");
    assert_eq!(echoed.stderr, "ended\n");
    assert_same(&echoed.success(), &text);
    until_container(cluster, "once", "/state/terminated/exitCode", 0).await;
}

fn run_gives_a_shell_on_a_terminal(cluster: &TestCluster) {
    let command = "script -qec 'oc run typed -it --restart=Never --image=example.com/shell:1' /dev/null";
    let run = cluster.pipe("test -t 0 && echo $((6 * 7)); exit 3\n", command);
    assert!(run.code == Some(3) && run.stdout.contains("42\r\n"), "{run:?}");
}

async fn read_all(mut from: impl AsyncRead + Unpin) -> String {
    let mut text = String::new();
    from.read_to_string(&mut text).await.unwrap();
    text
}

async fn kube_rs_execs(cluster: &TestCluster) {
    let (command, streams) = (["sh", "-c", "tac; echo done >&2; exit 3"], AttachParams::default().stdin(true));
    let mut process = cluster.api::<Pod>().exec("app", command, &streams).await.unwrap();
    let mut input = process.stdin().unwrap();
    input.write_all(b"a\nb\n").await.unwrap();
    input.shutdown().await.unwrap();
    let printed = tokio::join!(read_all(process.stdout().unwrap()), read_all(process.stderr().unwrap()));
    assert_eq!(printed, ("b\na\n".to_owned(), "done\n".to_owned()));
    let status = json!(process.take_status().unwrap().await);
    assert_eq!(status["details"]["causes"], json!([{"reason": "ExitCode", "message": "3"}]));
}

async fn kube_rs_attaches_to_a_terminal_and_resizes_it(cluster: &TestCluster) {
    let script = "while read line; do stty size; done";
    start(cluster, "terminal", script, json!({"stdin": true, "tty": true}), json!({})).await;
    until_ready(cluster, "terminal").await;
    let mut process = cluster.api::<Pod>().attach("terminal", &AttachParams::interactive_tty()).await.unwrap();
    let (mut input, mut lines) = (process.stdin().unwrap(), BufReader::new(process.stdout().unwrap()).lines());
    let mut sizes = process.terminal_size().unwrap();
    sizes.send(TerminalSize { width: 100, height: 30 }).await.unwrap();
    // The terminal's size is sent on a separate stream from stdin, so it may arrive after the first input.
    eventually("the terminal has the size", async || {
        input.write_all(b"size?\n").await?;
        let answer = [lines.next_line().await?, lines.next_line().await?].map(Option::unwrap_or_default);
        anyhow::ensure!(answer == ["size?", "30 100"], "it says {answer:?}");
        Ok(())
    })
    .await;
}

async fn kube_rs_forwards_ports(cluster: &TestCluster) {
    let mut forwarder = cluster.api::<Pod>().portforward("web", &[81, 8080]).await.unwrap();
    let mut connection = forwarder.take_stream(8080).unwrap();
    connection.write_all(b"GET /numbers HTTP/1.0\r\n\r\n").await.unwrap();
    assert_same(read_all(connection).await.split_once("\r\n\r\n").unwrap().1, &numbers(500_000, 1));
    let error = forwarder.take_error(81).unwrap().await.unwrap();
    assert!(error.starts_with("error forwarding port 81: Connection refused"), "{error}");
}

async fn pythons_client_execs_and_forwards_ports(cluster: &TestCluster) {
    let cache = env::var_os("FAUXMETAL_CACHE").map(PathBuf::from);
    let client = cache.unwrap_or_else(|| Xdg::new().unwrap().cache_dir().join("fauxmetal")).join("python-client");
    if !client.exists() {
        return skip("Python's client", "the PyPI package kubernetes is missing; tests/run installs it");
    }
    let mut python = cluster.command("python3");
    let seen: Value =
        Run::of(python.arg(source_file("tests/e2e/fixtures/streams.py")).env("PYTHONPATH", client)).json();
    let failure = "command terminated with non-zero exit code: exit status 3";
    let expected = json!({
        "exec": {"stdout": "got hello\n", "stderr": "warning\n", "code": 3},
        "lines": 200_000,
        "size": "30 120",
        "attach": "30 120",
        "forwarded": numbers(500_000, 1).len(),
        "protocols": {
            "": {"first": [1, ""], "output": "hello\n", "result": failure},
            "channel.k8s.io": {"first": [1, ""], "output": "hello\n", "result": failure},
            "base64.channel.k8s.io": {"first": [1, ""], "output": "hello\n", "result": failure},
            "v4.channel.k8s.io": {"first": [1, ""], "output": "hello\n", "result": "NonZeroExitCode"},
            "v4.base64.channel.k8s.io": {"first": [1, ""], "output": "hello\n", "result": "NonZeroExitCode"},
        },
    });
    assert_eq!(seen, expected);
    // The Python client ended the input of its upload by closing the connection. All of the input must have arrived.
    until_it_prints(cluster, "kubectl exec app -- cat /tmp/uploaded", "1000000\n").await;
}
