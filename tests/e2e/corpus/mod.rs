//! Compares pods on a stub with the same pods under a real kubelet.
//!
//! Each case in `tests/corpus/TOPIC.yaml` is a small pod that reports what it sees. `TOPIC.golden.yaml` records each
//! case's outcome on a VM, and the outcomes on both kinds of Node must match that record.

mod case;
mod golden;
mod image;
mod normalise;
mod outcome;
mod rig;
mod run;

use std::{
    cell::RefCell,
    env, iter,
    path::{Path, PathBuf},
};

use futures::{StreamExt, future::join_all, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use tokio::time::Instant;

use self::{
    case::Case,
    image::Busybox,
    outcome::Outcome,
    rig::{Backend, Rig},
};
use crate::{containers::can_run_containers, harness::is_soak};

/// At least this many cases must give the same outcome on both kinds of Node, with no stated difference.
const LEAST_AGREEING: usize = 120;
const CASES_AT_ONCE_ON_A_NODE: usize = 3;
/// On VMs, only one case in this many is compared, since without KVM each takes about eight seconds of CPU time. A soak
/// run (`FAUXMETAL_TEST_SOAK`) compares them all.
const SAMPLE_STEP: usize = 8;

#[tokio::test]
async fn on_a_stub() {
    if can_run_containers() {
        run_corpus(Backend::Stub, Purpose::Compare).await;
    }
}

#[cfg(feature = "libvirt")]
#[tokio::test]
async fn on_a_vm() {
    crate::harness::expect_slow_progress();
    run_corpus(Backend::Vm, if env::var_os("UPDATE_GOLDEN").is_some() { Purpose::Record } else { Purpose::Compare })
        .await;
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Compare,
    #[cfg_attr(not(feature = "libvirt"), expect(dead_code, reason = "only a VM is recorded"))]
    Record,
}

fn corpus_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus")
}

async fn run_corpus(backend: Backend, purpose: Purpose) {
    let Some(busybox) = Busybox::of_this_machine() else { return };
    let all = case::read_all();
    let words = env::var("FAUXMETAL_TEST_CASES").ok();
    let is_chosen = |case: &&Case| words.as_ref().is_none_or(|words| words.split(',').any(|word| case.is_named(word)));
    let is_sampled = !matches!(backend, Backend::Stub) && purpose == Purpose::Compare && words.is_none() && !is_soak();
    let chosen = all.iter().filter(is_chosen).step_by(if is_sampled { SAMPLE_STEP } else { 1 }).collect_vec();
    assert!(!chosen.is_empty(), "FAUXMETAL_TEST_CASES names no topic and no case");

    let rig = Rig::up(backend, &busybox).await;
    // A slow case mostly waits for one of the kubelet's timers. So all slow cases start at once, and do not count
    // towards `CASES_AT_ONCE_ON_A_NODE`.
    let (slow, quick): (Vec<&Case>, Vec<&Case>) = chosen.iter().partition(|case| case.slow);
    let slow = slow.into_iter().zip(rig.nodes.iter().cycle());
    let slow = join_all(slow.map(|(case, node)| try_case(&rig, node, case, purpose, &all)));
    // Each Node takes the next quick case as soon as it runs fewer than `CASES_AT_ONCE_ON_A_NODE`.
    let queue = RefCell::new(quick.into_iter());
    let quick = stream::select_all(rig.nodes.iter().map(|node| {
        let cases = iter::from_fn(|| queue.borrow_mut().next()).zip(iter::repeat(node));
        let runs = cases.map(|(case, node)| try_case(&rig, node, case, purpose, &all));
        stream::iter(runs).buffer_unordered(CASES_AT_ONCE_ON_A_NODE)
    }));
    let (slow, quick) = tokio::join!(slow, quick.collect::<Vec<_>>());
    // The cluster is dropped before the assertions. If it were dropped during their panic, it would print its log,
    // which would bury the list of failures.
    drop(rig);

    let failures = slow.into_iter().chain(quick).flatten().sorted().collect_vec();
    assert!(failures.is_empty(), "\n{}\n\n{} of {} cases failed", failures.join("\n"), failures.len(), chosen.len());
    let agreeing = all.iter().filter(|case| case.differs.is_none()).count();
    assert!(agreeing >= LEAST_AGREEING, "only {agreeing} cases have no stated difference");
}

/// Runs one case. Returns a description of the failure, or `None` if the case passes.
async fn try_case(rig: &Rig, node: &Node, case: &Case, purpose: Purpose, all: &[Case]) -> Option<String> {
    let started = Instant::now();
    let verdict = match purpose {
        Purpose::Compare => compare(rig, node, case).await,
        Purpose::Record => record(rig, node, case, all).await,
    };
    eprintln!("{} {case} in {:.0?}", if verdict.is_ok() { "ok    " } else { "FAILED" }, started.elapsed());
    verdict.err().map(|complaint| format!("--- {case}\n{complaint}"))
}

async fn compare(rig: &Rig, node: &Node, case: &Case) -> Result<(), String> {
    let expected = golden::expected(case, rig.backend)?;
    let found = outcome_of(rig, node, case, Some(&expected)).await?;
    if found == expected { Ok(()) } else { Err(expected.diff(&found)) }
}

async fn record(rig: &Rig, node: &Node, case: &Case, all: &[Case]) -> Result<(), String> {
    let found = outcome_of(rig, node, case, None).await?;
    if found.unfinished.is_some() {
        return Err(Outcome::default().diff(&found));
    }
    golden::write(case, found, all);
    Ok(())
}

async fn outcome_of(rig: &Rig, node: &Node, case: &Case, expected: Option<&Outcome>) -> Result<Outcome, String> {
    run::run(rig, node, case, expected).await.map_err(|error| format!("it could not be run: {error:#}"))
}
