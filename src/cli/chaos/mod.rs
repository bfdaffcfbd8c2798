//! `fauxmetal chaos`: scales, deletes and injects faults at random, and then checks the cluster.
//!
//! The run prints a shell script on stdout, which repeats the same actions.

mod action;
mod choose;
mod targets;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

use self::{action::Action, targets::Targets};
use super::{check, output, target::TargetCluster};
use crate::{
    api::duration,
    cluster::{Cluster, Program, progress},
};

/// How long to keep trying, at the end of a run, to scale the sets back to their first sizes.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Decides the actions
    #[arg(long, value_name = "N")]
    seed: u64,
    /// How long to go on
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    duration: Duration,
    #[command(flatten, next_help_heading = "The check")]
    check: check::Options,
}

/// Runs `chaos`. `is_named` says that `--name` chose the cluster, so that the printed commands need that flag too.
pub async fn run(cluster: &Cluster, is_named: bool, args: Args) -> Result<()> {
    cluster.ensure_running(Program::Emulator)?;
    let client = cluster.client().await?;
    let program = if is_named { format!("fauxmetal --name {}", cluster.name()) } else { "fauxmetal".to_owned() };
    let perform = async |action: Action| {
        let line = action.command_line(&program);
        output::line(&line)?;
        action.perform(&client).await.with_context(|| format!("cannot do `{line}`"))
    };

    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(args.seed));
    // The size that each set had before `chaos` first scaled it.
    let mut first_sizes = BTreeMap::new();
    while start.elapsed() < args.duration {
        let targets = Targets::read(&client).await?;
        // Each round gets a fork of the random generator, so that the count of numbers it draws does not affect later
        // rounds.
        for action in choose::next_actions(&mut random.fork(), &targets) {
            if let Action::Scale { set, .. } = &action
                && let Some(set) = targets.set(set)
            {
                first_sizes.entry(set.name.clone()).or_insert(set.replicas);
            }
            perform(action).await?;
        }
    }
    let restoring = Instant::now();
    while !first_sizes.is_empty() && restoring.elapsed() < RESTORE_TIMEOUT {
        for action in choose::restore(&mut random, &Targets::read(&client).await?, &mut first_sizes) {
            perform(action).await?;
        }
        sleep(Duration::from_millis(50)).await;
    }
    perform(Action::ClearFaults).await?;

    output::line(format!("{program} check"))?;
    // `--settle` limits how long the check waits for unfinished work. The work that `chaos` has caused may take longer,
    // so the time that it needs is added.
    let settle = args.check.settle.saturating_add(Targets::read(&client).await?.time_to_finish);
    let report =
        check::judge(&TargetCluster::Ours(cluster.clone()), &check::Options { settle, ..args.check.clone() }).await?;
    // The report goes to stderr, because stdout holds a shell script that repeats this run's actions.
    progress::note(report.to_string().trim_end());
    args.check.write_junit(|| report.junit())?;
    check::verdict(&report)
}
