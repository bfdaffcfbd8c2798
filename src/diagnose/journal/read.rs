//! Reads a journal, even while an emulator is writing it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::format::{FORMAT_VERSION, Header, Line, files};
use crate::diagnose::journal::history::History;

/// Reads both files of a journal into a history. Returns `None` if there is no journal.
pub fn read(path: &Path) -> Result<Option<History>> {
    let [older, newer] = files(path);
    // The newer file is opened first. A rotation between the two opens then gives the same file twice, which `replay`
    // handles. In the other order, a rotation could make us skip a file.
    let (current, previous) = (Part::open(&newer)?, Part::open(&older)?);
    replay(previous.into_iter().chain(current))
}

/// Reads a copy of a journal's files, each with its path and the older first. Returns `None` if they hold no journal.
pub fn read_copy(files: &[(PathBuf, Vec<u8>)]) -> Result<Option<History>> {
    let parts: Vec<_> = files.iter().map(|(path, bytes)| Part::new(path, bytes.as_slice())).try_collect()?;
    replay(parts.into_iter().flatten())
}

fn replay<'a, R: BufRead>(parts: impl Iterator<Item = Part<'a, R>>) -> Result<Option<History>> {
    let mut history = None;
    for part in parts.dedup_by(|one, next| one.header == next.header) {
        let created = part.header.created;
        part.replay(history.get_or_insert_with(|| History::since(created)))?;
    }
    Ok(history)
}

/// Whether there is a journal at `path`. It is an error if this release cannot read its header.
pub fn is_readable(path: &Path) -> Result<bool> {
    Ok(Part::open(path)?.is_some())
}

/// One of the journal's files, whose header has been read.
struct Part<'a, R> {
    path: &'a Path,
    header: Header,
    lines: R,
}

impl<'a> Part<'a, BufReader<File>> {
    fn open(path: &'a Path) -> Result<Option<Self>> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Self::new(path, BufReader::new(file.with_context(|| unreadable(path))?)),
        }
    }
}

impl<'a, R: BufRead> Part<'a, R> {
    fn new(path: &'a Path, mut lines: R) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(line) = whole_line(&mut lines).with_context(|| unreadable(path))? else { return Ok(None) };
        let Versioned { version } = serde_json::from_slice(&line).with_context(|| damaged(path, 1))?;
        ensure!(
            version == FORMAT_VERSION,
            "the journal {} has format version {version}, and this release reads version {FORMAT_VERSION}; \
             use the release that wrote it, or a later one",
            path.display()
        );
        let header = serde_json::from_slice(&line).with_context(|| damaged(path, 1))?;
        Ok(Some(Self { path, header, lines }))
    }

    fn replay(mut self, history: &mut History) -> Result<()> {
        let mut number = 1;
        while let Some(line) = whole_line(&mut self.lines).with_context(|| unreadable(self.path))? {
            number += 1;
            let Line { at, entry } = serde_json::from_slice(&line).with_context(|| damaged(self.path, number))?;
            history.apply(at, entry);
        }
        Ok(())
    }
}

/// Reads the next line. A last line without a newline is skipped, since it is still being written or was cut short.
fn whole_line(lines: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    lines.read_until(b'\n', &mut line)?;
    Ok(line.ends_with(b"\n").then_some(line))
}

fn unreadable(path: &Path) -> String {
    format!("cannot read the journal {}", path.display())
}

fn damaged(path: &Path, line: usize) -> String {
    format!("line {line} of the journal {} is damaged (remove the file to go on without its history)", path.display())
}
