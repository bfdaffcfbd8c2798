//! Running a program, and asserting how it ended.

use std::fs;
use std::io::{Seek, Write};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::wait::timeout;

/// A program that has ended.
#[derive(Debug)]
#[must_use = "say how it should have ended"]
pub struct Run {
    command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).finish()
    }

    /// Asserts that it succeeded, and gives its stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.report());
        self.stdout
    }

    /// Asserts that it succeeded, and parses its stdout.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(self) -> T {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// Asserts that the program exited with `code`, and that its stderr contains `message`.
    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) -> &Self {
        assert!(
            self.code == Some(code) && self.stderr.contains(message),
            "expected exit code {code} and {message:?}, but {}",
            self.report()
        );
        self
    }

    fn report(&self) -> String {
        let Self { command, code, stdout, stderr } = self;
        format!("`{command}` ended with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// A program that runs while the test goes on. It is killed when dropped.
pub struct Running {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::with_input(command, "")
    }

    pub fn with_input(command: &mut Command, input: &str) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());

        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run `{line}`: {error}"));
        Self { command: line, child, stdout, stderr }
    }

    /// What it has written to stdout so far.
    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    /// Returns what the child process has written to stderr so far.
    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until the program has ended.
    pub fn finish(self) -> Run {
        self.finish_within(3 * timeout())
    }

    /// Waits until the program has ended. Fails the test if that takes longer than `limit`.
    pub fn finish_within(mut self, limit: Duration) -> Run {
        let started = Instant::now();
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status;
            }
            assert!(started.elapsed() < limit, "`{}` hangs:\n{}", self.command, self.stderr());
            sleep((started.elapsed() / 100).clamp(Duration::from_millis(5), Duration::from_millis(50)));
        };
        Run { command: self.command.clone(), code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
