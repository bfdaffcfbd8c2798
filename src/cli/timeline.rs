//! `fauxmetal timeline`: shows what happened in a cluster, as text, JSON or HTML.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::output::{self, Output};
use crate::{
    cluster::{Cluster, progress},
    diagnose::{
        journal::{self, history::History},
        timeline::{Chart, Focus, NotInJournal, Timeline, html},
    },
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this Machine, MachineSet, host, Node, pool or claim; a Machine comes with its host and Node
    #[arg(value_name = "[KIND/]NAME")]
    object: Option<Focus>,
    /// Draw it, as one HTML file that needs nothing else; - is stdout
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(cluster: &Cluster, args: Args) -> Result<()> {
    let focus = args.object.as_ref();
    let Some(file) = args.html else { return args.output.print(&read(cluster, focus)?) };
    if file == Path::new("-") {
        return output::line(page(cluster, focus)?);
    }
    write_html(cluster, focus, &file)?;
    progress::note(&format!("The timeline is in {}.", file.display()));
    Ok(())
}

pub fn read(cluster: &Cluster, focus: Option<&Focus>) -> Result<Timeline> {
    from_journal(cluster, |history| Timeline::of(history, focus))
}

pub fn write_html(cluster: &Cluster, focus: Option<&Focus>, file: &Path) -> Result<()> {
    fs::write(file, page(cluster, focus)?)
        .with_context(|| format!("cannot write {}; name a file in a folder that you can write to", file.display()))
}

fn page(cluster: &Cluster, focus: Option<&Focus>) -> Result<String> {
    let chart = from_journal(cluster, |history| Chart::of(history, focus))?;
    Ok(html::page(cluster.name().as_str(), &chart, Timestamp::now())?)
}

/// Runs `tell` on the history in the cluster's journal. It reads only that file, so the cluster need not be running.
fn from_journal<T>(cluster: &Cluster, tell: impl FnOnce(&History) -> Result<T, NotInJournal>) -> Result<T> {
    cluster.ensure_exists()?;
    let history = journal::read(&cluster.journal())?.with_context(|| {
        let (stop, up) = (cluster.command_line("stop"), cluster.command_line("up"));
        format!("cluster {} has no journal; `{stop}` and then `{up}` begin one", cluster.name())
    })?;
    tell(&history).with_context(|| format!("no timeline (`{}` shows all)", cluster.command_line("timeline")))
}
