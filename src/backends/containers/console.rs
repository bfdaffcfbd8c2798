//! A container's standard streams, which lead to its log and to the clients that attach to it.

use std::{
    fs::File,
    future, io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    task::{Poll, ready},
};

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Container;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf},
    net::unix::pipe,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
};

use super::{logs::Recording, terminal::Terminal};

/// How much output is read at once.
const CHUNK_BYTES: usize = 16 << 10;
/// How far an attached client may fall behind before it is cut off. The container never waits for it.
const MOST_BYTES_BEHIND: usize = 16 << 20;
/// Each chunk counts as at least this many bytes towards `MOST_BYTES_BEHIND`, since even a short one takes memory.
const SHORTEST_CHUNK_BYTES: usize = 64;

/// The container's ends of its streams. The caller must close them once the container has its own copies, since the
/// output ends only when no copy is left.
pub struct Streams {
    pub input: OwnedFd,
    pub output: OwnedFd,
    pub errors: OwnedFd,
    /// Whether all three streams are one terminal, which should become the container's controlling terminal.
    pub has_terminal: bool,
}

/// The emulator's ends of the streams of one run of a container.
pub struct Console {
    input_kind: InputKind,
    /// The pipe to the container's input. It is `None` if the container has no input, or once `stdinOnce` has closed
    /// the input.
    input: Mutex<Option<Arc<pipe::Sender>>>,
    terminal: Option<Terminal>,
    /// The output pipes and the list of attached clients. [`Self::record`] moves them out of this field and owns them,
    /// so all clients are detached when its future ends or is dropped.
    output: Mutex<Option<Output>>,
    clients: Weak<Mutex<Vec<Client>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum InputKind {
    None,
    /// A pipe that stays open when a client detaches, so that later clients can write to it too.
    Lasting,
    /// A pipe that is closed after the first client.
    Once,
    /// A terminal stays open even under `stdinOnce`, as in CRI-O.
    Terminal,
}

struct Output {
    pipes: Vec<(Origin, pipe::Receiver)>,
    clients: Arc<Mutex<Vec<Client>>>,
}

#[derive(Clone, Copy)]
enum Origin {
    Stdout,
    Stderr,
}

/// The queue of output for one attached client.
struct Client {
    queue: mpsc::UnboundedSender<io::Result<Chunk>>,
    /// This semaphore has a permit for each byte that the queue may still take.
    room: Arc<Semaphore>,
}

struct Chunk {
    origin: Origin,
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl Console {
    /// Makes the streams that a container's `stdin`, `stdinOnce` and `tty` ask for.
    pub fn open(container: &Container) -> io::Result<(Self, Streams)> {
        let terminal = (container.tty == Some(true)).then(Terminal::open).transpose()?;
        let input_kind = match (container.stdin, container.stdin_once) {
            (Some(true), _) if terminal.is_some() => InputKind::Terminal,
            (Some(true), Some(true)) => InputKind::Once,
            (Some(true), _) => InputKind::Lasting,
            _ => InputKind::None,
        };
        let has_input = input_kind != InputKind::None;
        let (our_input, input) = match &terminal {
            Some(terminal) => (has_input.then(|| terminal.keyboard()).transpose()?, terminal.program_side()?),
            None if has_input => {
                let (theirs, ours) = io::pipe()?;
                (Some(pipe::Sender::from_owned_fd(ours.into())?), theirs.into())
            }
            None => (None, File::open("/dev/null")?.into()),
        };
        let (pipes, output, errors) = match &terminal {
            Some(terminal) => (vec![(Origin::Stdout, terminal.screen()?)], input.try_clone()?, input.try_clone()?),
            None => {
                let ((our_output, output), (our_errors, errors)) = (output_pipe()?, output_pipe()?);
                (vec![(Origin::Stdout, our_output), (Origin::Stderr, our_errors)], output, errors)
            }
        };
        let (streams, clients) = (Streams { input, output, errors, has_terminal: terminal.is_some() }, Arc::default());
        let console = Self {
            input_kind,
            input: Mutex::new(our_input.map(Arc::new)),
            terminal,
            clients: Arc::downgrade(&clients),
            output: Mutex::new(Some(Output { pipes, clients })),
        };
        Ok((console, streams))
    }

    pub fn terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    /// Copies the output to the log and to the attached clients, and returns when it ends.
    ///
    /// Stdout and stderr are read in the order in which they get data. That order is known only while this future is
    /// being polled, so start polling it before the container starts. If both streams get lines between two reads, the
    /// lines are grouped by stream, not interleaved.
    pub async fn record(&self, recording: Recording<'_>) {
        let Some(Output { pipes, clients }) = lock(&self.output).take() else { return };
        let mut logs = [recording.lines(), recording.lines()];
        // This polls the pipes in the order in which the kernel reported them as readable.
        let mut output = stream::select_all(pipes.into_iter().map(|(origin, pipe)| chunks(origin, pipe)));
        while let Some((origin, bytes)) = output.next().await {
            logs[origin as usize].write(&bytes);
            lock(&clients).retain(|client| client.offer(origin, &bytes));
        }
    }

    /// Connects a client to the container until the output ends or the client stops reading.
    ///
    /// If the container has `stdin` but neither `stdinOnce` nor `tty`, the client is also detached when its own input
    /// ends, as in CRI-O. The container's stdin then stays open for later clients.
    pub async fn attach<W: AsyncWrite + Unpin>(
        &self,
        input: Option<impl AsyncRead + Unpin>,
        mut output: Option<W>,
        mut errors: Option<W>,
    ) -> io::Result<()> {
        let (mut queue, turn) = (self.subscribe(), Turn(self));
        let feed = async {
            if let Some(input) = input {
                // An error means that the input can no longer be copied, for example because the container has closed
                // its stdin. It is ignored, since the client should still get the container's output.
                let _ = self.feed(input).await;
                drop(turn);
            }
            if self.input_kind != InputKind::Lasting {
                future::pending().await
            }
        };
        let show = async {
            while let Some(chunk) = queue.recv().await {
                let chunk = chunk?;
                let to = match chunk.origin {
                    Origin::Stdout => &mut output,
                    Origin::Stderr => &mut errors,
                };
                if let Some(to) = to {
                    to.write_all(&chunk.bytes).await?;
                }
            }
            io::Result::Ok(())
        };
        tokio::select! {
            () = feed => Ok(()),
            result = show => result,
        }
    }

    /// Returns a queue with all output from now on. It ends when the output does.
    fn subscribe(&self) -> mpsc::UnboundedReceiver<io::Result<Chunk>> {
        let (queue, receiver) = mpsc::unbounded_channel();
        if let Some(clients) = self.clients.upgrade() {
            let mut clients = lock(&clients);
            clients.retain(|client| !client.queue.is_closed());
            clients.push(Client { queue, room: Arc::new(Semaphore::new(MOST_BYTES_BEHIND)) });
        }
        receiver
    }

    async fn feed(&self, from: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut from = BufReader::new(from);
        loop {
            let bytes = from.fill_buf().await?;
            // The pipe's `Arc` is cloned for one write at a time. A clone kept while waiting for an idle client's input
            // would keep the pipe from being closed.
            let Some(to) = lock(&self.input).clone().filter(|_| !bytes.is_empty()) else { return Ok(()) };
            to.writable().await?;
            match to.try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => from.consume(written?),
            }
        }
    }
}

/// A guard that lasts while a client may write to the container's input. Under `stdinOnce`, dropping the first such
/// guard closes the input.
struct Turn<'a>(&'a Console);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.0.input_kind == InputKind::Once {
            *lock(&self.0.input) = None;
        }
    }
}

