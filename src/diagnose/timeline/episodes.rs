//! Divides a Machine's life into episodes: its start, its Node's outages and updates, and its deletion. Each episode is
//! a sequence of steps.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    clock::{Clock, Period},
    steps::{Spell, Step, Tone},
};
use crate::{
    api::{FaultTarget, FaultType, HostState, Phase, TargetKind},
    diagnose::journal::{
        digest::{Fault, Host, Machine, Node},
        history::{History, Life, State},
    },
};

/// The faults that can keep a Node from being Ready.
const OUTAGE_FAULTS: [FaultType; 5] = [
    FaultType::PowerLoss,
    FaultType::KubeletDown,
    FaultType::KubeletUnhealthy,
    FaultType::NetworkPartition,
    FaultType::NeverJoins,
];

#[derive(Debug, Serialize)]
pub struct Episode {
    pub title: &'static str,
    /// The episode's steps. There is at least one, and each begins when the one before it ends.
    pub steps: Vec<Step>,
}

/// A Machine, with the host and the Nodes that it has had.
pub struct Story<'a> {
    pub history: &'a History,
    pub machine: &'a Life<Machine>,
    /// The host's states from this Machine's claim to its release. The states from other Machines' use of the host are
    /// left out.
    pub tenancy: &'a [State<Host>],
    /// The Machine's Nodes, the earliest first. There may be several, since a deleted Node comes back as a new object.
    pub nodes: &'a [&'a Life<Node>],
}

/// Returns when the first state that satisfies `holds` was seen. States that began before the resourceVersion `version`
/// are ignored.
fn when<D>(states: &[State<D>], version: u64, holds: impl Fn(&State<D>) -> bool) -> Option<Timestamp> {
    Some(states.iter().find(|state| state.from >= version && holds(state))?.seen.at)
}

