//! Assigns a pool's target config to its Nodes. Nothing else starts an update, so `maxUnavailable`
//! is enforced only here.

use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::util::intstr::IntOrString};
use serde_json::json;

use super::{Member, members, taint};
use crate::{
    api::{MachineConfigPool, keys, meta::Meta, selector::Selector},
    controllers::machine_config::{pool_settings, profile, render, update},
    engine::{Effect, Event, Plan, View},
    model::{
        node::{NodeExt, remove_taint},
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

const ZONE: &str = "topology.kubernetes.io/zone";
/// A rollout waits at most this long for the planners that generate MachineConfigs. Without a limit it could wait for
/// ever, since those planners may be disabled or their writes always refused.
const GENERATOR_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_NAMED: usize = 5;

/// Why the pool's target config is not being assigned to the Nodes that lack it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error("the pool is paused")]
    Paused,
    #[error("spec.maxUnavailable is {0:?}, and must be a number such as 2 or a percentage such as \"10%\"")]
    BadBudget(String),
    #[error("the pool's target is still being worked out")]
    TargetChanging,
    #[error("maxUnavailable is {budget}, and is used up by Node {}", holders.join(", "))]
    BudgetUsed { budget: usize, holders: Vec<String> },
    #[error("Node {node} is not updated while it {cause}")]
    NodeUnavailable { node: String, cause: &'static str },
}

impl Explain for Wait {
    fn explain(&self, pool: &ObjectId) -> Reason {
        let (reason, node) = (|code| Reason::new(code, self), |name: &String| ObjectId::named::<Node>(name));
        match self {
            Self::Paused => {
                reason(Code::PoolPaused).with_remedy(Remedy::Patch(pool.clone(), json!({"spec": {"paused": false}})))
            }
            Self::BadBudget(_) => reason(Code::InvalidSpec).with_remedy(Remedy::Edit(pool.clone())),
            Self::TargetChanging => reason(Code::TargetChanging),
            Self::BudgetUsed { holders, .. } => reason(Code::MaxUnavailable).naming(holders.iter().map(node)),
            Self::NodeUnavailable { node: name, .. } => reason(Code::NodeUnavailable).naming([node(name)]),
        }
    }
}

pub fn plan(view: &View, pool: &MachineConfigPool) -> Plan<Wait> {
    plan_for(view, pool, |node| node.instance().is_some())
}

/// Returns what holds up the rollout if upstream's controller runs it. That controller updates every Node of the pool,
/// and not only fauxmetal's.
pub fn wait_under_upstream(view: &View, pool: &MachineConfigPool) -> Option<Wait> {
    plan_for(view, pool, |_| true).waiting.filter(|wait| *wait != Wait::TargetChanging)
}

fn plan_for(view: &View, pool: &MachineConfigPool, is_updatable: fn(&Node) -> bool) -> Plan<Wait> {
    // The rollout starts only once the pool's condition `Updated` is no longer true, so that a client sees the pool
    // `Updating` however fast the Nodes update.
    let Some(target) = pool.target().filter(|_| !pool.is_updated() && !pool.is_deleting()) else { return Plan::idle() };
    let members = members(view, pool);
    let behind = members.iter().filter(|member| member.config.desired != Some(target));
    let mut behind = behind.filter(|member| member.config.current.is_some() && is_updatable(member.node)).collect_vec();
    if behind.is_empty() {
        return Plan::idle();
    }
    if pool.spec.paused {
        return Plan::wait(Wait::Paused);
    }
    let budget = match budget(pool, members.len()) {
        Ok(budget) => budget,
        Err(wait) => return Plan::wait(wait.clone()).reporting(Event::warning(pool, "InvalidMaxUnavailable", wait)),
    };
    let broken = view.all::<MachineConfigPool>().into_iter().filter(|pool| has_broken_selector(pool)).collect_vec();
    // A Node is skipped if its desired config belongs to a pool whose `nodeSelector` is now invalid. Otherwise a typo
    // in that selector would move the Node into this pool, and update it to this pool's config.
    behind.retain(|member| !broken.iter().any(|pool| member.config.desired.is_some_and(|it| render::is_for(it, pool))));
    // A Node whose writes the API server has denied goes last, so that it does not use up `maxUnavailable`.
    let denied = view.denied::<Node>();
    behind.sort_by_cached_key(|Member { node, .. }| {
        (denied.contains(&node.key()), node.label(ZONE).is_none(), node.label(ZONE), node.created_at())
    });

    let holders = place_holders(view, &members, target);
    let fit = behind.iter().filter(|member| obstacle(view, member).is_none());
    let chosen = fit.take(budget.saturating_sub(holders.len())).collect_vec();
    if pool.current_status().is_none() || (!chosen.is_empty() && is_target_changing(view, pool)) {
        return Plan::wait(Wait::TargetChanging);
    }
    let waiting = match behind.first() {
        Some(_) if holders.len() >= budget => {
            let holders = holders.iter().dedup().take(MOST_NAMED).map(|name| (*name).to_owned()).collect();
            Some(Wait::BudgetUsed { budget, holders })
        }
        Some(first) if chosen.is_empty() => {
            obstacle(view, first).map(|cause| Wait::NodeUnavailable { node: first.node.short_name().to_owned(), cause })
        }
        _ => None,
    };
    let is_chosen = |member: &Member| chosen.iter().any(|chosen| chosen.node.id() == member.node.id());
    let taints = behind.iter().filter(|member| !is_chosen(member)).filter_map(|member| taint::add(member.node));
    let targeting = chosen.iter().filter_map(|member| give_target(pool, member, target));
    Plan { waiting, ..Plan::from_iter(view.batch(targeting.chain(taints))) }
}

fn budget(pool: &MachineConfigPool, nodes: usize) -> Result<usize, Wait> {
    let budget = match &pool.spec.max_unavailable {
        None => 1,
        Some(IntOrString::Int(number)) => usize::try_from(*number).map_err(|_| Wait::BadBudget(number.to_string()))?,
        Some(IntOrString::String(text)) => {
            let percent = text.strip_suffix('%').and_then(|percent| percent.parse::<usize>().ok());
            nodes.saturating_mul(percent.ok_or_else(|| Wait::BadBudget(text.clone()))?) / 100
        }
    };
    Ok(budget.max(1))
}

/// Lists the Nodes that use up `maxUnavailable`. As in upstream, a Node that is both cordoned and failing counts twice.
///
/// A Node that is being deleted does not count. It will never be available again, and its deletion may take long.
fn place_holders<'a>(view: &View, members: &[Member<'a>], target: &str) -> Vec<&'a str> {
    let places = members.iter().flat_map(|member| {
        let is_failing = member.config.is_failing() && member.config.desired == Some(target);
        std::iter::repeat_n(member.node, usize::from(member.is_unavailable()) + usize::from(is_failing))
    });
    places.filter(|node| !update::is_leaving(view, node)).map(Meta::short_name).collect()
}

