//! The state of a cluster on one screen, for the end of a run that has failed.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::time::timeout;

use super::idle_images;
use crate::{
    cluster::{control_plane::process::Program, crashes, local::Cluster, progress::warn_unless},
    diagnose::{
        check::Finding,
        why::{self, Addressing},
    },
    engine::Source,
    model::text::Page,
    system::log,
};

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_LINES_OF_WAITS: usize = 24;
const MOST_CRASHES: usize = 5;

/// A report of which objects were waiting and why, which containers crashed, and which images were only simulated and
/// so ran no code.
#[derive(Default)]
pub struct Summary {
    /// The programs that have run and no longer do, each with the last line of its log.
    ended: Vec<(Program, String)>,
    /// The answer of `why`, or `None` if the cluster could not be read.
    survey: Option<String>,
    crashing: Vec<Finding>,
    idle_images: Option<String>,
}

impl Summary {
    /// Reads the summary from the cluster. `addressing` holds the flags that select this cluster, for the commands that
    /// the summary suggests to the user.
    pub async fn of(cluster: &Cluster, addressing: &Addressing) -> Self {
        let ended = cluster.processes().filter(|it| !it.is_running() && it.log_file().exists());
        let last_line = |log: String| log.lines().last().unwrap_or_default().trim().to_owned();
        let ended = ended.map(|it| (it.program, last_line(log::tail(it.log_file())))).collect();
        let mut summary = Self { ended, idle_images: idle_images::note(cluster), ..Self::default() };
        if cluster.has_api_server() {
            let read = timeout(READ_TIMEOUT, summary.ask(cluster, addressing)).await;
            warn_unless("tell what is waiting", read.context("the API server does not answer").flatten());
        }
        summary
    }

    async fn ask(&mut self, cluster: &Cluster, addressing: &Addressing) -> Result<()> {
        let source = Source::Cluster(cluster.client().await?);
        let snapshot = why::snapshot(&source).await?;
        self.survey = Some(why::survey(&snapshot.view(source.now()), addressing).to_string());
        self.crashing = crashes::read(&source, Some(cluster)).await?;
        Ok(())
    }

    /// Leaves the crashes out, for a caller that prints them itself.
    #[must_use]
    pub fn without_crashes(self) -> Self {
        Self { crashing: Vec::new(), ..self }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page::default();
        let ended = self.ended.iter().map(|(program, said)| format!("{program}, whose log ends in: {said}"));
        page.section("Not running", ended.collect());

        let lines = self.survey.iter().flat_map(|survey| survey.lines()).collect_vec();
        let mut waiting = Page::from_iter(lines.iter().take(MOST_LINES_OF_WAITS));
        waiting.extend(left_out(lines.len(), MOST_LINES_OF_WAITS, "lines, which `why` prints"));
        page.section("Waiting", waiting);

        // Replicas mostly crash for the same reason, so only the first container's lines are shown.
        let mut crashing = Page::default();
        for (position, finding) in self.crashing.iter().take(MOST_CRASHES).enumerate() {
            crashing.line(&finding.message);
            if position == 0 {
                crashing.append(finding.details());
            }
        }
        crashing.extend(left_out(self.crashing.len(), MOST_CRASHES, "containers, which `status` lists"));
        page.section("Crashing", crashing);

        page.extend(self.idle_images.iter().flat_map(|note| ["", note]));
        page.fmt(f)
    }
}

fn left_out(count: usize, shown: usize, what: &str) -> Option<String> {
    (count > shown).then(|| format!("… and {} more {what}", count - shown))
}
