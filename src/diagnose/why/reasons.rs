//! Collects objects' reasons to wait from the planners, and from the engine's record of refused requests.

use std::sync::LazyLock;

use itertools::{Itertools, chain};

use super::{membership, unknown, upstream};
use crate::{
    api::{BareMetalHost, Fault, keys, meta::Meta},
    controllers::{
        descriptor::{Abilities, Controller, Options, Why},
        hardware::faults,
        registry,
    },
    engine::{Kind, Malformed, ObjectId, Planner, Unknown, View},
    model::reason::{Code, Reason, Remedy},
};

/// Each controller, paired with its planners that can return a reason to wait.
static PLANNERS: LazyLock<Vec<(&Controller, Vec<Planner>)>> = LazyLock::new(|| {
    let options = Options::new(Abilities::ALL);
    let waiting = |controller: &Controller| -> Vec<Planner> {
        controller.named_planners(&options).into_iter().filter(|planner| planner.can_wait).collect()
    };
    registry::CONTROLLERS.iter().map(|controller| (controller, waiting(controller))).collect()
});

/// The planners that `why` may ask about this kind of object. Each controller's descriptor says whether its planners
/// apply to an emulated cluster, and whether they apply to a real one.
fn planners(view: &View, kind: &Kind) -> Vec<&'static Planner> {
    let is_emulated = upstream::is_emulated(view);
    let speaks =
        |why: &Why| view.among_known(|| if is_emulated { (why.if_emulated)(view) } else { (why.if_real)(view) });
    let all = PLANNERS.iter().flat_map(|(controller, own)| own.iter().map(move |planner| (controller, planner)));
    let of_kind = all.filter(|(controller, planner)| planner.subject.as_ref() == Some(kind) && speaks(&controller.why));
    of_kind.map(|(_, planner)| planner).collect()
}

/// Lists an object's reasons to wait. Refused requests come first, since they may block work that a planner describes.
///
/// A refused request is listed if it is about the object itself, or about another object that this object waits for.
/// An empty list does not show that there is no reason: use [`exhaustive`] to conclude that.
pub fn of(view: &View, object: &ObjectId) -> Vec<Reason> {
    traced(view, object).0
}

/// Works like [`of`], for a caller that concludes something from an empty list. If the list is empty, the view records
/// that the conclusion depends on the objects that the planners could not see.
pub fn exhaustive(view: &View, object: &ObjectId) -> Vec<Reason> {
    let (waits, unknown) = traced(view, object);
    if waits.is_empty() {
        view.rest_on(unknown);
    }
    waits
}

/// Works like [`of`], and also returns the kinds and namespaces in which the view may lack objects, as it does with an
/// incomplete dump. The missing objects might have given more reasons.
pub fn traced(view: &View, object: &ObjectId) -> (Vec<Reason>, Unknown) {
    let (waits, unknown) = without_refusals(view, object);
    let awaited = waits.iter().flat_map(Reason::chain).flat_map(|reason| &reason.objects);
    let of_awaited = awaited.flat_map(|other| view.refusals(other).into_iter().filter(move |it| it.target == *other));
    let refusals: Vec<_> =
        view.among_known(|| view.refusals(object).into_iter().chain(of_awaited).map(|it| it.reason()).collect());
    ([refusals, waits].concat(), unknown)
}

fn without_refusals(view: &View, object: &ObjectId) -> (Vec<Reason>, Unknown) {
    let (mut waits, mut doubts) = (Vec::new(), Unknown::default());
    for planner in planners(view, &object.kind) {
        let (wait, unknown) = view.trace(|| view.wait(planner, object));
        let wait = wait.filter(|_| !unknown::lacks_links(&unknown));
        waits.extend(wait.and_then(|wait| unknown::stated(view, wait, &unknown)));
        // The objects that the planner could not see are noted even if its reason was kept. A planner returns only one
        // reason, and with those objects it might have returned a different one.
        doubts.add(unknown);
    }
    if !upstream::is_emulated(view) {
        waits.extend(upstream::reasons(view, object));
    } else if waits.is_empty() && !doubts.is_empty() {
        // The planners gave no reason, but they lacked some objects. The object's own status may still show that it
        // waits.
        waits.extend(upstream::reasons(view, object).into_iter().map(|it| unknown::qualified(view, it, &doubts)));
    }
    waits.extend(view.known(|| membership::reasons(view, object)).unwrap_or_default());
    (waits, doubts)
}

/// Lists a host's reasons as [`of`] does. It adds a reason if the host is quarantined, and one for each Fault on the
/// host that no planner's reason names.
pub fn of_host(view: &View, host: &BareMetalHost) -> Vec<Reason> {
    let (waits, doubts) = traced(view, &ObjectId::of(host));
    let quarantine = host.annotation(keys::QUARANTINED);
    let quarantine = quarantine
        .map(|cause| Reason::new(Code::HostQuarantined, format!("it is quarantined until it is clean: {cause}")));
    let is_named = |fault: &Fault| waits.iter().any(|wait| wait.objects.contains(&ObjectId::of(fault)));
    let unnamed =
        view.among_known(|| faults::on(view, host)).into_iter().filter(|fault| !is_named(fault)).map(|fault| {
            let message = format!("Fault {} ({}) is in force", fault.short_name(), fault.spec.type_);
            // If the view lacks some objects, as with an incomplete dump, the reason says which. With those objects, a
            // planner might have said what the Fault holds up.
            let reason = unknown::qualified(view, Reason::new(Code::FaultInForce, message), &doubts);
            reason.since(fault.since()).blaming_fault(fault.short_name())
        });
    chain!(waits.clone(), quarantine, unnamed).collect()
}

/// Each reason in the cluster, with the object that waits.
pub fn all<'a>(view: &'a View) -> impl Iterator<Item = (ObjectId, Reason)> + 'a {
    let unreadable = view.unreadable().map(|it| (it.object.clone(), unreadable(it)));
    let refusals =
        view.all_refusals().into_iter().map(|it| (it.waiter.as_ref().unwrap_or(&it.target).clone(), it.reason()));
    let planned = PLANNERS.iter().flat_map(|(_, planners)| planners).filter_map(|planner| planner.subject.clone());
    let objects = chain(planned, upstream::kinds())
        .unique()
        .flat_map(|kind| view.keys(&kind).map(move |key| ObjectId { kind: kind.clone(), key: key.clone() }));
    let waits = objects.flat_map(|id| without_refusals(view, &id).0.into_iter().map(move |wait| (id.clone(), wait)));
    chain!(unreadable, refusals, waits)
}

pub fn unreadable(Malformed { object, cause, .. }: &Malformed) -> Reason {
    let message = format!("nothing is done for it until this is corrected: {cause}");
    Reason::new(Code::Unreadable, message).with_remedy(Remedy::Edit(object.clone()))
}
