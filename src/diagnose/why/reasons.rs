//! What the planners and the engine have to say about objects.

use std::sync::LazyLock;

use itertools::chain;
use k8s_openapi::api::core::v1::{Node, Secret};

use super::upstream;
use crate::{
    api::{
        BareMetalHost, Fault, Machine, MachineConfigPool, NAMESPACE, keys,
        meta::Meta,
        reason::{Code, Reason, Remedy},
    },
    controllers,
    engine::{Malformed, Object, ObjectId, Planner, View},
    hardware::faults,
};

static PLANNERS: LazyLock<Vec<Planner>> = LazyLock::new(|| {
    chain(controllers::planners(&controllers::Options::default()), controllers::own_cluster_planners()).collect()
});

/// Their planners wait for just what upstream's controllers do.
const AS_UPSTREAM: [&str; 3] = ["machineset", "machinehealthcheck", "autoscaler"];

/// The planners that speak for this cluster. One that lacks objects would take them for gone.
fn planners(view: &View) -> impl Iterator<Item = &'static Planner> + use<> {
    let is_emulated = upstream::is_emulated(view);
    let has_machines =
        ![view.may_lack::<Machine>(NAMESPACE), view.may_lack::<BareMetalHost>(NAMESPACE), view.may_lack::<Node>("")]
            .contains(&true);
    let (has_secrets, has_pools) = (!view.may_lack::<Secret>(NAMESPACE), !view.may_lack::<MachineConfigPool>(""));
    PLANNERS.iter().filter(move |planner| match planner.controller {
        name if !is_emulated => AS_UPSTREAM.contains(&name),
        "host" => has_secrets,
        "machine-config" | "node-tuning" => has_pools,
        "storage" | "autoscaler" => true,
        _ => has_machines,
    })
}

/// Refusals come first, since a planner may describe work that they keep from happening.
///
/// They are those of the object itself, and those of each object that its planners say it waits for.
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

/// As [`of`], with the host's quarantine and each Fault that no planner has named.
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
