//! Why a Machine is still `Deleting`.

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use serde_json::json;

use super::{
    explanation::{Entry, Explanation, MOST_LISTED, dependency, span},
    holds, masters, reasons,
    responsible::{self, MACHINE_API},
    unknown, upstream,
};
use crate::{
    api::{
        Machine, keys,
        machine_condition::{DELETION_BLOCKED, DRAINED},
        meta::Meta,
    },
    controllers::{
        drain::{self, Cause, Holdout},
        links,
        machine::{
            blocker::Blocker,
            deletion::{Deadline, Deletion},
        },
        provider,
    },
    engine::{ObjectId, Plan, Unknown, View},
    model::{
        Settings,
        etcd::HOOK_NAME,
        node::NodeExt,
        reason::{Code, Explain, Reason, Remedy},
        stored::{Blocked, DrainOutcome, Drained, Forced, Stage},
    },
};

/// Explains what holds up a Machine's deletion. Steps that the emulator has simply not taken yet are skipped, so the
/// answer is the same while the emulator is stopped.
pub fn explain(view: &View, machine: &Machine) -> Explanation {
    // `among_known` discards the view's record of which reads may have missed objects, as reads of a partial dump can.
    // That is safe here: `explain_stages` itself marks a stage's reasons as uncertain after such a read, and the rest
    // of its answer relies only on objects that were found.
    view.among_known(|| explain_stages(view, machine))
}

fn explain_stages(view: &View, machine: &Machine) -> Explanation {
    let (actuator, id) = (provider::actuator(), ObjectId::of(machine));
    let (node, unknown_node) = view.trace(|| node_of(view, machine));
    let refusals = view.refusals(&id).into_iter().map(|refused| refused.reason()).collect_vec();
    let stages = Stages { view, machine, node, is_emulated: upstream::is_emulated(view) };
    let passed_over = match stages.is_emulated {
        true => None,
        false => upstream::unreconciled(view, machine).or_else(|| responsible::outage(view, MACHINE_API, None)),
    };

    // The deletion makes no progress at all if the real Machine controller ignores the Machine or is down, or if a
    // request is being refused. No stage then counts as under way. Otherwise the first waiting stage does.
    let is_halted = passed_over.is_some() || !refusals.is_empty();
    let (mut waits, mut later, mut ahead) = (Vec::from_iter(passed_over), Vec::new(), Vec::new());
    let deletion = Deletion::new(view, &*actuator, machine, node);
    let (mut plans, mut unknown_at_all) = (deletion.stages(), Unknown::default());
    while let (Some((stage, plan)), mut unknown) = view.trace(|| plans.next()) {
        if matches!(stage, Stage::Drain | Stage::Node) {
            unknown.add(unknown_node.clone());
        }
        let is_reached = waits.is_empty();
        let holds = stages.holds(stage, &plan, &unknown, is_reached && !is_halted);
        let holds = holds.into_iter().filter_map(|hold| unknown::stated(view, hold, &unknown)).collect_vec();
        if is_reached && !holds.is_empty() {
            // `why` may have been unable to read some Machines, hosts or Nodes, for example because a dump omits them.
            // Such an object looks deleted, so an earlier stage may wrongly seem to be done. In that case, this stage's
            // reasons are marked as uncertain.
            let doubts = if unknown::lacks_links(&unknown_at_all) { &unknown_at_all } else { &Unknown::default() };
            let in_doubt = |hold: Reason| match hold.root_cause().code {
                Code::NotKnown => hold,
                _ => unknown::qualified(view, hold, doubts),
            };
            (waits, ahead) = (holds.into_iter().map(in_doubt).collect(), Vec::new());
        } else {
            later.extend(holds);
            ahead.extend(describe(view, machine, node, stage).filter(|_| !plan.is_done()));
        }
        unknown_at_all.add(unknown);
    }
    if waits.is_empty() && !unknown_at_all.is_empty() {
        waits.push(unknown::missing(view, &unknown_at_all));
    }
    let named = Blocked::of(machine);
    let waits = waits.into_iter().map(|reason| {
        let since = reason.since.or(named.as_ref().filter(|named| named.code == reason.code).map(|named| named.since));
        reason.since(since)
    });

    let mut explanation = Explanation { later, ..headline(view, machine) };
    let cordoned = node.filter(|node| node.is_cordoned()).map(|node| format!("cordoned Node {}", node.short_name()));
    let drained = Drained::of(machine).map(|drained| drained.outcome.unwrap_or(DrainOutcome::Finished).to_string());
    explanation.entries.extend(cordoned.into_iter().chain(drained).map(Entry::Done));
    explanation.entries.extend(Forced::of(machine).message.map(Entry::Forced));
    explanation.add_waits(waits.chain(refusals).sorted_by_key(|reason| !reason.root_cause().code.is_refusal()));
    let code = explanation.waits().next().map(|first| first.code.into());
    explanation.condition_reason = code;
    explanation.entries.extend((!ahead.is_empty()).then(|| Entry::Next(ahead.join(", "))));
    explanation
}

