//! Divides a Machine's life into episodes: its start, its Node's outages and updates, and its deletion. Each episode is
//! a sequence of steps.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{HostState, Phase},
    diagnose::journal::{
        digest::{Fault, Host, Machine, Node},
        history::{Life, Lives, State},
    },
};

/// How a state is coloured. The tones that most need attention sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Failed,
    Held,
    Leaving,
    Busy,
    Fine,
    Idle,
}

#[derive(Debug, Serialize)]
pub struct Episode {
    title: &'static str,
    /// There is at least one step, and each begins when the one before it ends.
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    name: &'static str,
    pub from: Timestamp,
    /// When the step ended, or `None` while it lasts.
    pub until: Option<Timestamp>,
    pub tone: Tone,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

/// A Machine, with the host and the Nodes that it has had.
pub struct Story<'a> {
    pub machine: &'a Life<Machine>,
    pub host: Option<&'a Life<Host>>,
    pub nodes: &'a [&'a Life<Node>],
    pub faults: &'a Lives<Fault>,
}

/// Returns when the object was first seen in a state that satisfies `holds`. States that began before the
/// resourceVersion `version` are ignored.
fn when<D>(life: Option<&Life<D>>, version: u64, holds: impl Fn(&State<D>) -> bool) -> Option<Timestamp> {
    Some(life?.states.iter().find(|state| state.from >= version && holds(state))?.seen.at)
}

