//! One run of the test, from the restore of the snapshot until the operator is idle, with or without an injected
//! failure.

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, ensure};
use itertools::chain;
use jiff::Timestamp;
use rustix::process::Signal;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    operator,
    rig::{PAUSE, Rig},
};
use crate::{
    api::duration,
    cluster::{
        check::{self, CheckOptions},
        progress::warn_unless,
    },
    diagnose::{
        explore::{End, Strike, Symptom, Times, last_activity},
        journal,
    },
    engine::Source,
    model::{
        api_request::ApiRequest,
        disturbance::{Action, Disturbance, Trace, Trigger},
    },
};

pub struct Run<'r, 'a> {
    rig: &'r mut Rig<'a>,
    began: Timestamp,
    /// The failure that the API proxy has yet to inject, such as killing the operator. It is `None` once the failure
    /// has been injected, or if this run has none.
    armed: Option<Action>,
    /// The failure that has been injected. It is kept until the wait for the operator to recover begins.
    strike: Option<Strike>,
    /// When the test or the injected failure ended, whichever was later.
    calm_since: Timestamp,
    failure: Option<Symptom>,
    pub trace: Trace,
    pub times: Times,
}

impl<'r, 'a> Run<'r, 'a> {
    /// Restores the cluster, tells the API proxy which failure to inject (`disturbance`), and runs the test until it
    /// ends or `limit` has passed.
    pub async fn test(
        rig: &'r mut Rig<'a>,
        disturbance: Option<&Disturbance>,
        limit: Option<Duration>,
    ) -> Result<Self> {
        rig.restore().await?;
        rig.until_watching().await?;
        rig.proxy.begin(disturbance).await?;

        let (began, armed) = (Timestamp::now(), disturbance.map(|it| it.action.clone()));
        let mut run = Self {
            rig,
            began,
            armed,
            strike: None,
            calm_since: began,
            failure: None,
            trace: Trace::default(),
            times: Times::default(),
        };
        run.failure = run.run_command(limit.unwrap_or(Duration::from_hours(24))).await?;
        run.calm_since = Timestamp::now();
        run.times.test = duration::between(began, run.calm_since);
        Ok(run)
    }

    async fn run_command(&mut self, limit: Duration) -> Result<Option<Symptom>> {
        let output = File::create(self.rig.output_file()).context("cannot save the command's output")?;
        let mut child = self.rig.session.spawn(&self.rig.plan.command, Some(output)).await?;
        let mut deadline = Instant::now() + limit;
        loop {
            tokio::select! {
                status = child.wait() => {
                    self.rig.session.forget_command().await;
                    let status = status?;
                    return Ok((!status.success()).then(|| Symptom::CommandFailed(status.to_string())));
                }
                fired = self.rig.proxy.until_fired(), if self.armed.is_some() => {
                    self.follow_up(&fired?).await?;
                    deadline = Instant::now() + self.strike.iter().map(Strike::hold).sum::<Duration>() + limit;
                }
                () = sleep_until(deadline) => {
                    self.rig.session.kill_commands().await?;
                    return Ok(Some(Symptom::CommandHung(limit)));
                }
            }
        }
    }

    /// Takes the steps that must immediately follow the injection of the failure, such as freeing a killed pod's Lease.
    async fn follow_up(&mut self, fired: &ApiRequest) -> Result<()> {
        let Some(action) = self.armed.take() else { return Ok(()) };
        let (at, mut was_leader) = (Timestamp::now(), false);
        match action {
            Action::Kill => {
                // While the killed pod's webhooks are down, the API server refuses the test's writes, which is not the
                // operator's fault. So the test's processes are paused with SIGSTOP. They are paused even if the pod
                // serves no webhook, since finding that out first would take too long.
                self.rig.session.signal_commands(Signal::STOP);
                was_leader = operator::end_leadership(&self.rig.client, &fired.pod).await?;
                self.until_webhooks_are_back(fired).await?;
                self.rig.session.signal_commands(Signal::CONT);
            }
            Action::Fail { status: 409 } => {
                warn_unless("write the object of a conflict", self.rig.kinds.touch(&fired.target).await);
            }
            _ => {}
        }
        self.strike = Some(Strike { action, at, was_leader });
        Ok(())
    }

