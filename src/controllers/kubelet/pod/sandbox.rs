//! Writes each pod's `Sandbox`, which tells the container runtime what to run. The sandbox is derived from the pod's
//! status, so no recovery is needed after the emulator crashes.

use std::{collections::BTreeMap, convert::Infallible};

use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod, PodStatus};
use kube::api::ObjectMeta;

use super::{
    containers::{ContainerExt, State},
    ephemeral,
    outcome::{Ending, final_phase},
    processes::{Processes, has_real_container},
};
use crate::{
    api::{BareMetalHost, FaultType, meta::Meta},
    backends::containers::{network::firewall, source_versions},
    controllers::{
        hardware::faults,
        kubelet::{config::Config, state::Kubelet},
        links::volumes,
    },
    engine::{Effect, Plan, View},
    model::{
        backing::Backing,
        image::Bindings,
        pod::{PodExt, is_sidecar},
        power::Chassis,
        sandbox::{KubeletState, ProcessSpec, Sandbox, SandboxSpec, Stop},
        storage::claims_of,
    },
};

/// Returns the write that creates a pod's sandbox, or `None` if the pod has one, needs none, or has no address yet.
pub(super) fn create(view: &View, kubelet: &Kubelet, pod: &Pod, config: Config) -> Option<Effect> {
    let processes = Processes::of(view, pod, config);
    let is_needed = has_real_container(pod) || (processes.is_any_bound(pod) && !pod.is_finished());
    let has_address = pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some());
    (config.runtime.is_some() && processes.sandbox.is_none() && is_needed && has_address)
        .then(|| Effect::create(&Sandbox::new(pod.id(), wanted(view, kubelet, pod, &processes))))
}

/// Keeps a sandbox in step with its pod and its host. The host's state takes precedence over the pod's: processes stop
/// when the host loses power, and keep running while its kubelet is down.
pub fn plan(view: &View, sandbox: &Sandbox, config: Config) -> Plan<Infallible> {
    let pod = view.get::<Pod>(&sandbox.spec.pod.key()).filter(|pod| pod.id() == sandbox.short_name());
    let node = sandbox.spec.pod.node_name().and_then(|name| view.named::<Node>(name));
    let kubelet = node
        .and_then(|node| Kubelet::of(view, node)?.ok())
        .filter(|it| it.instance.to_string() == sandbox.spec.instance);
    let is_in_same_boot =
        |host: &&BareMetalHost| Chassis::of(host).boot.is_some_and(|boot| boot.id == sandbox.spec.boot);
    let running_host = view.get(&sandbox.spec.host).filter(is_in_same_boot);
    let has_fault = |type_| running_host.is_some_and(|host| faults::active(view, host, type_).is_some());
    let change = |change: &dyn Fn(&mut SandboxSpec)| {
        Plan::of(Effect::patch(sandbox, |sandbox| {
            change(&mut sandbox.spec);
            // The firewall, which enforces NetworkPolicies, and the faults on API requests do not depend on the
            // kubelet. So both are kept up to date even while the kubelet is down.
            if sandbox.spec.kubelet != KubeletState::Running {
                sandbox.spec.firewall = firewall::of(view, pod.unwrap_or(&sandbox.spec.pod));
                sandbox.spec.api_faults = faults::of_api(view, &sandbox.spec.pod);
            }
        }))
    };
    match (pod, kubelet) {
        _ if has_fault(FaultType::NetworkPartition) => change(&|spec| spec.kubelet = KubeletState::Partitioned),
        _ if has_fault(FaultType::KubeletDown) => change(&|spec| spec.kubelet = KubeletState::Down),
        (None, _) => Plan::of(Effect::delete(sandbox)),
        (Some(pod), Some(kubelet @ Kubelet { is_healthy: true, .. })) => {
            change(&|spec| *spec = wanted(view, &kubelet, pod, &Processes::of(view, pod, config)))
        }
        (Some(_), _) if running_host.is_some() => change(&|spec| spec.kubelet = KubeletState::Down),
        (Some(_), _) => change(&|spec| (spec.kubelet, spec.processes) = (KubeletState::Down, [].into())),
    }
}

