//! Reads a log or its last lines, to quote in an error message or in the output of `why` or `explore`, or to save among
//! a cluster's artifacts.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::LogParams};
use tokio::time::timeout;

use crate::model::artifacts::LogName;

/// How long to wait for a container's log, since a Node that is down does not answer.
const KUBELET_TIMEOUT: Duration = Duration::from_secs(5);
const LINES: usize = 15;
/// How much of a log's end is read. It is enough to include the panic message that comes before a Go stack dump.
const BYTES: u64 = 256 * 1024;

/// The last lines of a log file, indented.
pub fn tail(path: &Path) -> String {
    let read = || -> io::Result<Vec<u8>> {
        let mut log = File::open(path)?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(BYTES)))?;
        let mut bytes = Vec::new();
        log.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    match read() {
        Ok(bytes) if bytes.is_empty() => "  (nothing)".to_owned(),
        Ok(bytes) => last_lines(&String::from_utf8_lossy(&bytes)).map(|line| format!("  {line}")).join("\n"),
        Err(error) => format!("  ({error})"),
    }
}

/// Asks the kubelet for a container's log. If `tail_lines` is given, only that many lines from the end are read.
pub async fn of_container(client: &Client, name: &LogName, tail_lines: Option<i64>) -> Result<Vec<u8>> {
    let pods = Api::<Pod>::namespaced(client.clone(), &name.pod.namespace);
    let container = Some(name.container.clone());
    let params = LogParams { container, previous: name.is_previous, tail_lines, ..LogParams::default() };
    // The log is read as a stream, because it need not be UTF-8, which `Api::logs` requires.
    let read = async {
        let mut bytes = Vec::new();
        futures::io::copy_buf(pods.log_stream(&name.pod.name, &params).await?, &mut bytes).await?;
        Ok(bytes)
    };
    timeout(KUBELET_TIMEOUT, read).await.context("its Node does not answer")?
}

pub fn last_lines(log: &str) -> impl Iterator<Item = &str> {
    without_go_stacks(log).tail(LINES)
}

/// Returns the lines of a log without Go's stack dumps. A dump comes after the reason for a panic, and would push that
/// reason out of view.
fn without_go_stacks(log: &str) -> impl Iterator<Item = &str> {
    // A frame is two lines: the function, and its source file after a tab.
    let is_source = |line: &str| line.starts_with('\t') && (line.contains(".go:") || line.contains(".s:"));
    let with_next = log.lines().chain([""]).tuple_windows();
    with_next
        .filter(move |(line, next)| {
            !(line.is_empty() || line.starts_with("goroutine ") || is_source(line) || is_source(next))
        })
        // etcd also puts the stack in the last field of its JSON lines.
        .map(|(line, _)| line.split_once(r#","stacktrace":"#).map_or(line, |(message, _)| message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_shows_its_reason_and_not_its_stack() {
        let frames = "main.open(0xc0001, 0x2)\n\t/src/main.go:12 +0x1d\n".repeat(LINES);
        let logged = r#"{"level":"panic","msg":"failed to open","stacktrace":"main.open"}"#;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{logged}\npanic: disk quota exceeded\n\ngoroutine 1 [running]:\n{frames}"))
            .unwrap();
        assert_eq!(
            tail(file.path()),
            "  {\"level\":\"panic\",\"msg\":\"failed to open\"\n  panic: disk quota exceeded"
        );
    }
}
