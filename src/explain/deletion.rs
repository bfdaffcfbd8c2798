//! Why a Machine is still `Deleting`.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Node};

use super::{
    explanation::{Entry, Explanation, span},
    reasons,
};
use crate::{
    api::{
        Machine, Settings,
        meta::Meta,
        node::NodeExt,
        reason::{Code, Explain, Reason},
        stored::{Blocked, DrainOutcome, Drained, Forced, Stage},
    },
    engine::{ObjectId, View},
    links,
    machine::deletion::{Deadline, Deletion},
    provider,
};

/// Looks past the steps that are merely not taken yet, so the answer is the same with the emulator stopped.
pub fn explain(view: &View, machine: &Machine) -> Explanation {
    // A real cluster's Machine has no record of its instance, so there the nodeRef has to do.
    let node = if machine.instance().is_some() {
        links::node_of_machine(view, machine)
    } else {
        links::node_by_ref(view, machine)
    };
    let (actuator, id) = (provider::actuator(), ObjectId::of(machine));
    let deletion = Deletion::new(view, &*actuator, machine, node);
    let left = deletion.stages().filter(|(_, plan)| !plan.is_done()).collect_vec();
    let refusals = view.refusals(&id).into_iter().map(|refused| refused.reason()).collect_vec();
    // Work that the deletion has not got to, since one of its requests is refused, is not under way.
    let blocked = left.iter().position(|(_, plan)| {
        plan.waiting.as_ref().is_some_and(|blocker| refusals.is_empty() || blocker.work_in_progress().is_none())
    });

    let mut explanation = headline(view, machine);
    let cordoned = node.filter(|node| node.is_cordoned()).map(|node| format!("cordoned Node {}", node.short_name()));
    let drained = Drained::of(machine).map(|drained| drained.outcome.unwrap_or(DrainOutcome::Finished).to_string());
    explanation.entries.extend(cordoned.into_iter().chain(drained).map(Entry::Done));
    explanation.entries.extend(Forced::of(machine).message.map(Entry::Forced));

    let blocker = blocked.and_then(|index| left[index].1.waiting.as_ref()).map(|blocker| {
        let reason = blocker.explain(&id);
        let named_at = Blocked::of(machine).filter(|named| named.code == reason.code).map(|named| named.since);
        let since = reason.since.or(named_at);
        reason.since(since)
    });
    let waits = blocker.into_iter().chain(refusals).sorted_by_key(|reason| !reason.root_cause().code.is_refusal());
    explanation.add_waits(waits);
    let is_of_etcd = |reason: &Reason| [Code::EtcdMemberNeeded, Code::EtcdUnhealthy].contains(&reason.code);
    explanation.add_waits(reasons::of(view, &id).into_iter().filter(is_of_etcd));
    let code = explanation.waits().next().map(|first| first.code.into());
    explanation.condition_reason = code;

    let ahead = left.iter().skip(blocked.map_or(0, |index| index + 1));
    let ahead = ahead.filter_map(|(stage, _)| describe(view, machine, node, *stage)).join(", ");
    explanation.entries.extend((!ahead.is_empty()).then_some(Entry::Next(ahead)));
    explanation
}

fn headline(view: &View, machine: &Machine) -> Explanation {
    let since = machine.deleted_at().unwrap_or(view.now());
    let is_emulated = view.get::<ConfigMap>(&Settings::key()).is_some();
    let forced_at = Deadline::of(view, machine).at.filter(|_| is_emulated);
    let outlook = match forced_at {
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
