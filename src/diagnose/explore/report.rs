//! The result of an exploration, as text, JSON and JUnit. Trials (runs of the test with one injected failure each) that
//! fail in the same way are one finding.

use std::{collections::HashSet, fmt, path::PathBuf, time::Duration};

use itertools::{Itertools, chain};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::{Serialize, Serializer};

use super::{
    symptom::{Sign, Symptom, signs},
    trial::{Trial, describe},
};
use crate::model::{
    api_request::ApiRequest,
    disturbance::Trigger,
    text::{self, Page},
};

/// The text of a finding lists at most this many of the things that went wrong. JSON has them all.
const MOST_SYMPTOMS: usize = 8;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    findings: Vec<Finding>,
    trials: Vec<TrialResult>,
    /// How many trials (runs of the test with one injected failure each) have not been run.
    pub left: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "failed")]
    Failed,
    /// The test failed once with this injected failure, but did not fail in the same way when that was repeated.
    #[strum(to_string = "failed only once")]
    Unconfirmed,
    /// The request that would trigger the injected failure never came, so the trial has tested nothing.
    #[strum(to_string = "never fired")]
    NeverFired,
}

#[derive(Serialize)]
struct TrialResult {
    id: String,
    at: String,
    outcome: Outcome,
    /// What went wrong in a trial that failed only once.
    #[serde(skip_serializing_if = "Option::is_none")]
    once: Option<String>,
    /// The total time of all runs with this injected failure, and how much of it went on the test itself and on
    /// starting the operator.
    #[serde(flatten)]
    times: Times,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Times {
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub total: Duration,
    #[serde(rename = "testSeconds", serialize_with = "seconds")]
    pub test: Duration,
    #[serde(rename = "operatorStartSeconds", serialize_with = "seconds")]
    pub operator_start: Duration,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The IDs of the trials that failed in this way. The other fields describe the first of these trials.
    trials: Vec<String>,
    did: String,
    request: ApiRequest,
    #[serde(serialize_with = "sentences")]
    wrong: Vec<Symptom>,
    /// The last lines that the user's test command printed, if that command failed. Otherwise this is empty.
    pub output: Vec<String>,
    /// The answer of `why` at the end of the run.
    pub why: String,
    pub artifacts: PathBuf,
    pub replay: String,
    #[serde(skip)]
    trigger: Trigger,
}

impl Finding {
    pub fn new(trial: &Trial, request: ApiRequest, wrong: Vec<Symptom>) -> Self {
        Self {
            trials: vec![trial.id.clone()],
            did: trial.deed(&request.pod),
            request,
            wrong,
            output: Vec::new(),
            why: String::new(),
            artifacts: PathBuf::new(),
            replay: String::new(),
            trigger: trial.disturbance.trigger.clone(),
        }
    }

    /// Whether a failed run of the test has the same cause as this finding. That is assumed if exactly the same things
    /// went wrong (`symptoms`), or if the run's failure was injected at the same request (`trigger`) and at least one
    /// of the same things went wrong.
    fn explains(&self, trigger: &Trigger, symptoms: &HashSet<Sign>) -> bool {
        let own = signs(&self.wrong);
        own == *symptoms || (self.trigger == *trigger && !own.is_disjoint(symptoms))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page::from_iter([format!("FINDING {}", self.trials[0])]);
        let mut add = |label: &str, lines: Vec<String>| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            page.extend(labels.zip(lines).map(|(label, line)| format!("  {label:<9}{line}")));
        };
        let unlisted = self.wrong.len().checked_sub(MOST_SYMPTOMS + 1).map(|more| format!("and {} more", more + 1));
        add("did", vec![self.did.clone()]);
        add("at", vec![describe(&self.request)]);
        add("wrong", self.wrong.iter().take(MOST_SYMPTOMS).map(ToString::to_string).chain(unlisted).collect());
        add("output", self.output.iter().map(|line| format!("| {line}")).collect());
        add("why", self.why.lines().map(String::from).collect());
        add("also", self.trials[1..].chunks(8).map(|ids| ids.join(", ")).collect());
        add("files", vec![self.artifacts.display().to_string()]);
        add("replay", vec![self.replay.clone()]);
        page.fmt(f)
    }
}

