//! Runs one sandbox from its creation to its removal: its network, its volumes and the tasks that supervise its
//! containers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Volume;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout_at},
};

use super::{
    environment::{self, Environment},
    folder::remove_tree,
    invocation::Invocation,
    network::Network,
    pod::RunningPod,
    sources::Sources,
    supervisor::{RuntimeContext, Supervisor},
    volumes::{self, Files, Projection},
};
use crate::model::{
    pod::PodExt,
    sandbox::{EventReason, KubeletState, PodEvent, SandboxSpec},
};

/// The pause after a pod's network could not be set up.
const NETWORK_RETRY: Duration = Duration::from_secs(2);
/// The pause after a request or a file operation for a pod's volumes has failed.
const VOLUME_RETRY: Duration = Duration::from_millis(250);

/// Runs one sandbox. It returns once the sandbox has been deleted, and its processes and files are gone.
pub async fn run(context: Arc<RuntimeContext>, network: Arc<Network>, pod: Arc<RunningPod>) {
    let mut supervisors = Supervisors::default();
    tokio::select! {
        () = supervisors.follow(&context, &pod) => {}
        () = keep_connected(&network, &pod) => {}
        () = keep_volumes(&context, &pod) => {}
    }
    supervisors.retain(&pod, |_| false).await;
    pod.interface.send_replace(None);
    pod.namespaces.lock().await.take();
    if let Err(error) = remove_tree(&pod.folder) {
        tracing::warn!("cannot remove {}: {error}", pod.folder.display());
    }
}

/// The task that supervises each container, by the container's ID.
#[derive(Default)]
struct Supervisors(BTreeMap<String, JoinHandle<()>>);

impl Supervisors {
    async fn follow(&mut self, context: &Arc<RuntimeContext>, pod: &Arc<RunningPod>) {
        let mut spec = pod.spec.clone();
        loop {
            let wanted = spec.borrow_and_update().processes.clone();
            self.retain(pod, |id| wanted.contains_key(id)).await;
            for (id, process) in wanted {
                self.0.entry(id.clone()).or_insert_with(|| {
                    let (context, pod) = (context.clone(), pod.clone());
                    tokio::spawn(Supervisor { context, pod, id, name: process.container }.run())
                });
            }
            if spec.changed().await.is_err() {
                return;
            }
        }
    }

    /// Kills each container whose ID `is_kept` rejects.
    async fn retain(&mut self, pod: &RunningPod, is_kept: impl Fn(&String) -> bool) {
        for (id, supervisor) in self.0.extract_if(.., |id, _| !is_kept(id)).collect_vec() {
            supervisor.abort();
            let _ = supervisor.await;
            pod.report(|status| _ = status.processes.remove(&id));
        }
    }
}

/// Creates the pod's network interface, keeps its firewall up to date, isolates it while the host is partitioned, and
/// drops it when the pod has finished. The pod gets the interface only once the firewall is in force.
async fn keep_connected(network: &Arc<Network>, pod: &RunningPod) {
    let mut spec = pod.spec.clone();
    loop {
        let (address, partition, firewall) = {
            let spec = spec.borrow_and_update();
            (
                spec.address,
                spec.pod.node_name().filter(|_| spec.kubelet == KubeletState::Partitioned).map(str::to_owned),
                spec.firewall.clone(),
            )
        };
        let connect = async {
            let Some(address) = address else {
                pod.namespaces.lock().await.take();
                return Ok(None);
            };
            let interface = network.interface(address).await?;
            network.configure(&interface, partition.as_deref(), &firewall).await?;
            anyhow::Ok(Some(interface))
        };
        match connect.await {
            Ok(interface) => {
                pod.interface.send_if_modified(|old| std::mem::replace(old, interface).map(|it| it.address) != address);
                if spec.changed().await.is_err() {
                    return;
                }
            }
            Err(error) => {
                let message = format!("Failed to create pod sandbox: {error:#}");
                pod.interface.send_replace(None);
                pod.report(|status| {
                    status.prepared.clear();
                    status.obstacle = Some(PodEvent::new(EventReason::FailedCreatePodSandBox, message));
                });
                sleep(NETWORK_RETRY).await;
            }
        }
    }
}

