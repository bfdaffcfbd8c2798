//! Carries out an InstallPlan: writes the bundle's CSV, its CRDs, and then its other objects and its roles.
//!
//! The CSV comes first, so that deleting it removes whatever a failed plan has written. It is written again at the end,
//! marked as complete, and only then are its Deployments made.

use std::time::Duration;

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, api::DynamicObject};

use super::{
    components, crd_upgrade,
    ownership::{self, Installer, Progress},
    subscription,
    wait::Wait,
};
use crate::{
    api::{
        Condition,
        meta::{Meta, ObjectKey, whole_seconds},
        olm::{Csv, CsvSpec, InstallPlan, PlanPhase, PlanStep, StepResource, Subscription},
    },
    controllers::trimmed::CrdOutline,
    engine::{Discovery, Effect, Plan, View},
    model::{
        json,
        olm::{
            catalog::{self, BUNDLE_ANNOTATION, Content, Entry},
            marks::{OLM_MANAGER, Origin, Owner},
        },
    },
};

/// As under OLM, an InstallPlan whose writes the API server refuses is retried for this long, and then becomes `Failed`
/// for good.
const RETRY_TIME: Duration = Duration::from_mins(1);

pub fn plan(view: &View, plan: &InstallPlan, authority: &str) -> Plan<Wait> {
    let subscriptions = view.all_in::<Subscription>(&plan.key().namespace).into_iter();
    let mut current = subscriptions.filter_map(|it| subscription::plan_of(view, it, &it.status));
    if plan.is_deleting() || !current.any(|it| it.id() == plan.id()) {
        return Plan::idle();
    }
    match plan.status.phase {
        Some(PlanPhase::Complete) => Plan::idle(),
        Some(PlanPhase::Failed) => Plan::wait(Wait::PlanFailed(plan.status.message.clone())),
        _ if !plan.spec.approved => {
            let asking = Effect::patch_status(plan, |plan| plan.status.phase = Some(PlanPhase::RequiresApproval));
            Plan::wait(Wait::Approval(plan.spec.cluster_service_version_names.join(", "))).and(asking)
        }
        Some(PlanPhase::Installing) => install(view, plan, authority).unwrap_or_else(|cause| fail(view, plan, &cause)),
        _ => Plan::of(Effect::patch_status(plan, |plan| {
            (plan.status.phase, plan.status.start_time) =
                (Some(PlanPhase::Installing), Some(whole_seconds(view.now())));
        })),
    }
}

fn fail(view: &View, plan: &InstallPlan, cause: &str) -> Plan<Wait> {
    Plan::of(Effect::patch_status(plan, |InstallPlan { status, .. }| {
        (status.phase, status.message) = (Some(PlanPhase::Failed), cause.to_owned());
        let failed = Condition::new("Installed", false).with_reason("InstallComponentFailed").with_message(cause);
        status.conditions.set(failed, view.now());
    }))
}

/// Plans the next writes of an InstallPlan in the phase `Installing`. `Err` means that the InstallPlan has failed, and
/// holds the message for its status.
fn install(view: &View, plan: &InstallPlan, authority: &str) -> Result<Plan<Wait>, String> {
    let map = plan.annotation(BUNDLE_ANNOTATION).and_then(|name| view.get::<ConfigMap>(&catalog::key(name)));
    let bundle = map.and_then(|map| Entry::read(map).zip(Content::read(map)));
    let (entry, content) = bundle.ok_or("its bundle is no longer in the catalog")?;
    let spec: CsvSpec = json::decode(&content.csv.data["spec"]).map_err(|error| error.to_string())?;
    let owner = Owner { package: entry.package, namespace: plan.key().namespace, csv: entry.name };
    let installer = Installer { view, owner: &owner, edition: plan.spec.generation };

    let mut objects = components::of_plan(&content.manifests, &spec, &owner, authority);
    objects.retain(|it| !ownership::is_left_out(view, it));
    let progress = write_objects(&installer, &content.csv, &objects)?;
    if progress.is_done() {
        return Ok(Plan::of(Effect::patch_status(plan, |InstallPlan { status, .. }| {
            (status.phase, status.message) = (Some(PlanPhase::Complete), String::new());
            status.plan = chain([&content.csv], &objects).map(|object| step(&owner, object)).collect();
            status.conditions.set(Condition::new("Installed", true), view.now());
        })));
    }
    let refusal = progress.effects.iter().find_map(|effect| view.refusal(effect));
    let started = plan.status.start_time.unwrap_or_default();
    if let Some(refusal) = refusal.filter(|_| view.has_elapsed(started, RETRY_TIME)) {
        return Err(refusal.to_string());
    }
    let message = refusal.map(|it| format!("retrying execution due to error: {it}")).unwrap_or_default();
    Ok(Plan::wait(Wait::Writing)
        .and(Effect::patch_status(plan, |it| it.status.message = message))
        .and_all(progress.effects))
}

