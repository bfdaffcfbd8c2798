//! Runs an exploration. First the test runs a few times undisturbed, to learn what is normal. Then *trials*, which are
//! runs with one injected failure each (such as a killed pod or a failed write), follow until the time of `--budget` is
//! spent.
//!
//! The parallel jobs are futures within one task, so they share their state in cells. No borrow of a cell is held
//! across an `await`.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    env, fs,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use indicatif::ProgressBar;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    plan::Plan,
    replay,
    rig::{FIRST_QUIET, Rig},
    run::Run,
};
use crate::{
    api::duration,
    cluster::{evidence::Artifacts, progress},
    diagnose::{
        explore::{
            Baseline, Finding, Outcome, Report, Symptom, Times, Trial, UndisturbedRun, describe, habits, recurring,
        },
        why::{self, Addressing},
    },
    engine::Source,
    model::{api_request::ApiRequest, disturbance::Trigger},
};

const UNDISTURBED_RUNS: usize = 3;
/// How many times a trial (the test with one injected failure) is run at most. A problem is reported only once it has
/// happened twice, and one that depends on a race may not happen in every run.
const MOST_TRIES: usize = 3;
/// The pause before the cluster's objects are read again after a test, while they are not yet in the expected state.
const LOOK_PAUSE: Duration = Duration::from_millis(250);

pub struct Exploration<'a> {
    plan: &'a Plan,
    baseline: RefCell<Baseline>,
    queue: RefCell<VecDeque<Trial>>,
    report: RefCell<Report>,
    /// The index of the parallel job whose error has ended the exploration, or `None` if there was no error.
    troubled: Cell<Option<usize>>,
}

/// The result of a run of the test in which a failure was injected, such as a killed pod or a failed write. It has the
/// operator's request (or watch event) at which that happened, and everything that then went wrong.
struct Fired {
    request: ApiRequest,
    symptoms: Vec<Symptom>,
}