/// Divides states into the periods in which `aspect` stayed the same. The last period lasts until `end`.
fn periods<'s, D: 's, T: PartialEq>(
    states: impl IntoIterator<Item = &'s State<D>>,
    end: Option<Timestamp>,
    aspect: impl Fn(&'s State<D>) -> T,
) -> Vec<(T, Period)> {
    let turns =
        states.into_iter().map(|state| (aspect(state), state.seen.at)).dedup_by(|a, b| a.0 == b.0).collect_vec();
    let ends = turns.iter().skip(1).map(|(_, at)| Some(*at)).chain([end]).collect_vec();
    turns.into_iter().zip(ends).map(|((aspect, from), until)| (aspect, Period { from, until })).collect()
}

impl Story<'_> {
    /// All of the Machine's episodes (its start, outages, updates, failure and deletion), the earliest first.
    pub fn episodes(&self) -> Vec<Episode> {
        let once = [self.start(), self.failure(), self.deletion()].into_iter().flatten();
        let all = once.chain(self.outages()).chain(self.updates());
        all.sorted_by_key(|episode| episode.steps[0].period.from).collect()
    }

    fn deleted(&self) -> Option<&State<Machine>> {
        self.machine.states.iter().find(|state| state.is_gone || state.digest.deleted_at.is_some())
    }

    fn failed(&self) -> Option<&State<Machine>> {
        self.machine.states.iter().find(|state| state.digest.phase == Some(Phase::Failed))
    }

    fn step(&self, name: &'static str, period: Period, tone: Tone, spells: Vec<Spell>) -> Step {
        Step::new(name, period, tone, spells, Clock(&self.history.stops))
    }

    fn start(&self) -> Option<Episode> {
        let (machine, born) = (&self.machine.states, &self.machine.states[0]);
        let is_over = |it: &State<Machine>| {
            matches!(it.digest.phase, Some(Phase::Running | Phase::Failed))
                || it.digest.deleted_at.is_some()
                || it.is_gone
        };
        let is_installed =
            |it: &State<Host>| matches!(it.digest.state, HostState::Provisioned | HostState::ExternallyProvisioned);
        let ends = [
            ("finding a host", when(machine, 0, |it| it.digest.host.is_some() || it.digest.instance.is_some())),
            ("provisioning", when(self.tenancy, born.from, is_installed)),
            ("booting and joining", when(machine, 0, |it| it.digest.phase == Some(Phase::Running))),
        ];
        self.episode("Start", Tone::Busy, born.seen.at, &ends, when(machine, 0, is_over)).filter(|_| !is_over(born))
    }

    fn failure(&self) -> Option<Episode> {
        let failed = self.failed()?;
        let period = Period { from: failed.seen.at, until: self.deleted().map(|state| state.seen.at) };
        let error = failed.digest.error.clone().map(|error| Spell::new(error, period));
        Some(Episode {
            title: "Failure",
            steps: vec![self.step("Failed", period, Tone::Failed, Vec::from_iter(error))],
        })
    }

    fn deletion(&self) -> Option<Episode> {
        let (machine, node, deleted) = (&self.machine.states, self.nodes.last().copied(), self.deleted()?);
        let of_node = node.map_or(&[][..], |node| &node.states);
        let is_released = |it: &State<Host>| it.is_gone || it.digest.consumer != Some(self.machine.key.to_string());
        let gone = when(machine, 0, |it| it.is_gone);
        let ends = [
            (
                "before the drain",
                when(of_node, deleted.from, |it| it.digest.cordoned)
                    .or(node.and_then(|it| it.at(deleted.from)).filter(|it| it.cordoned).map(|_| deleted.seen.at)),
            ),
            ("draining", when(machine, 0, |it| it.digest.drained)),
            ("before the teardown", when(self.tenancy, deleted.from, |it| !it.digest.image && !it.digest.online)),
            ("deprovisioning", when(self.tenancy, deleted.from, is_released)),
            ("removing the Node", when(of_node, deleted.from, |it| it.is_gone)),
            ("finalizers", gone),
        ];
        self.episode("Deletion", Tone::Leaving, deleted.seen.at, &ends, gone)
    }

    /// Builds an episode, which is a sequence of steps such as those of the Machine's deletion. `ends` has each step's
    /// name and end time. A step with no known end is left out if a later step has one. Otherwise it becomes the
    /// episode's last step, and lasts until `end`.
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
            steps.push(self.blockable_step(name, Period { from, until }, tone));
            from = until.unwrap_or(from);
        }
        (!steps.is_empty()).then_some(Episode { title, steps })
    }

    /// Builds a step with the blockers and errors that the Machine reported during it. A blocker that was reported
    /// before the step is left out: it belongs to the previous step, and stays on the Machine for a moment after this
    /// step has begun.
    fn blockable_step(&self, name: &'static str, period: Period, tone: Tone) -> Step {
        let spells = self.blockers().chain(self.overrides()).filter(|it| period.contains(it.period.from)).collect_vec();
        let tone = spells.iter().map(|it| if it.is_forced { Tone::Failed } else { Tone::Held }).min().unwrap_or(tone);
        self.step(name, period, tone, spells)
    }

    fn blockers(&self) -> impl Iterator<Item = Spell> {
        let reports = periods(&self.machine.states, None, |state| report(&state.digest).filter(|_| !state.is_gone));
        reports.into_iter().filter_map(|(report, period)| {
            let (cause, message) = report?;
            Some(Spell { cause: cause.clone(), note: format!("blocked: {message}"), period, is_forced: false })
        })
    }

    /// Returns a `Spell` (a period in which one cause held a step up) for each time that the deletion's deadline
    /// overrode a blocker. Such a period has zero length, and has the same `cause` as that blocker.
    fn overrides(&self) -> impl Iterator<Item = Spell> {
        self.machine.states.array_windows().filter_map(|[before, state]| {
            let message = state.digest.forced.as_ref().filter(|_| before.digest.forced != state.digest.forced)?;
            Some(Spell {
                cause: report(&before.digest).map_or(message, |(cause, _)| cause).clone(),
                note: format!("forced: {message}"),
                period: Period { from: state.seen.at, until: Some(state.seen.at) },
                is_forced: true,
            })
        })
    }

    /// Returns an episode (a sequence of steps in the chart) for each outage of the Machine's Node. An outage lasts
    /// until a Node of the Machine is Ready again, so deleting the Node does not end it.
    fn outages(&self) -> Vec<Episode> {
        let troubles = self.node_periods(|State { is_gone, digest: node, .. }| match node.ready.as_deref() {
            _ if *is_gone => Some("Node gone"),
            Some("True") => None,
            _ => (!node.updating).then_some("Node not Ready"),
        });
        let step = |&(name, period): &(Option<&'static str>, Period)| {
            Some(self.step(name?, period, Tone::Failed, self.faults_during(period)))
        };
        let outages = troubles.split(|(trouble, _)| trouble.is_none()).filter(|steps| !steps.is_empty());
        outages.map(|steps| Episode { title: "Outage", steps: steps.iter().filter_map(step).collect() }).collect()
    }

    /// The faults that can have caused an outage: those on the Machine, its set, its host or its Node.
    fn faults_during(&self, outage: Period) -> Vec<Spell> {
        let set = self.machine.last().digest.owner.as_ref().and_then(|uid| self.history.sets.get(uid));
        let node = self.nodes.last().map(|node| &node.key.name);
        let names = [
            (TargetKind::Machine, Some(&self.machine.key.name)),
            (TargetKind::MachineSet, set.map(|set| &set.key.name)),
            (TargetKind::Host, node),
            (TargetKind::Node, node),
        ];
        let targets = names.map(|(kind, name)| name.map(|name| FaultTarget::new(kind, name).to_string()));
        let spell = |fault: &Life<Fault>| {
            let (first, last) = (&fault.states[0], fault.last());
            let Fault { effect, target, .. } = &last.digest;
            let period = outage.overlap(Period { from: first.seen.at, until: last.is_gone.then_some(last.seen.at) })?;
            let is_cause = targets.iter().flatten().contains(target)
                && effect.parse().is_ok_and(|type_| OUTAGE_FAULTS.contains(&type_));
            is_cause.then(|| Spell::new(format!("{effect} on {target}"), period))
        };
        self.history.faults.iter().filter_map(spell).collect()
    }

    fn updates(&self) -> Vec<Episode> {
        let configs =
            self.node_periods(|state| (state.digest.updating && !state.is_gone).then_some(&state.digest.config));
        let update = |(config, period): (Option<&Option<String>>, Period)| {
            let config = Vec::from_iter(config?.clone().map(|config| Spell::new(config, period)));
            Some(Episode {
                title: "Update",
                steps: vec![self.step("draining and rebooting", period, Tone::Busy, config)],
            })
        };
        configs.into_iter().filter_map(update).collect()
    }

    /// Divides the time of the Machine's Nodes into the periods in which `aspect` stayed the same. Only the time from
    /// when a Node was first Ready until the Machine failed or was deleted counts.
    fn node_periods<'s, T: PartialEq>(&'s self, aspect: impl Fn(&'s State<Node>) -> T) -> Vec<(T, Period)> {
        let end = self.failed().or(self.deleted());
        let states = self.nodes.iter().flat_map(|node| &node.states);
        let states = states.skip_while(|state| state.digest.ready.as_deref() != Some("True"));
        let states = states.take_while(|state| end.is_none_or(|end| state.from < end.from));
        periods(states, end.map(|state| state.seen.at), aspect)
    }
}

/// Returns the blocker or error that a Machine reports, as a pair: a key that identifies the cause, and the message.
/// The key is the reason's code, or the message itself if there is no code.
fn report(machine: &Machine) -> Option<(&String, &String)> {
    let message = machine.blocked.as_ref().or(machine.error.as_ref())?;
    Some((machine.blocked_by.as_ref().unwrap_or(message), message))
}
