//! Writes the ClusterVersion's status: the updates on offer, the release that is accepted, and the progress towards it.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use semver::Version;

use super::{
    operators::{self, PROGRESSING, Trouble},
    request::{self, Accepted},
    upgradeable,
    wait::{Refusal, Wait},
};
use crate::{
    api::{
        ClusterVersion, ClusterVersionStatus, Condition, Release, UPGRADEABLE, UpdateHistory, UpdateRequest,
        VERSION_NAME,
        identity::Digest,
        meta::{Meta, whole_seconds},
    },
    engine::{Effect, Plan, View},
    model::openshift::release_image,
};

const RELEASE_ACCEPTED: &str = "ReleaseAccepted";
const FAILING: &str = "Failing";
const INVALID: &str = "Invalid";
/// During an upgrade, an operator may be degraded for this long before the upgrade counts as failing.
const DEGRADED_GRACE: Duration = Duration::from_mins(40);
const LONGEST_HISTORY: usize = 100;

pub fn plan(view: &View, version: &ClusterVersion) -> Plan<Wait> {
    let Some(mut status) = version.status.clone().filter(|_| version.short_name() == VERSION_NAME) else {
        return Plan::idle();
    };
    let Ok(mut target) = status.desired.version.parse::<Version>() else { return Plan::idle() };
    let (request, now) = (version.spec.request(), view.now());

    let refusal = match request::judge(view, &request, &status, &target) {
        Some(Ok(accepted)) => {
            target = accepted.release.clone();
            accept(&mut status, accepted, now);
            None
        }
        judged => judged.and_then(Result::err),
    };
    let outstanding = if status.is_updating() { operators::outstanding(view, &target) } else { Vec::new() };
    if outstanding.is_empty() {
        complete(&mut status, now);
    }

    let offered = request::available(&request, &target).map(|it| release(&it, release_image(&it)));
    status.available_updates = Some(Vec::from_iter(offered));
    status.observed_generation = version.metadata.generation.unwrap_or_default();
    let not_upgradeable = upgradeable::to_minor_upgrade(view, &request, status.is_updating())
        .map(|it| Condition::new(UPGRADEABLE, false).with_reason(it.reason).with_message(it.message));
    let [progressing, failing] = progress(view, &target, &outstanding);
    let present = [retrieved_updates(&request), acceptance(&request, &status, refusal.as_ref()), progressing, failing];
    for (type_, condition) in [(UPGRADEABLE, not_upgradeable), (INVALID, invalidity(refusal.as_ref()))] {
        match condition {
            Some(condition) => status.conditions.set_keeping_time(condition, now),
            None => status.conditions.remove(type_),
        }
    }
    present.into_iter().for_each(|condition| status.conditions.set_keeping_time(condition, now));

    let waiting = refusal.map(Wait::Refused).or((!outstanding.is_empty()).then_some(Wait::Operators(outstanding)));
    Plan { waiting, ..Plan::of(Effect::patch_status(version, |version| version.status = Some(status))) }
}

fn release(version: &Version, image: String) -> Release {
    Release { version: version.to_string(), image, ..Release::default() }
}

fn accept(status: &mut ClusterVersionStatus, accepted: Accepted, now: Timestamp) {
    let Accepted { release: version, image, is_verified, risks } = accepted;
    let now = Some(whole_seconds(now).into());
    // If the previous upgrade is unfinished, the new one replaces it. Its history entry gets a completion time, but
    // keeps the state `Partial`.
    if let Some(last) = status.history.first_mut().filter(|last| last.completion_time.is_none()) {
        last.completion_time.clone_from(&now);
    }
    let risks = (!risks.is_empty()).then(|| format!("Forced through blocking failures: {}", risks.iter().join("\n")));
    let entry = UpdateHistory {
        state: UpdateHistory::PARTIAL.into(),
        version: version.to_string(),
        image: image.clone(),
        started_time: now,
        completion_time: None,
        verified: is_verified,
        extra: risks.map(|text| ("acceptedRisks".to_owned(), text.into())).into_iter().collect(),
    };
    status.history.insert(0, entry);
    status.history.truncate(LONGEST_HISTORY);
    status.version_hash = Digest::of(&[&image]).uuid().simple().to_string();
    status.desired = release(&version, image);
}

