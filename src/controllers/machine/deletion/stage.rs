//! Plans the stages of a deletion in order: drain the Node, remove the instance, delete the Node, drop the finalizer.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use strum::IntoEnumIterator;

use super::{deadline::Deadline, gate};
use crate::{
    api::{Machine, keys, meta::Meta},
    controllers::{
        drain::{self, Cause, Holdout},
        links,
        machine::{
            actuator::{Actuator, Existence},
            blocker::Blocker,
            status,
        },
    },
    engine::{Effect, Event, Plan, Verb, View},
    model::{
        node::NodeExt,
        object::ObjectId,
        stored::{DrainOutcome, DrainPurpose, Drained, Forced, Stage},
    },
};

const DRAIN_REPORTER: &str = "machine-drain-controller";

/// One Machine's deletion, as a view shows it.
pub struct Deletion<'a> {
    view: &'a View<'a>,
    actuator: &'a dyn Actuator,
    machine: &'a Machine,
    node: Option<&'a Node>,
    drain: Drain<'a>,
    forced: Forced,
}

/// What is left of the drain.
#[derive(Clone, Copy)]
enum Drain<'a> {
    Over,
    /// The Machine is excluded from draining, or has never had a Node.
    Skipped,
    NodeIsGone,
    /// The condition `Drained` said that the drain was finished before this Node registered, so the Node is not
    /// cordoned and may have pods.
    Outdated,
    Due(&'a Node),
}

impl<'a> Deletion<'a> {
    pub fn new(view: &'a View<'a>, actuator: &'a dyn Actuator, machine: &'a Machine, node: Option<&'a Node>) -> Self {
        // A Node that registers after the drain was skipped is still drained. Upstream never reconsiders a skipped
        // drain, and so deletes such a Node with its pods on it.
        let node_came_late = || {
            node.is_some()
                && !machine.is_excluded_from_drain()
                && matches!(actuator.observe(view, machine).existence, Existence::Exists { .. })
        };
        let forced = Forced::of(machine);
        let drain = match (Drained::of(machine), node) {
            _ if forced.stages.contains(&Stage::Drain) => Drain::Over,
            (Some(Drained { outcome: Some(DrainOutcome::Finished), at }), Some(node))
                if !node.is_cordoned() && at <= node.created_at() && node_came_late() =>
            {
                Drain::Outdated
            }
            (Some(Drained { outcome, .. }), _) if outcome != Some(DrainOutcome::Skipped) || !node_came_late() => {
                Drain::Over
            }
            _ if machine.is_excluded_from_drain() => Drain::Skipped,
            (_, Some(node)) => Drain::Due(node),
            (_, None) if links::node_ref(machine).is_some() => Drain::NodeIsGone,
            (_, None) => Drain::Skipped,
        };
        Self { view, actuator, machine, node, drain, forced }
    }