impl Story<'_> {
    /// All of the Machine's episodes, the earliest first.
    pub fn episodes(&self) -> Vec<Episode> {
        let of_nodes = self.nodes.iter().flat_map(|node| self.outages(node).into_iter().chain(self.updates(node)));
        let all = [self.start(), self.failure(), self.deletion()].into_iter().flatten().chain(of_nodes);
        all.sorted_by_key(|episode| episode.steps[0].from).collect()
    }

    fn deleted(&self) -> Option<&State<Machine>> {
        self.machine.states.iter().find(|state| state.is_gone || state.digest.deleted_at.is_some())
    }

    fn start(&self) -> Option<Episode> {
        let (machine, born) = (Some(self.machine), &self.machine.states[0]);
        let is_over = |it: &State<Machine>| {
            matches!(it.digest.phase, Some(Phase::Running | Phase::Failed))
                || it.digest.deleted_at.is_some()
                || it.is_gone
        };
        let is_installed =
            |it: &State<Host>| matches!(it.digest.state, HostState::Provisioned | HostState::ExternallyProvisioned);
        let ends = [
            ("finding a host", when(machine, 0, |it| it.digest.host.is_some() || it.digest.instance.is_some())),
            ("provisioning", when(self.host, born.from, is_installed)),
            ("booting and joining", when(machine, 0, |it| it.digest.phase == Some(Phase::Running))),
        ];
        self.episode("Start", Tone::Busy, born.seen.at, &ends, when(machine, 0, is_over)).filter(|_| !is_over(born))
    }

    fn failure(&self) -> Option<Episode> {
        let failed = self.machine.states.iter().find(|state| state.digest.phase == Some(Phase::Failed))?;
        let (from, until) = (failed.seen.at, self.deleted().map(|state| state.seen.at));
        let step = Step { name: "Failed", from, until, tone: Tone::Failed, note: failed.digest.error.clone() };
        Some(Episode { title: "Failure", steps: vec![step] })
    }

    fn deletion(&self) -> Option<Episode> {
        let (machine, node, deleted) = (Some(self.machine), self.nodes.last().copied(), self.deleted()?);
        let is_released = |it: &State<Host>| it.is_gone || it.digest.consumer != Some(self.machine.key.to_string());
        let gone = when(machine, 0, |it| it.is_gone);
        let ends = [
            (
                "before the drain",
                when(node, deleted.from, |it| it.digest.cordoned)
                    .or(node.and_then(|it| it.at(deleted.from)).filter(|it| it.cordoned).map(|_| deleted.seen.at)),
            ),
            ("draining", when(machine, 0, |it| it.digest.drained)),
            ("before the teardown", when(self.host, deleted.from, |it| !it.digest.image && !it.digest.online)),
            ("deprovisioning", when(self.host, deleted.from, is_released)),
            ("removing the Node", when(node, deleted.from, |it| it.is_gone)),
            ("finalizers", gone),
        ];
        self.episode("Deletion", Tone::Leaving, deleted.seen.at, &ends, gone)
    }

    /// Builds an episode from `ends`, which has each step's name and end time. A step with no known end is left out if
    /// a later step has one. Otherwise it becomes the episode's last step, and lasts until `end`.
    fn episode(
        &self,
        title: &'static str,
        tone: Tone,
        start: Timestamp,
        ends: &[(&'static str, Option<Timestamp>)],
        end: Option<Timestamp>,
    ) -> Option<Episode> {
        let in_time = |at: &Option<Timestamp>| at.filter(|at| end.is_none_or(|end| *at <= end));
        let reached = ends.iter().rposition(|(_, at)| in_time(at).is_some()).map_or(0, |last| last + 1);
        let done = ends[..reached].iter().filter_map(|(name, at)| Some((*name, Some(in_time(at)?))));
        let (mut steps, mut from) = (Vec::new(), start);
        for (name, until) in done.chain(ends.get(reached).map(|(name, _)| (*name, end))) {
            // The watches of two kinds may report out of order, and a step must not end before it begins.
            let until = until.map(|until| until.max(from));
            steps.push(self.with_blocker(Step { name, from, until, tone, note: None }));
            from = until.unwrap_or(from);
        }
        (!steps.is_empty()).then_some(Episode { title, steps })
    }

    /// Adds to a step the worst blocker or error that the Machine reported during the step. The latest wins a tie.
    fn with_blocker(&self, step: Step) -> Step {
        let states = &self.machine.states;
        let is_within = |at| step.from <= at && step.until.is_none_or(|until| at < until);
        let said = (0..states.len()).filter(|place| is_within(states[*place].seen.at)).filter_map(|place| {
            let (now, before) = (&states[place].digest, place.checked_sub(1).map(|before| &states[before].digest));
            let new = |field: fn(&Machine) -> &Option<String>| {
                field(now).clone().filter(|_| before.is_none_or(|before| field(before) != field(now)))
            };
            let forced = new(|it| &it.forced).map(|said| (Tone::Failed, format!("forced: {said}")));
            forced.or_else(|| {
                new(|it| &it.blocked)
                    .or_else(|| new(|it| &it.error))
                    .map(|said| (Tone::Held, format!("blocked: {said}")))
            })
        });
        match said.rev().min_by_key(|(tone, _)| *tone) {
            Some((tone, note)) => Step { tone, note: Some(note), ..step },
            None => step,
        }
    }

    fn outages(&self, node: &Life<Node>) -> Vec<Episode> {
        let is_down = |it: &Node| it.ready.as_deref().is_some_and(|ready| ready != "True") && !it.updating;
        let outages = self.spans(node, is_down).into_iter().map(|(began, until)| {
            let names = [
                format!("node/{}", node.key.name),
                format!("host/{}", node.key.name),
                format!("machine/{}", self.machine.key.name),
            ];
            let faults = self
                .faults
                .iter()
                .filter_map(|fault| fault.at(began.from))
                .filter(|fault| names.contains(&fault.target));
            let note = Some(faults.map(|fault| &fault.effect).join(", ")).filter(|note| !note.is_empty());
            Episode {
                title: "Outage",
                steps: vec![Step { name: "Node not Ready", from: began.seen.at, until, tone: Tone::Failed, note }],
            }
        });
        outages.collect()
    }

    fn updates(&self, node: &Life<Node>) -> Vec<Episode> {
        let updates = self.spans(node, |it| it.updating).into_iter().map(|(began, until)| {
            let note = began.digest.config.clone();
            Episode {
                title: "Update",
                steps: vec![Step {
                    name: "draining and rebooting",
                    from: began.seen.at,
                    until,
                    tone: Tone::Busy,
                    note,
                }],
            }
        });
        updates.collect()
    }

    /// Finds each period in which `holds` was true of a Node, and returns the period's first state and end time. Only
    /// the time from when the Node was first Ready until its Machine's deletion counts.
    fn spans<'n>(
        &self,
        node: &'n Life<Node>,
        holds: impl Fn(&Node) -> bool,
    ) -> Vec<(&'n State<Node>, Option<Timestamp>)> {
        let deleted = self.deleted();
        let states = node.states.iter().skip_while(|state| state.digest.ready.as_deref() != Some("True"));
        let states = states.take_while(|state| deleted.is_none_or(|deleted| state.from < deleted.from));
        let is_so = |state: &State<Node>| !state.is_gone && holds(&state.digest);
        let turns = states.dedup_by(|a, b| is_so(a) == is_so(b)).collect_vec();
        let ends = turns.iter().skip(1).map(|next| Some(next.seen.at)).chain([deleted.map(|state| state.seen.at)]);
        turns.iter().copied().zip(ends).filter(|(state, _)| is_so(state)).collect()
    }
}
