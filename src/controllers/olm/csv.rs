//! Takes a CSV through its phases: `Pending`, `InstallReady`, `Installing` and `Succeeded`, and for one that is
//! replaced, `Replacing` and `Deleting`. Each phase is written, since scripts and dashboards watch for them.

use std::time::Duration;

use itertools::{Itertools, chain};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::{
    components::{self, Component},
    conditions,
    groups::Group,
    objections::{self, Objection},
    ownership::{Installer, Progress},
    wait::Wait,
};
use crate::{
    api::{
        meta::{Meta, whole_seconds},
        olm::{
            Csv, CsvCondition,
            CsvPhase::{self, *},
            CsvStatus, InstallPlan, Subscription,
        },
    },
    controllers::{descriptor::Authority, links::release, trimmed::CrdOutline},
    engine::{Discovery, Effect, Event, ObjectId, Plan, View},
    model::olm::marks::{Origin, Owner},
};

/// This finalizer keeps a CSV until its objects are removed.
pub const FINALIZER: &str = "operators.coreos.com/csv-cleanup";
const INSTALL_TIMEOUT: Duration = Duration::from_mins(5);
const LONGEST_HISTORY: usize = 20;
const UNHEALTHY: &str = "ComponentUnhealthy";
const TIMED_OUT: &str = "InstallCheckFailed";

pub fn plan(view: &View, csv: &Csv, authority: &dyn Authority) -> Plan<Wait> {
    let owner = Owner::of(csv);
    let installer = Installer { view, owner: &owner, edition: Origin::edition_of(csv) };
    if csv.is_deleting() {
        return clean_up(&installer, csv);
    }
    let group = Group::of(view, &owner.namespace);
    let metadata = Effect::patch(csv, |csv| {
        csv.add_finalizer(FINALIZER);
        csv.annotations_mut().extend(group.iter().flat_map(Group::annotations));
    });
    let enter = |phase, reason, message: &str| enter(view, csv, phase, reason, message);
    if metadata.is_some() {
        return Plan::of(metadata);
    }
    if csv.status.latest.phase.is_none() {
        return Plan::of(enter(Pending, "RequirementsUnknown", "requirements not yet checked"));
    }
    if let Some(successor) = siblings(view, csv).filter(|it| replaces(it, csv)).max_by_key(|it| Origin::edition_of(it))
    {
        return retire(view, csv, successor);
    }
    if Origin::of(csv).is_some_and(|origin| !origin.is_complete) {
        let mut plans = view.all_in::<InstallPlan>(&owner.namespace).into_iter();
        let plan = plans.find(|it| it.spec.generation == installer.edition && owner.has_labelled(&it.metadata));
        let pending = enter(Pending, "RequirementsNotMet", "one or more requirements couldn't be found");
        return Plan::wait(plan.map_or(Wait::Writing, |plan| Wait::For(ObjectId::of(plan)))).and(pending);
    }
    let admitted =
        group.map_err(Objection::Group).and_then(|group| objection(view, csv, &group).map_or(Ok(group), Err));
    match admitted {
        Ok(group) => install(&installer, csv, &group, authority),
        Err(objection) => {
            let (phase, reason) = objection.state();
            Plan::wait(Wait::Objection(objection.clone())).and(enter(phase, reason, &objection.to_string()))
        }
    }
}

/// Returns the write that sets the CSV's phase, or `None` if nothing changes.
fn enter(view: &View, csv: &Csv, phase: CsvPhase, reason: &'static str, message: &str) -> Option<Effect> {
    let (old, now) = (&csv.status.latest, Some(whole_seconds(view.now())));
    let is_same_state = old.phase == Some(phase) && old.reason == reason;
    if is_same_state && old.message == message {
        return None;
    }
    let write = Effect::patch_status(csv, |Csv { status: CsvStatus { latest, conditions }, .. }| {
        let last_transition_time = if old.phase == Some(phase) { old.last_transition_time } else { now };
        let (reason, message) = (reason.to_owned(), message.to_owned());
        *latest = CsvCondition { phase: Some(phase), reason, message, last_update_time: now, last_transition_time };
        conditions.extend((!is_same_state).then(|| latest.clone()));
        conditions.drain(..conditions.len().saturating_sub(LONGEST_HISTORY));
    });
    let event = Event { is_warning: phase == Failed, ..Event::normal(csv, reason, message) };
    write.map(|write| write.announcing(event))
}

/// The other CSVs of the namespace.
fn siblings<'a>(view: &View<'a>, csv: &'a Csv) -> impl Iterator<Item = &'a Csv> + use<'a> {
    view.all_in::<Csv>(&csv.key().namespace).into_iter().filter(|it| it.id() != csv.id() && !it.is_deleting())
}