/// Writes the volumes and keeps them up to date. Containers may start once the volumes and the network are ready.
///
/// The sandbox's spec has the version of each Secret and ConfigMap, so a change to one of them changes the spec and
/// wakes this loop. A timer is needed only to renew tokens and to retry after a failure.
async fn keep_volumes(context: &RuntimeContext, pod: &RunningPod) {
    let (mut spec_changes, mut interface) = (pod.spec.clone(), pod.interface.subscribe());
    let (mut sources, mut written) = (Sources::default(), BTreeMap::new());
    loop {
        let spec = spec_changes.borrow_and_update().clone();
        // A kubelet that is down or cut off refreshes nothing, and a pod that has finished needs nothing.
        let is_attended = spec.address.is_some() && spec.kubelet == KubeletState::Running;
        // An earlier release of fauxmetal may have stored a volume's data in the pod's own folder, so that data is
        // moved to the volume's folder. This is done even for a finished pod, whose folder may hold the only copy of
        // data that the next pod needs.
        let unmigrated = first_failure(&spec, |volume| pod.migrate_volume(&spec, &volume.name));
        let mut has_failed = unmigrated.is_some();
        sources.expire(&spec.source_versions, Instant::now());
        if is_attended {
            let unmade = unmigrated.or_else(|| first_failure(&spec, |volume| pod.set_up_volume(&spec, volume)));
            // A failed set-up is retried, since another pod may yet create a missing hostPath.
            has_failed |= unmade.is_some();
            let unwritten = write_volumes(context, pod, &spec, &mut sources, &mut written, &mut has_failed).await.err();
            let obstacle = unmade.or(unwritten);
            let config_errors: BTreeMap<_, _> = (spec.all_bound())
                .filter_map(|(it, binding)| {
                    Some((
                        it.name.clone(),
                        Invocation::of(&spec, it, binding, &sources, Environment::new(), &context.folder).err()?,
                    ))
                })
                .collect();
            let _ = interface.wait_for(Option::is_some).await;
            pod.report(|status| {
                // `prepared` lists the containers that may start. None is removed from it here, even if a Secret or
                // ConfigMap has been deleted since, because the volume keeps its files.
                status.prepared.extend(spec.bindings.keys().filter(|_| obstacle.is_none()).cloned());
                status.obstacle = obstacle.map(|message| PodEvent::new(EventReason::FailedMount, message));
                status.config_errors = config_errors;
            });
        }
        let alarm = if has_failed { Some(Instant::now() + VOLUME_RETRY) } else { sources.next_renewal() };
        // The loop also wakes when the pod's network interface changes. A failure to set up the network clears
        // `status.prepared`, the list of containers that may start, so this loop must fill that list again once the
        // network is back.
        let change = async {
            tokio::select! {
                change = spec_changes.changed() => change,
                change = interface.changed() => change,
            }
        };
        let change = match alarm {
            Some(alarm) => timeout_at(alarm, change).await.unwrap_or(Ok(())),
            None => change.await,
        };
        if change.is_err() {
            return;
        }
    }
}

/// The volumes that a bound container has as a mount or as a device.
fn used_volumes(spec: &SandboxSpec) -> impl Iterator<Item = &Volume> {
    let names = spec.all_bound().flat_map(|(container, _)| {
        let devices = container.volume_devices.iter().flatten().map(|device| &device.name);
        container.volume_mounts.iter().flatten().map(|mount| &mount.name).chain(devices)
    });
    let names: BTreeSet<_> = names.collect();
    spec.pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).filter(move |it| names.contains(&it.name))
}

/// Runs `step` on each used volume in turn, and returns the first failure in the real kubelet's wording.
fn first_failure(spec: &SandboxSpec, step: impl Fn(&Volume) -> anyhow::Result<()>) -> Option<String> {
    used_volumes(spec).find_map(|volume| Some(volumes::failure(volume, &format!("{:#}", step(volume).err()?))))
}

/// Fetches the pod's Secrets, ConfigMaps and tokens, and rewrites each projected volume that has changed. An error has
/// the real kubelet's wording. `has_failed` is set if a request or a write fails, so that the caller retries. A missing
/// Secret or ConfigMap does not set it, since no retry is needed: the `SandboxSpec` lists the versions of the pod's
/// Secrets and ConfigMaps, so creating one changes that spec, and the caller then calls this again.
async fn write_volumes(
    context: &RuntimeContext,
    pod: &RunningPod,
    spec: &SandboxSpec,
    sources: &mut Sources,
    written: &mut BTreeMap<String, Files>,
    has_failed: &mut bool,
) -> Result<(), String> {
    let projections: Vec<(&Volume, Projection)> =
        used_volumes(spec).filter_map(|volume| Some((volume, Projection::of(volume)?))).collect();

    let of_variables = spec.all_bound().flat_map(|(container, _)| environment::sources(container));
    let wanted: BTreeSet<_> = projections.iter().flat_map(|(_, it)| it.sources()).chain(of_variables).collect();
    sources
        .refresh(&context.client, &spec.pod, wanted)
        .await
        .inspect_err(|_| *has_failed = true)
        .map_err(|error| format!("{error:#}"))?;

    let results = projections.iter().map(|(volume, projection)| {
        let failed = |cause: String| volumes::failure(volume, &cause);
        let files = projection.files(&spec.pod, &spec.allocatable, sources).map_err(failed)?;
        if written.get(&volume.name) != Some(&files) {
            volumes::write(&pod.own_volume_path(&volume.name), &files)
                .inspect_err(|_| *has_failed = true)
                .map_err(|error| failed(error.to_string()))?;
            written.insert(volume.name.clone(), files);
        }
        Ok(())
    });
    // Every volume is written even after a failure, so that one broken volume does not leave the others stale.
    results.fold(Ok(()), Result::and)
}
