//! The admission webhooks, under upstream's names and paths.
//!
//! A webhook is a pure function and one entry in [`webhooks`]; its route and its registration follow from that.

mod host;
mod machine;
mod performance_profile;
mod pod;
pub mod registration;
mod remediation;
mod replacement;
mod webhook;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use kube::{
    Client,
    core::{DynamicObject, admission::AdmissionReview},
};
use tokio::time::{Instant, sleep};

use self::webhook::{Denial, Handler, Request, Webhook};
use crate::{
    api::autoscaler::{ClusterAutoscaler, MachineAutoscaler},
    engine::Handle,
};

/// A review holds two versions of an object, each up to the API server's limit of 3 MiB.
const LARGEST_REVIEW: usize = 7 << 20;

/// How long a decision waits for an object that the cache must be about to get.
const CACHE_PATIENCE: Duration = Duration::from_secs(5);

/// Which webhooks a cluster has. Each has those of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    AnyCluster,
    OwnCluster,
    Strict,
}

/// In the order in which their configurations list them.
fn webhooks(extent: Extent) -> Vec<Webhook> {
    const AUTOSCALING: &str = "autoscaling.openshift.io";
    let mut webhooks = of_any_cluster();
    if extent >= Extent::OwnCluster {
        webhooks.extend([
            Webhook::validating(
                AUTOSCALING,
                "clusterautoscalers.autoscaling.openshift.io",
                |_, _, new: &ClusterAutoscaler| Denial::check(Denial::Forbidden, new.complaints()),
            ),
            Webhook::validating(
                AUTOSCALING,
                "machineautoscalers.autoscaling.openshift.io",
                |_, _, new: &MachineAutoscaler| Denial::check(Denial::Forbidden, new.complaints()),
            ),
            replacement::webhook(),
        ]);
    }
    if extent == Extent::Strict {
        let confine = Webhook::admitting("fauxmetal", "scc.security.openshift.io", pod::admit);
        webhooks.push(Webhook { is_mandatory: true, ..confine.only_on_create() });
    }
    webhooks
}

fn of_any_cluster() -> Vec<Webhook> {
    const MACHINE_API: &str = "machine-api";
    const BAREMETAL: &str = "baremetal-operator-validating-webhook-configuration";
    const REMEDIATION: &str = "machine-api-metal3-remediation";
    vec![
        Webhook::mutating(MACHINE_API, "default.machine.machine.openshift.io", machine::default).only_on_create(),
        Webhook::mutating(MACHINE_API, "default.machineset.machine.openshift.io", machine::default_set)
            .only_on_create(),
        Webhook::validating(MACHINE_API, "validation.machine.machine.openshift.io", machine::validate),
        Webhook::validating(MACHINE_API, "validation.machineset.machine.openshift.io", machine::validate_set),
        Webhook::validating(BAREMETAL, "baremetalhost.metal3.io", host::validate),
        Webhook::validating(
            "performance-addon-operator",
            "vwb.performance.openshift.io",
            performance_profile::validate,
        ),
        Webhook::mutating(
            REMEDIATION,
            "default.metal3remediationtemplate.infrastructure.cluster.x-k8s.io",
            remediation::default_template,
        ),
        Webhook::validating(
            REMEDIATION,
            "validation.metal3remediation.infrastructure.cluster.x-k8s.io",
            remediation::validate,
        ),
        Webhook::validating(
            REMEDIATION,
            "validation.metal3remediationtemplate.infrastructure.cluster.x-k8s.io",
            remediation::validate_template,
        ),
    ]
}

/// Callers are not authenticated, as upstream's are not. A review changes nothing, or removes a CRD that `up` restores.
pub fn routes(cache: &Handle, client: &Client, extent: Extent) -> Router {
    let add = |router: Router, webhook: Arc<Webhook>| {
        let (cache, client) = (cache.clone(), client.clone());
        router.route(&webhook.path(), post(move |Json(review)| answer(cache, client, webhook, review)))
    };
    webhooks(extent).into_iter().map(Arc::new).fold(Router::new(), add).layer(DefaultBodyLimit::max(LARGEST_REVIEW))
}

/// Any answer but a review counts as a failure of the webhook.
async fn answer(
    cache: Handle,
    client: Client,
    webhook: Arc<Webhook>,
    review: AdmissionReview<DynamicObject>,
) -> Response {
    let Ok(request) = review.try_into().map(Arc::<Request>::new) else {
        return (StatusCode::BAD_REQUEST, "the AdmissionReview has no request\n").into_response();
    };
    if matches!(webhook.handler, Handler::MakeWay)
        && !request.dry_run
        && webhook.only_names.contains(&request.name)
        && let Err(error) = replacement::make_way(&client, &request.name).await
    {
        tracing::warn!("cannot remove the CRD {} for the user's own: {error:#}", request.name);
    }
    let deadline = Instant::now() + CACHE_PATIENCE;
    loop {
        let (webhook, asked) = (Arc::clone(&webhook), Arc::clone(&request));
        match cache.read(move |view| webhook.decide(view, &asked)).await {
            Some(Err(Denial::NotYet(_))) if Instant::now() < deadline => sleep(Duration::from_millis(20)).await,
            Some(decision) => return Json(webhook::response(&request, decision).into_review()).into_response(),
            None => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}