    /// Returns each stage with the plan for its remaining work. Only the first unfinished plan may be carried out.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, Plan<Blocker>)> {
        Stage::iter().map(|stage| (stage, self.blame_refusals(self.plan(stage, self.is_forced(stage)))))
    }

    pub fn is_forced(&self, stage: Stage) -> bool {
        self.forced.stages.contains(&stage)
    }

    /// Makes a refused request the blocker if it is the real cause of the wait. The request may come from the stage
    /// itself, or from another planner whose work the stage waits for.
    fn blame_refusals(&self, mut plan: Plan<Blocker>) -> Plan<Blocker> {
        // A refused eviction or instance removal keeps its own blocker, because the deadline can override that blocker
        // but never overrides `Blocker::Refused`.
        if matches!(plan.waiting, Some(Blocker::InstanceNotRemoved(_))) || plan.is_done() {
            return plan;
        }
        let own = self.view.refusals(&ObjectId::of(self.machine)).into_iter().find(|refused| {
            let is_refused = |effect: &Effect| effect.target == refused.target && effect.action.verb() == refused.verb;
            refused.verb != Verb::Evict && plan.effects.iter().any(is_refused)
        });
        let others = || {
            let object = plan.waiting.as_ref()?.work_in_progress()?;
            self.view.refusals(&object).into_iter().find(|refused| refused.target == object)
        };
        let own = own.map(|refused| Blocker::Refused(Box::new(refused.clone())));
        let blocker = own.or_else(|| others().map(|refused| Blocker::WorkRefused(Box::new(refused.clone()))));
        plan.waiting = blocker.or(plan.waiting);
        plan
    }

    fn plan(&self, stage: Stage, forced: bool) -> Plan<Blocker> {
        let hooks = &self.machine.spec.lifecycle_hooks;
        match (stage, self.drain) {
            (Stage::PreDrainHooks, Drain::Due(_) | Drain::NodeIsGone) if !forced && !hooks.pre_drain.is_empty() => {
                let event = self.drain_event("DrainBlocked", "Drain blocked by pre-drain hook");
                Plan::wait(Blocker::PreDrainHooks(hooks.pre_drain.clone())).reporting(event)
            }
            (Stage::Cordon, Drain::Due(node)) => self.cordon(node, forced).reporting(self.drain_proceeds()),
            (Stage::Drain, _) => self.drain(),
            (Stage::PreTerminateHooks, _) if !forced && !hooks.pre_terminate.is_empty() => {
                Plan::wait(Blocker::PreTerminateHooks(hooks.pre_terminate.clone()))
            }
            (Stage::PreDrainHooks | Stage::Cordon | Stage::PreTerminateHooks, _) => Plan::idle(),
            (Stage::Instance, _) if forced => self.actuator.abandon(self.view, self.machine),
            (Stage::Instance, _) => self.actuator.remove(self.view, self.machine),
            (Stage::Node, _) => self.remove_node(forced),
            (Stage::Finalizers, _) => self.release(forced),
        }
    }

    fn cordon(&self, node: &Node, forced: bool) -> Plan<Blocker> {
        if node.is_control_plane() && !node.is_cordoned() && !forced {
            Plan::wait(gate::blocker(self.view, node))
        } else {
            Plan::of(drain::cordon(node))
        }
    }

    fn drain(&self) -> Plan<Blocker> {
        use DrainOutcome::{Finished, Skipped};
        let succeeded = self.drain_event("DrainSucceeded", "Node drain succeeded");
        match self.drain {
            Drain::Over => Plan::idle(),
            Drain::Skipped => self.finish_drain(Skipped, [self.drain_event("DrainSkipped", Skipped)]),
            // The outcome in the condition `Drained` is changed to `Skipped`, so that the drain runs again:
            // `Deletion::new` retries a skipped drain if the Machine has a Node and its instance still exists.
            Drain::Outdated => self.finish_drain(Skipped, []),
            Drain::NodeIsGone => self.finish_drain(Finished, [succeeded]).reporting(self.drain_proceeds()),
            Drain::Due(node) => {
                let mut plan = drain::evict(self.view, node, &DrainPurpose::Deletion).map_wait(Blocker::Pod);
                if plan.is_done() {
                    let emptied = self.drain_event("Deleted", format!("Node {:?} drained", node.short_name()));
                    plan = self.finish_drain(Finished, [emptied, succeeded]);
                }
                plan.reporting(self.drain_proceeds())
            }
        }
    }

    fn finish_drain(&self, outcome: DrainOutcome, events: impl IntoIterator<Item = Event>) -> Plan<Blocker> {
        let (condition, now) = (outcome.condition(), self.view.now());
        let write = status::update(self.machine, now, |status| status.conditions.set(condition, now));
        Plan::of(write.map(|write| events.into_iter().fold(write, Effect::announcing)))
    }

    fn remove_node(&self, forced: bool) -> Plan<Blocker> {
        let Some(node) = self.node else {
            // The pods of the deleted Node are removed only while the Machine still has its finalizer. After that, a
            // new Node may have the same name, and the pods could belong to that new Node.
            let name = links::node_ref(self.machine).filter(|_| self.machine.has_finalizer(keys::MACHINE_FINALIZER));
            return name.into_iter().flat_map(|node| drain::sweep(self.view, node.name)).collect();
        };
        if let Some(step) = delete_node(node) {
            Plan::of(step)
        } else if forced {
            Plan::of(Effect::patch(node, |node| node.finalizers_mut().clear()))
        } else if Deadline::of(self.view, self.machine).at.is_some() {
            Plan::wait(Blocker::NodeFinalizers { node: node.name_any(), finalizers: node.finalizers().to_vec() })
        } else {
            Plan::idle()
        }
    }

    fn release(&self, forced: bool) -> Plan<Blocker> {
        let mut foreign = self.machine.finalizers().to_vec();
        foreign.retain(|finalizer| !forced && finalizer != keys::MACHINE_FINALIZER);
        let write = Effect::patch(self.machine, |machine| machine.finalizers_mut().clone_from(&foreign));
        if foreign.is_empty() { Plan::of(write) } else { Plan::wait(Blocker::MachineFinalizers(foreign)).and(write) }
    }

    fn drain_proceeds(&self) -> Event {
        self.drain_event("DrainProceeds", "Node drain proceeds")
    }

    fn drain_event(&self, reason: &'static str, message: impl ToString) -> Event {
        Event::normal(self.machine, reason, message).reported_by(DRAIN_REPORTER)
    }
}

