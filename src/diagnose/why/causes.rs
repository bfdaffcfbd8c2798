//! Follows a wait to its root cause: from a PodDisruptionBudget to its unhealthy pod, from a pod to its Node, and from
//! a Node to its host.

use std::collections::HashMap;

use itertools::Itertools;
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, StatefulSet},
        core::v1::{Node, Pod},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    explanation::{Explanation, dependency},
    pods, reasons, responsible, risks, unknown, upstream,
    workloads::workload_of,
};
use crate::{
    api::{BareMetalHost, Machine, MachineSet, meta::Meta},
    controllers::{drain, links},
    engine::{Object, ObjectId, View},
    model::{
        node::NodeExt,
        pod::PodExt,
        reason::{Code, Reason, Remedy},
    },
};

/// Adds the deeper causes to a reason for which `subject` waits, and marks the remedies that are risky. The recursion
/// ends, because each step moves forward in the order budget, pod, Node, host, controller.
pub fn follow(view: &View, subject: &ObjectId, reason: Reason) -> Reason {
    // It does not matter here if some objects were not read, as with a partial dump. A deeper cause may then be missed,
    // but the reason itself stays true.
    view.among_known(|| {
        let deeper = deeper_cause(view, subject, &reason);
        risks::mark(view, reason.rooted_in(deeper))
    })
}

fn deeper_cause(view: &View, subject: &ObjectId, reason: &Reason) -> Option<Reason> {
    let root = reason.root_cause();
    let owner =
        reason.chain().filter(|link| link.code == Code::Dependency).filter_map(|link| link.objects.first()).last();
    let about = root.objects.iter().chain(owner).chain([subject]).collect_vec();
    match root.code {
        Code::DisruptionBudget => of_budget(view, root),
        Code::PodStopping
        | Code::NodeSilent
        | Code::KubeletUnhealthy
        | Code::KubeletDown
        | Code::NetworkPartition
        | Code::HostPoweredOff => match (first::<Node>(view, &about), first::<Pod>(view, &about)) {
            (Some(node), _) if root.code != Code::NodeSilent => of_host(view, node),
            (Some(node), _) => of_node(view, node),
            (None, pod) => pod.and_then(|pod| view.named(pod.node_name()?)).and_then(|node| match root.code {
                Code::PodStopping => of_node(view, node),
                _ => of_host(view, node),
            }),
        },
        _ if upstream::is_emulated(view) => None,
        code => responsible::behind(view, code, about.first()?),
    }
}

fn first<'a, K: Object>(view: &View<'a>, ids: &[&ObjectId]) -> Option<&'a K> {
    view.get(&ids.first().filter(|id| id.kind.is::<K>())?.key)
}

fn of_node(view: &View, node: &Node) -> Option<Reason> {
    let (id, mut waits) = (ObjectId::of(node), reasons::of(view, &ObjectId::of(node)).into_iter());
    let cause = waits.next().filter(|_| !node.is_ready())?;
    Some(dependency(&id, follow(view, &id, cause)))
}

fn of_host(view: &View, node: &Node) -> Option<Reason> {
    let host = view.get::<BareMetalHost>(&links::last_host_of_node(node)?)?;
    let cause =
        reasons::of_host(view, host).into_iter().find(|cause| cause.remedies.iter().any(|it| !it.is_probe()))?;
    Some(dependency(&ObjectId::of(host), cause))
}

/// A summary of the pods that one PodDisruptionBudget selects. Every Machine may wait for the same budget, so the
/// summary is computed only once for each budget.
struct Census {
    members: usize,
    by_workload: HashMap<ObjectId, usize>,
    /// The unhealthy pod that is least likely to recover by itself.
    worst: Option<Explanation>,
}