fn write_objects(installer: &Installer, csv: &DynamicObject, objects: &[DynamicObject]) -> Result<Progress, String> {
    let Installer { view, owner, edition } = *installer;
    let stored = view.get::<Csv>(&ObjectKey::new(&owner.namespace, &owner.csv));
    let (crds, others): (Vec<_>, Vec<_>) = objects.iter().partition(|it| ownership::is_crd(it));
    match stored.and_then(Origin::of).filter(|origin| origin.edition == edition) {
        _ if stored.is_some_and(Meta::is_deleting) => Ok(Progress::waiting()),
        Some(Origin { is_complete: true, .. }) => Ok(Progress::default()),
        None => {
            let checked: Progress = crds.iter().map(|crd| check_crd(view, crd)).try_collect()?;
            Ok(checked.then(|| write_csv(installer, csv, false)))
        }
        Some(_) => {
            let written = Progress::from_iter(crds.iter().map(|crd| installer.ensure(crd)));
            if !written.is_done() {
                return Ok(written);
            }
            let served: Progress = crds.iter().map(|crd| await_crd(view, crd.short_name())).try_collect()?;
            let rest = || others.iter().map(|object| installer.ensure(object)).collect();
            Ok(served.then(rest).then(|| write_csv(installer, csv, true)))
        }
    }
}

fn write_csv(&Installer { view, owner, edition }: &Installer, csv: &DynamicObject, is_complete: bool) -> Progress {
    let mut csv = csv.clone();
    csv.metadata.namespace = Some(owner.namespace.clone());
    csv.labels_mut().insert(owner.label(), String::new());
    csv.annotations_mut().extend([Origin::new(&owner.package, edition, is_complete).annotation()]);
    // As under OLM, `spec.replaces` is set to the CSV that is installed now. That differs from the bundle's own value
    // if the upgrade skips versions.
    let others = view.all_in::<Csv>(&owner.namespace).into_iter().filter(|it| it.short_name() != owner.csv);
    if let Some(last) =
        others.filter(|it| Owner::of(it).package == owner.package).max_by_key(|it| Origin::edition_of(it))
    {
        csv.data["spec"]["replaces"] = last.short_name().into();
    }
    match view.discover(&Csv::api_version(&()), &Csv::kind(&()), None) {
        Discovery::Done(csvs) => Progress::of(csvs.apply(&csv, OLM_MANAGER)),
        Discovery::Due(_) | Discovery::Pending => Progress::waiting(),
    }
}

/// Fails if a new version of a CRD would lose or invalidate the objects that are stored.
fn check_crd(view: &View, new: &DynamicObject) -> Result<Progress, String> {
    let Some(old) = view.named::<CrdOutline>(new.short_name()) else { return Ok(Progress::default()) };
    let objects = match old.readable_version() {
        None => Vec::new(),
        Some(version) => match view.discover(&format!("{}/{version}", old.spec.group), &old.spec.names.kind, None) {
            Discovery::Done(kind) => kind.all().filter_map(|(key, _)| kind.get(key)).collect(),
            Discovery::Due(request) => return Ok(Progress::of(*request)),
            Discovery::Pending => return Ok(Progress::waiting()),
        },
    };
    crd_upgrade::check(old, new, &objects).map(|()| Progress::default()).map_err(|harm| harm.to_string())
}

fn await_crd(view: &View, name: &str) -> Result<Progress, String> {
    let Some(crd) = view.named::<CrdOutline>(name) else { return Ok(Progress::waiting()) };
    if let Some(refusal) = crd.condition("NamesAccepted").filter(|it| it.status == "False") {
        return Err(format!("the names of the CRD {name} are not accepted: {}", refusal.message.iter().join("")));
    }
    Ok(if crd.is_established() { Progress::default() } else { Progress::waiting() })
}

fn step(owner: &Owner, object: &DynamicObject) -> PlanStep {
    let (api_version, kind) = ownership::type_of(object);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource =
        StepResource { group: group.into(), version: version.into(), kind: kind.into(), name: object.name_any() };
    PlanStep { resolving: owner.csv.clone(), resource, status: "Created".to_owned() }
}
