//! Why a Machine, a set, a host or a Node is not as it should be. Each answer follows the chain down:
//! a set waits for its Machines, a Machine for its host or its Node.

use k8s_openapi::api::core::v1::Node;

use super::{
    deletion,
    explanation::{Explanation, MOST_LISTED, dependency, span},
    reasons, unknown, upstream,
};
use crate::{
    api::{
        BareMetalHost, HostState, Machine, MachineSet, Phase, keys,
        meta::{Meta, ObjectKey},
    },
    controllers::{drain, links, machine::set::Membership, provider},
    engine::{Lookup, Malformed, ObjectId, View},
    model::{
        node::NodeExt,
        reason::{Code, Reason, Remedy},
    },
};

pub fn machine(view: &View, machine: &Machine) -> Explanation {
    if machine.is_deleting() {
        return deletion::explain(view, machine);
    }
    let phase = machine.phase().map_or("new".to_owned(), |phase| phase.to_string());
    let state = format!("is {phase}, {} after its creation", span(machine.created_at(), view.now()));
    let mut explanation = Explanation::new(ObjectId::of(machine), state);
    let changed = machine.status.as_ref().and_then(|status| status.last_updated.as_ref());
    // The reasons `MachineFailed` and `NoHost` begin with a write to the Machine's status, so `status.lastUpdated` is
    // used as the time at which they began.
    explanation.add_waits(reasons::of(view, &ObjectId::of(machine)).into_iter().map(|wait| match wait.code {
        Code::MachineFailed | Code::NoHost if wait.since.is_none() => wait.since(changed.map(|time| time.0)),
        Code::InstanceStarting if let Some(said) = failure_to_start_vm(view, machine) => {
            Reason::new(Code::InstanceFailed, format!("a try to start its VM has failed: {said}"))
        }
        _ => wait,
    }));

    let held = view.among_known(|| links::host_of_machine(view, machine));
    if let Some(held) = held {
        explanation.add_waits_of(&ObjectId::of(held), host(view, held).into_waits());
    }
    let node = view.among_known(|| deletion::node_of(view, machine));
    let is_absent = |name: &str| matches!(view.lookup::<Node>(&ObjectKey::cluster(name)), Lookup::Absent);
    match (node, machine.node_ref()) {
        _ if machine.phase() == Some(Phase::Failed) => {}
        (Some(node), _) => explanation.add_waits_of(&ObjectId::of(node), node_reasons(view, node)),
        (None, Some(linked)) if is_absent(&linked.name) => {
            let reboot = held.filter(|host| host.state() != HostState::Unmanaged).map(|host| Remedy::Annotate {
                object: ObjectId::of(host),
                key: keys::REBOOT,
                value: String::new(),
            });
            let gone =
                Reason::new(Code::NodeGone, format!("Node {} is gone, and returns with the next boot", linked.name));
            explanation.add_waits([gone.naming([ObjectId::named::<Node>(&linked.name)]).with_remedy(reboot)]);
        }
        (None, _) => {}
    }
    // A Running Machine whose Node is not Ready has been waiting since the Node's condition changed.
    let node = node.filter(|node| !node.is_ready() && machine.phase() == Some(Phase::Running));
    let since = node.and_then(|node| node.condition("Ready")?.last_transition_time.as_ref()).or(changed);
    explanation.since = Some(since.map_or(machine.created_at(), |time| time.0));
    explanation
}

/// Returns the error with which a Machine's own VM has failed to start. Unlike the Machine's planner, `why` cannot see
/// VMs, so it reads the error from the event `FailedCreate`.
fn failure_to_start_vm<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a str> {
    view.among_known(|| {
        (upstream::is_emulated(view) && provider::has_own_vm(view, machine)).then_some(())?;
        upstream::last_event(view, machine, "FailedCreate")
    })
}

