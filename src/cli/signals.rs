//! Catches signals that end the program by default, such as SIGINT and SIGTERM, so that a command can decide how to
//! react.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use futures::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

/// Returns a future that completes on Ctrl-C, SIGTERM or a closed terminal. Those signals then no longer end the
/// program.
pub fn interrupt() -> Result<impl Future<Output = ()>> {
    // SIGHUP is handled only if stderr is a terminal. Under nohup it is not one, and SIGHUP must stay ignored.
    let hangup = io::stderr().is_terminal().then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals = kinds.map(signal).collect::<io::Result<Vec<_>>>().context("cannot listen for signals")?;
    Ok(async move {
        select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

/// Makes a write past `ulimit -f` fail as it does on a full disk, in place of ending the program.
pub fn survive_file_size_limit() -> Result<()> {
    // The listener can be dropped at once, since tokio's handler for SIGXFSZ stays installed.
    signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop).context("cannot listen for signals")
}