    /// Waits until the injected failure (`strike`) no longer delays any watch's events, and the operator's requests
    /// show that it has recovered, for example by listing objects again. The wait for that recovery lasts at most
    /// `--settle`.
    async fn until_caught_up(&mut self, strike: &Strike) -> Result<()> {
        let mut over_at = Instant::now();
        while self.trace.is_holding || !(strike.is_overcome_in(&self.trace) || over_at.elapsed() >= self.settle()) {
            if self.trace.is_holding {
                over_at = Instant::now();
            }
            sleep(PAUSE).await;
            self.follow_trace().await?;
        }
        self.calm_since = Timestamp::now();
        Ok(())
    }

    async fn until_webhooks_are_back(&self, ApiRequest { pod, at, .. }: &ApiRequest) -> Result<()> {
        let (client, started) = (&self.rig.client, Instant::now());
        if operator::webhook_endpoints(client, pod).await?.is_empty() {
            return Ok(());
        }
        while started.elapsed() < self.settle() {
            let is_ready = operator::is_ready_again(client, pod, *at).await?;
            if is_ready && !operator::webhook_endpoints(client, pod).await?.contains(&false) {
                break;
            }
            sleep(PAUSE * 4).await;
        }
        Ok(())
    }

    async fn follow_trace(&mut self) -> Result<()> {
        let mut news = self.rig.proxy.trace(self.trace.requests.len()).await?;
        ensure!(!news.is_cut_short, "the bound pods make too many requests to record; explore a shorter test");
        self.trace.requests.append(&mut news.requests);
        self.trace = Trace { requests: std::mem::take(&mut self.trace.requests), ..news };
        Ok(())
    }

    fn settle(&self) -> Duration {
        self.rig.plan.check.settle
    }

    /// The time since the test and the injected failure have both ended.
    pub fn calm_time(&self) -> Duration {
        duration::between(self.calm_since, Timestamp::now())
    }

    /// Waits until the operator's pods have been inactive for the time `quiet`, and then returns `None`. The routine
    /// writes in `habits` do not count as activity. If the pods stay active for longer than `--settle`, their last
    /// request is returned.
    pub async fn until_rest(&mut self, quiet: Duration, habits: &[Trigger]) -> Result<Option<ApiRequest>> {
        loop {
            self.follow_trace().await?;
            if let Some(fired) = self.trace.fired.clone() {
                self.follow_up(&fired).await?;
            }
            if let Some(strike) = self.strike.take() {
                self.until_caught_up(&strike).await?;
            }
            let last = last_activity(&self.trace.requests, self.calm_since, habits);
            let last_at = last.map_or(self.calm_since, |request| request.at);
            if duration::between(last_at, Timestamp::now()) >= quiet {
                return Ok(None);
            }
            if duration::between(self.calm_since, last_at) > self.settle() {
                return Ok(last.cloned());
            }
            sleep(PAUSE).await;
        }
    }

    /// Checks the cluster, waiting up to `settle` for work in flight. Returns two things: the problems that show
    /// without a comparison with other runs (such as panics and broken rules), and the cluster's final state, for that
    /// comparison.
    pub async fn look(&mut self, settle: Duration) -> Result<(Vec<Symptom>, End)> {
        let (cluster, client) = (self.rig.cluster().clone(), self.rig.client.clone());
        let options =
            CheckOptions { settle, allowed: &self.rig.plan.check.allow, is_strict: false, is_since_restore: true };
        let report = check::run(&Source::Cluster(client.clone()), Some(&cluster), options).await?;
        let broken = report.failures().map(|it| Symptom::BrokenRule { rule: it.rule, message: it.message.clone() });

        let (panics, mut end) =
            tokio::try_join!(operator::panics(&client, self.began), self.rig.kinds.read_end(&self.trace.requests))?;
        let history = journal::read(&cluster.journal())?.context("the cluster has no journal")?;
        // The operator's start-up lasted from the snapshot's restore, which restarted its containers (`history.since`),
        // until the test began.
        self.times.operator_start = duration::between(history.since.unwrap_or(self.began), self.began);
        end.add_effects(&history, self.began, &self.trace.requests);
        Ok((chain!(panics, self.failure.clone(), broken).collect(), end))
    }
}