impl<'a> Exploration<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let baseline = RefCell::new(Baseline::new(plan.ignore.clone()));
        Self { plan, baseline, queue: RefCell::default(), report: RefCell::default(), troubled: Cell::new(None) }
    }

    pub fn finish(self) -> (Report, Option<usize>) {
        (self.report.into_inner(), self.troubled.get())
    }

    pub async fn run(&self, mut rigs: Vec<Rig<'_>>) -> Result<()> {
        // The first runs of the test have no injected failure. Later runs must end with the same objects as these,
        // apart from the fields that differ among these first runs. Spreading them over all clusters therefore makes
        // the comparison ignore the fields that differ from one cluster to the next.
        let share = UNDISTURBED_RUNS.div_ceil(rigs.len());
        let bar = progress::count("Running the test undisturbed", share * rigs.len());
        self.on_each(&mut rigs, async |rig| {
            for _ in 0..share {
                self.run_undisturbed(rig, Duration::ZERO).await?;
                bar.inc(1);
            }
            Ok(())
        })
        .await?;
        drop(bar);

        let trials = self.choose_trials()?;
        let (bar, started) = (progress::count("Running trials", trials.len()), Instant::now());
        self.report.borrow_mut().left = trials.len();
        self.queue.replace(trials.into());
        self.on_each(&mut rigs, async |rig| {
            while let Some(trial) = self.next_trial() {
                self.run_trial(rig, &trial, &bar).await?;
                if started.elapsed() >= self.plan.budget {
                    break;
                }
            }
            Ok(())
        })
        .await?;
        ensure!(self.report.borrow().has_fired(), "no trial has fired, so nothing was tested");
        Ok(())
    }

    async fn on_each(&self, rigs: &mut [Rig<'_>], job: impl AsyncFn(&mut Rig<'_>) -> Result<()>) -> Result<()> {
        let jobs = rigs.iter_mut().map(async |rig| job(rig).await.inspect_err(|_| self.troubled.set(Some(rig.place))));
        try_join_all(jobs).await.map(drop)
    }

    fn next_trial(&self) -> Option<Trial> {
        self.queue.borrow_mut().pop_front()
    }

    fn choose_trials(&self) -> Result<Vec<Trial>> {
        let (baseline, Plan { pods, replay, .. }) = (self.baseline.borrow(), self.plan);
        let writers = baseline.writers();
        ensure!(
            !writers.is_empty(),
            "no bound pod writes anything during the test, so there is nothing to disturb; \
             bind the operator's image with --image, and deploy it with --setup"
        );
        let all = baseline.trials(pods);
        ensure!(!all.is_empty(), "--pods chooses none of the pods that write: {}", writers.iter().join(", "));
        if replay.is_empty() {
            return Ok(all);
        }
        let named = baseline.trials_named(replay, pods);
        match replay.iter().find(|start| !named.iter().any(|trial| trial.id.starts_with(*start))) {
            Some(id) => {
                bail!("there is no trial {id}; if the operator's writes have changed, explore without --replay")
            }
            None => Ok(named),
        }
    }

    /// Runs the test without injecting a failure, and adds the run to the baseline: the normal runs, with which all
    /// others are compared. The objects' final state is read no sooner than `patience` after the test has ended.
    async fn run_undisturbed(&self, rig: &mut Rig<'_>, patience: Duration) -> Result<()> {
        let (quiet, known) = self.terms();
        let mut run = Run::test(rig, None, None).await?;
        let test_ended = Timestamp::now();
        sleep(patience).await;
        let restless = run.until_rest(quiet.max(FIRST_QUIET), &known).await?;
        let (symptoms, end) = run.look(self.plan.check.settle).await?;
        let (trace, test_time) = (run.trace, run.times.test);

        if let Some(failure) = symptoms.iter().find(|symptom| !matches!(symptom, Symptom::Panic { .. })) {
            let output = rig.last_output()?.iter().map(|line| format!("\n  | {line}")).join("");
            bail!("the test must pass undisturbed, but {failure}{output}");
        }
        let restless = restless.map(|request| format!("the operator never comes to rest: {}", describe(&request)));
        if self.baseline.borrow().is_empty() || restless.is_some() {
            let oddities = symptoms.iter().map(ToString::to_string).chain(restless.clone());
            oddities
                .for_each(|it| progress::note(&format!("warning: even undisturbed, {it}. No trial fails for that.")));
        }
        let late = duration::after(test_ended, self.plan.check.settle / 2);
        let habits = if restless.is_some() { habits(&trace.requests, late) } else { Vec::new() };
        self.baseline.borrow_mut().add(UndisturbedRun { trace, end, test_time, symptoms, habits });
        Ok(())
    }

    /// Returns two things that tell when the operator is idle: how long it must have been inactive, and which writes do
    /// not count as activity, because it repeats them even when it has nothing to do.
    fn terms(&self) -> (Duration, Vec<Trigger>) {
        let baseline = self.baseline.borrow();
        (baseline.quiet_time(), baseline.habits())
    }

    async fn run_trial(&self, rig: &mut Rig<'_>, trial: &Trial, bar: &ProgressBar) -> Result<()> {
        let (started, mut times) = (Instant::now(), Times::default());
        let decided = self.decide(rig, trial, &mut times).await;
        let (outcome, once) = decided.with_context(|| format!("in trial {}", trial.id))?;
        let mut report = self.report.borrow_mut();
        report.record(trial, outcome, once.as_ref(), Times { total: started.elapsed(), ..times });
        bar.inc(1);
        if bar.is_hidden() || outcome != Outcome::Passed {
            let line = format!("{} {outcome}: {} ({} left)", trial.id, describe(&trial.example), report.left);
            bar.suspend(|| progress::note(&line));
        }
        Ok(())
    }

    /// Runs a trial (the test with one injected failure) as often as it takes to know its outcome, and adds a finding
    /// to the report if the same thing goes wrong twice. If something goes wrong only once, the first such symptom is
    /// returned with the outcome.
    async fn decide(&self, rig: &mut Rig<'_>, trial: &Trial, times: &mut Times) -> Result<(Outcome, Option<Symptom>)> {
        let Some(Fired { mut symptoms, .. }) = self.try_once(rig, trial, times).await? else {
            return Ok((Outcome::NeverFired, None));
        };
        if symptoms.is_empty() {
            return Ok((Outcome::Passed, None));
        }
        if self.report.borrow_mut().attribute(trial, &symptoms) {
            return Ok((Outcome::Failed, None));
        }
        if symptoms.iter().all(Symptom::is_relative) {
            // All that is wrong is that this run differs from the runs without an injected failure, and that may be a
            // false alarm. This run was observed for longer, so it may show changes that always come late. Or a random
            // value may have been equal in those runs by chance. To rule out both, one more run without a failure is
            // added to them, and is observed for just as long.
            self.run_undisturbed(rig, self.plan.check.settle).await?;
        }
        for _ in 1..MOST_TRIES {
            let Some(again) = self.try_once(rig, trial, times).await? else { continue };
            let confirmed = recurring(again.symptoms.clone(), &symptoms);
            if !confirmed.is_empty() {
                let finding = self.document(rig, trial, Fired { symptoms: confirmed, ..again }).await?;
                self.report.borrow_mut().add(finding);
                return Ok((Outcome::Failed, None));
            }
            symptoms.extend(again.symptoms);
        }
        Ok((Outcome::Unconfirmed, symptoms.into_iter().next()))
    }

    /// Runs the test once, with the failure that `trial` injects. Returns `None` if nothing was injected, because the
    /// request that was to trigger the failure never came.
    ///
    /// The operator may still correct a wrong end state, so the state is read again until `--settle` has passed.
    async fn try_once(&self, rig: &mut Rig<'_>, trial: &Trial, times: &mut Times) -> Result<Option<Fired>> {
        let (settle, (quiet, habits)) = (self.plan.check.settle, self.terms());
        let limit = Duration::from_secs(self.baseline.borrow().longest_test_time().as_secs() * 2 + 2) + settle;
        let mut run = Run::test(rig, Some(&trial.disturbance), Some(limit)).await?;
        loop {
            let restless = run.until_rest(quiet, &habits).await?;
            let is_last_look = run.calm_time() >= settle;
            let (mut symptoms, end) = run.look(Duration::ZERO).await?;
            symptoms.extend(restless.map(|request| Symptom::Restless(request.into())));
            let symptoms = self.baseline.borrow().judge(trial.kind, &symptoms, &end);
            if symptoms.is_empty() || symptoms.iter().any(Symptom::is_final) || is_last_look {
                times.test += run.times.test;
                times.operator_start += run.times.operator_start;
                return Ok(run.trace.fired.map(|request| Fired { request, symptoms }));
            }
            sleep(LOOK_PAUSE).await;
        }
    }

    /// Makes a finding for the report from the run that has just gone wrong on `rig`'s cluster, and saves the finding's
    /// artifacts.
    async fn document(&self, rig: &Rig<'_>, trial: &Trial, Fired { request, symptoms }: Fired) -> Result<Finding> {
        let has_command_failed = symptoms.iter().any(Symptom::is_of_the_command);
        let mut finding = Finding::new(trial, request, symptoms);
        finding.output = if has_command_failed { rig.last_output()? } else { Vec::new() };
        let snapshot = why::snapshot(&Source::Cluster(rig.client.clone())).await.context("cannot read the cluster")?;
        finding.why = why::survey(&snapshot.view(Timestamp::now()), &Addressing::default()).to_string();
        finding.replay = replay::command_line(env::args_os(), &self.plan.command, &trial.id);
        finding.artifacts = self.save_artifacts(rig, trial, &finding).await?;
        Ok(finding)
    }

    async fn save_artifacts(&self, rig: &Rig<'_>, trial: &Trial, finding: &Finding) -> Result<PathBuf> {
        let artifacts = match &self.plan.artifacts {
            Some(folder) => Artifacts::prepare(folder.join(&trial.id))?,
            None => Artifacts::in_home(&format!("{}-{}", rig.cluster().name(), trial.id))?,
        };
        artifacts.save(rig.cluster(), std::future::pending()).await;
        artifacts.save_summary(&finding.to_string());
        fs::copy(rig.output_file(), artifacts.folder().join("logs/command.log")).context("cannot save the output")?;
        Ok(artifacts.folder().to_owned())
    }
}
