//! Runs the real engine and planners against an in-memory API server, on a virtual clock. A seed decides the whole run,
//! so every failure can be replayed.
//!
//! A seed generates a [`Scenario`], which is a sequence of [`actions`] such as a user's edit or a crash. [`play()`]
//! performs them in a simulated [`world`], whose [`network`] delays and loses messages, and which checks invariants,
//! called [`rules`], as it goes. The manual's page on testing says how to run and extend it.

mod action;
mod actions;
mod api_server;
mod attach_detach;
mod delivered;
mod dumps;
mod emulated;
mod history;
mod kubernetes;
mod network;
mod objects;
mod play;
mod random;
mod refused;
mod rule;
mod rules;
mod scenario;
mod upgrade;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fmt::Write as _,
    num::NonZero,
    ops::Range,
    sync::Mutex,
    thread,
};

use itertools::Itertools;

use self::{play::play, scenario::Scenario};

/// This environment variable gives the range of random seeds whose scenarios are run, as `FROM..TO`.
const SEEDS: &str = "FAUXMETAL_SIM_SEEDS";
/// This environment variable names one scenario to play and print: `SEED`, or `SEED:STEP,STEP,…` for some of its steps.
const REPLAY: &str = "FAUXMETAL_SIM_REPLAY";
const QUICK_SEEDS: Range<u64> = 0..32;

#[test]
fn the_guarantees_hold_in_every_scenario() {
    if let Ok(key) = env::var(REPLAY) {
        let scenario = key.parse().unwrap_or_else(|cause| panic!("{REPLAY}={key}: {cause}"));
        let world = play(&scenario);
        println!("{scenario}\n{}", world.trace());
        assert_eq!(world.violation, None);
        return;
    }
    let seeds = seeds_or(QUICK_SEEDS);
    let failures = failing_seeds(seeds.clone());
    let mut summary = String::new();
    for (rule, seeds) in &failures {
        let first = *seeds.first().unwrap();
        let breaks_it = |scenario: &Scenario| play(scenario).violation.is_some_and(|broken| broken.rule == *rule);
        let scenario = Scenario::from_seed(first).shrink(breaks_it);
        let world = play(&scenario);
        let violation = world.violation.as_ref().unwrap();
        println!("{scenario}\n{}\n{violation}\n", world.trace());
        let (key, seeds) = (scenario.replay_key(), seeds.iter().format(" "));
        writeln!(summary, "{violation}\n  seeds: {seeds}\n  {REPLAY}={key}").unwrap();
    }
    assert!(failures.is_empty(), "of the seeds {seeds:?}, some broke a rule:\n{summary}");
}

fn seeds_or(default: Range<u64>) -> Range<u64> {
    env::var(SEEDS).map_or(default, |text| {
        let bounds = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
        bounds.filter(|seeds| !seeds.is_empty()).unwrap_or_else(|| panic!("{SEEDS}={text} is no range like 0..1000"))
    })
}

/// The seeds that fail, grouped by the name of the invariant that their scenarios violate.
fn failing_seeds(seeds: Range<u64>) -> BTreeMap<&'static str, BTreeSet<u64>> {
    let seeds = Mutex::new(seeds);
    let next = || seeds.lock().unwrap().next();
    let failures = Mutex::new(BTreeMap::<_, BTreeSet<_>>::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if let Some(violation) = play(&Scenario::from_seed(seed)).violation {
                        failures.lock().unwrap().entry(violation.rule).or_default().insert(seed);
                    }
                }
            });
        }
    });
    failures.into_inner().unwrap()
}

#[test]
fn a_seed_decides_the_whole_trace() {
    let trace = |seed| play(&Scenario::from_seed(seed)).trace();
    let traces = [1, 2].map(trace);
    assert!(traces == [1, 2].map(trace), "two runs of one seed differ");
    assert!(traces[0] != traces[1], "two seeds ran alike");
}
