//! `fauxmetal chaos`

mod action;
mod choose;
mod targets;

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use self::{action::Action, targets::Targets};
use super::{check, output, target::Target};
use crate::{
    api::duration,
    cluster::{Cluster, Program, progress},
};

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

/// `is_named` says that `--name` chose the cluster, so that the printed commands need it too.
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
    while start.elapsed() < args.duration {
        // Each round forks the random numbers, so that how many one round uses does not change the later rounds.
        for action in choose::next_actions(&mut random.fork(), &Targets::read(&client).await?) {
            perform(action).await?;
        }
    }
    perform(Action::ClearFaults).await?;
    output::line(format!("{program} check"))?;
    let report = check::judge(&Target::Ours(cluster.clone()), &args.check).await?;
    // Stdout stays a script.
    progress::note(report.to_string().trim_end());
    args.check.write_junit(&report)?;
    check::verdict(&report)
}
