//! `fauxmetal list`: lists the user's clusters.

use std::{fmt, path::PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::output::Output;
use crate::{
    cluster::{Cluster, Home},
    model::text::Page,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listing(Vec<Entry>);

#[derive(Serialize)]
struct Entry {
    name: String,
    state: State,
    /// The API server's URL, or `None` if the cluster's record cannot be read.
    api: Option<String>,
    kubeconfig: PathBuf,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Running,
    /// Only some of its processes run.
    Degraded,
    Stopped,
}

pub fn run(home: &Home, args: Args) -> Result<()> {
    args.output.print(&Listing(home.clusters()?.iter().map(entry).collect()))
}

fn entry(cluster: &Cluster) -> Entry {
    let state = match cluster.processes().map(|process| process.is_running()).all_equal_value() {
        Ok(true) => State::Running,
        Ok(false) => State::Stopped,
        Err(_) => State::Degraded,
    };
    let api = cluster.record().ok().map(|record| record.ports.api_url());
    Entry { name: cluster.name().to_string(), state, api, kubeconfig: cluster.kubeconfig() }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["NAME", "STATE", "API"].map(String::from);
        let rows = self.0.iter().map(|it| [it.name.clone(), it.state.to_string(), it.api.clone().unwrap_or_default()]);
        Page::table([header].into_iter().chain(rows)).fmt(f)
    }
}