fn obstacle(view: &View, member: &Member) -> Option<&'static str> {
    member.unhealthy_state().or_else(|| update::is_leaving(view, member.node).then_some("is being deleted"))
}

fn has_broken_selector(pool: &MachineConfigPool) -> bool {
    pool.spec.node_selector.as_ref().is_some_and(|selector| Selector::parse(selector).is_err())
}

/// Whether other planners are about to change the pool's target. One change can make several MachineConfigs, and a Node
/// should reboot once for all of them.
fn is_target_changing(view: &View, pool: &MachineConfigPool) -> bool {
    let is_busy = profile::has_writes_due(view)
        || pool_settings::has_writes_due(view)
        || !render::plan(view, pool).effects.is_empty();
    is_busy && !view.has_elapsed(view.first_seen("generators"), GENERATOR_TIMEOUT)
}

fn give_target(pool: &MachineConfigPool, member: &Member, target: &str) -> Option<Effect> {
    let write = Effect::patch(member.node, |node| {
        node.annotate(keys::DESIRED_CONFIG, target);
        remove_taint(node, keys::UPDATE_TAINT);
    })?;
    let message = format!("Targeted node {} to MachineConfig: {target}", member.node.short_name());
    Some(write.announcing(Event::normal(pool, "SetDesiredConfig", message)))
}
