//! The log of the requests that bound pods make to the API server.
//!
//! Each line is JSON: a [`Header`], which gives the format of the lines after it, or an [`ApiRequest`]. A full file is
//! rotated and replaces the previous full file, so the log holds the latest requests in a bounded space.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::journal::files;
use crate::model::api_request::ApiRequest;

const FORMAT_VERSION: u32 = 1;
const LARGEST_FILE: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

pub struct RequestLog {
    path: PathBuf,
    largest_file: u64,
    /// The file and its length. It is opened at the first request, and again after a write has failed.
    open: Option<(File, u64)>,
    is_failing: bool,
}

impl RequestLog {
    pub fn at(path: PathBuf) -> Self {
        Self { path, largest_file: LARGEST_FILE, open: None, is_failing: false }
    }

    /// Appends requests with one write. If that fails, their lines are lost, and the pods are not affected.
    pub fn append(&mut self, requests: &[ApiRequest]) {
        let written = self.write(requests);
        if let Some(error) = written.as_ref().err().filter(|_| !self.is_failing) {
            tracing::warn!("cannot record the pods' requests in {}: {error}", self.path.display());
        }
        self.is_failing = written.is_err();
    }

    fn write(&mut self, requests: &[ApiRequest]) -> io::Result<()> {
        let (mut file, mut length) = self.open.take().map_or_else(|| open(&self.path), Ok)?;
        if length >= self.largest_file {
            let [previous, current] = files(&self.path);
            fs::rename(current, previous)?;
            (file, length) = open(&self.path)?;
        }
        length += write_lines(&mut file, requests)?;
        self.open = Some((file, length));
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    let mut file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    // A crash or a full disk may have left an unfinished line. A line break keeps the header from being joined to that
    // line.
    if length > 0 {
        file.write_all(b"\n")?;
    }
    let header = write_lines(&mut file, &[Header { version: FORMAT_VERSION }])?;
    Ok((file, length + header))
}

fn write_lines(file: &mut File, values: &[impl Serialize]) -> io::Result<u64> {
    let mut lines = Vec::new();
    for value in values {
        serde_json::to_writer(&mut lines, value)?;
        lines.push(b'\n');
    }
    file.write_all(&lines).map(|()| lines.len() as u64)
}

/// Reads the requests in the order in which they were answered. Lines that were written only in part are skipped.
pub fn read(path: &Path) -> Result<Vec<ApiRequest>> {
    let contents = files(path).into_iter().filter(|path| path.exists()).map(|path| {
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok((path, bytes))
    });
    read_copy(&contents.collect::<Result<Vec<_>>>()?)
}

/// Works like [`read`] on a copy of the log, which is given as the path and the content of each file, the older first.
pub fn read_copy(files: &[(PathBuf, Vec<u8>)]) -> Result<Vec<ApiRequest>> {
    let mut requests = Vec::new();
    for (path, bytes) in files {
        for line in bytes.split(|byte| *byte == b'\n') {
            if let Ok(request) = serde_json::from_slice(line) {
                requests.push(request);
            } else if let Ok(Header { version }) = serde_json::from_slice(line) {
                ensure!(version <= FORMAT_VERSION, "{} has format {version}; use a newer fauxmetal", path.display());
            }
        }
    }
    Ok(requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"{"at":"2026-01-01T00:00:00Z","pod":{"namespace":"a","name":"b"},"account":"c","verb":"list","target":{"plural":"pods"},"status":200}"#;

    fn request(status: u16) -> ApiRequest {
        ApiRequest { status: Some(status), ..serde_json::from_str(LINE).unwrap() }
    }

    #[test]
    fn the_log_keeps_the_latest_requests_in_a_bounded_space() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = RequestLog { largest_file: 1000, ..RequestLog::at(folder.path().join("requests.jsonl")) };
        (200..300).step_by(2).for_each(|status| log.append(&[status, status + 1].map(request)));
        let kept = read(&log.path).unwrap();
        assert!((8..=16).contains(&kept.len()), "{}", kept.len());
        assert_eq!(kept, Vec::from_iter((300 - kept.len() as u16..300).map(request)));
    }

    #[test]
    fn a_torn_line_costs_no_other_and_a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("requests.jsonl");
        fs::write(&path, format!("{{\"version\":1}}\n{LINE}\n{}", &LINE[..30])).unwrap();
        RequestLog::at(path.clone()).append(&[request(404)]);
        assert_eq!(read(&path).unwrap(), [200, 404].map(request));

        fs::write(&path, "{\"version\":2}\n").unwrap();
        assert!(read(&path).unwrap_err().to_string().ends_with("has format 2; use a newer fauxmetal"));
    }
}
