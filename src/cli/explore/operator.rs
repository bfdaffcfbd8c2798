//! What `explore` asks the cluster about the bound pods, whose containers really run: whether they are ready, hold a
//! leader's Lease, serve webhooks or have panicked.

use anyhow::Result;
use itertools::{Itertools, chain};
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    coordination::v1::Lease,
    core::v1::{ContainerState, Pod},
    discovery::v1::EndpointSlice,
};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams},
};

use crate::{
    api::meta::{Meta, ObjectKey, whole_seconds},
    diagnose::explore::{Symptom, panic_in},
    model::{artifacts::LogName, container_id, image::Bindings, pod::PodExt},
    system::log,
};

async fn pods(client: &Client) -> Result<Vec<Pod>> {
    Ok(Api::<Pod>::all(client.clone()).list(&ListParams::default()).await?.items)
}

/// The pods that run a real program (their image is in `bindings`), and are neither ready nor finished.
pub async fn unready_pods(client: &Client, bindings: &Bindings) -> Result<Vec<ObjectKey>> {
    let is_bound = |pod: &Pod| pod.containers().filter_map(|it| bindings.find(it.image.as_ref()?)).next().is_some();
    let pods = pods(client).await?.into_iter().filter(is_bound);
    Ok(pods.filter(|pod| !pod.is_ready() && !pod.is_finished()).map(|pod| pod.key()).collect())
}

/// Deletes the Leases whose `holderIdentity` is the pod's name, with or without a suffix, so that the next leader need
/// not wait until they expire. Returns whether the pod held any.
pub async fn end_leadership(client: &Client, pod: &ObjectKey) -> Result<bool> {
    let of_operators = ListParams::default().fields("metadata.namespace!=kube-node-lease");
    let is_held = |lease: &Lease| {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default();
        holder.strip_prefix(&pod.name).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    };
    let held = Api::<Lease>::all(client.clone()).list(&of_operators).await?.into_iter().filter(is_held).collect_vec();
    for ObjectKey { namespace, name } in held.iter().map(Meta::key) {
        Api::<Lease>::namespaced(client.clone(), &namespace).delete(&name, &DeleteParams::default()).await?;
    }
    Ok(!held.is_empty())
}

/// Finds the pod's endpoints in the Services of admission webhooks, and returns for each whether it is ready. The
/// result is empty if the pod serves no webhook.
pub async fn webhook_endpoints(client: &Client, pod: &ObjectKey) -> Result<Vec<bool>> {
    let all = ListParams::default();
    let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone()).list(&all).await?;
    let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&all).await?;
    let services = chain(
        validating.into_iter().flat_map(|it| it.webhooks).flatten().filter_map(|it| it.client_config.service),
        mutating.into_iter().flat_map(|it| it.webhooks).flatten().filter_map(|it| it.client_config.service),
    );
    let services = services.filter(|it| it.namespace == pod.namespace).map(|it| it.name).collect_vec();

    let slices = Api::<EndpointSlice>::namespaced(client.clone(), &pod.namespace).list(&all).await?.into_iter();
    let slices = slices.filter(|slice| services.iter().any(|it| slice.label("kubernetes.io/service-name") == Some(it)));
    let endpoints = slices.flat_map(|slice| slice.endpoints);
    let of_pod = endpoints.filter(|it| it.target_ref.iter().any(|target| target.name.as_ref() == Some(&pod.name)));
    Ok(of_pod.map(|endpoint| endpoint.conditions.and_then(|it| it.ready).unwrap_or_default()).collect())
}

/// Whether a pod is ready after one of its containers was restarted at or after `since`. A pod that is gone counts as
/// ready.
pub async fn is_ready_again(client: &Client, pod: &ObjectKey, since: Timestamp) -> Result<bool> {
    let Some(pod) = Api::<Pod>::namespaced(client.clone(), &pod.namespace).get_opt(&pod.name).await? else {
        return Ok(true);
    };
    Ok(pod.is_ready() && pod.container_statuses().any(|it| exit_code_since(&it.last_state, since).is_some()))
}

/// Finds panics in the logs of the containers that really run. The log of a container's previous run is searched too,
/// if that run ended at or after `since`.
pub async fn panics(client: &Client, since: Timestamp) -> Result<Vec<Symptom>> {
    let mut panics = Vec::new();
    for pod in pods(client).await? {
        for container in pod.container_statuses().filter(|it| container_id::of_process(it).is_some()) {
            let earlier = exit_code_since(&container.last_state, since).map(|code| (true, Some(code)));
            for (is_previous, code) in chain(earlier, [(false, exit_code_since(&container.state, since))]) {
                let name = LogName { pod: pod.key(), container: container.name.clone(), is_previous };
                // A pod that has just gone, or whose host is off, has no log to read.
                let log = log::of_container(client, &name, None).await.unwrap_or_default();
                // An exit code above 128 means that a signal ended the program, as when `explore` kills it on purpose.
                // That is not the program's own failure.
                let has_failed = code.is_some_and(|code| (1..128).contains(&code));
                let line = panic_in(&String::from_utf8_lossy(&log), has_failed).map(String::from);
                panics.extend(line.map(|line| Symptom::Panic { pod: pod.key(), line }));
            }
        }
    }
    Ok(panics)
}

fn exit_code_since(state: &Option<ContainerState>, since: Timestamp) -> Option<i32> {
    let end = state.as_ref()?.terminated.as_ref()?;
    (end.finished_at.as_ref()?.0 >= whole_seconds(since)).then_some(end.exit_code)
}
