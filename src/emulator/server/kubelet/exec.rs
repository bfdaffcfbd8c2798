//! Serves `kubectl exec`, and with it `kubectl cp`.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
};

use axum::{
    extract::{Path, Query, Request, State},
    response::Response,
};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    session::{self, Client, Outcome, Writer, follow_size},
    stub,
};
use crate::{
    api::meta::ObjectKey,
    backends::containers::{Process, Runtime, beside, relay, terminal::Terminal},
};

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
    let arguments = Vec::from_iter(query.iter().filter(|(name, _)| name == "command").map(|(_, word)| word.clone()));
    session::serve(request, &query, |client| async move {
        let ended = if client.sizes.is_some() {
            run_on_terminal(&process, &arguments, client).await
        } else {
            run_on_pipes(&process, &arguments, client).await
        };
        match ended {
            Ok(0) => Outcome::Success,
            Ok(code) => Outcome::ExitCode(code),
            Err(error) => Outcome::error("executing command in", error),
        }
    })
}

async fn run_on_pipes(process: &Process, arguments: &[String], client: Client) -> io::Result<i32> {
    let Client { input, output, errors, .. } = client;
    let piped = |is_asked_for| if is_asked_for { Stdio::piped() } else { Stdio::null() };
    let [stdin, stdout, stderr] = [input.is_some(), output.is_some(), errors.is_some()].map(piped);
    let mut execution = match process.execute(arguments, false, |it| Ok(it.stdin(stdin).stdout(stdout).stderr(stderr)))
    {
        Ok(execution) => execution,
        Err(error) => return report_start_failure(arguments, error, errors).await,
    };
    let child = &mut execution.0;
    let (feed, output, errors) =
        (pass(input, child.stdin.take()), pass(child.stdout.take(), output), pass(child.stderr.take(), errors));
    beside(feed, async { tokio::join!(child.wait(), output, errors).0 }).await.map(exit_code)
}

async fn run_on_terminal(process: &Process, arguments: &[String], client: Client) -> io::Result<i32> {
    let terminal = Terminal::open()?;
    let side = || terminal.program_side();
    let started = process.execute(arguments, true, |it| Ok(it.stdin(side()?).stdout(side()?).stderr(side()?)));
    let mut execution = match started {
        Ok(execution) => execution,
        Err(error) => return report_start_failure(arguments, error, client.output).await,
    };
    let (feed, output) =
        (pass(client.input, Some(terminal.keyboard()?)), pass(Some(terminal.screen()?), client.output));
    let control = async { tokio::join!(biased; follow_size(client.sizes, Some(&terminal)), feed) };
    beside(control, async { tokio::join!(execution.0.wait(), output).0 }).await.map(exit_code)
}

/// Tells the client that a program is missing or not executable, and returns the exit code that a shell would give.
async fn report_start_failure(arguments: &[String], error: io::Error, to: Option<Writer>) -> io::Result<i32> {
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

/// Copies until either side ends, and then closes both.
async fn pass(from: Option<impl AsyncRead + Unpin>, to: Option<impl AsyncWrite + Unpin>) {
    if let Some((from, to)) = from.zip(to) {
        relay::one_way(from, to).await;
    }
}