/// Whether the CSV `later` replaces the CSV `earlier`. Within one package, the CSV that was installed last replaces the
/// other, even if its version is older. Between different packages, `spec.replaces` decides.
fn replaces(later: &Csv, earlier: &Csv) -> bool {
    match Owner::of(later).package == Owner::of(earlier).package {
        true => Origin::edition_of(later) > Origin::edition_of(earlier),
        false => later.spec.replaces == earlier.short_name(),
    }
}

fn retire(view: &View, csv: &Csv, successor: &Csv) -> Plan<Wait> {
    let write = match (csv.status.latest.phase, successor.status.latest.phase) {
        (Some(Deleting), _) => Some(Effect::delete(csv)),
        (Some(Replacing), Some(Succeeded)) => {
            let message = "has been replaced by a newer ClusterServiceVersion that has successfully installed.";
            enter(view, csv, Deleting, "Replaced", message)
        }
        _ => {
            enter(view, csv, Replacing, "BeingReplaced", &format!("being replaced by csv: {}", successor.short_name()))
        }
    };
    Plan::of(write)
}

/// Removes the objects of a deleted CSV, and then its finalizer. If the namespace has another CSV of the same package,
/// no object is removed here, because that CSV removes the objects that it does not need.
fn clean_up(installer: &Installer, csv: &Csv) -> Plan<Wait> {
    let is_last = siblings(installer.view, csv).all(|it| Owner::of(it).package != installer.owner.package);
    let removal = if is_last && csv.has_finalizer(FINALIZER) { installer.remove_all() } else { Progress::default() };
    match removal.is_done() {
        true => Plan::of(Effect::patch(csv, |csv| csv.remove_finalizer(FINALIZER))),
        false => Plan::from_iter(removal.effects),
    }
}

fn objection(view: &View, csv: &Csv, group: &Group) -> Option<Objection> {
    let has_begun = csv.status.conditions.iter().any(|it| it.phase == Some(InstallReady));
    let held = || {
        let mut earlier = siblings(view, csv).filter(|it| !has_begun && replaces(csv, it));
        earlier.find_map(|it| conditions::objection_to_replacing(view, it))
    };
    objections::to_spec(&csv.spec, group, &release::minor(&release::completed(view)).kubernetes())
        .or_else(held)
        .or_else(|| missing_requirement(view, csv))
        .or_else(|| rival(view, csv, group))
}

fn missing_requirement(view: &View, csv: &Csv) -> Option<Objection> {
    let crds = chain(&csv.spec.crds.owned, &csv.spec.crds.required);
    let unserved = crds.filter(|it| view.named::<CrdOutline>(&it.name).is_none_or(|crd| !crd.serves(&it.version)));
    let unserved = unserved.map(|it| format!("the CRD {} in version {}", it.name, it.version));
    // The ServiceAccounts are checked only for a CSV that a user has applied by hand, which has no `Origin` annotation.
    // For any other CSV, its InstallPlan has created them.
    let strategy = &csv.spec.install.spec;
    let accounts = chain(&strategy.permissions, &strategy.cluster_permissions).map(|it| &it.service_account_name);
    let is_absent = |name: &&String| match view.discover("v1", "ServiceAccount", None) {
        Discovery::Done(accounts) => accounts.metadata(&csv.key().sibling(*name)).is_none(),
        Discovery::Due(_) | Discovery::Pending => csv.status.latest.reason == "RequirementsNotMet",
    };
    let absent = accounts.filter(|_| Origin::of(csv).is_none()).filter(is_absent);
    let missing = chain(unserved, absent.map(|name| format!("the ServiceAccount {name}"))).unique().join(", ");
    (!missing.is_empty()).then_some(Objection::Missing(missing))
}

/// Finds an older operator that owns one of the same CRDs, and acts in some of the same namespaces.
pub fn rival(view: &View, csv: &Csv, group: &Group) -> Option<Objection> {
    let is_same_operator = |it: &Csv| it.key().namespace == group.namespace && (replaces(csv, it) || replaces(it, csv));
    let is_older = |it: &Csv| (it.created_at(), it.key()) < (csv.created_at(), csv.key());
    let mut others =
        view.all::<Csv>().into_iter().filter(|it| is_older(it) && !it.is_deleting() && !is_same_operator(it));
    others.find_map(|other| {
        let crd = csv.spec.crds.owned.iter().find(|it| other.spec.crds.owned.iter().any(|own| own.name == it.name))?;
        let (rival, crd) = (other.key(), crd.name.clone());
        match Group::of(view, &rival.namespace).ok()? {
            same if same == *group => Some(Objection::Rival { rival, crd }),
            // An older CSV that has itself failed with this conflict is ignored. Otherwise two CSVs could keep each
            // other in the phase `Failed`.
            _ if other.status.latest.reason == "InterOperatorGroupOwnerConflict" => None,
            theirs => theirs.intersects(group).then_some(Objection::RivalGroup { rival, crd }),
        }
    })
}

