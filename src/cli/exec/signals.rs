//! The signals that are passed on to the command.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use futures::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct Signals {
    listeners: Vec<(Signal, unix::Signal)>,
    any_received: bool,
}

impl Signals {
    /// Starts listening. From then on, these signals do not end this program.
    pub fn listen() -> Result<Self> {
        // SIGHUP is handled only if stderr is a terminal. Under nohup it is not one, and SIGHUP must stay ignored.
        let hangup = io::stderr().is_terminal().then_some(Signal::HUP);
        let signals = [Signal::INT, Signal::TERM, Signal::QUIT].into_iter().chain(hangup);
        let listeners = signals.map(|signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?)));
        let listeners = listeners.collect::<io::Result<_>>().context("cannot listen for signals")?;
        Ok(Self { listeners, any_received: false })
    }

    pub async fn next(&mut self) -> Signal {
        let (_, which, _) = select_all(self.listeners.iter_mut().map(|(_, listener)| Box::pin(listener.recv()))).await;
        self.any_received = true;
        self.listeners[which].0
    }

    pub fn any_received(&self) -> bool {
        self.any_received
    }
}

/// Whether the terminal has sent this signal to the command too, as it does for Ctrl-C. `exec` then does not pass it
/// on, because many programs take a second signal to mean "exit without cleaning up".
pub fn reaches_the_command_anyway(signal: Signal) -> bool {
    io::stdin().is_terminal() && [Signal::INT, Signal::QUIT].contains(&signal)
}