fn wanted(view: &View, kubelet: &Kubelet, pod: &Pod, processes: &Processes) -> SandboxSpec {
    let is_running = |container: &&ContainerStatus| matches!(container.current(), State::Running { .. });
    let statuses = ephemeral::statuses(pod).chain(pod.container_statuses());
    let running = Vec::from_iter(statuses.filter(is_running).filter(|container| !container.predates(kubelet)));
    let ephemeral = ephemeral::specs(pod);
    let specs = || pod.containers().chain(&ephemeral);
    let ending = Ending::of(pod.status.as_ref());
    let asked_grace = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
    let grace = pod.metadata.deletion_grace_period_seconds.or(asked_grace).unwrap_or_default().unsigned_abs();
    let grace_seconds = ending.as_ref().and_then(Ending::grace_seconds).unwrap_or(grace);
    let is_over = pod.is_deleting() || ending.is_some() || pod.status.as_ref().and_then(final_phase).is_some();

    let wanted = running.iter().filter_map(|container| {
        let spec = specs().find(|spec| spec.name == container.name)?;
        let is_current = Some(container.generation()?) == processes.generation(spec);
        // Containers stop from the end of `running`, which lists sidecars before the main containers. So each sidecar
        // outlives the main containers and the sidecars that started after it.
        let is_still_needed = is_over && is_sidecar(spec) && running.last() != Some(container);
        let stop = Stop { grace_seconds, is_outdated: !is_over, is_still_needed };
        let process = ProcessSpec {
            container: spec.name.clone(),
            target: ephemeral::target_of(pod, &spec.name),
            stop: (is_over || !is_current).then_some(stop),
        };
        (is_current || processes.is_asked_for(container)).then_some((container.container_id.clone()?, process))
    });

    let PodStatus { pod_ip, host_ip, .. } = pod.status.clone().unwrap_or_default();
    let ObjectMeta { name, namespace, uid, labels, annotations, creation_timestamp, .. } = pod.metadata.clone();
    SandboxSpec {
        address: pod_ip.as_ref().and_then(|address| address.parse().ok()).filter(|_| !pod.is_finished()),
        pod: Pod {
            metadata: ObjectMeta {
                name,
                namespace,
                uid,
                labels,
                annotations,
                creation_timestamp,
                ..ObjectMeta::default()
            },
            spec: pod.spec.clone(),
            status: Some(PodStatus { pod_ip, host_ip, ..PodStatus::default() }),
        },
        firewall: firewall::of(view, pod),
        api_faults: faults::of_api(view, pod),
        ephemeral: ephemeral.clone(),
        host: kubelet.host.key(),
        instance: kubelet.instance.to_string(),
        boot: kubelet.boot,
        kubelet: KubeletState::Running,
        allocatable: kubelet.node.status.as_ref().and_then(|status| status.allocatable.clone()).unwrap_or_default(),
        bindings: specs().filter_map(|spec| Some((spec.name.clone(), processes.binding(spec)?.clone()))).collect(),
        volumes: backings(view, pod, &processes.bindings),
        source_versions: source_versions(view, pod),
        processes: wanted.collect(),
    }
}

fn backings(view: &View, pod: &Pod, bindings: &Bindings) -> BTreeMap<String, Backing> {
    let claims: BTreeMap<_, _> = claims_of(pod).collect();
    let backed = pod.volumes().filter_map(|volume| {
        let backing = match claims.get(volume.name.as_str()) {
            Some(claim) => Backing::of_persistent(volumes::volume_of_claim(view, claim)?),
            None => Backing::of_inline(volume, bindings),
        };
        Some((volume.name.clone(), backing))
    });
    backed.collect()
}
