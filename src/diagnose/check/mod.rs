//! Waits for a cluster to settle, and judges it.
//!
//! The rules share no code with the controllers that they judge, and report only what the evidence proves.

mod ignored;
mod knowledge;
mod pools;
mod present;
mod report;
pub(super) mod rules;
mod settling;

use std::{collections::HashSet, path::Path, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::time::{Instant, sleep, timeout};

use self::{
    ignored::IgnoredObjects,
    present::Present,
    report::Terms,
    rules::{Evidence, crashing_container},
};
pub use self::{
    report::Report,
    rules::{Finding, RuleName},
};
use super::journal::{self, history::History};
use crate::{engine::Source, model::domain::Domain};

/// How much longer than `--settle` the check waits for a running emulator's journal to catch up.
const JOURNAL_LAG: Duration = Duration::from_secs(5);
/// How often the check retries its requests while an upgrade restarts the API server.
const RESTART_POLL: Duration = Duration::from_millis(250);
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const UNLISTED: &str = "cannot list the cluster's objects";
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// The inputs and options of one run of `check`.
pub struct Check<'a> {
    pub source: &'a Source,
    pub journal: Option<&'a Path>,
    /// Whether an emulator is running. If so, a journal that lags behind the cluster will catch up.
    pub is_recording: bool,
    /// Lists the cluster's VMs, which are not API objects. It returns `None` if this process cannot see the VMs.
    pub vms: &'a (dyn Fn() -> Result<Option<Vec<Domain>>> + Sync),
    pub settle: Duration,
    pub allowed: &'a [RuleName],
    /// Whether warnings fail the check too.
    pub is_strict: bool,
    /// Whether the part of the journal before the latest restore of a snapshot is left out.
    pub is_since_restore: bool,
}

impl Check<'_> {
    /// Waits for the cluster to settle, and runs the rules. The first time that it has to wait, it calls `on_wait` with
    /// a description of the unfinished work.
    pub async fn run(&self, on_wait: impl FnOnce(&str)) -> Result<Report> {
        let (started, mut on_wait) = (Instant::now(), Some(on_wait));
        let mut tell = |work: &str| on_wait.take().into_iter().for_each(|on_wait| on_wait(work));
        let (mut suspects, mut is_upgrading) = (None, false);
        loop {
            let (look, waited) = (Instant::now(), started.elapsed());
            let has_time = waited < self.settle;
            let now = match read_present(self.source).await {
                // An upgrade restarts the API server, so a failure to list the objects is expected, and is retried.
                Err(_) if is_upgrading && has_time => {
                    sleep(RESTART_POLL).await;
                    continue;
                }
                now => now?,
            };
            is_upgrading = now.pools.version.iter().flat_map(|it| &it.status).any(|status| status.is_updating());
            let (present, known) = (&now.alone(), &now.knowledge());
            let in_flight = settling::in_flight(present, &now.pools, known);

            if let Some(work) = in_flight.first().filter(|_| has_time) {
                tell(&work.phrase);
            } else {
                let history = &mut read_history(self.source, self.journal)?;
                if self.is_since_restore {
                    history.earlier.clear();
                }
                let is_current = now.conclude(history) || history.since.is_none();
                let vms = (self.vms)()?;
                let ignored = &IgnoredObjects::read(self.source).await.context(UNLISTED)?;
                let Present { pools, bindings, .. } = &now;
                let evidence = &Evidence { history, present, pools, ignored, bindings, vms: vms.as_deref(), known };
                let (mut findings, unproven) = (rules::judge(evidence), crashing_container::unproven(evidence));

                // A finding with `is_transient` counts only if two passes of this loop in a row find it. The kinds are
                // not all listed at the same instant, so one pass may see a mix of states that never existed together.
                let passing = findings.iter().filter(|it| it.is_transient);
                let awaited = passing.clone().map(|it| &it.message).chain(&unproven).next().filter(|_| has_time);
                let passing: HashSet<_> = passing.map(Finding::identity).collect();
                let is_open = awaited.is_some() || (!passing.is_empty() && suspects.is_none());
                let lags = !is_current && self.is_recording && waited < self.settle.saturating_add(JOURNAL_LAG);
                awaited.into_iter().for_each(|phrase| tell(phrase));
                if !is_open && !lags {
                    let earlier: HashSet<_> = suspects.unwrap_or_default();
                    findings.retain(|finding| !finding.is_transient || earlier.contains(&finding.identity()));
                    let in_flight = in_flight.into_iter().map(|work| work.phrase).chain(unproven).collect();
                    let terms = Terms { allowed: self.allowed, is_strict: self.is_strict };
                    return Ok(Report::new(findings, terms, evidence, is_current, in_flight));
                }
                suspects = Some(passing);
            }
            // The pause grows with the time that this pass took, because listing a large cluster is expensive, and
            // doing it too often would slow down the work that we wait for.
            let pause = (look.elapsed() * 2).max(SHORTEST_PAUSE).max((waited / 10).min(Duration::from_millis(500)));
            sleep(pause.min(self.settle.saturating_sub(started.elapsed()).max(SHORTEST_PAUSE))).await;
        }
    }
}

/// Describes the work that is under way, except for the deletions that have been reported as blocked.
pub async fn unblocked_work(source: &Source) -> Result<Vec<String>> {
    let now = read_present(source).await?;
    let present = &now.alone();
    let is_blocked = |uid: &str| present.machines.get(uid).is_some_and(|it| it.last().digest.blocked.is_some());
    let consumer_of = |host: &str| present.hosts.get(host)?.last().digest.consumer_uid.as_deref();
    let work = settling::in_flight(present, &now.pools, &now.knowledge()).into_iter();
    let unblocked = work.filter(|it| !is_blocked(consumer_of(&it.object.uid).unwrap_or(&it.object.uid)));
    Ok(unblocked.map(|work| work.phrase).collect())
}

/// Runs only the rule `crashing-container`, on the pods that exist now, without waiting for the cluster to settle.
pub async fn crashing_containers(source: &Source, journal: Option<&Path>) -> Result<Vec<Finding>> {
    let (now, history) = (read_present(source).await?, &mut read_history(source, journal)?);
    now.conclude(history);
    let (present, known, ignored) = (&now.alone(), &now.knowledge(), &IgnoredObjects::default());
    let Present { pools, bindings, .. } = &now;
    let findings =
        crashing_container::judge(&Evidence { history, present, pools, ignored, bindings, vms: None, known });
    let is_present = |finding: &Finding| finding.objects.iter().all(|pod| present.pods.get(&pod.uid).is_some());
    Ok(findings.into_iter().filter(is_present).unique_by(Finding::identity).collect())
}

async fn read_present(source: &Source) -> Result<Present> {
    timeout(LIST_TIMEOUT, Present::read(source)).await.context("the API server does not answer")?.context(UNLISTED)
}

/// Reads the journal's history, which is empty if there is no journal. If `source` is the artifacts that `exec` has
/// saved, their copy of the journal is read.
fn read_history(source: &Source, journal: Option<&Path>) -> Result<History> {
    if let Some(run) = source.saved_run() {
        return Ok(journal::read_copy(&run.journal)?.unwrap_or_default());
    }
    let journal = journal.filter(|path| journal::files(path).iter().any(|file| file.exists()));
    Ok(journal.map(journal::read).transpose()?.flatten().unwrap_or_default())
}
