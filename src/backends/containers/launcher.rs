//! Starts containers from one thread that lasts as long as the runtime.
//!
//! The kernel kills a container when the *thread* that started it ends, and the threads of a pool come and go.

use std::{io, process::Command, sync::mpsc, thread};

use tokio::sync::oneshot;

type Request = (Command, oneshot::Sender<io::Result<()>>);

pub struct Launcher(mpsc::Sender<Request>);

impl Launcher {
    pub fn start() -> io::Result<Self> {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::Builder::new().name("launcher".to_owned()).spawn(move || {
            for (mut command, reply) in requests {
                let started = command.status().map(drop);
                // The command holds the container's ends of the pipes, so it is dropped to close them before the reply.
                drop(command);
                let _ = reply.send(started);
            }
        })?;
        Ok(Self(sender))
    }

    /// Spawns `command`, and returns once the container's program has started. The spawned process does not run that
    /// program itself: it [forks a second child of the emulator](super::isolation::spawn) to run it, and exits.
    pub async fn run(&self, command: Command) -> io::Result<()> {
        let (reply, started) = oneshot::channel();
        self.0.send((command, reply)).map_err(|_| io::Error::other("the launcher has ended"))?;
        started.await.map_err(io::Error::other)?
    }
}
