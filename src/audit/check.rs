//! Waits for a cluster to settle, and judges it.

use std::{collections::HashSet, path::Path, time::Duration};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Report, RuleName, journal,
    present::Present,
    rules::{self, Evidence, Finding, Terms},
    settling,
    unattended::Unattended,
};
use crate::{api::domain::Domain, engine::Source};

/// How long a running emulator gets, after the settling time, to write down what has happened.
const JOURNAL_LAG: Duration = Duration::from_secs(5);
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const UNLISTED: &str = "cannot list the cluster's objects";
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// What is to be judged, and how.
pub struct Check<'a> {
    pub source: &'a Source,
    pub journal: Option<&'a Path>,
    /// Whether an emulator is running, so that the journal will catch up.
    pub is_recording: bool,
    /// Lists the cluster's VMs, which no API server knows of.
    pub vms: &'a (dyn Fn() -> Result<Vec<Domain>> + Sync),
    pub settle: Duration,
    pub allowed: &'a [RuleName],
    /// Whether warnings and unsettled work fail it too.
    pub is_strict: bool,
}

impl Check<'_> {
    /// `on_wait` is told, once, what the check is waiting for.
    pub async fn run(&self, on_wait: impl FnOnce(&str)) -> Result<Report> {
        let (started, mut on_wait) = (Instant::now(), Some(on_wait));
        let journal = self.journal.filter(|path| journal::files(path).iter().any(|file| file.exists()));
        let mut suspects = None;
        loop {
            let (look, waited) = (Instant::now(), started.elapsed());
            let listed = timeout(LIST_TIMEOUT, Present::read(self.source, journal.is_some())).await;
            let now = listed.context("the API server does not answer")?.context(UNLISTED)?;
            let present = now.alone();
            let in_flight =
                Vec::from_iter(settling::in_flight(&present, &now.pools).into_iter().map(|work| work.phrase));

            if let Some(work) = in_flight.first().filter(|_| waited < self.settle) {
                on_wait.take().into_iter().for_each(|tell| tell(work));
            } else {
                let mut history = journal.map(journal::read).transpose()?.flatten().unwrap_or_default();
                let is_current = now.conclude(&mut history) || history.since.is_none();
                let vms = &(self.vms)()?;
                let unattended = &Unattended::read(self.source).await.context(UNLISTED)?;
                let terms =
                    Terms { is_strict: self.is_strict, has_journal: history.since.is_some(), unknown: now.unknown() };
                let evidence = Evidence { history: &history, present: &present, pools: &now.pools, unattended, vms };
                let mut findings = rules::judge(&evidence, &terms);

                // The kinds are not listed at one instant, so what may pass must be found twice running.
                let passing: HashSet<_> = findings.iter().filter(|it| it.is_transient).map(Finding::identity).collect();
                let is_open = !passing.is_empty() && (waited < self.settle || suspects.is_none());
                let lags = !is_current && self.is_recording && waited < self.settle.saturating_add(JOURNAL_LAG);
                if !is_open && !lags {
                    let earlier: HashSet<_> = suspects.unwrap_or_default();
                    findings.retain(|finding| !finding.is_transient || earlier.contains(&finding.identity()));
                    return Ok(Report::new(findings, self.allowed, &terms, &history, is_current, in_flight));
                }
                suspects = Some(passing);
            }
            // A look at a large cluster is dear, and must not slow the work that it waits for.
            let pause = (look.elapsed() * 2).max(SHORTEST_PAUSE).max((waited / 10).min(Duration::from_millis(500)));
            sleep(pause.min(self.settle.saturating_sub(started.elapsed()).max(SHORTEST_PAUSE))).await;
        }
    }
}
