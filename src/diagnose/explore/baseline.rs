//! What the undisturbed runs of the test, those without an injected failure, have shown: how the test ends, how long
//! that takes, and what the operator always does.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;

use super::{
    comparison::{Expected, Ignored},
    end::End,
    rest::{is_work, longest_pause},
    symptom::{Symptom, signs},
    trial::{self, PodChoice, Trial, TrialKind},
};
use crate::model::{
    api_request::{Change, Role},
    disturbance::{Trace, Trigger},
};

const SHORTEST_QUIET: Duration = Duration::from_secs(1);
const LONGEST_QUIET: Duration = Duration::from_secs(10);

pub struct UndisturbedRun {
    pub trace: Trace,
    pub end: End,
    pub test_time: Duration,
    /// What went wrong in this run although the test and the check passed, such as a recovered panic. It happened
    /// without an injected failure, so it is not reported when it happens with one.
    pub symptoms: Vec<Symptom>,
    /// The writes that the operator kept repeating for as long as the run was observed.
    pub habits: Vec<Trigger>,
}

pub struct Baseline {
    runs: Vec<UndisturbedRun>,
    expected: Expected,
    ignored: Vec<Ignored>,
}

impl Baseline {
    pub fn new(ignored: Vec<Ignored>) -> Self {
        Self { runs: Vec::new(), expected: Expected::learn(&[]), ignored }
    }

    pub fn add(&mut self, run: UndisturbedRun) {
        self.runs.push(run);
        self.expected = Expected::learn(&self.runs.iter().map(|run| &run.end).collect_vec());
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Returns the trials to run, each of which injects one failure into one of the chosen pods. Those that are
    /// likeliest to find a bug come first.
    pub fn trials(&self, pods: &[PodChoice]) -> Vec<Trial> {
        trial::derive(&self.traces(), pods)
    }

    /// Returns the trials (test runs with one injected failure) whose IDs begin with one of `starts`. A complete ID
    /// also finds a trial that [`Self::trials`] leaves out in favour of a similar one, since the user may have copied
    /// that ID from the report of an earlier `explore`, which did run the trial.
    pub fn trials_named(&self, starts: &[String], pods: &[PodChoice]) -> Vec<Trial> {
        let begun = self.trials(pods).into_iter().filter(|it| starts.iter().any(|start| it.id.starts_with(start)));
        let named = trial::all(&self.traces(), pods).filter(|trial| starts.contains(&trial.id));
        begun.chain(named).unique_by(|trial| trial.id.clone()).collect()
    }

    fn traces(&self) -> Vec<&Trace> {
        self.runs.iter().map(|run| &run.trace).collect()
    }

    /// The pods that have changed an object, not counting routine writes such as Events (see [`is_work`]). Each is
    /// given by its role, which is its name with `*` for the random parts.
    pub fn writers(&self) -> BTreeSet<Role> {
        let requests = self.runs.iter().flat_map(|run| &run.trace.requests);
        requests.filter(|request| is_work(request)).map(|request| Role::of(&request.pod)).collect()
    }

    fn written_fields(&self) -> BTreeSet<&str> {
        let work = self.runs.iter().flat_map(|run| &run.trace.requests).filter(|request| is_work(request));
        let fields = work.filter_map(|it| if let Some(Change::Updated(all)) = &it.change { Some(all) } else { None });
        fields.flatten().map(String::as_str).collect()
    }

    pub fn habits(&self) -> Vec<Trigger> {
        self.runs.iter().flat_map(|run| run.habits.clone()).unique().collect()
    }

    pub fn longest_test_time(&self) -> Duration {
        self.runs.iter().map(|run| run.test_time).max().unwrap_or_default()
    }

    /// How long the operator must make no requests to count as idle. It is a little more than the longest pause that
    /// the operator made in the middle of its work in a run without an injected failure, within fixed bounds.
    pub fn quiet_time(&self) -> Duration {
        let pause = self.runs.iter().map(|run| longest_pause(&run.trace.requests)).max().unwrap_or_default();
        pause.mul_f32(1.25).clamp(SHORTEST_QUIET, LONGEST_QUIET)
    }

    /// Compares a trial (a run with an injected failure) with the undisturbed runs, which had none. Returns what went
    /// wrong only in the trial, and the ways in which the cluster's final state differs.
    pub fn judge(&self, kind: TrialKind, symptoms: &[Symptom], end: &End) -> Vec<Symptom> {
        let (usual, habits) = (self.runs.iter().map(|run| signs(&run.symptoms)).concat(), self.habits());
        let is_usual = |symptom: &Symptom| match symptom {
            Symptom::Restless(request) => habits.iter().any(|habit| habit.matches(request)),
            other => usual.contains(&other.sign()),
        };
        let mut differences = self.expected.differences(end);
        differences.retain(|difference| !self.ignored.iter().any(|ignored| ignored.covers(&difference.fact)));
        // A `Miss` trial drops watch events, and so may hide a short-lived state from the operator, which is then right
        // not to act on that state. So an effect, such as a power-off, that happened less often than in the undisturbed
        // runs is accepted.
        differences.retain(|difference| !(kind == TrialKind::Miss && difference.is_skipped_effect()));
        // Differences in fields that the operator writes itself are listed before their consequences, such as the taint
        // that follows a cordon.
        let written = self.written_fields();
        differences.sort_by_key(|it| it.fact.aspect.path().is_some_and(|path| !written.contains(path)));
        let unusual = symptoms.iter().filter(|symptom| !is_usual(symptom)).cloned();
        unusual.chain(differences.into_iter().map(Symptom::Differs)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::meta::ObjectKey,
        diagnose::explore::fixtures::{list, patch, run},
    };

    #[test]
    fn the_quiet_time_outlasts_a_poll_within_bounds() {
        for (period, quiet) in [(10, 1000), (2000, 2500), (60_000, 10_000)] {
            let mut baseline = Baseline::new(Vec::new());
            baseline.add(run([list(0, "nodes"), list(period, "nodes")], &[]));
            assert_eq!(baseline.quiet_time().as_millis(), quiet);
        }
    }

    #[test]
    fn no_trial_is_blamed_for_what_the_operator_does_undisturbed() {
        let panic = |pod: &str| Symptom::Panic { pod: ObjectKey::parse(pod), line: "panic: nil map".into() };
        let counter = patch(0, "widgets", "a", &["status.polls"]);
        let (symptoms, habits) = (vec![panic("a/old-x7k2p")], Vec::from_iter(Trigger::of(&counter)));
        let mut baseline = Baseline::new(Vec::new());
        baseline.add(UndisturbedRun { symptoms, habits, ..run([], &[]) });

        let seen = [panic("a/old-b4zzq"), Symptom::Restless(counter.into()), panic("a/new")];
        let blamed = baseline.judge(TrialKind::Kill, &seen, &End::default());
        assert_eq!(blamed.iter().join("; "), "pod a/new panicked: panic: nil map");
    }
}