/// Finds a Machine's Node by the instance ID, which fauxmetal writes on both objects. A real cluster's Machine has no
/// instance ID, so its nodeRef is used.
pub fn node_of<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a Node> {
    if machine.instance().is_some() { links::node_of_machine(view, machine) } else { links::node_by_ref(view, machine) }
}

pub fn machine_of<'a>(view: &View<'a>, node: &Node) -> Option<&'a Machine> {
    let by_name =
        || view.get::<Machine>(&links::last_machine_of_node(node)?).filter(|machine| machine.instance().is_none());
    links::machine_of_node(view, node).or_else(by_name)
}

struct Stages<'a> {
    view: &'a View<'a>,
    machine: &'a Machine,
    node: Option<&'a Node>,
    is_emulated: bool,
}

impl Stages<'_> {
    /// Lists the blockers of a stage of the deletion. If the stage is not under way, only blockers that will not clear
    /// by themselves are listed.
    fn holds(&self, stage: Stage, plan: &Plan<Blocker>, unknown: &Unknown, is_under_way: bool) -> Vec<Reason> {
        let machine = self.machine;
        match (stage, plan.waiting.as_ref().filter(|blocker| is_under_way || blocker.work_in_progress().is_none())) {
            (_, Some(Blocker::PreDrainHooks(_))) => self.pre_drain_hooks(),
            (_, Some(Blocker::PreTerminateHooks(_))) => holds::pre_terminate_hooks(machine),
            (_, Some(Blocker::MachineFinalizers(names))) => holds::finalizers(machine, Code::MachineFinalizer, names),
            (_, Some(gate @ Blocker::ControlPlaneGate { other: Some(other), .. })) => vec![self.gate(gate, other)],
            (Stage::Drain, Some(Blocker::Pod(first))) => self.drain(Some(first), unknown, is_under_way),
            (Stage::Drain, None) if !plan.is_done() => self.drain(None, unknown, is_under_way),
            (Stage::Node, None | Some(Blocker::NodeFinalizers { .. })) => self.node_finalizers(),
            (Stage::Instance, None) if is_under_way && plan.is_done() => Vec::from_iter(self.unknown_instance(unknown)),
            (_, blocker) => {
                Vec::from_iter(blocker.map(|blocker| self.of_host(blocker.explain(&ObjectId::of(machine)))))
            }
        }
    }

    fn pre_drain_hooks(&self) -> Vec<Reason> {
        let hooks = self.machine.spec.lifecycle_hooks.pre_drain.iter().rev().zip(holds::pre_drain_hooks(self.machine));
        hooks.map(|(hook, reason)| reason.rooted_in((hook.name == HOOK_NAME).then(|| self.etcd()).flatten())).collect()
    }

    /// Explains why the Machine is still a member of etcd.
    fn etcd(&self) -> Option<Reason> {
        let Self { view, machine, .. } = *self;
        if self.is_emulated {
            let (waits, unknown) = reasons::traced(view, &ObjectId::of(machine));
            let planned = waits.into_iter().find(|it| [Code::EtcdMemberNeeded, Code::EtcdUnhealthy].contains(&it.code));
            let inferred = || unknown::qualified(view, masters::departure(view, machine), &unknown);
            return planned.or_else(|| (!unknown.is_empty()).then(inferred));
        }
        let reason = masters::departure(view, machine);
        let successor = masters::successor(view).filter(|_| reason.code == Code::EtcdMemberNeeded).map(ObjectId::of);
        Some(
            reason
                .rooted_in(successor.and_then(|id| Some(dependency(&id, reasons::of(view, &id).into_iter().next()?)))),
        )
    }

    /// Explains why a master's drain waits for the Node `other`. If `other` is cordoned because its own Machine is
    /// being deleted, the reason explains that deletion and offers no remedy, since `other` must not be uncordoned.
    fn gate(&self, gate: &Blocker, other: &str) -> Reason {
        let reason = gate.explain(&ObjectId::of(self.machine));
        let ahead = self.view.named(other).and_then(|node| machine_of(self.view, node)).filter(|it| it.is_deleting());
        let Some(ahead) = ahead.filter(|ahead| node_of(self.view, ahead).is_some_and(Node::is_cordoned)) else {
            return reason;
        };
        let cause = explain(self.view, ahead).into_waits().into_iter().next();
        Reason { remedies: Vec::new(), ..reason }.rooted_in(cause.map(|cause| dependency(&ObjectId::of(ahead), cause)))
    }

    /// Lists the reasons why the drain is blocked. `first`, the pod that the drain itself reports, comes first. It is
    /// followed by one pod for each other disruption budget, and by each other pod that a finalizer holds.
    fn drain(&self, first: Option<&Holdout>, unknown: &Unknown, is_under_way: bool) -> Vec<Reason> {
        let is_due = Drained::of(self.machine).is_none() && !self.machine.is_excluded_from_drain();
        let (view, is_partial) = (self.view, is_due && self.machine.node_ref().is_some() && !unknown.is_empty());
        // `Cause::Stopping` says that nothing blocks a pod's eviction, and that the drain only waits for the pod to
        // stop. If some pods or budgets were not read, that is believed only of a pod that is already terminating. Any
        // other pod may in fact be protected by a budget that we cannot see.
        let is_certain = |it: &&Holdout| {
            !is_partial
                || !matches!(it.cause, Cause::Stopping { .. })
                || view.get::<Pod>(&it.pod).is_some_and(Meta::is_deleting)
        };
        let others = self.node.filter(|_| is_due).map(|node| drain::holdouts(view, node)).unwrap_or_default();
        let holdouts = first.filter(is_certain).into_iter().chain(&others).unique_by(|it| match &it.cause {
            Cause::Budget(hold) => (hold.budgets(), None),
            _ => (&[][..], Some(&it.pod)),
        });
        let holds =
            holdouts.take(MOST_LISTED).flat_map(|holdout| match (&holdout.cause, view.get::<Pod>(&holdout.pod)) {
                (Cause::Finalizers(names), Some(pod)) => holds::finalizers(pod, Code::PodFinalizer, names),
                _ => vec![holdout.explain(&ObjectId::of(self.machine))],
            });
        let holds = holds.collect_vec();
        if holds.is_empty() && is_partial && is_under_way { vec![self.recorded_drain(unknown)] } else { holds }
    }

    /// Explains a drain from the Machine's conditions and events, for when the Node's pods are not all known.
    fn recorded_drain(&self, unknown: &Unknown) -> Reason {
        let Self { view, machine, .. } = *self;
        let said = |type_, is_true| {
            machine.condition(type_).filter(|it| it.is_true() == is_true).and_then(|it| it.message.as_deref())
        };
        let errors = [said(DRAINED, false), upstream::last_event(view, machine, "DrainRequeued")];
        let message = match said(DELETION_BLOCKED, true).or(errors[0]).or(errors[1]) {
            Some(said) => format!("the drain is not finished; its controller last said: {said}"),
            None => "the drain is not finished".to_owned(),
        };
        // If the controller's error names a namespace, the user is asked to gather only that namespace.
        let in_named = errors.into_iter().flatten().find_map(upstream::namespace_in).and_then(|namespace| {
            let pods = view.known(|| view.all_in::<Pod>(namespace).len());
            pods.and_then(|_| view.known(|| view.all_in::<PodDisruptionBudget>(namespace).len())).err()
        });
        let missing = in_named.as_ref().filter(|_| self.node.is_some()).unwrap_or(unknown);
        Reason::new(Code::DrainUnfinished, message).rooted_in(unknown::missing(view, missing))
    }

    /// The finalizers on the Node that hold up the Machine's deletion. The list is empty in a real cluster, and if the
    /// deletion deadline is `never`, since the Machine controller then does not wait for the Node's finalizers.
    fn node_finalizers(&self) -> Vec<Reason> {
        let is_awaited = self.is_emulated
            && Deadline::of(self.view, self.machine).at.is_some()
            && !Forced::of(self.machine).stages.contains(&Stage::Node);
        let Some(node) = self.node.filter(|_| is_awaited) else { return Vec::new() };
        let foreign =
            node.finalizers().iter().filter(|name| *name != keys::LEGACY_NODE_FINALIZER).cloned().collect_vec();
        holds::finalizers(node, Code::NodeFinalizer, &foreign)
    }

    /// Explains why a Machine's instance has not been removed, when we cannot see the instance: its host is missing
    /// from the dump or cannot be listed, or the instance is in a cloud.
    fn unknown_instance(&self, unknown: &Unknown) -> Option<Reason> {
        let Self { view, machine, is_emulated, .. } = *self;
        machine.has_finalizer(keys::MACHINE_FINALIZER).then_some(())?;
        let said =
            upstream::last_event(view, machine, "FailedDelete").map(|said| format!(": {said}")).unwrap_or_default();
        let reason =
            Reason::new(Code::InstanceNotRemoved, format!("its controller has yet to see the instance go{said}"));
        match links::chosen_host(machine) {
            Some(_) => (!unknown.is_empty()).then(|| reason.rooted_in(unknown::missing(view, unknown))),
            None => (!is_emulated).then_some(reason),
        }
    }

    /// Adds the fix for a deadlock in real OpenShift, whose controller waits for an externally provisioned host to be
    /// off, but never asks the host to power off.
    fn of_host(&self, reason: Reason) -> Reason {
        let host = links::host_of_machine(self.view, self.machine)
            .filter(|host| host.spec.online && host.spec.externally_provisioned);
        match host.filter(|_| reason.code == Code::HostPoweringOff && !self.is_emulated) {
            Some(host) => {
                let switch_off = Remedy::Patch(ObjectId::of(host), json!({"spec": {"online": false}}));
                let message = format!(
                    "host {} is externally provisioned, and nothing has asked it to power off",
                    host.short_name()
                );
                Reason { message, ..reason }.with_remedy(switch_off)
            }
            None => reason,
        }
    }
}

