//! `fauxmetal check`

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};

use super::{
    output::{CheckFailed, Output},
    target::{SourceArgs, Target},
};
use crate::{
    api::duration,
    audit::{Report, RuleName},
    cluster::{
        ClusterName,
        check::{self, CheckOptions},
    },
    engine::Source,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Also fail on warnings, and on work that has not settled. A cluster from `up --strict` is always checked so
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: Output,
}

/// The flags of every command that ends in a check.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "check")]
pub struct Options {
    /// How long to wait for work in flight
    #[arg(long, value_name = "DURATION", default_value = check::DEFAULT_SETTLE, value_parser = duration::parse)]
    pub settle: Duration,
    /// Report this rule's findings without failing; repeatable
    #[arg(long, value_name = "RULE", value_enum, ignore_case = true, value_delimiter = ',')]
    pub allow: Vec<RuleName>,
    /// Write the result to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

pub async fn run(name: ClusterName, args: Args) -> Result<()> {
    let (source, target) = args.source.open(name).await?;
    let report = check::run(&source, target.as_ref().and_then(Target::ours), args.options.with(args.strict)).await?;
    let printed = args.output.print(&report);
    args.options.write_junit(&report)?;
    // The verdict comes first, so that a closed stdout cannot turn a failure into a success.
    verdict(&report).and(printed)
}

/// Waits for the cluster to settle, and judges it.
pub async fn judge(target: &Target, options: &Options) -> Result<Report> {
    check::run(&Source::Cluster(target.client().await?), target.ours(), options.with(false)).await
}

/// The error that ends the program with exit code 1, unless the check passed.
pub fn verdict(report: &Report) -> Result<()> {
    if report.passed { Ok(()) } else { Err(CheckFailed.into()) }
}

impl Options {
    fn with(&self, is_strict: bool) -> CheckOptions<'_> {
        CheckOptions { settle: self.settle, allowed: &self.allow, is_strict }
    }

    /// Writes the file that `--junit` names, if it names one.
    pub fn write_junit(&self, report: &Report) -> Result<()> {
        let Some(path) = &self.junit else { return Ok(()) };
        let xml = report.junit()?;
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, xml));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
