//! Follows OLM's work on one install, and fails as soon as it is clear that OLM will not finish.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Client;
use tokio::time::{Instant, sleep};

use super::installed::list;
use crate::{
    api::{
        duration,
        meta::{Meta, ObjectKey},
        olm::{Csv, CsvPhase, InstallPlan, PlanPhase},
    },
    controllers::trimmed,
    engine::{ObjectId, Snapshot, Source},
    model::{
        object::untyped_api,
        olm::{
            catalog::BUNDLE_ANNOTATION,
            marks::{Owner, Stamp},
        },
        settings::SETTINGS_NAMESPACE,
    },
};

/// How long OLM may keep reporting a problem, such as a refused write, before the install fails. OLM itself retries for
/// a minute or more, which is too long to keep a user waiting.
const REFUSAL_TIME: Duration = Duration::from_secs(5);
/// The shortest timeout for each of OLM's steps. A user who gives a shorter `--timeout` wants to limit the wait for the
/// operator's pods, and not the wait for OLM.
const LEAST_TIMEOUT: Duration = Duration::from_secs(30);

enum State<T> {
    Done(T),
    Waiting(String),
    /// OLM reports a problem, which may be temporary. The wait fails if problems persist for `REFUSAL_TIME`.
    Refused(String),
}

/// Waits until the InstallPlan for the bundle in the ConfigMap named `pin` is complete. Returns the plan's
/// `spec.generation`, called the *edition*, which is higher for each later install of the package.
pub async fn until_plan_is_complete(client: &Client, owner: &Owner, pin: &str, timeout: Duration) -> Result<u64> {
    until(timeout, async || {
        let plans = list::<InstallPlan>(client, &owner.namespace).await?;
        let Some(plan) = plans.iter().find(|it| it.annotation(BUNDLE_ANNOTATION) == Some(pin)) else {
            return Ok(State::Waiting(format!("the Subscription of {} has no InstallPlan", owner.package)));
        };
        let (key, message) = (plan.key(), &plan.status.message);
        Ok(match plan.status.phase {
            Some(PlanPhase::Complete) => State::Done(plan.spec.generation),
            Some(PlanPhase::Failed) => bail!("InstallPlan {key} has failed: {message}"),
            _ if message.is_empty() => State::Waiting(format!("InstallPlan {key} is not complete")),
            _ => State::Refused(format!("InstallPlan {key} cannot go on: {message}")),
        })
    })
    .await
}

/// Waits until OLM has written all of the CSV's objects for this install. Until then, a Deployment that is available
/// may still be running the earlier version. `edition` is the install's number, which OLM records in an annotation on
/// each Deployment that it writes.
pub async fn until_deployed(client: &Client, owner: &Owner, edition: u64, timeout: Duration) -> Result<()> {
    until(timeout, async || {
        let deployments =
            untyped_api::<Deployment>(client, &owner.namespace).list_metadata(&Default::default()).await?;
        let is_written = |name: &str| {
            let stamp =
                deployments.iter().find(|it| it.short_name() == name).and_then(|it| Stamp::of(&it.metadata, owner));
            stamp.is_some_and(|stamp| stamp.edition >= edition)
        };
        judge_csv(client, owner, |csv| {
            matches!(csv.status.latest.phase, Some(CsvPhase::Installing | CsvPhase::Succeeded))
                && csv.spec.install.spec.deployments.iter().all(|it| is_written(&it.name))
        })
        .await
    })
    .await
}

/// Waits until the CSV has succeeded, and the earlier versions' CSVs are gone.
pub async fn until_succeeded(client: &Client, owner: &Owner, timeout: Duration) -> Result<()> {
    until(timeout, async || judge_csv(client, owner, |csv| csv.status.latest.phase == Some(CsvPhase::Succeeded)).await)
        .await?;
    until(timeout, async || {
        let csvs = list::<Csv>(client, &owner.namespace).await?;
        let earlier = csvs.iter().map(Owner::of).find(|it| it.package == owner.package && it.csv != owner.csv);
        Ok(earlier
            .map_or(State::Done(()), |it| State::Waiting(format!("ClusterServiceVersion {} is not gone", it.csv))))
    })
    .await
}

async fn judge_csv(client: &Client, owner: &Owner, is_done: impl Fn(&Csv) -> bool) -> Result<State<()>> {
    let key = ObjectKey::new(&owner.namespace, &owner.csv);
    let Some(csv) = list::<Csv>(client, &owner.namespace).await?.into_iter().find(|it| it.key() == key) else {
        bail!("ClusterServiceVersion {key} was deleted")
    };
    if is_done(&csv) {
        return Ok(State::Done(()));
    }
    let (latest, phase) = (&csv.status.latest, csv.status.latest.phase.unwrap_or(CsvPhase::Pending));
    let state = format!("ClusterServiceVersion {key} is {phase} ({}): {}", latest.reason, latest.message);
    Ok(match refusal(client, &ObjectId::of(&csv)).await? {
        Some(cause) => State::Refused(format!("ClusterServiceVersion {key} cannot go on: {cause}")),
        None if phase == CsvPhase::Failed => State::Refused(state),
        None => State::Waiting(state),
    })
}

/// If the API server keeps refusing a write that the emulator makes on behalf of the object `waiter`, returns the
/// server's error message.
async fn refusal(client: &Client, waiter: &ObjectId) -> Result<Option<String>> {
    let records = [trimmed::config_maps().within(SETTINGS_NAMESPACE)];
    let snapshot = Snapshot::take(&Source::Cluster(client.clone()), &records).await?;
    let view = snapshot.view(Timestamp::now());
    Ok(view.refusals(waiter).first().map(|refused| refused.message.clone()))
}

async fn until<T>(timeout: Duration, look: impl AsyncFn() -> Result<State<T>>) -> Result<T> {
    let (started, timeout, mut refused_since) = (Instant::now(), timeout.max(LEAST_TIMEOUT), None);
    loop {
        let asked = Instant::now();
        match look().await? {
            State::Done(value) => return Ok(value),
            State::Refused(cause) if refused_since.get_or_insert(asked).elapsed() >= REFUSAL_TIME => bail!(cause),
            State::Refused(state) | State::Waiting(state) if started.elapsed() >= timeout => {
                bail!("after {}, {state}", duration::format(timeout))
            }
            State::Refused(_) => {}
            State::Waiting(_) => refused_since = None,
        }
        // The slower the answer, the longer the pause. A slow answer means a busy machine, whose CPU time is better
        // left to OLM.
        sleep((asked.elapsed() * 2).clamp(Duration::from_millis(50), Duration::from_millis(500))).await;
    }
}