impl Report {
    pub fn record(&mut self, trial: &Trial, outcome: Outcome, once: Option<&Symptom>, times: Times) {
        let (id, at, once) = (trial.id.clone(), describe(&trial.example), once.map(ToString::to_string));
        self.trials.push(TrialResult { id, at, outcome, once, times });
        self.left = self.left.saturating_sub(1);
    }

    /// Adds a failed trial (the test with one injected failure) to an existing finding with the same cause. Returns
    /// whether there is such a finding.
    pub fn attribute(&mut self, trial: &Trial, symptoms: &[Symptom]) -> bool {
        let known = self.with_cause(&trial.disturbance.trigger, symptoms);
        known.map(|finding| finding.trials.push(trial.id.clone())).is_some()
    }

    /// Adds a finding. If an existing finding has the same cause, the two are merged: the existing one only gains the
    /// ID of the new one's failed trial.
    pub fn add(&mut self, finding: Finding) {
        match self.with_cause(&finding.trigger, &finding.wrong) {
            Some(known) => known.trials.extend(finding.trials),
            None => self.findings.push(finding),
        }
    }

    fn with_cause(&mut self, trigger: &Trigger, symptoms: &[Symptom]) -> Option<&mut Finding> {
        let symptoms = signs(symptoms);
        self.findings.iter_mut().find(|finding| finding.explains(trigger, &symptoms))
    }

    pub fn is_empty(&self) -> bool {
        self.trials.is_empty()
    }

    pub fn finding_count(&self) -> usize {
        self.findings.len()
    }

    /// Whether any run has reached the request at which its failure was to be injected. If none has, the lack of
    /// findings means nothing.
    pub fn has_fired(&self) -> bool {
        self.trials.iter().any(|trial| trial.outcome != Outcome::NeverFired)
    }

    /// The report as JUnit XML, with one test case for each trial that was run. `error` is the error that ended the
    /// exploration early, if any.
    pub fn junit(&self, error: Option<&str>) -> anyhow::Result<String> {
        let mut suite = TestSuite::new("fauxmetal explore");
        let mut add = |name: &str, status, time| {
            let mut case = TestCase::new(text::one_line(name), status);
            case.set_classname("fauxmetal.explore").set_time(time);
            suite.add_test_case(case);
        };
        for TrialResult { id, outcome, times, .. } in &self.trials {
            let mut status = match outcome {
                Outcome::Passed => TestCaseStatus::success(),
                Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Outcome::Unconfirmed | Outcome::NeverFired => TestCaseStatus::skipped(),
            };
            match self.findings.iter().find(|finding| finding.trials.contains(id)) {
                Some(finding) => {
                    status.set_message(text::one_line(&finding.wrong[0])).set_description(finding.to_string())
                }
                None => status.set_message(outcome.to_string()),
            };
            add(id, status, times.total);
        }
        if let Some(error) = error {
            // The error is reported as a test case of its own. Otherwise CI would show a pass although `explore` could
            // not run.
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(text::one_line(error));
            add("exploration", status, Duration::ZERO);
        }
        let mut report = quick_junit::Report::new("fauxmetal");
        report.add_test_suite(suite);
        Ok(report.to_string()?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        let with = |outcome| self.trials.iter().filter(move |trial| trial.outcome == outcome);
        for outcome in [Outcome::Unconfirmed, Outcome::NeverFired] {
            let lines = with(outcome).flat_map(|TrialResult { id, at, once, .. }| {
                chain([format!("{id} {outcome}: {at}")], once.iter().map(|wrong| format!("  wrong    {wrong}")))
            });
            Page::from_iter(lines).fmt(f)?;
        }
        let counts = <Outcome as strum::VariantArray>::VARIANTS.iter().map(|outcome| (with(*outcome).count(), outcome));
        let counts = counts.filter(|(count, _)| *count > 0).map(|(count, outcome)| format!("{count} {outcome}"));
        let counts = counts.chain([format!("{} left", self.left)]).join(", ");
        match self.findings.len() {
            0 => writeln!(f, "No finding. Trials: {counts}."),
            1 => writeln!(f, "1 finding. Trials: {counts}."),
            findings => writeln!(f, "{findings} findings. Trials: {counts}."),
        }
    }
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_millis() as f64 / 1000.0)
}

