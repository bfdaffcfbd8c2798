//! Turns a seed into a scenario: an initial cluster, and the steps that are taken on it.

use std::{fmt, num::ParseIntError, rc::Rc, str::FromStr, time::Duration};

use fastrand::Rng;
use itertools::Itertools;

use super::{
    action::{Action, InitialCluster},
    actions,
    random::RngExt,
};
use crate::{
    api::{
        DeletePolicy,
        duration::{self, Limit},
    },
    model::{openshift::OpenShift, settings::Pace},
};

/// One step of a scenario.
#[derive(Clone)]
pub struct TimedAction {
    /// The step's place in the seed's whole scenario. It keeps this number when other steps are left out.
    pub number: usize,
    pub action: Rc<dyn Action>,
    pub then_wait: Duration,
}

#[derive(Clone)]
pub struct Scenario {
    pub seed: u64,
    pub initial: InitialCluster,
    pub steps: Vec<TimedAction>,
}

impl Scenario {
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let after = |seconds| Limit::After(Duration::from_secs(seconds));
        let initial = InitialCluster {
            pace: rng.one_of([Pace::Instant, Pace::Fast, Pace::Fast, Pace::Real]),
            deadline: rng.one_of([Limit::Never, after(0), after(5), after(30), after(600)]),
            policy: rng.one_of([DeletePolicy::Random, DeletePolicy::Newest, DeletePolicy::Oldest]),
            masters: rng.one_of([0, 0, 2, 3]),
            workers: rng.one_of([1, 2, 3]),
            spares: rng.one_of([0, 1, 2]),
            pods: rng.one_of([0, 2, 3]),
            tolerant_pods: rng.one_of([0, 0, 1, 3]),
            databases: rng.one_of([0, 1, 2]),
            has_members: rng.one_of([true, true, true, false]),
            openshift: rng.one_of([OpenShift::V4_20, OpenShift::V4_21]),
        };
        // Each scenario gives the groups of actions different weights, which finds more bugs than one even mix does.
        let mix = actions::GROUPS.iter().flat_map(|group| vec![group; rng.one_of(group.weights)]).collect_vec();
        let longest_wait = if initial.pace == Pace::Real { 700_000 } else { 70_000 };
        let steps = (0..rng.usize(5..40)).map(|number| TimedAction {
            number,
            action: (rng.choice(&mix).unwrap().generate)(rng),
            then_wait: rng.duration([0, 20, 100, 1_000, 3_000, longest_wait]),
        });
        let mut steps = steps.collect_vec();
        // Races need late messages, so half of the scenarios start with a long period in which the network delays and
        // loses messages.
        if rng.bool() {
            steps[0].action = actions::disruptions::network_trouble(rng, Duration::from_millis(3 * longest_wait));
        }
        // Some scenarios end with a long wait, so that hooks and other blockers stay until every deadline has passed.
        if rng.bool() {
            steps.last_mut().unwrap().then_wait = Duration::from_mins(12);
        }
        // Some scenarios end with a step that makes the API server refuse some writes. Progress despite refused writes
        // is checked only at the end, and such a step from earlier on is often undone by then.
        if rng.u8(0..6) == 0 {
            let action = actions::denials::a_whole_batch(rng);
            steps.push(TimedAction { number: steps.len(), action, then_wait: Duration::ZERO });
        }
        Self { seed, initial, steps }
    }

    /// Shrinks a failing scenario, by leaving out steps for as long as it still fails.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        let mut stride = self.steps.len().div_ceil(2).max(1);
        loop {
            let (mut start, length) = (0, self.steps.len());
            while start < self.steps.len() {
                let mut shorter = self.clone();
                shorter.steps.drain(start..self.steps.len().min(start + stride));
                if fails(&shorter) { self = shorter } else { start += stride }
            }
            if stride == 1 && self.steps.len() == length {
                return self;
            }
            stride = stride.div_ceil(2);
        }
    }

    /// Returns the value of `FAUXMETAL_SIM_REPLAY` that replays this scenario: the seed and the numbers of the steps.
    pub fn replay_key(&self) -> String {
        format!("{}:{}", self.seed, self.steps.iter().map(|step| step.number).format(","))
    }
}

impl FromStr for Scenario {
    type Err = ParseIntError;

    fn from_str(replay_key: &str) -> Result<Self, Self::Err> {
        let Some((seed, kept)) = replay_key.split_once(':') else { return replay_key.parse().map(Self::from_seed) };
        let kept: Vec<usize> = kept.split_terminator(',').map(str::parse).try_collect()?;
        let mut scenario = Self::from_seed(seed.parse()?);
        scenario.steps.retain(|step| kept.contains(&step.number));
        Ok(scenario)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}: {:?}", self.seed, self.initial)?;
        self.steps.iter().try_for_each(|TimedAction { number, action, then_wait }| {
            writeln!(f, "{number:4}. {action:?}, then wait {}", duration::format(*then_wait))
        })
    }
}

#[test]
fn shrinking_keeps_only_the_steps_that_matter_and_its_replay_key_replays_them() {
    let scenario = (0..).map(Scenario::from_seed).find(|scenario| scenario.steps.len() > 20).unwrap();
    let has = |scenario: &Scenario, number| scenario.steps.iter().any(|step| step.number == number);
    let shrunk = scenario.shrink(|scenario| has(scenario, 3) && has(scenario, 17));
    assert_eq!(shrunk.replay_key(), format!("{}:3,17", shrunk.seed));
    assert_eq!(shrunk.replay_key().parse::<Scenario>().unwrap().to_string(), shrunk.to_string());
}
