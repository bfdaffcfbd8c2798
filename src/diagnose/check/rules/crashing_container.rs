//! Reports a container with a real process that is in a crash loop or was OOM-killed, unless an injected fault is the
//! cause.
//!
//! A container in a crash loop is running most of the time, so being seen to run does not show that it has recovered.
//! It counts as recovered only once its current run has lasted more than twice as long as its previous run, or for ten
//! minutes.

use std::{collections::HashMap, time::Duration};

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{FaultTarget, FaultType, TargetKind, duration},
    diagnose::journal::{
        container::{CRI_O, Container, End, Stage},
        digest::{Node, Pod},
        history::{History, Life},
    },
};

/// This many crashes in a row count as a crash loop, even if the container is running at the moment.
const LOOP: u32 = 3;
/// After a run this long, a kubelet forgets the crashes before it.
const LONG_RUN: Duration = Duration::from_mins(10);
/// A container has recovered once its current run has lasted twice as long as its previous run, plus this margin.
const RECOVERY_MARGIN: Duration = Duration::from_secs(5);
/// For how long after a container's start the check waits to see whether it crashes. The wait may be up to a second
/// shorter, since the container's start time is rounded down to whole seconds.
const FIRST_WATCH: Duration = Duration::from_secs(3);
/// How long a new pod is given to start its containers.
const START_WATCH: Duration = Duration::from_secs(10);

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    chain(kills_for_memory(evidence), loops(evidence)).collect()
}

/// Describes the containers that may yet turn out to be in a crash loop. They are not findings, but the check waits
/// until it can tell.
pub fn unproven(evidence: &Evidence) -> Vec<String> {
    let started = live_containers(evidence).filter_map(|it| {
        let (name, age) = (it.name(), it.age()?);
        match it.crashes(evidence) {
            Some(crashes) if crashes.in_a_row < LOOP => Some(format!("{name} has crashed, and may do so again")),
            Some(_) => None,
            None => (age < FIRST_WATCH).then(|| format!("{name} has only just started")),
        }
    });
    let may_really_run = !evidence.bindings.bindings.is_empty() || !evidence.vms.unwrap_or_default().is_empty();
    let starting = evidence.history.pods.surviving().filter(|(life, pod)| {
        let first = &life.states[0];
        let is_new = first.is_witnessed && duration::between(first.seen.at, evidence.pools.at) < START_WATCH;
        may_really_run && is_new && !pod.running && !pod.finished && !pod.terminating
    });
    started.chain(starting.map(|(life, _)| format!("pod {} is starting", life.key))).collect()
}

fn loops(evidence: &Evidence) -> Vec<Finding> {
    let loops = live_containers(evidence).filter_map(|it| {
        let Crashes { in_a_row, last } = it.crashes(evidence)?;
        // A waiting container counts as backing off only on a Ready Node. On any other Node, it may be waiting only
        // because the kubelet has had no chance to start it again.
        let is_backing_off = it.container.stage == Stage::Waiting && it.has_ready_node();
        let times = if in_a_row == 1 { "once".to_owned() } else { format!("{in_a_row} times in a row") };
        let message =
            format!("{} has crashed {times}, last with exit code {} ({})", it.name(), last.exit_code, last.reason);
        (in_a_row >= LOOP || is_backing_off).then(|| finding(it.pod, it.container, last, message).transient())
    });
    loops.collect()
}

/// Finds the containers that were killed for lack of memory, including those of deleted pods in the journal. No
/// injected fault takes memory away, so every such kill is a finding.
fn kills_for_memory(evidence: &Evidence) -> Vec<Finding> {
    let of_pod = |pod: &Life<Pod>| {
        let containers = pod.states.iter().rev().flat_map(|state| &state.digest.containers);
        let kills = containers.filter_map(|it| Some((it, it.last_end.as_ref().filter(|end| end.is_out_of_memory())?)));
        let findings = kills.unique_by(|(container, _)| &container.name).map(|(container, end)| {
            let message = format!("container {} of pod {} was killed for memory", container.name, pod.key);
            finding(pod, container, end, message)
        });
        findings.collect_vec()
    };
    evidence.history.pods.iter().flat_map(of_pod).collect()
}

fn finding(pod: &Life<Pod>, container: &Container, end: &End, message: String) -> Finding {
    let finding = Finding::new(RuleName::CrashingContainer, end.finished, [pod.subject()], message);
    Finding { container: Some(container.name.clone()), ..finding }
}

/// A container that is not simulated, and is running or is due to be started again by its kubelet.
struct LiveContainer<'a> {
    pod: &'a Life<Pod>,
    container: &'a Container,
    node: Option<&'a Node>,
    now: Timestamp,
}

struct Crashes<'a> {
    in_a_row: u32,
    last: &'a End,
}

