//! What `exec` and `attach` share: the client's standard streams and the result, over SPDY or over a WebSocket.

use std::{collections::HashMap, io};

use axum::{extract::Request, response::Response};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause, StatusDetails};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream},
    sync::mpsc,
};

use super::{
    spdy, stub,
    websocket::{self, Protocol},
};
use crate::backends::containers::terminal::Terminal;

const WEBSOCKET_PROTOCOLS: [Protocol; 5] =
    [Protocol::Unnamed, Protocol::V1, Protocol::V1Base64, Protocol::V4, Protocol::V4Base64];
/// The numbers of a WebSocket's channels.
const INPUT: u8 = 0;
const OUTPUT: u8 = 1;
const ERRORS: u8 = 2;
const RESULT: u8 = 3;
const SIZES: u8 = 4;

pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// The streams that a client has asked for.
pub struct Client {
    pub input: Option<DuplexStream>,
    pub output: Option<Writer>,
    pub errors: Option<Writer>,
    /// The stream of terminal sizes. A client has it if, and only if, the client has asked for a terminal.
    pub sizes: Option<DuplexStream>,
}

/// How a session has ended.
pub enum Outcome {
    Success,
    ExitCode(i32),
    Error(String),
}

#[derive(Clone, Copy)]
struct Asked {
    input: bool,
    output: bool,
    errors: bool,
    terminal: bool,
}

/// Upgrades a request, runs `work` with the client's streams, and tells the client the outcome.
pub fn serve<F: Future<Output = Outcome> + Send + 'static>(
    request: Request,
    query: &[(String, String)],
    work: impl FnOnce(Client) -> F + Send + 'static,
) -> Response {
    let is_set = |flag: &str| query.iter().any(|(name, value)| name == flag && value == "1");
    let terminal = is_set("tty");
    // A terminal has no stderr of its own.
    let asked =
        Asked { input: is_set("input"), output: is_set("output"), errors: is_set("error") && !terminal, terminal };
    if !(asked.input || asked.output || asked.errors) {
        stub::refuse("you must specify at least 1 of stdin, stdout, stderr")
    } else if websocket::is_asked_for(&request) {
        over_websocket(request, asked, work)
    } else {
        spdy::upgrade(request, "v4.channel.k8s.io", move |opened| async move {
            let Some((client, mut result)) = spdy_streams(asked, opened).await else { return };
            let status = work(client).await.into_status();
            let _ = result.write_all(&serde_json::to_vec(&status).unwrap_or_default()).await;
        })
    }
}

/// Waits until the client has opened all its streams, and returns the standard streams and the result stream.
async fn spdy_streams(
    asked: Asked,
    mut opened: mpsc::UnboundedReceiver<spdy::Stream>,
) -> Option<(Client, DuplexStream)> {
    let expected = 1 + [asked.input, asked.output, asked.errors, asked.terminal].into_iter().filter(|it| *it).count();
    let mut streams = HashMap::new();
    while streams.len() < expected {
        let stream = opened.recv().await?;
        streams.insert(stream.header("streamtype").to_owned(), stream.io);
    }
    let [output, errors] = ["stdout", "stderr"].map(|name| streams.remove(name).map(|it| Box::new(it) as Writer));
    let client = Client { input: streams.remove("stdin"), output, errors, sizes: streams.remove("resize") };
    Some((client, streams.remove("error")?))
}

fn over_websocket<F: Future<Output = Outcome> + Send + 'static>(
    request: Request,
    asked: Asked,
    work: impl FnOnce(Client) -> F + Send + 'static,
) -> Response {
    websocket::upgrade(request, &WEBSOCKET_PROTOCOLS, |channels| {
        let client = Client {
            input: asked.input.then(|| channels.reader(INPUT)),
            output: asked.output.then(|| Box::new(channels.writer(OUTPUT)) as Writer),
            errors: asked.errors.then(|| Box::new(channels.writer(ERRORS)) as Writer),
            sizes: asked.terminal.then(|| channels.reader(SIZES)),
        };
        let first = [(OUTPUT, asked.output), (ERRORS, asked.errors)].into_iter().find(|(_, is_open)| *is_open);
        let mut first = channels.writer(first.map_or(RESULT, |(channel, _)| channel));
        let (protocol, mut result) = (channels.protocol, channels.writer(RESULT));
        async move {
            // An empty message tells the client that it is connected.
            first.send(&[]).await;
            let status = work(client).await.into_status();
            if matches!(protocol, Protocol::V4 | Protocol::V4Base64) {
                result.send(&serde_json::to_vec(&status).unwrap_or_default()).await;
            } else if let Some(message) = status.message {
                result.send(message.as_bytes()).await;
            }
        }
    })
}

impl Outcome {
    pub fn error(step: &str, error: io::Error) -> Self {
        Self::Error(format!("error {step} container: {error}"))
    }

    fn into_status(self) -> Status {
        let failure = |reason: &str, message, cause| Status {
            status: Some("Failure".to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message),
            details: Some(StatusDetails { causes: Some(vec![cause]), ..StatusDetails::default() }),
            ..Status::default()
        };
        match self {
            Self::Success => Status { status: Some("Success".to_owned()), ..Status::default() },
            Self::ExitCode(code) => failure(
                "NonZeroExitCode",
                format!("command terminated with non-zero exit code: exit status {code}"),
                StatusCause { reason: Some("ExitCode".to_owned()), message: Some(code.to_string()), field: None },
            ),
            Self::Error(cause) => {
                let message = format!("Internal error occurred: {cause}");
                let cause = StatusCause { message: Some(cause), ..StatusCause::default() };
                Status { code: Some(500), ..failure("InternalError", message, cause) }
            }
        }
    }
}

/// Gives the terminal each size that the client sends. The sizes are JSON objects, with or without line breaks.
pub async fn follow_size(sizes: Option<DuplexStream>, terminal: Option<&Terminal>) -> Option<()> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Size {
        #[serde(alias = "Width")]
        width: u16,
        #[serde(alias = "Height")]
        height: u16,
    }
    let (mut sizes, terminal) = (BufReader::new(sizes?), terminal?);
    loop {
        let mut object = Vec::new();
        sizes.read_until(b'}', &mut object).await.ok()?;
        let Size { width, height } = serde_json::from_slice(&object).ok()?;
        terminal.resize(width, height).ok()?;
    }
}