fn sentences<S: Serializer>(symptoms: &[Symptom], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(symptoms.iter().map(ToString::to_string))
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;
    use crate::diagnose::{
        check::RuleName,
        explore::{
            fixtures::{create, patch, run},
            trial::derive,
        },
    };

    /// Builds a sample report on an operator that makes one patch and then one creation. Each of those writes has three
    /// trials (runs with one injected failure), in this order: the pod is killed, the write fails, and the write's
    /// reply is lost.
    fn report() -> Report {
        let run = run([patch(0, "nodes", "a", &["spec.unschedulable"]), create(1, "jobs", "b")], &[]);
        let trials = derive(&[&run.trace], &[]).into_iter().sorted_by_key(|it| (it.example.at, it.kind)).collect_vec();
        let failed = Symptom::CommandFailed("exit status: 1".into());
        let stuck = Symptom::BrokenRule { rule: RuleName::StuckDeleting, message: "Machine a is stuck".into() };

        let mut report = Report { left: 7, ..Report::default() };
        report.add(Finding {
            output: vec!["timed out\u{1b}[2J".into()],
            why: "Cause: a hook\n  holds    Machine a\n".into(),
            artifacts: "out/first".into(),
            replay: "fauxmetal explore --replay ID -- make e2e".into(),
            ..Finding::new(&trials[0], trials[0].example.clone(), vec![failed.clone(), stuck.clone()])
        });
        assert!(report.attribute(&trials[1], std::slice::from_ref(&stuck)), "the write is the same");
        assert!(!report.attribute(&trials[3], std::slice::from_ref(&stuck)), "neither the write nor the end is");
        assert!(report.attribute(&trials[3], &[stuck, failed.clone()]), "the end is the same");
        use Outcome::*;
        for (trial, outcome) in trials.iter().zip([Failed, Failed, Passed, Failed, Unconfirmed, NeverFired]) {
            report.record(trial, outcome, (outcome == Unconfirmed).then_some(&failed), Times::default());
        }
        report
    }

    #[test]
    fn trials_with_one_cause_are_one_finding() {
        expect![[r#"
            FINDING kill-641ce9
              did      killed pod system/manager-x7k2p after its write
              at       patch nodes a: spec.unschedulable
              wrong    the command failed (exit status: 1)
                       check failed on stuck-deleting: Machine a is stuck
              output   | timed out\u{1b}[2J
              why      Cause: a hook
                         holds    Machine a
              also     fail-641ce9, kill-fec2cd
              files    out/first
              replay   fauxmetal explore --replay ID -- make e2e

            fail-fec2cd failed only once: create jobs b
              wrong    the command failed (exit status: 1)
            lose-fec2cd never fired: create jobs b
            1 finding. Trials: 1 passed, 3 failed, 1 failed only once, 1 never fired, 1 left.
        "#]]
        .assert_eq(&report().to_string());
    }

    #[test]
    fn junit_passes_only_the_trials_that_passed() {
        let xml = report().junit(Some("interrupted")).unwrap();
        let counts = ["<testcase", "<failure", "<skipped", "<error"].map(|tag| xml.matches(tag).count());
        assert_eq!(counts, [7, 3, 2, 1], "{xml}");
    }
}