fn live_containers<'a>(Evidence { present, pools, .. }: &Evidence<'a>) -> impl Iterator<Item = LiveContainer<'a>> {
    let nodes: HashMap<_, _> = present.nodes.surviving().map(|(life, it)| (&life.key.name, it)).collect();
    let now = pools.at;
    let pods = present.pods.surviving().filter(|(_, pod)| !pod.finished && !pod.terminating);
    let containers = pods.flat_map(move |(life, pod)| {
        let node = nodes.get(&pod.node).copied();
        pod.containers.iter().map(move |container| LiveContainer { pod: life, container, node, now })
    });
    containers.filter(|it| it.container.stage != Stage::Done && it.really_runs())
}

impl<'a> LiveContainer<'a> {
    fn name(&self) -> String {
        format!("container {} of pod {}", self.container.name, self.pod.key)
    }

    fn really_runs(&self) -> bool {
        self.container.runtime != CRI_O || self.node.is_none_or(|node| node.instance.is_none())
    }

    fn has_ready_node(&self) -> bool {
        self.node.is_none_or(|node| node.ready.as_deref() == Some("True"))
    }

    /// How long the container has been running, or `None` if it is not running.
    fn age(&self) -> Option<Duration> {
        let Stage::RunningSince(since) = self.container.stage else { return None };
        Some(duration::between(since, self.now))
    }

    /// The container's latest crashes in a row, or `None` if it has not crashed or has recovered.
    fn crashes(&self, evidence: &Evidence) -> Option<Crashes<'a>> {
        let last = self.container.last_end.as_ref()?;
        let recovery = (last.length().saturating_mul(2) + RECOVERY_MARGIN).min(LONG_RUN);
        if self.age().is_some_and(|age| age >= recovery) {
            return None;
        }
        // The crashes are counted by subtracting run numbers, which come from the restart count. So the result is right
        // even if the journal missed the end of a run.
        let states = evidence.history.pods.get(&self.pod.uid).into_iter().flat_map(|life| &life.states);
        let earlier = states.flat_map(|state| &state.digest.containers).filter(|it| it.name == self.container.name);
        let ends = earlier.filter_map(|it| it.last_end.as_ref()).chain([last]).dedup();
        let not_counted = ends.filter_map(|end| match self.is_injected(end, evidence) {
            true => Some(end.run),
            false => (end.length() >= LONG_RUN).then(|| end.run.saturating_sub(1)),
        });
        let in_a_row = last.run.saturating_sub(not_counted.max().unwrap_or_default());
        (in_a_row > 0).then_some(Crashes { in_a_row, last })
    }

    /// Whether a run of the container ended through no fault of its program. That is so if the kubelet found the
    /// container gone without seeing it exit, if a Fault cut the pod off from the API server, or if the user has bound
    /// the image to a program again since the run began, which restarts the container.
    fn is_injected(&self, end: &End, Evidence { history, bindings, .. }: &Evidence) -> bool {
        let was_rebound = bindings.find(&self.container.image).is_some_and(|binding| end.started < binding.bound_at);
        end.is_lost() || was_rebound || was_cut_off(history, self.pod, end)
    }
}

/// Whether a fault kept the pod from the API server during a run, which makes an operator lose its lease and exit.
/// Faults on other hosts and pods are ignored, since an operator must cope with them.
fn was_cut_off(history: &History, pod: &Life<Pod>, run: &End) -> bool {
    let cuts = history.faults.iter().filter(|fault| {
        let (first, last) = (&fault.states[0], fault.last());
        matches!(
            last.digest.effect.parse(),
            Ok(FaultType::NetworkPartition | FaultType::ApiOutage | FaultType::ApiErrors)
        ) && first.seen.at < duration::after(run.finished, Duration::from_secs(1))
            && (!last.is_gone || last.seen.at >= run.started)
    });
    cuts.map(|fault| &fault.last().digest.target).any(|target| targets_for(history, pod).contains(target))
}

/// Lists every target that a Fault could name to affect this pod or its host, such as the host's Machine or MachineSet.
fn targets_for(history: &History, pod: &Life<Pod>) -> Vec<String> {
    let (node, account) = (&*pod.last().digest.node, pod.last().digest.account.as_ref());
    let account = account.map(|name| FaultTarget::new(TargetKind::ServiceAccount, pod.key.sibling(name).to_string()));
    let of_pod = chain([FaultTarget::new(TargetKind::Pod, pod.key.to_string()), FaultTarget::all_pods()], account);
    let machines = history.machines.surviving().filter(|(_, machine)| machine.node.as_deref() == Some(node));
    let of_machines = machines.flat_map(|(life, machine)| {
        let set = machine.owner.as_ref().and_then(|owner| history.sets.get(owner));
        chain([(TargetKind::Machine, &*life.key.name)], set.map(|set| (TargetKind::MachineSet, &*set.key.name)))
    });
    let targets = chain([(TargetKind::Host, node), (TargetKind::Node, node)], of_machines);
    targets.map(|(kind, name)| FaultTarget::new(kind, name)).chain(of_pod).map(|target| target.to_string()).collect()
}
