//! Starts containers from one thread that lasts as long as the runtime.
//!
//! The kernel kills a container when the *thread* that started it ends, and the threads of a pool come and go.

use std::{io, sync::mpsc, thread};

use tokio::{
    process::{Child, Command},
    runtime::Handle,
    sync::oneshot,
};

type Request = (Command, oneshot::Sender<io::Result<Child>>);

pub struct Launcher(mpsc::Sender<Request>);

impl Launcher {
    pub fn start() -> io::Result<Self> {
        let ((sender, requests), runtime) = (mpsc::channel::<Request>(), Handle::current());
        thread::Builder::new().name("launcher".to_owned()).spawn(move || {
            let _entered = runtime.enter();
            for (mut command, reply) in requests {
                let _ = reply.send(command.kill_on_drop(true).spawn());
            }
        })?;
        Ok(Self(sender))
    }

    pub async fn spawn(&self, command: Command) -> io::Result<Child> {
        let (reply, child) = oneshot::channel();
        self.0.send((command, reply)).map_err(|_| io::Error::other("the launcher has ended"))?;
        child.await.map_err(io::Error::other)?
    }
}