/// Returns the next write towards a Node's removal, or `None` once only other controllers' finalizers hold it.
pub fn delete_node(node: &Node) -> Option<Effect> {
    Effect::patch(node, |node| node.remove_finalizer(keys::LEGACY_NODE_FINALIZER))
        .or_else(|| (!node.is_deleting()).then(|| Effect::delete(node)))
}

/// Returns the event that upstream sends after each failed try at a drain.
pub(super) fn requeue_event(machine: &Machine, blocker: &Blocker) -> Option<Event> {
    let error = match blocker {
        Blocker::ControlPlaneGate { .. } => "drain not permitted: requeue in: 20s".to_owned(),
        Blocker::Pod(Holdout { pod, cause: Cause::Budget(_) | Cause::Refused(_) }) => {
            format!("error when evicting pods/{:?} -n {:?}: {blocker}", pod.name, pod.namespace)
        }
        _ => return None,
    };
    Some(Event::normal(machine, "DrainRequeued", format!("Node drain requeued: {error}")).reported_by(DRAIN_REPORTER))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;
    use crate::{
        controllers::machine::{
            actuator::Observed,
            pending::{Misconfigured, Pending},
        },
        engine::Snapshot,
        model::{etcd::hook, stored::NodeLink},
    };

    struct Running;

    impl Actuator for Running {
        fn observe(&self, _: &View, _: &Machine) -> Observed {
            let existence = Existence::Exists { provider_id: None, addresses: Vec::new() };
            Observed { existence, instance: None, annotations: <_>::default() }
        }

        fn create(&self, _: &View, _: &Machine) -> Result<Plan<Pending>, Misconfigured> {
            unreachable!()
        }

        fn remove(&self, _: &View, _: &Machine) -> Plan<Blocker> {
            Plan::wait(Blocker::MachineFinalizers(Vec::new()))
        }

        fn abandon(&self, _: &View, _: &Machine) -> Plan<Blocker> {
            unreachable!()
        }
    }

    #[test]
    fn clearing_the_node_ref_does_not_get_a_machine_past_its_hook() {
        let (cluster, now) = (Snapshot::default(), Timestamp::UNIX_EPOCH);
        let view = cluster.view(now);
        let next = |machine: &Machine| {
            Deletion::new(&view, &Running, machine, None).stages().find(|(_, plan)| !plan.is_done()).unwrap().0
        };
        let mut machine = Machine::default();
        machine.spec.lifecycle_hooks.pre_drain.push(hook());
        assert_eq!(next(&machine), Stage::Drain, "one that never had a Node skips its hooks");
        machine.status.get_or_insert_default().conditions.set(NodeLink { name: "a", uid: "1" }.condition(), now);
        assert_eq!(next(&machine), Stage::PreDrainHooks);
    }

    #[test]
    fn a_node_that_registers_after_the_drain_is_drained_too() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cluster = Snapshot::default();
        let view = cluster.view(at(30));
        let next = |machine: &Machine, registered| {
            let node = from_value(json!({"metadata": {"creationTimestamp": at(registered)}})).unwrap();
            Deletion::new(&view, &Running, machine, Some(&node)).stages().find(|(_, plan)| !plan.is_done()).unwrap()
        };
        let mut machine = Machine::default();
        let drained = DrainOutcome::Finished.condition();
        machine.status.get_or_insert_default().conditions.set(drained, at(10));

        assert_eq!(next(&machine, 5).0, Stage::Instance);
        let reopened = next(&machine, 20).1.effects[0].applied_to(&machine);
        assert_eq!(next(&reopened, 20).0, Stage::Cordon);
    }
}