impl Census {
    fn of(view: &View, budget: &PodDisruptionBudget) -> Self {
        let mut members = view.all_in::<Pod>(&budget.key().namespace);
        members.retain(|pod| drain::selects(budget, pod) && !pod.is_finished());
        let unhealthy = members.iter().filter(|pod| !pod.is_ready() || pod.is_deleting());
        let may_recover = |it: &Explanation| it.waits().next().is_none_or(|wait| wait.code == Code::PodStopping);
        Self {
            members: members.len(),
            by_workload: members.iter().filter_map(|pod| workload_of(pod)).counts(),
            worst: unhealthy.map(|pod| pods::pod(view, pod)).min_by_key(may_recover),
        }
    }
}

fn of_budget(view: &View, hold: &Reason) -> Option<Reason> {
    // `hold.objects` is normally the pod and its budget. It is longer if two budgets select the pod, and then there is
    // no deeper cause to find.
    let [held, budget] = &hold.objects[..] else { return None };
    let budget = view.get::<PodDisruptionBudget>(&budget.key)?;
    let census = match view.known(|| view.once(budget.key(), || Census::of(view, budget))) {
        Ok(census) => census,
        Err(unknown) => return Some(unknown::missing(view, &unknown)),
    };
    let Some(worst) = &census.worst else { return too_tight(budget, &census, view.get(&held.key)?) };
    let cause = worst.waits().next().map(|cause| match cause.code {
        Code::Unschedulable => cause.clone().with_remedy(one_more_node(view, &worst.subject, held)),
        _ => follow(view, &worst.subject, cause.clone()),
    });
    let unhealthy = Reason::new(Code::PodUnhealthy, format!("pod {} {}", worst.subject.key, worst.state));
    Some(unhealthy.naming([worst.subject.clone()]).since(worst.since).rooted_in(cause))
}

/// Suggests one more Machine in the set that runs `sibling`, which is another replica of the pending pod. The pending
/// pod would fit on the same type of Node.
fn one_more_node(view: &View, pending: &ObjectId, sibling: &ObjectId) -> Option<Remedy> {
    let (pending, sibling) = (view.get::<Pod>(&pending.key)?, view.get::<Pod>(&sibling.key)?);
    (pending.controller()?.uid == sibling.controller()?.uid).then_some(())?;
    let machine = view.get::<Machine>(&links::last_machine_of_node(view.named(sibling.node_name()?)?)?)?;
    let set = view.get::<MachineSet>(&machine.key().sibling(&machine.controller()?.name))?;
    let is_settled = set.status.as_ref().is_some_and(|status| status.ready_replicas >= set.spec.replicas);
    is_settled.then(|| Remedy::Scale { workload: ObjectId::of(set), replicas: set.spec.replicas.saturating_add(1) })
}

/// Explains a disruption budget that allows no eviction although all of its pods are healthy. Returns `None` if the
/// budget has more healthy pods than it needs, since it then only waits for an earlier eviction to finish.
fn too_tight(budget: &PodDisruptionBudget, census: &Census, held: &Pod) -> Option<Reason> {
    let status = budget.status.as_ref().filter(|status| status.current_healthy <= status.desired_healthy)?;
    let (name, count, expected) = (budget.key(), census.members, status.expected_pods);
    let reason = |message| Reason::new(Code::BudgetTooTight, message).naming([ObjectId::of(budget)]);
    if usize::try_from(expected).is_ok_and(|expected| expected > count) {
        return Some(reason(format!("PodDisruptionBudget {name} expects {expected} pods, and there are {count}")));
    }
    let needs_a_number = matches!(budget.spec.as_ref()?.min_available, Some(IntOrString::Int(_)));
    let can_scale = |it: &ObjectId| it.kind.is::<Deployment>() || it.kind.is::<StatefulSet>();
    let grow = workload_of(held).filter(|it| needs_a_number && can_scale(it)).map(|workload| {
        let own = census.by_workload.get(&workload).copied().unwrap_or_default();
        let short = status.desired_healthy - status.current_healthy + 1;
        Remedy::Scale { workload, replicas: i32::try_from(own).unwrap_or(i32::MAX).saturating_add(short) }
    });
    Some(reason(format!("all pods of PodDisruptionBudget {name} are healthy, and it needs them all")).with_remedy(grow))
}
