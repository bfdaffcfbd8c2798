//! Makes an InstallPlan for the bundle that a Subscription should have next, and reports how far that has got.

use itertools::chain;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};

use super::{
    catalog::{self, Offer, Unresolved},
    groups::Group,
    objections::Objection,
    wait::Wait,
};
use crate::{
    api::{
        Condition,
        identity::Digest,
        meta::{Meta, whole_seconds},
        olm::{Csv, CsvPhase, InstallPlan, InstallPlanSpec, PlanPhase, Subscription, SubscriptionStatus},
    },
    engine::{Effect, ObjectId, Plan, View},
    model::{
        olm::{
            catalog::BUNDLE_ANNOTATION,
            marks::{Origin, Owner},
        },
        shorthand::named_in,
    },
};

const MANUAL: &str = "Manual";
const RESOLUTION_FAILED: &str = "ResolutionFailed";
const PLAN_PENDING: &str = "InstallPlanPending";
const PLAN_FAILED: &str = "InstallPlanFailed";

pub fn plan(view: &View, subscription: &Subscription) -> Plan<Wait> {
    if subscription.is_deleting() {
        return Plan::idle();
    }
    let mut status = subscription.status.clone();
    let healthy = Condition::new("CatalogSourcesUnhealthy", false).with_reason("AllCatalogSourcesHealthy");
    status.conditions.set(healthy.with_message("all available catalogsources are healthy"), view.now());

    let plan = match Group::of(view, &subscription.key().namespace) {
        // The namespace has no usable OperatorGroup. As under OLM, the Subscription's status does not report that.
        Err(no_group) => Plan::wait(Wait::Objection(Objection::Group(no_group))),
        Ok(_) => follow(view, subscription, &mut status),
    };
    if status != subscription.status {
        status.last_updated = Some(whole_seconds(view.now()));
    }
    plan.and(Effect::patch_status(subscription, |subscription| subscription.status = status))
}

fn follow(view: &View, subscription: &Subscription, status: &mut SubscriptionStatus) -> Plan<Wait> {
    let (key, now) = (subscription.key(), view.now());
    let next = next_bundle(view, subscription);
    if let Ok(Some(offer)) = &next {
        match view.get::<InstallPlan>(&key.sibling(plan_name(subscription, offer))) {
            Some(plan) => refer_to(plan, status),
            None => return Plan::of(Effect::create(&new_plan(view, subscription, offer))),
        }
    }
    let (plan, csv) = (plan_of(view, subscription, status), view.get::<Csv>(&key.sibling(&status.current_csv)));
    if !status.current_csv.is_empty() {
        status.state = if csv.is_some() { "AtLatestKnown" } else { "UpgradePending" }.to_owned();
    }
    if csv.is_some() {
        status.installed_csv.clone_from(&status.current_csv);
    }

    let unfinished = plan.filter(|plan| plan.status.phase != Some(PlanPhase::Complete));
    let of_plan = unfinished.map(|InstallPlan { status, .. }| match status.phase.unwrap_or(PlanPhase::Planning) {
        PlanPhase::Failed => {
            Condition::new(PLAN_FAILED, true).with_reason("InstallComponentFailed").with_message(&status.message)
        }
        phase => Condition::new(PLAN_PENDING, true).with_reason(phase),
    });
    let unresolved = next.as_ref().err().map(|cause| {
        let failed = Condition::new(RESOLUTION_FAILED, true).with_reason("ConstraintsNotSatisfiable");
        failed.with_message(format!("constraints not satisfiable: {cause}, subscription {} exists", key.name))
    });
    let holding = Vec::from_iter(chain(of_plan, unresolved));
    for ended in
        [PLAN_PENDING, PLAN_FAILED, RESOLUTION_FAILED].iter().filter(|it| holding.iter().all(|held| held.type_ != **it))
    {
        status.conditions.remove(ended);
    }
    holding.into_iter().for_each(|condition| status.conditions.set(condition, now));

    let waiting = match (next, unfinished, csv) {
        (Err(cause), ..) => Some(Wait::Unresolved(cause)),
        (_, Some(plan), _) => Some(Wait::For(ObjectId::of(plan))),
        (_, None, Some(csv)) => (!has_succeeded(csv)).then(|| Wait::For(ObjectId::of(csv))),
        (_, None, None) => Some(Wait::CsvDeleted(status.current_csv.clone())),
    };
    Plan { waiting, ..Plan::idle() }
}

fn has_succeeded(csv: &Csv) -> bool {
    csv.status.latest.phase == Some(CsvPhase::Succeeded)
}

