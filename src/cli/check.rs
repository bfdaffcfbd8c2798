//! `fauxmetal check`: waits for a cluster's unfinished work to end, and prints which rules the cluster has broken.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};

use super::{
    output::{CheckFailed, Output},
    target::{SourceArgs, TargetCluster},
};
use crate::{
    api::duration,
    cluster::{
        ClusterName,
        check::{self, CheckOptions},
    },
    diagnose::check::{Report, RuleName},
    engine::Source,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Also fail on warnings. A cluster from `up --strict` is always checked so
    #[arg(long)]
    strict: bool,
    /// Judge only what has happened since the latest `snapshot restore`
    #[arg(long)]
    since_restore: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: Output,
}

/// The flags of every command that ends in a check.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "check")]
pub struct Options {
    /// How long to wait for work in flight; what is left then fails the check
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
    let options = CheckOptions { is_since_restore: args.since_restore, ..args.options.with(args.strict) };
    let report = check::run(&source, target.as_ref().and_then(TargetCluster::ours), options).await?;
    let printed = args.output.print(&report);
    args.options.write_junit(|| report.junit())?;
    // If both the check and the printing have failed, the check's error is returned. The error for a closed stdout
    // makes the program exit with code 0, so returning that error would hide the failed check.
    verdict(&report).and(printed)
}

/// Waits for the cluster's unfinished work to end, and then evaluates the rules of `check` on the cluster.
pub async fn judge(target: &TargetCluster, options: &Options) -> Result<Report> {
    check::run(&Source::Cluster(target.client().await?), target.ours(), options.with(false)).await
}

/// Turns a report that has not passed into the error that ends the program. The exit code is 1 if a rule failed.
pub fn verdict(report: &Report) -> Result<()> {
    match report.no_verdict {
        Some(cause) => Err(cause).context("too little is known for a verdict"),
        None if report.passed => Ok(()),
        None => Err(CheckFailed.into()),
    }
}

impl Options {
    fn with(&self, is_strict: bool) -> CheckOptions<'_> {
        CheckOptions { settle: self.settle, allowed: &self.allow, is_strict, is_since_restore: false }
    }

    /// Writes the file that `--junit` names, if it names one.
    pub fn write_junit(&self, xml: impl FnOnce() -> Result<String>) -> Result<()> {
        let Some(path) = &self.junit else { return Ok(()) };
        let xml = xml()?;
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, xml));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
