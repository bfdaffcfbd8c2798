//! `fauxmetal timeline`: shows what happened in a cluster, as text, JSON or HTML.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::output::{self, Output};
use crate::{
    cluster::{Cluster, ClusterName, Home, progress},
    diagnose::{
        dump,
        journal::{self, history::History},
        requests,
        timeline::{Chart, Focus, Timeline, html},
    },
    model::text,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this Machine, MachineSet, host, Node, pool, pod or PVC; a Machine comes with its host and Node
    #[arg(value_name = "[KIND/]NAME")]
    object: Option<Focus>,
    /// Draw the timeline as one self-contained HTML file, or `-` for stdout
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    html: Option<PathBuf>,
    /// Read the artifacts of `exec`, as a folder or an archive, in place of a cluster
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// The history that was read from a cluster's journal or from saved artifacts, and what is needed to display it.
struct Recorded {
    history: History,
    cluster: String,
    /// The time up to which unfinished steps are drawn.
    end: Timestamp,
    /// The command that shows the whole timeline.
    command: String,
}

pub fn run(name: ClusterName, args: Args) -> Result<()> {
    let Recorded { history, cluster, end, command } = match &args.from {
        Some(path) => of_artifacts(path)?,
        None => of_cluster(&Home::from_env()?.cluster(name))?,
    };
    let (focus, no_timeline) = (args.object.as_ref(), || format!("no timeline (`{command}` shows all)"));
    let Some(file) = args.html else {
        return args.output.print(&Timeline::of(&history, focus).with_context(no_timeline)?);
    };
    let page = html::page(&cluster, &Chart::of(&history, focus).with_context(no_timeline)?, end)?;
    if file == Path::new("-") {
        return output::line(page);
    }
    fs::write(&file, page)
        .with_context(|| format!("cannot write {}; name a file in a folder that you can write to", file.display()))?;
    progress::note(&format!("The timeline is in {}.", file.display()));
    Ok(())
}

/// Reads the cluster's journal. That is only a file, so the cluster need not be running.
fn of_cluster(cluster: &Cluster) -> Result<Recorded> {
    cluster.ensure_exists()?;
    let mut history = journal::read(&cluster.journal())?.with_context(|| {
        let (stop, up) = (cluster.command_line("stop"), cluster.command_line("up"));
        format!("cluster {} has no journal; `{stop}` and then `{up}` begin one", cluster.name())
    })?;
    history.requests = requests::read(&cluster.requests())?;
    let command = cluster.command_line("timeline");
    Ok(Recorded { history, cluster: cluster.name().to_string(), end: Timestamp::now(), command })
}

fn of_artifacts(path: &Path) -> Result<Recorded> {
    let (run, name) = (dump::read_run(path)?, path.to_string_lossy());
    let history = journal::read_copy(&run.journal)?;
    let mut history = history.with_context(|| format!("{name} has no journal, since the run ended before it began"))?;
    history.requests = requests::read_copy(&run.requests)?;
    let (cluster, end) = match run.index {
        Some(index) => (index.cluster, index.captured_at),
        None => (name.to_string(), Timeline::of(&history, None)?.events.last().map(|it| it.at).unwrap_or_default()),
    };
    Ok(Recorded { history, cluster, end, command: format!("fauxmetal timeline --from {}", text::shell_word(&name)) })
}
