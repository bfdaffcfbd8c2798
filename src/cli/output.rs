//! Prints results on stdout and errors on stderr, and chooses the exit code.

use std::{
    error::Error,
    fmt::Display,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::core::Status;
use serde::Serialize;

use crate::{
    cluster::progress,
    model::text::{self, Page},
};

const CHECK_FAILED: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

const UNKNOWN_KIND: &str = "the cluster lacks a CRD; `fauxmetal status` names it, and `fauxmetal up` restores it";

/// The `-o` flag.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(short, long, value_enum, ignore_case = true, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Output {
    pub fn print(self, result: &(impl Serialize + Display)) -> Result<()> {
        match self.output {
            Format::Text => write(text::keeping_lines(&result.to_string()).as_bytes()),
            Format::Json => line(text::pretty_json(result)?),
        }
    }
}

/// The reader of our stdout has closed it, as `head` does when it has seen enough.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
struct ReaderGone;

/// A check has failed, and its report has said why.
#[derive(Debug, thiserror::Error)]
#[error("the check failed")]
pub struct CheckFailed;

/// Ends the program with this code. The reason has already been printed.
#[derive(Debug, thiserror::Error)]
#[error("the command failed")]
pub struct Exit(pub ExitCode);

pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        other => other.context("cannot write to stdout"),
    }
}

/// Prints a value, such as a name or a path. Control characters are escaped if stdout is a terminal. Otherwise the
/// value is printed unchanged, for scripts.
pub fn line(value: impl Display) -> Result<()> {
    let exact = format!("{value}\n");
    write(if io::stdout().is_terminal() { text::keeping_lines(&exact) } else { exact }.as_bytes())
}

pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    Page::table(rows.iter().cloned()).to_string()
}

/// Prints an error unless its reason has been printed already, and gives the exit code that goes with it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if !(error.is::<ReaderGone>() || error.is::<Exit>() || error.is::<CheckFailed>()) {
        progress::note(&error_text(error));
    }
    exit_code(error)
}

pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref() {
        Some(Exit(code)) => *code,
        None if error.is::<ReaderGone>() => ExitCode::SUCCESS,
        None if error.is::<CheckFailed>() => ExitCode::from(CHECK_FAILED),
        None => ExitCode::from(COULD_NOT_RUN),
    }
}

pub fn error_text(error: &anyhow::Error) -> String {
    format!("error: {}", hanging(&describe(error)))
}

/// Indents every line but the first, so that text which an error quotes cannot be mistaken for a separate message.
fn hanging(text: &str) -> String {
    let mut lines = text.lines().enumerate().map(|(number, line)| match number {
        1.. if !line.starts_with(' ') => format!("  {line}"),
        _ => line.to_owned(),
    });
    lines.join("\n")
}

/// Joins an error and its causes into one text, leaving out causes that it already contains.
pub fn describe(error: &anyhow::Error) -> String {
    // kube's wrapper errors are skipped, since they add only a debug dump of their cause.
    let causes = error.chain().filter(|cause| !(cause.is::<kube::Error>() && cause.source().is_some()));
    let words = |cause: &(dyn Error + 'static)| {
        if is_unknown_kind(cause) { UNKNOWN_KIND.to_owned() } else { cause.to_string() }
    };
    causes.map(words).fold(String::new(), |text, cause| match text.as_str() {
        "" => cause,
        _ if text.contains(&cause) => text,
        _ => format!("{text}: {cause}"),
    })
}

pub fn is_missing_crd(error: &anyhow::Error) -> bool {
    error.chain().any(is_unknown_kind)
}

/// Whether this is a 404 for a kind that is not served. Such a 404 names no object, unlike a 404 for a missing object.
fn is_unknown_kind(cause: &(dyn Error + 'static)) -> bool {
    let status = cause.downcast_ref::<Status>().or_else(|| cause.downcast_ref::<Box<Status>>().map(AsRef::as_ref));
    status.is_some_and(|status| {
        status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty())
    })
}
