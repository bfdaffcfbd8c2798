//! Results on stdout, errors on stderr, and exit codes.

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::core::Status;
use serde::Serialize;

use crate::cluster::progress;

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
            Format::Text => write(result.to_string().as_bytes()),
            Format::Json => line(serde_json::to_string_pretty(result)?),
        }
    }
}

/// Whoever read our stdout has seen enough, as `head` does.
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

pub fn line(text: impl Display) -> Result<()> {
    write(format!("{text}\n").as_bytes())
}

/// Rows with their columns aligned, as kubectl prints them.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let padded = |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("   ");
    rows.iter().map(|row| format!("{}\n", padded(row).trim_end())).collect()
}

/// Prints an error, and gives the exit code that goes with it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    if let Some(Exit(code)) = error.downcast_ref() {
        return *code;
    }
    if error.is::<CheckFailed>() {
        return ExitCode::from(CHECK_FAILED);
    }
    progress::note(&format!("error: {}", describe(error)));
    ExitCode::from(COULD_NOT_RUN)
}

/// An error and its causes, each said once.
pub fn describe(error: &anyhow::Error) -> String {
    // kube's own wrappers add only a dump of their cause.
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

/// A 404 for a missing object names that object. One for a kind that is not served names nothing.
fn is_unknown_kind(cause: &(dyn Error + 'static)) -> bool {
    let status = cause.downcast_ref::<Status>().or_else(|| cause.downcast_ref::<Box<Status>>().map(AsRef::as_ref));
    status.is_some_and(|status| {
        status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty())
    })
}
