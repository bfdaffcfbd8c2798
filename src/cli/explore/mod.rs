//! `fauxmetal explore`: runs a test again and again, and each time injects one failure for the operator to cope with.
//!
//! This module runs the test, on clusters that are set up as for `exec`. `diagnose::explore` makes the decisions, and
//! its documentation defines the terms, such as *trial* and *end state*.

mod exploration;
mod kinds;
mod operator;
mod plan;
mod replay;
mod rig;
mod run;

use std::num::NonZeroUsize;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;

use self::{exploration::Exploration, plan::Plan, rig::Rig};
use super::{
    exec::{ending, session::Session},
    output::{self, CheckFailed, Output},
    signals, up,
};
use crate::cluster::{ClusterName, UpOptions, evidence::Artifacts};

/// The upper limit of `--jobs`. Each job has a control plane of its own, which takes most of a gigabyte.
const MOST_JOBS: usize = 64;

#[derive(Debug, clap::Args)]
#[group(id = "explore")]
pub struct Args {
    #[command(flatten)]
    plan: Plan,
    /// How many clusters run trials at once
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = parse_jobs)]
    jobs: NonZeroUsize,
    /// Leave the first cluster running afterwards
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "The cluster")]
    up: up::Args,
}

fn parse_jobs(text: &str) -> Result<NonZeroUsize> {
    let jobs = text.trim().parse().ok().filter(|jobs: &NonZeroUsize| jobs.get() <= MOST_JOBS);
    jobs.with_context(|| format!("give a number from 1 to {MOST_JOBS}"))
}

/// Runs `fauxmetal explore`, which starts one cluster for each job. `name` is for the first cluster, and the others get
/// random names. As with `exec`, `name` is set only by the flag `--name`, and not by `FAUXMETAL_NAME`.
pub async fn run(name: Option<ClusterName>, Args { plan, jobs, keep, output, up }: Args) -> Result<()> {
    let options = up.options()?;
    let artifacts = plan.artifacts.clone().map(Artifacts::prepare).transpose().context("choose another --artifacts")?;
    let interrupt = signals::interrupt()?;
    let name = name.unwrap_or_else(|| ClusterName::random("explore"));
    let (first, set_up) = Session::start(Some(name), &options, keep, None).await?;

    let (mut sessions, exploration) = (vec![first], Exploration::new(&plan));
    let explored = async {
        set_up?;
        let rigs = prepare_rigs(&mut sessions, &plan, &options, jobs).await?;
        exploration.run(rigs).await
    };
    let explored = tokio::select! {
        biased;
        () = interrupt => Err(anyhow!("interrupted")),
        explored = explored => explored,
    };

    let (report, troubled) = exploration.finish();
    let error = explored.as_ref().err().map(output::describe);
    let written = plan.check.write_junit(|| report.junit(error.as_deref()));
    let printed = if report.is_empty() { Ok(()) } else { output.print(&report) };

    // If the exploration has failed on one of the clusters, the artifacts are taken from that cluster.
    let mut ends = Vec::new();
    let (mut failure, troubled) = (explored.err(), troubled.unwrap_or_default());
    for (place, session) in sessions.into_iter().enumerate() {
        let failure = failure.take_if(|_| place == troubled);
        let artifacts = failure.as_ref().and(artifacts.as_ref()).map(|it| Artifacts::prepared(it.folder().into()));
        ends.push(ending::conclude(session, Vec::from_iter(failure), artifacts, keep && place == 0));
    }
    let ended: Result<()> = join_all(ends).await.into_iter().collect();
    ensure!(report.finding_count() == 0, CheckFailed);
    ended.and(written).and(printed)
}

/// Prepares as many clusters as `--jobs` asks for. Each becomes a [`Rig`], on which the test is run again and again.
///
/// The first cluster is already running, in `sessions[0]`. It is saved as a snapshot once its operator is ready, and
/// the other clusters start from that snapshot.
async fn prepare_rigs<'a>(
    sessions: &'a mut Vec<Session>,
    plan: &'a Plan,
    options: &UpOptions,
    jobs: NonZeroUsize,
) -> Result<Vec<Rig<'a>>> {
    let watched = rig::set_up(&mut sessions[0], plan).await?;
    if jobs.get() > 1 {
        let from_snapshot = Some(rig::export(sessions[0].cluster())?);
        let options = UpOptions { from_snapshot, bin_dir: options.bin_dir.clone(), ..UpOptions::default() };
        for _ in 1..jobs.get() {
            let (session, set_up) = Session::start(Some(ClusterName::random("explore")), &options, false, None).await?;
            sessions.push(session);
            set_up.context("cannot start a cluster for another job")?;
        }
    }
    let mut rigs = Vec::new();
    for (place, session) in sessions.iter_mut().enumerate() {
        rigs.push(Rig::new(place, session, plan, watched.clone()).await?);
    }
    Ok(rigs)
}
