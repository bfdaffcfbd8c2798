//! Sends requests to the agent that runs inside each VM (`libvirt/guest/agent`), over a socket in the cluster's private
//! folder.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use crate::model::domain::KubeletMode;

/// The timeout for a request that makes a guest's kubelet run, stop or become unhealthy. It is short, since work on all
/// other VMs waits for this request, and a failed request is retried.
const MODE_TIMEOUT: Duration = Duration::from_secs(3);
/// The timeout for an import leaves time for a boot, and for unpacking a large image under emulation.
const IMPORT_TIMEOUT: Duration = Duration::from_mins(15);

pub fn set_kubelet_mode(socket: &Path, mode: KubeletMode) -> Result<()> {
    ask(socket, &format!("kubelet {mode}"), io::empty(), MODE_TIMEOUT)
}

/// Sends an image archive to the guest, which imports it and remembers it by `name`.
pub fn import(socket: &Path, name: &str, size: u64, archive: impl Read) -> Result<()> {
    ask(socket, &format!("import {size} {name}"), archive, IMPORT_TIMEOUT)
}

fn ask(socket: &Path, request: &str, mut body: impl Read, timeout: Duration) -> Result<()> {
    let mut stream = UnixStream::connect(socket).context("the guest is not running")?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    // The request starts with a line break, in case an interrupted earlier request has left the guest with half a line.
    stream.write_all(format!("\n{request}\n").as_bytes())?;
    io::copy(&mut body, &mut stream).context("the guest stopped reading")?;
    let mut said = Vec::new();
    for line in BufReader::new(stream).lines() {
        match line.context("the guest does not answer")? {
            line if line == "ok" => return Ok(()),
            line if line == "failed" => bail!("the guest says: {}", said.join("; ")),
            line => said.push(line),
        }
    }
    bail!("the guest has stopped")
}