fn headline(view: &View, machine: &Machine) -> Explanation {
    let since = machine.deleted_at().unwrap_or(view.now());
    let has_settings = view.get::<ConfigMap>(&Settings::key()).is_some();
    let forced_at = Deadline::of(view, machine).at.filter(|_| has_settings);
    let outlook = match forced_at {
        None if !has_settings && upstream::is_emulated(view) => "its deadline is not known".to_owned(),
        None => "nothing will force it".to_owned(),
        Some(at) if at <= view.now() => "its deadline has passed".to_owned(),
        Some(at) => format!("it will be forced in {}", span(view.now(), at)),
    };
    let state = format!("has been Deleting for {}; {outlook}", span(since, view.now()));
    Explanation { since: Some(since), forced_at, ..Explanation::new(ObjectId::of(machine), state) }
}

fn describe(view: &View, machine: &Machine, node: Option<&Node>, stage: Stage) -> Option<String> {
    Some(match stage {
        Stage::PreDrainHooks => "wait for the preDrain hooks".to_owned(),
        Stage::Cordon => format!("cordon Node {}", node?.short_name()),
        Stage::Drain => format!("drain Node {}", node?.short_name()),
        Stage::PreTerminateHooks => "wait for the preTerminate hooks".to_owned(),
        Stage::Instance => match links::host_of_machine(view, machine) {
            Some(host) if host.spec.externally_provisioned => format!("power off host {}", host.short_name()),
            Some(host) => format!("deprovision host {}", host.short_name()),
            None => "remove the instance".to_owned(),
        },
        Stage::Node => "delete the Node".to_owned(),
        Stage::Finalizers => return None,
    })
}
