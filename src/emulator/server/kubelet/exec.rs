//! Serves `kubectl exec`, and with it `kubectl cp`.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use axum::{
    extract::{Path, Query, Request, State},
    response::Response,
};
use rustix::{
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream},
    net::unix::pipe,
    sync::mpsc,
};

use super::{spdy, stub};
use crate::{
    api::meta::ObjectKey,
    backends::containers::{Execution, Process, Runtime, beside, relay},
};

/// The streams of one `exec`, keyed by their header `streamtype`.
type Streams = HashMap<String, DuplexStream>;

pub async fn serve(
    State(runtime): State<Runtime>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
) -> Response {
    let Some(pod) = runtime.pod(&ObjectKey::new(namespace, pod)).filter(|pod| pod.is_bound(&container)) else {
        return stub::no_exec();
    };
    let Some(process) = pod.process(&container) else {
        return stub::refuse(format!("container {container:?} is not running"));
    };
    let is_set = |flag: &str| query.iter().any(|(name, value)| name == flag && value == "1");
    let has_terminal = is_set("tty");
    // This is how many streams the client will open. One is always for the result. With a terminal, a stream for the
    // terminal's size replaces stderr.
    let expected =
        1 + [is_set("input"), is_set("output"), is_set("error") || has_terminal].into_iter().filter(|it| *it).count();
    let arguments = query.into_iter().filter(|(name, _)| name == "command").map(|(_, word)| word).collect();
    spdy::upgrade(request, "v4.channel.k8s.io", move |opened| {
        session(process, arguments, has_terminal, expected, opened)
    })
}

async fn session(
    process: Arc<Process>,
    arguments: Vec<String>,
    has_terminal: bool,
    expected: usize,
    mut opened: mpsc::UnboundedReceiver<spdy::Stream>,
) {
    let mut streams = Streams::new();
    while streams.len() < expected {
        let Some(stream) = opened.recv().await else { return };
        streams.insert(stream.header("streamtype").to_owned(), stream.io);
    }
    let Some(mut result) = streams.remove("error") else { return };
    let ended = if has_terminal {
        run_on_terminal(&process, &arguments, streams).await
    } else {
        run_on_pipes(&process, &arguments, streams).await
    };
    let status = match ended {
        Ok(0) => json!({"status": "Success"}),
        Ok(code) => json!({
            "status": "Failure",
            "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code: {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        Err(error) => {
            json!({"status": "Failure", "reason": "InternalError", "message": format!("cannot run the command: {error}")})
        }
    };
    let _ = result.write_all(status.to_string().as_bytes()).await;
}

async fn run_on_pipes(process: &Process, arguments: &[String], mut streams: Streams) -> io::Result<i32> {
    let [input, output, errors] = ["stdin", "stdout", "stderr"].map(|name| streams.remove(name));
    let piped = |stream: &Option<_>| if stream.is_some() { Stdio::piped() } else { Stdio::null() };
    let mut command = process.command(arguments, false)?;
    let mut execution = match command.stdin(piped(&input)).stdout(piped(&output)).stderr(piped(&errors)).spawn() {
        Ok(child) => Execution(child),
        Err(error) => return report_start_failure(arguments, error, errors).await,
    };
    let child = &mut execution.0;
    let (feed, output, errors) =
        (pass(input, child.stdin.take()), pass(child.stdout.take(), output), pass(child.stderr.take(), errors));
    beside(feed, async { tokio::join!(child.wait(), output, errors).0 }).await.map(exit_code)
}

async fn run_on_terminal(process: &Process, arguments: &[String], mut streams: Streams) -> io::Result<i32> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = File::from(openpt(flags)?);
    unlockpt(&terminal)?;
    let side = || ioctl_tiocgptpeer(&terminal, flags);
    let started = process.command(arguments, true)?.stdin(side()?).stdout(side()?).stderr(side()?).spawn();
    let mut execution = match started {
        Ok(child) => Execution(child),
        Err(error) => return report_start_failure(arguments, error, streams.remove("stdout")).await,
    };

    // The terminal is wrapped in tokio's pipe types, since it is read and written like a pipe.
    rustix::io::ioctl_fionbio(&terminal, true)?;
    let feed = pass(streams.remove("stdin"), Some(pipe::Sender::from_file_unchecked(terminal.try_clone()?)?));
    let output = pass(Some(pipe::Receiver::from_file_unchecked(terminal.try_clone()?)?), streams.remove("stdout"));
    let control = async { tokio::join!(feed, follow_size(streams.remove("resize"), &terminal)) };
    beside(control, async { tokio::join!(execution.0.wait(), output).0 }).await.map(exit_code)
}

/// Tells the client that a program is missing or not executable, and returns the exit code that a shell would give.
async fn report_start_failure(arguments: &[String], error: io::Error, to: Option<DuplexStream>) -> io::Result<i32> {
    let code = match error.kind() {
        io::ErrorKind::NotFound => 127,
        io::ErrorKind::PermissionDenied => 126,
        _ => return Err(error),
    };
    let message = format!("cannot run {}: {error}\n", arguments.first().map_or("", String::as_str));
    pass(Some(message.as_bytes()), to).await;
    Ok(code)
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

async fn follow_size(sizes: Option<DuplexStream>, terminal: &File) -> Option<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Size {
        width: u16,
        height: u16,
    }
    let mut sizes = BufReader::new(sizes?).lines();
    loop {
        let Size { width, height } = serde_json::from_str(&sizes.next_line().await.ok()??).ok()?;
        tcsetwinsize(terminal, Winsize { ws_col: width, ws_row: height, ws_xpixel: 0, ws_ypixel: 0 }).ok()?;
    }
}

/// Copies until either side ends, and then closes both.
async fn pass(from: Option<impl AsyncRead + Unpin>, to: Option<impl AsyncWrite + Unpin>) {
    if let Some((from, to)) = from.zip(to) {
        relay::one_way(from, to).await;
    }
}
