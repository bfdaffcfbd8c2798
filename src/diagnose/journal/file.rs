//! The file that the journal is appended to, which holds only whole lines even when a write fails.
//!
//! After a failed write, the file is locked until a write succeeds. The lock tells other processes that the journal is
//! interrupted, and works even on a full disk.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Serialize;

use super::format::{FORMAT_VERSION, Header, previous_file};

/// Whether a running emulator is unable to write to the journal at `path`.
pub fn is_interrupted(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(super) struct JournalFile {
    path: PathBuf,
    file: File,
    /// The size in bytes of the whole lines. A crash or a failed write may have left part of another line after them.
    length: u64,
    /// Whether the last write failed.
    is_interrupted: bool,
}

impl JournalFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).read(true).append(true).open(path)?;
        let (mut lines, mut line, mut length) = (BufReader::new(&file), Vec::new(), 0);
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            length += line.len() as u64;
            line.clear();
        }
        file.set_len(length)?;
        Ok(Self { path: path.to_owned(), file, length, is_interrupted: false })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    /// Appends all of `lines` or none, after the header if the file is new.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let result = self.write(lines);
        if result.is_err() {
            // This removes a partly written line. If the truncation fails too, the next write begins by retrying it.
            let _ = self.file.set_len(self.length);
        }
        if self.is_interrupted != result.is_err() {
            self.is_interrupted = result.is_err();
            // A failure is ignored, since the lock only serves to inform `fauxmetal status`.
            let _ = if self.is_interrupted { self.file.lock() } else { self.file.unlock() };
        }
        result
    }

    /// Writes without a buffer, so that a reader has the lines at once and SIGKILL loses none.
    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.is_interrupted {
            self.file.set_len(self.length)?;
        }
        let header = if self.length == 0 { header() } else { Vec::new() };
        self.file.write_all(&header)?;
        self.file.write_all(lines)?;
        self.length += (header.len() + lines.len()) as u64;
        Ok(())
    }

    /// Renames this file to the journal's previous file, and continues in a new file that begins with `lines`.
    pub fn rotate(&mut self, lines: &[u8]) -> io::Result<()> {
        let next = self.path.with_added_extension("next");
        let replace = || {
            File::create(&next)?;
            let mut new = Self::open(&next)?;
            new.append(lines)?;
            fs::rename(&self.path, previous_file(&self.path))?;
            fs::rename(&next, &self.path)?;
            io::Result::Ok(Self { path: self.path.clone(), ..new })
        };
        *self = replace().inspect_err(|_| _ = fs::remove_file(&next))?;
        Ok(())
    }
}

fn header() -> Vec<u8> {
    json_line(&Header { version: FORMAT_VERSION, created: Timestamp::now() })
}

pub(super) fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("the journal's maps all have strings as keys");
    line.push(b'\n');
    line
}