pub fn machine_set(view: &View, set: &MachineSet) -> Explanation {
    let (members, mut unknown) = view.trace(|| Membership::of(view, set).map(|it| it.members).unwrap_or_default());
    let has_surplus = usize::try_from(set.spec.replicas).is_ok_and(|wanted| members.len() > wanted);
    let is_ready = |machine: &Machine| {
        machine.phase() == Some(Phase::Running) && deletion::node_of(view, machine).is_none_or(Node::is_ready)
    };
    let ((ready, mut behind), unknown_nodes) =
        view.trace(|| members.iter().copied().partition::<Vec<_>, _>(|machine| is_ready(machine)));
    unknown.add(unknown_nodes);
    let is_leaving =
        |machine: &&Machine| machine.is_deleting() && machine.controller().is_some_and(|owner| owner.uid == set.id());
    behind.extend(view.among_known(|| view.all::<Machine>()).into_iter().filter(is_leaving));

    let state = match has_surplus {
        true => format!("has {} Machines, and should have {}", members.len(), set.spec.replicas),
        false => format!("has {} of {} Machines ready", ready.len(), set.spec.replicas),
    };
    let mut explanation = Explanation::new(ObjectId::of(set), state);
    explanation.add_waits(reasons::of(view, &ObjectId::of(set)));
    for member in behind.iter().take(MOST_LISTED).map(|member| machine(view, member)) {
        explanation.since = explanation.since.into_iter().chain(member.since).min();
        explanation.add_waits_of(&member.subject.clone(), member.into_waits());
    }
    explanation.add_count(behind.len().saturating_sub(MOST_LISTED), "Machines");
    unknown::with_doubtful_state(view, explanation, &unknown)
}

pub fn host(view: &View, host: &BareMetalHost) -> Explanation {
    let state = if host.state() == HostState::New { "new".to_owned() } else { host.state().to_string() };
    let status = host.status.as_ref();
    let power = if status.is_some_and(|status| status.powered_on) { "on" } else { "off" };
    let claim = host
        .consuming_machine()
        .map_or("unclaimed".to_owned(), |machine| format!("claimed by Machine {}", machine.name));
    let state = match status {
        Some(_) => format!("is {state}, powered {power} and {claim}"),
        None => format!("has no status, and is {claim}"),
    };
    let mut explanation = Explanation::new(ObjectId::of(host), state);
    explanation.since = status.and_then(|status| status.last_updated);
    explanation.add_waits(reasons::of_host(view, host));
    explanation
}

pub fn node(view: &View, node: &Node) -> Explanation {
    let ready = if node.is_ready() { "Ready" } else { "not Ready" };
    let cordon = if node.is_cordoned() { " and cordoned" } else { "" };
    let id = ObjectId::of(node);
    let mut explanation = Explanation::new(id.clone(), format!("is {ready}{cordon}"));
    explanation.since =
        node.condition("Ready").and_then(|ready| ready.last_transition_time.as_ref()).map(|time| time.0);
    explanation.add_waits(node_reasons(view, node));
    if let Some(owner) = view.among_known(|| deletion::machine_of(view, node)).map(|owner| machine(view, owner)) {
        explanation.forced_at = owner.forced_at;
        explanation.later.extend(owner.later.iter().map(|cause| dependency(&owner.subject, cause.clone())));
        let is_this_nodes = |wait: &Reason| wait.code == Code::Dependency && wait.objects.contains(&id);
        explanation.add_waits_of(&owner.subject, owner.waits().filter(|wait| !is_this_nodes(wait)).cloned());
    }
    explanation
}

/// Lists a Node's reasons to wait. Refused writes to its pods are included, since the Node's kubelet makes them.
fn node_reasons(view: &View, node: &Node) -> Vec<Reason> {
    let of_pods: Vec<_> = view.among_known(|| {
        let pods = drain::pods_on(view, node.short_name()).into_iter();
        pods.flat_map(|pod| view.refusals(&ObjectId::of(pod))).map(|refused| refused.reason()).collect()
    });
    reasons::of(view, &ObjectId::of(node)).into_iter().chain(of_pods).collect()
}

/// Explains an object of a kind that waits for no other object. Returns `None` if there is no such object.
pub fn other(view: &View, object: ObjectId) -> Option<Explanation> {
    let waits = reasons::exhaustive(view, &object);
    // An object that cannot be found is still explained if it has reasons to wait. That happens when a refused request
    // is about an object that has yet to be created, or whose kind `why` does not read.
    if waits.is_empty() {
        view.uid_of(&object)?;
    }
    let mut explanation = Explanation::new(object, if waits.is_empty() { "waits for nothing" } else { "is waiting" });
    explanation.add_waits(waits);
    Some(explanation)
}

pub fn unreadable(malformed: &Malformed) -> Explanation {
    let mut explanation = Explanation::new(malformed.object.clone(), "cannot be read");
    explanation.add_waits([reasons::unreadable(malformed)]);
    explanation
}
