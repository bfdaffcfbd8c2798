//! Puts etcd's preDrain hook on each master's Machine, and removes it once the Machine's member has left.

use k8s_openapi::api::core::v1::Node;

use super::roster::{Roster, is_emulated};
use crate::{
    api::{Machine, keys, meta::Meta},
    engine::{Effect, Event, ObjectId, Plan, View},
    model::{
        etcd::{HOOK_NAME, hook},
        reason::{Code, Explain, Reason},
    },
};

/// Why the etcd member of a Machine that is being deleted cannot leave the etcd cluster yet.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("etcd has no quorum, so no member can leave; unhealthy: {}", .0.join(", "))]
    NoQuorum(Vec<String>),
    #[error("cannot proceed with scaling down, unhealthy voting etcd members found: [{}] but none are pending deletion", .0.join(" "))]
    OthersUnhealthy(Vec<String>),
    #[error("etcd has {voters} voting members and keeps {desired}, so this one leaves once a new master has joined")]
    Needed { voters: usize, desired: usize },
}

impl Explain for Wait {
    fn explain(&self, _: &ObjectId) -> Reason {
        match self {
            Self::NoQuorum(nodes) | Self::OthersUnhealthy(nodes) => {
                Reason::new(Code::EtcdUnhealthy, self).naming(nodes.iter().map(|node| ObjectId::named::<Node>(node)))
            }
            Self::Needed { .. } => Reason::new(Code::EtcdMemberNeeded, self),
        }
    }
}

pub fn plan(view: &View, machine: &Machine) -> Plan<Wait> {
    if machine.label(keys::MACHINE_ROLE) != Some("master") || !is_emulated(view) {
        return Plan::idle();
    }
    let hooks = &machine.spec.lifecycle_hooks.pre_drain;
    let keep_only = |ours: Option<_>| {
        Effect::patch(machine, |machine| {
            let others = hooks.iter().filter(|it| it.name != HOOK_NAME).cloned();
            machine.spec.lifecycle_hooks.pre_drain = others.chain(ours).collect();
        })
    };
    if !machine.is_deleting() {
        return if hooks.contains(&hook()) { Plan::idle() } else { Plan::of(keep_only(Some(hook()))) };
    }
    let Some(roster) = Roster::of(view).filter(|_| hooks.iter().any(|it| it.name == HOOK_NAME)) else {
        return Plan::idle();
    };
    let Some(seat) = roster.seat_of(machine) else {
        let message = format!(
            "successfully removed the deletion hook from machine {} as it doesn't have a member",
            machine.short_name()
        );
        return Plan::of(
            keep_only(None).map(|write| write.announcing(Event::normal(machine, "MachineDeletionHook", message))),
        );
    };
    let (voters, desired) = (roster.voters().count(), roster.membership.desired);
    let unhealthy = Vec::from_iter(roster.unhealthy().into_iter().map(str::to_owned));
    match () {
        () if !roster.has_quorum() => Plan::wait(Wait::NoQuorum(unhealthy)),
        () if seat.member.is_learner => Plan::idle(),
        () if seat.is_healthy && !unhealthy.is_empty() => Plan::wait(Wait::OthersUnhealthy(unhealthy)),
        () if voters < desired + usize::from(seat.is_healthy) => Plan::wait(Wait::Needed { voters, desired }),
        () => Plan::idle(),
    }
}