impl Client {
    /// Queues some of the container's output for the client, and returns whether the client is still attached.
    fn offer(&self, origin: Origin, bytes: &[u8]) -> bool {
        let Ok(room) = self.room.clone().try_acquire_many_owned(bytes.len().max(SHORTEST_CHUNK_BYTES) as u32) else {
            let cause = format!("the client has fallen more than {} MiB behind", MOST_BYTES_BEHIND >> 20);
            let _ = self.queue.send(Err(io::Error::other(cause)));
            return false;
        };
        self.queue.send(Ok(Chunk { origin, bytes: bytes.to_vec(), _room: room })).is_ok()
    }
}

/// Makes a pipe for output, and returns the emulator's end and the container's.
fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (ours, theirs) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(ours.into())?, theirs.into()))
}

/// Reads a pipe until it ends or fails. The read buffer is on the stack and exists only during a poll, so a container
/// that prints nothing keeps no buffer allocated.
fn chunks(origin: Origin, mut pipe: pipe::Receiver) -> impl Stream<Item = (Origin, Vec<u8>)> + Unpin {
    stream::poll_fn(move |context| {
        let mut buffer = [MaybeUninit::uninit(); CHUNK_BYTES];
        let mut buffer = ReadBuf::uninit(&mut buffer);
        let _ = ready!(Pin::new(&mut pipe).poll_read(context, &mut buffer));
        Poll::Ready((!buffer.filled().is_empty()).then(|| (origin, buffer.filled().to_vec())))
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::{io::Write, process::Command};

    use futures::FutureExt;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::backends::containers::logs::{Log, Run};

    const NO_INPUT: Option<&[u8]> = None;

    fn open(mut container: Value) -> (Console, Streams) {
        container["name"] = json!("main");
        Console::open(&from_value(container).unwrap()).unwrap()
    }

    /// Runs a script on the streams while `client` runs, and returns the log and the client's result.
    async fn run<T>(console: &Console, streams: Streams, script: &str, client: impl Future<Output = T>) -> (String, T) {
        let Streams { input, output, errors, .. } = streams;
        let started = Command::new("sh").args(["-c", script]).stdin(input).stdout(output).stderr(errors).spawn();
        let folder = tempfile::tempdir().unwrap();
        let log = Log::new(folder.path().into());
        let (result, ()) = tokio::join!(biased; client, console.record(log.begin().unwrap()));
        assert!(started.unwrap().wait().unwrap().success());
        (text(&log), result)
    }

    fn text(log: &Log) -> String {
        String::from_utf8(log.read(Run::Latest).unwrap().0.into_iter().flat_map(|line| line.text).collect()).unwrap()
    }

    #[tokio::test]
    async fn a_client_gets_the_streams_apart_and_the_log_gets_whole_lines() {
        let ((console, streams), mut output, mut errors) = (open(json!({})), Vec::new(), Vec::new());
        let client = console.attach(NO_INPUT, Some(&mut output), Some(&mut errors));
        let (log, result) = run(&console, streams, "cat; printf be; echo error >&2; echo gun", client).await;
        result.unwrap();
        assert_eq!((&output[..], &errors[..]), (&b"begun\n"[..], &b"error\n"[..]));
        assert!(["begun\nerror\n", "error\nbegun\n"].contains(&log.as_str()), "{log}");
    }

    #[tokio::test]
    async fn the_stream_that_was_written_first_is_logged_first() {
        let ((console, streams), folder) = (open(json!({})), tempfile::tempdir().unwrap());
        let log = Log::new(folder.path().into());
        let mut recording = Box::pin(console.record(log.begin().unwrap()));
        assert!((&mut recording).now_or_never().is_none());
        let (mut output, mut errors) = (File::from(streams.output), File::from(streams.errors));
        errors.write_all(b"first\n").unwrap();
        output.write_all(b"second\n").unwrap();
        drop((output, errors));
        recording.await;
        assert_eq!(text(&log), "first\nsecond\n");
    }

    #[tokio::test]
    async fn stdin_once_ends_the_input_after_the_first_client() {
        let ((console, streams), mut output) = (open(json!({"stdin": true, "stdinOnce": true})), Vec::new());
        let client = console.attach(Some(&b"a\nb\n"[..]), Some(&mut output), None);
        run(&console, streams, "wc -l", client).await.1.unwrap();
        assert_eq!(output, b"2\n");
    }

    #[tokio::test]
    async fn otherwise_the_input_stays_open_for_the_next_client() {
        let (console, streams) = open(json!({"stdin": true}));
        let clients = async {
            for line in [b"a\n", b"b\n"] {
                console.attach(Some(&line[..]), Some(Vec::new()), None).await.unwrap();
            }
        };
        assert_eq!(run(&console, streams, "read a; read b; echo $a$b", clients).await.0, "ab\n");
    }

    #[tokio::test]
    async fn a_terminal_echoes_and_has_a_size() {
        let (console, streams) = open(json!({"stdin": true, "tty": true}));
        console.terminal().unwrap().resize(100, 30).unwrap();
        let client = console.attach(Some(&b"go\n"[..]), Some(Vec::new()), None);
        assert_eq!(run(&console, streams, "read line; stty size >&2", client).await.0, "go\r\n30 100\r\n");
    }

    #[tokio::test]
    async fn a_stalled_client_does_not_hold_the_container_up_and_is_told_that_it_has_missed_output() {
        let (console, streams) = open(json!({}));
        let mut client = Box::pin(console.attach(NO_INPUT, Some(tokio::io::sink()), None));
        // The client attaches here, and is not polled again until the container has ended.
        assert!((&mut client).now_or_never().is_none());
        let script = format!("head -c {} /dev/zero; echo end", MOST_BYTES_BEHIND + (1 << 20));
        assert!(run(&console, streams, &script, async {}).await.0.ends_with("end\n"));
        assert_eq!(client.await.unwrap_err().to_string(), "the client has fallen more than 16 MiB behind");
    }
}