fn complete(status: &mut ClusterVersionStatus, now: Timestamp) {
    if let Some(entry) = status.history.first_mut().filter(|entry| entry.state == UpdateHistory::PARTIAL) {
        (entry.state, entry.completion_time) = (UpdateHistory::COMPLETED.into(), Some(whole_seconds(now).into()));
        let done = Condition::new("Available", true).with_message(format!("Done applying {}", entry.version));
        status.conditions.set_keeping_time(done, now);
    }
}

fn retrieved_updates(request: &UpdateRequest) -> Condition {
    let condition = Condition::new("RetrievedUpdates", !request.channel.is_empty());
    match condition.is_true() {
        true => condition,
        false => condition.with_reason("NoChannel").with_message("The update channel has not been configured."),
    }
}

fn invalidity(refusal: Option<&Refusal>) -> Option<Condition> {
    let unlisted = refusal.filter(|it| matches!(it, Refusal::Unlisted(_)))?;
    let message = format!("The cluster version is invalid: {unlisted}");
    Some(Condition::new(INVALID, true).with_reason("InvalidClusterVersion").with_message(message))
}

fn acceptance(request: &UpdateRequest, status: &ClusterVersionStatus, refusal: Option<&Refusal>) -> Condition {
    let asked = request.desired_update.clone().unwrap_or_default();
    let payload = format!("version={:?} image={:?}", asked.version, asked.image);
    let (reason, message) = match refusal {
        Some(failed @ Refusal::Precondition { .. }) => {
            ("PreconditionChecks", format!("Preconditions failed for payload loaded {payload}: {failed}"))
        }
        Some(failed @ (Refusal::Unverified(_) | Refusal::Unknown(_))) => {
            ("RetrievePayload", format!("Retrieving payload failed {payload} failure={failed}"))
        }
        Some(Refusal::Unlisted(_)) | None => {
            let Release { version, image, .. } = &status.desired;
            let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
            let loaded = format!("Payload loaded version={version:?} image={image:?} architecture={architecture:?}");
            return Condition::new(RELEASE_ACCEPTED, true).with_reason("PayloadLoaded").with_message(loaded);
        }
    };
    Condition::new(RELEASE_ACCEPTED, false).with_reason(reason).with_message(message)
}

/// Returns the conditions `Progressing` and `Failing`. `outstanding` names the operators that an upgrade waits on.
fn progress(view: &View, target: &Version, outstanding: &[String]) -> [Condition; 2] {
    let is_updating = !outstanding.is_empty();
    let troubles = operators::emulated(view).filter_map(|it| Some((it.short_name(), Trouble::of(it)?)));
    let mut troubles = troubles.filter(|(_, trouble)| {
        !(is_updating && trouble.is_available) || view.has_elapsed(trouble.since, DEGRADED_GRACE)
    });
    let progressing = Condition::new(PROGRESSING, is_updating);
    if let Some((name, trouble)) = troubles.next() {
        let reason = if trouble.is_available { "ClusterOperatorDegraded" } else { "ClusterOperatorNotAvailable" };
        let (start, state) = (if is_updating { "Unable to apply" } else { "Error while reconciling" }, trouble.state());
        return [
            progressing
                .with_reason(reason)
                .with_message(format!("{start} {target}: the cluster operator {name} {state}")),
            Condition::new(FAILING, true).with_reason(reason).with_message(format!("Cluster operator {name} {state}")),
        ];
    }
    let progressing = if is_updating {
        let total = operators::emulated(view).count();
        let done = operators::emulated(view).filter(|it| operators::is_done(it, target)).count();
        let (percent, names) = (100 * done / total, outstanding.join(", "));
        progressing
            .with_reason(if outstanding.len() == 1 { "ClusterOperatorUpdating" } else { "ClusterOperatorsUpdating" })
            .with_message(format!(
                "Working towards {target}: {done} of {total} done ({percent}% complete), waiting on {names}"
            ))
    } else {
        progressing.with_message(format!("Cluster version is {target}"))
    };
    [progressing, Condition::new(FAILING, false)]
}
