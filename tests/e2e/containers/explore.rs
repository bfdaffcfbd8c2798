//! `explore`, run on two operators: one that uses watches and has flaws planted in it, and a correct one that polls.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{can_run_containers, source_file};
use crate::harness::{Run, Sandbox, ShutdownOperator, has_tools};

/// Plants a flaw in the operator, has `explore` replay the trial `id`, and returns the one problem that it reports. A
/// trial is a run of the operator's test with one failure injected, and its ID begins with the name of the flaw to
/// plant.
fn finding_of(id: &str) -> Option<Value> {
    if !can_run_containers() || !has_tools("the planted flaws", &["patch"], &[]) {
        return None;
    }
    let operator = ShutdownOperator::with_flaw(id.split_once('-').unwrap().0);
    let run = operator.explore(&format!("--replay {id} --artifacts out --junit out/explore.xml"));
    let report: Value = serde_json::from_str(&run.fails(1, &format!("{id} failed")).stdout).unwrap();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&finding["trials"], &finding["artifacts"]), (&json!([id]), &json!(format!("out/{id}"))));
    assert!(finding["replay"].as_str().unwrap().ends_with(&format!("out/explore.xml --replay {id} -- ./test.sh")));

    let read = |file: &str| fs::read_to_string(operator.file(&format!("out/{file}"))).unwrap();
    assert_eq!(read("explore.xml").matches("<failure").count(), 1);
    assert!(read(&format!("{id}/logs/command.log")).starts_with("shutdown.example.com/worker-0 created"));
    assert!(read(&format!("{id}/objects.yaml")).contains("kind: BareMetalHost"));
    assert_eq!(operator.sandbox.run("fauxmetal list -o json").json::<Value>(), json!([]));
    Some(finding.clone())
}

const LEFT_CORDONED: &str = "Node worker-0: spec.unschedulable is true (undisturbed: unset)";

#[test]
fn a_failed_write_shows_an_error_that_is_swallowed() {
    let Some(finding) = finding_of(ShutdownOperator::trial_for("fail")) else { return };
    assert_eq!(finding["wrong"][0], LEFT_CORDONED);
}

#[test]
fn a_lost_answer_shows_a_creation_that_is_repeated() {
    let Some(finding) = finding_of(ShutdownOperator::trial_for("lose")) else { return };
    assert_eq!(finding["wrong"][0], "ConfigMap shutdown/record-*: count is 2 (undisturbed: 1)");
}

#[test]
fn a_stale_watch_shows_a_write_without_a_precondition() {
    let Some(finding) = finding_of(ShutdownOperator::trial_for("stale")) else { return };
    assert_eq!(finding["wrong"][0], LEFT_CORDONED);
}

#[test]
fn a_missed_deletion_shows_a_missing_finalizer() {
    let Some(finding) = finding_of(ShutdownOperator::trial_for("miss")) else { return };
    let wrong = finding["wrong"].as_array().unwrap();
    assert!(wrong[0].as_str().unwrap().starts_with("the command did not end within"), "{wrong:?}");
    assert!(wrong.contains(&json!(LEFT_CORDONED)), "{wrong:?}");
    assert_eq!(finding["output"].as_array().unwrap().last().unwrap(), r#"shutdown.example.com "worker-0" deleted"#);
}

/// The operator has two replicas, which elect a leader and serve a webhook. Each write of the script `hold-and-release`
/// goes through that webhook.
#[test]
fn a_sound_operator_that_polls_passes_every_trial_on_two_clusters() {
    if !can_run_containers() {
        return;
    }
    let (sandbox, example) = (Sandbox::new(), source_file("examples/operator"));
    let flags = format!("--masters 0 --spare-hosts 0 --image 'controller={example}/manager.py' --jobs 2 -o json");
    let setup = format!("kubectl apply -k '{example}/config/default'");
    let test = source_file("tests/e2e/fixtures/hold-and-release");
    let report: Value = sandbox.run(&format!(r#"fauxmetal explore {flags} --setup "{setup}" -- '{test}'"#)).json();

    let trials = report["trials"].as_array().unwrap();
    let kinds = trials.iter().map(|trial| trial["id"].as_str().unwrap().split_once('-').unwrap().0);
    assert_eq!(kinds.sorted().collect_vec(), ["fail", "fail", "kill", "kill", "lose", "lose"], "{report}");
    assert!(trials.iter().all(|trial| trial["outcome"] == "passed"), "{report}");
    assert_eq!(sandbox.run("fauxmetal list -o json").json::<Value>(), json!([]));
}

#[test]
fn it_cannot_run_if_the_test_fails_undisturbed_or_nothing_writes() {
    let sandbox = Sandbox::new();
    let explore = |rest: &str| -> Run {
        let junit = sandbox.file("explore.xml");
        let flags = format!("--masters 0 --workers 0 --spare-hosts 0 --junit '{}'", junit.display());
        let run = sandbox.run(&format!("fauxmetal explore {flags} {rest}"));
        assert_eq!((fs::read_to_string(junit).unwrap().matches("<error").count(), &*run.stdout), (1, ""));
        run
    };
    let failed = "the test must pass undisturbed, but the command failed (exit status: 3)\n  | no luck";
    explore("-- sh -c 'echo no luck; exit 3'").fails(2, failed);
    explore("-- true").fails(2, "no bound pod writes anything");
    sandbox.run("fauxmetal explore --jobs 0 -- true").fails(2, "give a number from 1 to 64");
}
