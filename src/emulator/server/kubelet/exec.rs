//! `exec`, and with it `cp`.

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
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, copy},
    net::unix::pipe,
    sync::mpsc,
};

use super::{spdy, stub};
use crate::{
    api::meta::ObjectKey,
    runtime::{Execution, Process, Runtime, beside},
};

/// By the header `streamtype`.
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
    // One stream tells the result, and under a terminal one tells its size, in place of that for errors.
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
    let status = match ended.map(|status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())) {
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

async fn run_on_pipes(process: &Process, arguments: &[String], mut streams: Streams) -> io::Result<ExitStatus> {
    let [input, output, errors] = ["stdin", "stdout", "stderr"].map(|name| streams.remove(name));
    let piped = |stream: &Option<_>| if stream.is_some() { Stdio::piped() } else { Stdio::null() };
    let mut command = process.command(arguments, false);
    let mut execution = Execution(command.stdin(piped(&input)).stdout(piped(&output)).stderr(piped(&errors)).spawn()?);
    let child = &mut execution.0;
    let (feed, output, errors) =
        (pass(input, child.stdin.take()), pass(child.stdout.take(), output), pass(child.stderr.take(), errors));
    beside(feed, async { tokio::join!(child.wait(), output, errors).0 }).await
}

async fn run_on_terminal(process: &Process, arguments: &[String], mut streams: Streams) -> io::Result<ExitStatus> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = File::from(openpt(flags)?);
    unlockpt(&terminal)?;
    let side = || ioctl_tiocgptpeer(&terminal, flags);
    let mut execution =
        Execution(process.command(arguments, true).stdin(side()?).stdout(side()?).stderr(side()?).spawn()?);

    // A terminal is no pipe, but is read and written like one.
    rustix::io::ioctl_fionbio(&terminal, true)?;
    let feed = pass(streams.remove("stdin"), Some(pipe::Sender::from_file_unchecked(terminal.try_clone()?)?));
    let output = pass(Some(pipe::Receiver::from_file_unchecked(terminal.try_clone()?)?), streams.remove("stdout"));
    let control = async { tokio::join!(feed, follow_size(streams.remove("resize"), &terminal)) };
    beside(control, async { tokio::join!(execution.0.wait(), output).0 }).await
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
    if let Some((mut from, mut to)) = from.zip(to) {
        let _ = copy(&mut from, &mut to).await;
    }
}
