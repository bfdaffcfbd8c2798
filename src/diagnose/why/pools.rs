//! Explains why a MachineConfigPool is not `Updated`, or why a PerformanceProfile is not `Available`. A profile waits
//! for its pool, and a pool waits for its Nodes.

use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;

use super::{
    deletion,
    explanation::{Entry, Explanation, MOST_LISTED, dependency},
    objects, reasons, unknown, upstream,
};
use crate::{
    api::{
        MachineConfigPool, PerformanceProfile, WORKER_POOL, keys,
        meta::Meta,
        narrowing,
        pool_condition::{UPDATED, UPDATING},
    },
    controllers::machine_config::{
        pool::{Member, members},
        profile::{
            self, Degraded,
            binding::{Binding, BindingError},
        },
    },
    engine::{ObjectId, View},
    model::{
        node::NodeExt,
        reason::{Code, Reason, Remedy},
    },
};

pub fn pool(view: &View, pool: &MachineConfigPool) -> Explanation {
    let ((members, unknown), target) = (view.trace(|| members(view, pool)), pool.target());
    let ready = members.iter().filter(|it| it.is_healthy() && target.is_some_and(|target| it.is_updated_to(target)));
    let state = match target {
        Some(target) => format!("has {} of {} Nodes ready on {target}", ready.count(), members.len()),
        None => "has never been rendered".to_owned(),
    };
    let mut explanation = Explanation::new(ObjectId::of(pool), state);
    explanation.since = pool.condition(UPDATED).map(|updated| updated.last_transition_time);
    // The wait for a paused pool began once the pool was both out of date and no longer `Updating`, so the later of
    // those two times is used.
    let paused = pool.condition(UPDATING).filter(|it| !it.is_true()).map(|it| it.last_transition_time);
    let paused = paused.zip(explanation.since).map(|(paused, behind)| paused.max(behind));
    let dated = |wait: Reason| if wait.code == Code::PoolPaused { wait.since(paused) } else { wait };
    explanation.add_waits(reasons::of(view, &ObjectId::of(pool)).into_iter().map(dated));

    // If some pools were not read, no Node is blamed, since a Node that seems to be in this pool may belong to one of
    // those.
    let is_sure = unknown.gaps().all(|gap| !gap.kind.is::<MachineConfigPool>());
    let troubled = members.iter().filter(|it| is_sure && (it.is_unavailable() || it.config.is_failing())).collect_vec();
    for member in troubled.iter().take(MOST_LISTED) {
        explanation.add_waits(member_reasons(view, member));
    }
    explanation.add_count(troubled.len().saturating_sub(MOST_LISTED), "Nodes");
    unknown::with_doubtful_state(view, explanation, &unknown)
}

fn member_reasons(view: &View, member @ Member { node, config }: &Member) -> Vec<Reason> {
    let (id, name) = (ObjectId::of(*node), node.short_name());
    let waits = objects::node(view, node).into_waits();
    if !waits.is_empty() {
        return waits.into_iter().map(|cause| dependency(&id, cause)).collect();
    }
    let (owner, mut unknown) = view.trace(|| deletion::machine_of(view, node));
    unknown.add(reasons::traced(view, &id).1);
    if owner.is_some_and(Meta::is_deleting) {
        return Vec::new();
    }
    let foreign = (node.instance().is_none() && upstream::is_emulated(view))
        .then_some("is not fauxmetal's, so nothing updates it");
    let state = foreign.or(member.unhealthy_state()).unwrap_or("is being updated");
    let uncordon = (node.is_cordoned() && config.is_settled()).then(|| Remedy::Uncordon { node: name.to_owned() });
    let reason = Reason::new(Code::NodeUnavailable, format!("Node {name} {state}")).naming([id]).with_remedy(uncordon);
    vec![unknown::qualified(view, reason, &unknown)]
}

pub fn profile(view: &View, profile: &PerformanceProfile) -> Explanation {
    // If the planner needs objects that were not read, its answer is dropped, and the state is taken from the profile's
    // own conditions.
    let (id, waiting) = (ObjectId::of(profile), view.known(|| profile::plan(view, profile).waiting).ok().flatten());
    let state = match &waiting {
        _ if profile.is_deleting() => "is being deleted",
        None if profile.condition("Degraded").is_none() => "has no status",
        None if profile.condition("Degraded").is_some_and(|degraded| !degraded.is_true()) => "is Available",
        _ => "is Degraded",
    };
    let mut explanation = Explanation::new(id.clone(), state);
    explanation.since = profile.deleted_at().or(profile.condition("Available").map(|it| it.last_transition_time));

    let degraded = if let Some(profile::Wait::Degraded(degraded)) = &waiting { Some(degraded) } else { None };
    explanation.condition_reason = degraded.map(Degraded::reason);
    let cures = match degraded {
        Some(Degraded::Binding(BindingError::NotSelected { pool, .. })) => {
            view.named(pool).and_then(|pool| label_cures(profile, pool))
        }
        _ => None,
    };
    let (ways, patch) = cures.unzip();
    let mut waits = reasons::of(view, &id);
    if let Some(degraded) = waits.iter_mut().find(|wait| wait.code == Code::ProfileDegraded) {
        degraded.remedies.splice(..0, patch);
    }
    explanation.add_waits(waits);
    explanation.entries.extend(ways.into_iter().flatten().map(Entry::Next));

    // The pool's reasons to wait are added, since the user cares whether the profile has reached the pool's Nodes. The
    // profile's condition `Available` does not show that.
    if let Some(binding) =
        view.known(|| Binding::of(view, profile).ok()).ok().flatten().filter(|_| !profile.is_deleting())
    {
        explanation.add_waits_of(&ObjectId::of(binding.pool), pool(view, binding.pool).into_waits());
    }
    explanation
}

/// Describes the two ways to get the profile's MachineConfig a role label that the pool selects. Also returns a patch
/// for the first way, which sets `spec.machineConfigLabel`.
fn label_cures(profile: &PerformanceProfile, pool: &MachineConfigPool) -> Option<([String; 2], Remedy)> {
    let selector = narrowing(pool.spec.machine_config_selector.as_ref())?;
    let expressions = pool.spec.machine_config_selector.iter().flat_map(|it| it.match_expressions.iter().flatten());
    let listed = expressions.flat_map(|it| it.values.iter().flatten()).map(String::as_str);
    // The role `worker` is tried last, because it would apply the profile to every worker Node.
    let mut roles =
        [pool.short_name()].into_iter().chain(listed).filter(|role| *role != WORKER_POOL).chain([WORKER_POOL]);
    let role = roles.find(|role| selector.matches(&[(keys::CONFIG_ROLE.to_owned(), (*role).to_owned())].into()))?;
    let ways = [
        format!("either set spec.machineConfigLabel to {}: {role}", keys::CONFIG_ROLE),
        format!(
            "or leave that out, and use the key node-role.kubernetes.io/{role} in the nodeSelector of the profile and \
                 of pool {}: the role is taken from the key",
            pool.name_any()
        ),
    ];
    let old = profile.spec.machine_config_label.keys().map(|key| (key.clone(), json!(null)));
    let labels: serde_json::Map<_, _> = old.chain([(keys::CONFIG_ROLE.to_owned(), json!(role))]).collect();
    Some((ways, Remedy::Patch(ObjectId::of(profile), json!({"spec": {"machineConfigLabel": labels}}))))
}