/// Returns the InstallPlan that `status.installPlanRef` names. No other InstallPlan of the Subscription is carried out.
pub fn plan_of<'a>(
    view: &View<'a>,
    subscription: &Subscription,
    status: &SubscriptionStatus,
) -> Option<&'a InstallPlan> {
    view.get(&subscription.key().sibling(status.install_plan_ref.as_ref()?.name.as_ref()?))
}

/// Returns the bundle that the Subscription should move to, or `None` if it should keep to its present one.
fn next_bundle(view: &View, subscription: &Subscription) -> Result<Option<Offer>, Unresolved> {
    let status = &subscription.status;
    let csvs = view.all_in::<Csv>(&subscription.key().namespace).into_iter();
    let own = csvs.filter(|csv| Owner::of(csv).package == subscription.spec.package && !csv.is_deleting());
    let installed =
        own.filter(|csv| Origin::of(csv).is_some_and(|it| it.is_complete)).max_by_key(|csv| Origin::edition_of(csv));
    let plan = plan_of(view, subscription, status);

    let next = match (subscription.annotation(BUNDLE_ANNOTATION), installed) {
        (Some(pin), _) if plan.is_some_and(|plan| plan.annotation(BUNDLE_ANNOTATION) == Some(pin)) => None,
        (Some(pin), _) => Some(catalog::pinned(view, pin)?),
        _ if plan.is_some_and(|plan| plan.status.phase != Some(PlanPhase::Complete)) => None,
        (None, None) if plan.is_some() => None,
        (None, None) => Some(catalog::first(view, subscription)?),
        (None, Some(csv)) if status.current_csv.is_empty() => return Err(Unresolved::Orphan(csv.name_any())),
        // The next upgrade starts only once the installed CSV has succeeded. But if `status.currentCSV` names another
        // CSV, the InstallPlan of an upgrade was deleted before it was complete, so the upgrade starts again.
        (None, Some(csv)) if has_succeeded(csv) || csv.short_name() != status.current_csv => {
            catalog::upgrade(view, subscription, csv)
        }
        (None, Some(_)) => None,
    };
    next.iter().try_for_each(|offer| catalog::check_needs(view, &offer.entry))?;
    Ok(next)
}

/// Names an InstallPlan after a hash of its Subscription and its bundle. A retry therefore uses the same name, and
/// cannot create a second InstallPlan for that bundle.
fn plan_name(subscription: &Subscription, offer: &Offer) -> String {
    let pin = subscription.annotation(BUNDLE_ANNOTATION).unwrap_or_default();
    format!("install-{}", Digest::of(&[&subscription.id(), &offer.entry.name, &pin]).name_suffix())
}

fn new_plan(view: &View, subscription: &Subscription, offer: &Offer) -> InstallPlan {
    let namespace = subscription.key().namespace;
    // As under OLM, if any Subscription in the namespace asks for manual approval, every InstallPlan there needs it.
    // The exception is a Subscription from `fauxmetal install`, which has `BUNDLE_ANNOTATION`: running that command
    // counts as the approval.
    let is_manual = subscription.annotation(BUNDLE_ANNOTATION).is_none()
        && view.all_in::<Subscription>(&namespace).iter().any(|it| it.spec.install_plan_approval == MANUAL);
    let of_plans = view.all_in::<InstallPlan>(&namespace).into_iter().map(|plan| plan.spec.generation);
    let of_csvs = view.all_in::<Csv>(&namespace).into_iter().map(Origin::edition_of);
    let spec = InstallPlanSpec {
        cluster_service_version_names: vec![offer.entry.name.clone()],
        approval: if is_manual { MANUAL } else { "Automatic" }.to_owned(),
        approved: !is_manual,
        generation: chain(of_plans, of_csvs).max().unwrap_or_default().saturating_add(1),
    };
    let mut plan =
        InstallPlan { metadata: named_in(&namespace, plan_name(subscription, offer)), spec, ..Default::default() };
    let owner = Owner { package: offer.entry.package.clone(), namespace, csv: offer.entry.name.clone() };
    plan.labels_mut().insert(owner.label(), String::new());
    plan.annotate(BUNDLE_ANNOTATION, &offer.stored_as);
    plan.owner_references_mut().extend(subscription.owner_ref(&()));
    plan
}

fn refer_to(plan: &InstallPlan, status: &mut SubscriptionStatus) {
    let reference = ObjectReference { resource_version: None, ..plan.object_ref(&()) };
    status.installplan = Some(ObjectReference { namespace: None, uid: None, ..reference.clone() });
    status.install_plan_ref = Some(reference);
    status.current_csv = plan.spec.cluster_service_version_names.first().cloned().unwrap_or_default();
}
