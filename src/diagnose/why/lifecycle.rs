//! Explains why a cluster upgrade, the installation of an operator or the issuing of a certificate has not finished.
//!
//! The explanation follows the objects that each one waits for. The ClusterVersion waits for its ClusterOperators and
//! MachineConfigPools. A Subscription waits for its InstallPlan, its ClusterServiceVersion and then its Deployments.

use k8s_openapi::api::apps::v1::Deployment;

use super::{
    explanation::{Explanation, dependency},
    objects, pools, reasons,
    workloads::deployment_waits,
};
use crate::{
    api::{ClusterVersion, Condition, MachineConfigPool, UPGRADEABLE, meta::Meta},
    controllers::cluster_version,
    engine::{ObjectId, View},
    model::reason::{Code, Reason},
};

pub fn explain(view: &View, object: &ObjectId) -> Option<Explanation> {
    let own = objects::other(view, object.clone())?;
    let mut explanation = Explanation::new(object.clone(), &own.state);
    explanation.add_waits(own.into_waits().into_iter().flat_map(|wait| followed(view, wait)));
    Some(explanation)
}

pub fn cluster_version(view: &View, version: &ClusterVersion) -> Explanation {
    let (id, status) = (ObjectId::of(version), version.status.clone().unwrap_or_default());
    let release = &status.desired.version;
    let state = match status.conditions.get(UPGRADEABLE).filter(|it| it.status == false.into()) {
        _ if status.is_updating() => format!("is upgrading to {release}"),
        Some(held) => format!("is at {release}, and not upgradeable ({})", held.reason.as_deref().unwrap_or_default()),
        None => format!("is at {release}"),
    };
    let mut explanation = Explanation::new(id.clone(), state);
    explanation.since = status.conditions.get("Progressing").map(|it| it.last_transition_time);
    let mut waits = reasons::of(view, &id);
    // A release may be refused because an administrator has not acknowledged an admin gate. The planner reads those
    // gates from a ConfigMap, which a dump may lack. The refusal is then taken from the ClusterVersion's status.
    if let Some(refusal) = refusal(version).filter(|_| waits.iter().all(|wait| wait.code != Code::UpgradeRefused)) {
        waits.retain(|wait| wait.code.is_refusal());
        let message = refusal.message.as_deref().unwrap_or_default();
        waits.push(Reason::new(Code::UpgradeRefused, format!("the requested release is not accepted: {message}")));
    }
    explanation.add_waits(waits.into_iter().flat_map(|wait| followed(view, wait)));

    // The ClusterVersion reports an upgrade as complete without waiting for the workers' pools. A user expects those
    // pools to be upgraded too, so each pool that is still on an older release is reported.
    let has_been_upgraded = status.history.len() > 1 && !status.is_updating();
    if let Some(release) = release.parse().ok().filter(|_| has_been_upgraded) {
        for pool in
            view.all::<MachineConfigPool>().into_iter().filter(|it| cluster_version::is_behind(view, it, &release))
        {
            let updating = Reason::new(Code::InProgress, format!("pool {} is not on {release}", pool.short_name()));
            explanation.add_waits(followed(view, updating.naming([ObjectId::of(pool)])));
        }
    }
    explanation
}

/// Returns the condition which says that the release that is now requested has been refused.
pub fn refusal(version: &ClusterVersion) -> Option<&Condition> {
    let status = version.status.as_ref().filter(|it| Some(it.observed_generation) == version.metadata.generation)?;
    status.conditions.get("ReleaseAccepted").filter(|it| it.status == false.into())
}

/// If `wait` says that an upgrade is in progress or was refused, looks up what the objects that it names are waiting
/// for. Those deeper reasons replace an `InProgress`, and the first of them becomes the cause of an `UpgradeRefused`.
fn followed(view: &View, wait: Reason) -> Vec<Reason> {
    if ![Code::InProgress, Code::UpgradeRefused].contains(&wait.code) {
        return vec![wait];
    }
    let of_each = |other| waits_of(view, other).into_iter().map(move |cause| dependency(other, cause));
    let deeper: Vec<_> = view.among_known(|| wait.objects.iter().flat_map(of_each).collect());
    match wait.code {
        Code::InProgress if !deeper.is_empty() => deeper,
        _ => vec![wait.rooted_in(deeper.into_iter().next())],
    }
}

fn waits_of(view: &View, object: &ObjectId) -> Vec<Reason> {
    let waits = match &object.kind {
        kind if kind.is::<MachineConfigPool>() => view.get(&object.key).map(|it| pools::pool(view, it).into_waits()),
        kind if kind.is::<Deployment>() => view.get(&object.key).map(|it| deployment_waits(view, it)),
        _ => explain(view, object).map(Explanation::into_waits),
    };
    waits.unwrap_or_default()
}