fn install(installer: &Installer, csv: &Csv, group: &Group, authority: &dyn Authority) -> Plan<Wait> {
    let (view, latest) = (installer.view, &csv.status.latest);
    let enter = |phase, reason, message: &str| enter(view, csv, phase, reason, message);
    let writing = write_components(installer, csv, group, authority);
    let unready = csv.spec.install.spec.deployments.iter().find_map(|it| unready(view, csv, &it.name));
    let message = unready.as_ref().map(|wait| format!("installing: {wait}"));
    let has_timed_out = || view.has_elapsed(latest.last_transition_time.unwrap_or_default(), INSTALL_TIMEOUT);
    let is_installed = match latest.phase {
        Some(Installing | Succeeded) => true,
        Some(Failed) => [UNHEALTHY, TIMED_OUT].contains(&latest.reason.as_str()),
        _ => false,
    };

    let plan = match (latest.phase, message) {
        (Some(InstallReady), _) if writing.is_done() => {
            Plan::of(enter(Installing, "InstallSucceeded", "waiting for install components to report healthy"))
        }
        (Some(InstallReady), _) => Plan::from_iter(writing.effects),
        // The CSV becomes `InstallReady` only once the cache holds the cluster's ServiceAccounts, which `view.discover`
        // loads on first use. Until then, `missing_requirement` cannot tell whether a ServiceAccount that the CSV needs
        // is missing.
        (_, _) if !is_installed => match view.discover("v1", "ServiceAccount", None) {
            Discovery::Done(_) => {
                Plan::of(enter(InstallReady, "AllRequirementsMet", "all requirements found, attempting install"))
            }
            Discovery::Due(request) => Plan::of(*request),
            Discovery::Pending => Plan::idle(),
        },
        _ if writing.has_writes() => {
            Plan::of(enter(InstallReady, UNHEALTHY, "installing: a component is missing or has changed"))
        }
        _ if !writing.is_done() => Plan::from_iter(writing.effects),
        (Some(Installing), Some(_)) if has_timed_out() => Plan::of(enter(Failed, TIMED_OUT, "install timeout")),
        (Some(Installing), Some(message)) => Plan::of(enter(Installing, "InstallWaiting", &message)),
        (Some(Succeeded), Some(message)) => Plan::of(enter(Failed, UNHEALTHY, &message)),
        (Some(Succeeded), None) | (_, Some(_)) => Plan::idle(),
        (_, None) => {
            // `edition` numbers the installs in the namespace. The first install has no earlier install's objects to
            // remove, and skipping the search saves starting a watch on every kind that a bundle may contain.
            let removal = if installer.edition > 1 { installer.remove_dropped() } else { Progress::default() };
            match removal.is_done() {
                true => Plan::of(enter(Succeeded, "InstallSucceeded", "install strategy completed with no errors")),
                false => Plan::from_iter(removal.effects),
            }
        }
    };
    Plan { waiting: unready, ..plan }
}

fn write_components(installer: &Installer, csv: &Csv, group: &Group, authority: &dyn Authority) -> Progress {
    let mut subscriptions = installer.view.all_in::<Subscription>(&group.namespace).into_iter();
    let config = subscriptions.find(|it| it.spec.package == installer.owner.package).map(|it| &it.spec.config);
    let write = |component: &Component| match component {
        Component::Plain(object) => installer.ensure(object),
        Component::Certificate(secret, request) => {
            installer.ensure_filled(secret, |secret| components::fill_certificate(secret, request, authority).is_some())
        }
    };
    let stages = components::of_csv(csv, group, &config.cloned().unwrap_or_default(), authority.certificate());
    stages.iter().fold(Progress::default(), |earlier, stage| earlier.then(|| stage.iter().map(write).collect()))
}

/// Returns why the CSV's Deployment `name` is not ready, in the words of OLM's messages, or `None` if it is ready.
fn unready(view: &View, csv: &Csv, name: &str) -> Option<Wait> {
    let key = csv.key().sibling(name);
    let Some(Deployment { metadata, status, .. }) = view.get(&key) else {
        return Some(Wait::Deployment { key, state: format!("missing deployment with name={name}") });
    };
    let status = status.clone().unwrap_or_default();
    let outdated = status.replicas.unwrap_or_default() - status.updated_replicas.unwrap_or_default();
    let state = match status.conditions.iter().flatten().find(|it| it.type_ == "Available") {
        _ if status.observed_generation < metadata.generation => {
            format!("waiting for spec update of deployment {name:?} to be observed...")
        }
        _ if outdated > 0 => format!("deployment {name:?} waiting for {outdated} outdated replica(s) to be terminated"),
        Some(available) if available.status == "True" => return None,
        Some(available) => format!("deployment {name:?} not available: {}", available.message.iter().join("")),
        None => format!("deployment {name:?} not available: missing condition \"Available\""),
    };
    Some(Wait::Deployment { key, state })
}
