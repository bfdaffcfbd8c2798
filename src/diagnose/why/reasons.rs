//! Collects objects' reasons to wait from the planners, and from the engine's record of refused requests.

use std::sync::LazyLock;

use itertools::chain;
use k8s_openapi::api::core::v1::{Node, Secret};

use super::upstream;
use crate::{
    api::{BareMetalHost, Fault, Machine, MachineConfigPool, NAMESPACE, keys, meta::Meta},
    controllers::{
        descriptor::{Abilities, Controller, Options, Why},
        hardware::faults,
        registry,
    },
    engine::{Malformed, Object, ObjectId, Planner, View},
    model::reason::{Code, Reason, Remedy},
};

/// Each controller, paired with its planners that can return a reason to wait.
static PLANNERS: LazyLock<Vec<(&Controller, Vec<Planner>)>> = LazyLock::new(|| {
    let options = Options::new(Abilities::OWN_CLUSTER);
    let waiting = |controller: &Controller| -> Vec<Planner> {
        controller.named_planners(&options).into_iter().filter(|planner| planner.can_wait).collect()
    };
    registry::CONTROLLERS.iter().map(|controller| (controller, waiting(controller))).collect()
});

/// The planners that `why` may ask about this cluster. Each controller's descriptor says whether its planners apply to
/// an emulated cluster, and whether they apply to a real one.
fn planners<'a>(view: &'a View) -> impl Iterator<Item = &'static Planner> + 'a {
    let is_emulated = upstream::is_emulated(view);
    let speaks = move |why: &Why| if is_emulated { (why.if_emulated)(view) } else { (why.if_real)(view) };
    PLANNERS.iter().filter(move |(controller, _)| speaks(&controller.why)).flat_map(|(_, planners)| planners)
}

/// Lists an object's reasons to wait. Refused requests come first, since they may block work that a planner describes.
///
/// A refused request is listed if it is about the object itself, or about another object that this object waits for.
pub fn of(view: &View, object: &ObjectId) -> Vec<Reason> {
    let mut waits: Vec<_> = planners(view).filter_map(|planner| view.wait(planner, object)).collect();
    if !upstream::is_emulated(view) || (object.kind.is::<BareMetalHost>() && view.may_lack::<Secret>(NAMESPACE)) {
        waits.extend(upstream::reasons(view, object));
    }
    let awaited = waits.iter().flat_map(Reason::chain).flat_map(|reason| &reason.objects);
    let of_awaited = awaited.flat_map(|other| view.refusals(other).into_iter().filter(move |it| it.target == *other));
    let refusals: Vec<_> = view.refusals(object).into_iter().chain(of_awaited).map(|it| it.reason()).collect();
    [refusals, waits].concat()
}

/// Lists a host's reasons as [`of`] does, and adds its quarantine and each Fault on it that no planner has named.
pub fn of_host(view: &View, host: &BareMetalHost) -> Vec<Reason> {
    let waits = of(view, &ObjectId::of(host));
    let quarantine = host.annotation(keys::QUARANTINED);
    let quarantine = quarantine
        .map(|cause| Reason::new(Code::HostQuarantined, format!("it is quarantined until it is clean: {cause}")));
    let is_named = |fault: &Fault| waits.iter().any(|wait| wait.objects.contains(&ObjectId::of(fault)));
    let unnamed = faults::on(view, host).into_iter().filter(|fault| !is_named(fault)).map(|fault| {
        let message = format!("Fault {} ({}) is in force", fault.short_name(), fault.spec.type_);
        Reason::new(Code::FaultInForce, message).since(fault.since()).blaming_fault(fault.short_name())
    });
    chain!(waits.clone(), quarantine, unnamed).collect()
}

/// Each reason in the cluster, with the object that waits.
pub fn all<'a>(view: &'a View) -> impl Iterator<Item = (ObjectId, Reason)> + 'a {
    fn ids<K: Object>(view: &View) -> Vec<ObjectId> {
        view.all::<K>().into_iter().map(ObjectId::of).collect()
    }
    let unreadable = view.unreadable().map(|it| (it.object.clone(), unreadable(it)));
    let refusals =
        view.all_refusals().into_iter().map(|it| (it.waiter.as_ref().unwrap_or(&it.target).clone(), it.reason()));
    let real = (!upstream::is_emulated(view)).then(|| {
        [ids::<Machine>(view), ids::<BareMetalHost>(view), ids::<Node>(view), ids::<MachineConfigPool>(view)].concat()
    });
    let real = real
        .into_iter()
        .flatten()
        .flat_map(|id| upstream::reasons(view, &id).into_iter().map(move |reason| (id.clone(), reason)));
    chain!(unreadable, refusals, planners(view).flat_map(|planner| view.waits(planner)), real)
}

pub fn unreadable(Malformed { object, cause, .. }: &Malformed) -> Reason {
    let message = format!("nothing is done for it until this is corrected: {cause}");
    Reason::new(Code::Unreadable, message).with_remedy(Remedy::Edit(object.clone()))
}
