//! Checks that `explore` finds each flaw planted in an operator and finds nothing in the correct ("sound") operator,
//! and measures how long a trial takes. A trial is one run of the operator's test with one failure injected.

use std::thread;

use serde::Deserialize;

use crate::{
    harness::{Run, ShutdownOperator},
    report::Report,
};

const REPLAYS: usize = 10;

#[derive(Deserialize)]
struct Exploration {
    findings: Vec<Finding>,
    trials: Vec<Trial>,
}

#[derive(Deserialize)]
struct Finding {
    trials: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trial {
    outcome: String,
    once: Option<String>,
    seconds: f64,
    test_seconds: f64,
    operator_start_seconds: f64,
}

impl Exploration {
    /// Runs `explore` and parses its report. It does not use `Run::of`, whose timeout is shorter than a whole
    /// exploration.
    fn of(operator: &ShutdownOperator, flags: &str) -> Self {
        let output = operator.under(&format!("explore --settle 5s -o json {flags}")).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn has_found(&self, id: &str) -> bool {
        self.findings.iter().flat_map(|finding| &finding.trials).any(|found| found == id)
    }
}

/// Runs `explore` on the flawless operator again and again, until at least `wanted` trials (runs of the operator's
/// test) have injected their failure.
pub fn sound(report: &mut Report, wanted: usize) {
    let (operator, mut trials, mut findings) = (ShutdownOperator::sound(), Vec::<Trial>::new(), 0);
    while trials.iter().filter(|trial| trial.outcome != "never-fired").count() < wanted {
        let exploration = Exploration::of(&operator, "");
        findings += exploration.findings.len();
        trials.extend(exploration.trials);
    }
    for trial in trials.iter().filter(|trial| trial.outcome == "passed") {
        let own = trial.seconds - trial.test_seconds - trial.operator_start_seconds;
        let parts = [("test, s", trial.test_seconds), ("operator's start, s", trial.operator_start_seconds)];
        report.add("a trial", [parts[0], parts[1], ("beyond those, s", own)]);
    }
    trials.iter().filter_map(|trial| trial.once.as_ref()).for_each(|wrong| eprintln!("failed only once: {wrong}"));
    let counted = |outcome| (outcome, trials.iter().filter(|trial| trial.outcome == outcome).count() as f64);
    report.add("the sound operator's trials", ["passed", "failed", "unconfirmed", "never-fired"].map(counted));
    assert_eq!(findings, 0, "the sound operator has findings");
}

/// Runs `explore` on one copy of the operator for each planted flaw. Nothing is timed here, so the copies run at the
/// same time.
pub fn flaws(report: &mut Report) {
    let searches = ShutdownOperator::TRIALS.map(|id| (id, thread::spawn(move || search(id))));
    for (id, search) in searches {
        report
            .add(&format!("the flaw of {id}"), search.join().unwrap().map(|(measure, count)| (measure, count as f64)));
    }
}

/// Plants the flaw that the trial `id` (a run of the operator's test with one particular failure injected) is known to
/// find. Asserts that the operator's test still passes under `exec` and that a full exploration finds the flaw. Then
/// counts how many replays of the trial find it again.
fn search(id: &str) -> [(&'static str, usize); 3] {
    let operator = ShutdownOperator::with_flaw(id.split_once('-').unwrap().0);
    Run::of(&mut operator.under("exec")).success();
    let whole = Exploration::of(&operator, "");
    assert!(whole.has_found(id), "{id} has found nothing");
    let repeated = (0..REPLAYS).filter(|_| Exploration::of(&operator, &format!("--replay {id}")).has_found(id));
    [
        ("trials", whole.trials.len()),
        ("findings", whole.findings.len()),
        ("replays of 10 that find it", repeated.count()),
    ]
}
