//! Supervises one run of one container: its start, hooks, probes and limits, and its end. Whether the container runs
//! again is the planner's decision.

use std::{fs, future, io::Read, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::{Container, Probe};
use kube::Client;
use rustix::process::Signal;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    beside::beside,
    console::Console,
    environment,
    folder::Folder,
    handlers::RunningContainer,
    invocation::Invocation,
    launcher::Launcher,
    limits::{self, MemoryGauge},
    logs::Run,
    pod::RunningPod,
    prepare::Preparation,
    prober::{ProbeKind, Prober},
    process::Process,
    service_links,
    sources::Sources,
};
use crate::{
    engine::Handle,
    model::{
        pod::{PodExt, RestartPolicy, is_sidecar},
        sandbox::{EventReason, Exit, KubeletState, PodEvent, ProcessExit, ProcessStatus, SandboxSpec, Stop},
    },
};

/// A container gets at least this long after its signal, even if its preStop hook has used up the grace period.
const SHORTEST_GRACE: Duration = Duration::from_secs(2);
const MESSAGE_BYTES: u64 = 4096;
/// Under `FallbackToLogsOnError`, the end of the log replaces a missing termination message. At most this many lines
/// and bytes of the log are used.
const MESSAGE_LINES: usize = 80;
const MESSAGE_LOG_BYTES: usize = 2048;

/// What all supervisors share. A supervisor is the task that runs one container.
pub struct RuntimeContext {
    pub client: Client,
    pub cache: Handle,
    pub folder: Folder,
    pub launcher: Launcher,
}

pub struct Supervisor {
    pub context: Arc<RuntimeContext>,
    pub pod: Arc<RunningPod>,
    pub id: String,
    pub name: String,
}

/// Why a container is being stopped, in the real kubelet's words, and its grace period in seconds.
struct Killing(String, u64);

impl Supervisor {
    /// Runs the container to its end, and reports how it ended. Dropping this future kills the container.
    pub async fn run(self) {
        self.pod.report(|status| _ = status.processes.insert(self.id.clone(), ProcessStatus::default()));
        self.until_set_up().await;
        let exit = self.run_to_end().await.unwrap_or_else(|error| {
            self.announce(EventReason::Failed, format!("Error: {error:#}"));
            ProcessExit { how: Exit::NotStarted, message: Some(format!("{error:#}")) }
        });
        self.report(|status| {
            *status = ProcessStatus { is_launched: true, exit: Some(exit), ..ProcessStatus::default() }
        });
    }

    /// Waits until the task that runs the pod has tried to set up the pod's network and volumes. Planners normally ask
    /// for a container only after that set-up. But after the restore of a snapshot, a sandbox lists its containers from
    /// the moment that it is created.
    async fn until_set_up(&self) {
        let mut status = self.pod.status.subscribe();
        tokio::select! {
            _ = status.wait_for(|status| status.prepared.contains(&self.name) || status.obstacle.is_some()) => {}
            _ = self.until_stop(|_| true) => {}
        }
    }

    async fn run_to_end(&self) -> Result<ProcessExit> {
        let RuntimeContext { client, cache, folder, launcher } = &*self.context;
        let spec = self.pod.spec.borrow().clone();
        let (container, binding) = spec.bound(&self.name).context("its image is no longer bound")?;
        self.pod.announce(PodEvent::pulled(container));
        // Secrets, ConfigMaps and Services are read at each start, so that a restart sees the latest values.
        let (mut sources, pod) = (Sources::default(), spec.pod.clone());
        sources.refresh(client, &spec.pod, environment::sources(container).collect::<Vec<_>>()).await?;
        let links = cache.read(move |view| service_links::of(view, &pod)).await.context("the emulator is stopping")?;
        let invocation =
            Invocation::of(&spec, container, binding, &sources, links, folder).map_err(|it| anyhow!(it))?;
        let (stop_signal, namespaces) = (invocation.stop_signal, self.pod.namespaces(&spec, launcher).await?);
        let (profile, files) =
            Preparation { pod: &self.pod, spec: &spec, container, binding, invocation }.finish(namespaces)?;
        let interface = self.pod.interface().context("its pod has no network")?;
        self.announce(EventReason::Created, format!("Created container: {}", self.name));

        let (log, mut gauge) = (self.pod.log(&self.name), MemoryGauge::new());
        let (recording, (console, streams)) = (log.begin()?, Console::open(container)?);
        let console = Arc::new(console);
        let life = async {
            let process = Arc::new(Process::start(profile, files, streams, launcher).await?);
            self.pod.processes().insert(self.name.clone(), (process.clone(), console.clone()));
            self.announce(EventReason::Started, format!("Started container {}", self.name));
            let target = RunningContainer { container, process: &process, interface: &interface };
            let care = futures::future::join(self.look_after(&target, &spec, stop_signal), self.watch_disk());
            let end = tokio::select! {
                end = beside(care, process.wait()) => end?,
                () = self.until_out_of_memory(&process, &mut gauge) => {
                    process.kill();
                    return Ok(process.wait().await.map(|_| Exit::OutOfMemory)?);
                }
            };
            let has_passed_limit = self.memory_limit().is_some_and(|limit| gauge.has_missed_a_peak(end, limit));
            anyhow::Ok(if has_passed_limit { Exit::OutOfMemory } else { Exit::Code(end.code) })
        };
        let how = tokio::join!(biased; console.record(recording), life).1?;
        // The disk is measured at the exit too, or a container could fill it and exit between two measurements.
        self.check_disk().await;
        Ok(ProcessExit { how, message: self.termination_message(container, how) })
    }

    /// Returns the container's memory limit. It is read anew each time, since a pod can be resized while it runs.
    fn memory_limit(&self) -> Option<u64> {
        let spec = self.pod.spec.borrow();
        limits::memory(&spec.pod, spec.bound(&self.name)?.0)
    }

    async fn until_out_of_memory(&self, process: &Process, gauge: &mut MemoryGauge) {
        let mut changes = self.pod.spec.clone();
        loop {
            match self.memory_limit().map(|limit| gauge.measure(process, limit)) {
                Some(None) => return,
                Some(Some(pause)) => sleep(pause).await,
                None if changes.changed().await.is_ok() => {}
                None => future::pending().await,
            }
        }
    }

    async fn watch_disk(&self) {
        while limits::has_disk_limit(&self.pod.spec.borrow().pod) {
            sleep(limits::DISK_PAUSE).await;
            self.check_disk().await;
        }
    }

    async fn check_disk(&self) {
        let (spec, pod) = (self.pod.spec.borrow().clone(), self.pod.clone());
        if limits::has_disk_limit(&spec.pod)
            && spec.kubelet == KubeletState::Running
            && let Ok(Some(message)) = spawn_blocking(move || limits::eviction(&spec.pod, &*pod)).await
        {
            self.pod.report(|status| _ = status.eviction.get_or_insert(message));
        }
    }

    /// Probes the container until the planner asks it to stop, or until its postStart hook, startup probe or liveness
    /// probe fails. Then stops the container.
    async fn look_after(&self, target: &RunningContainer<'_>, spec: &SandboxSpec, stop_signal: Signal) {
        let asked = async {
            let (stop, name) = (self.until_stop(|_| true).await, &self.name);
            let outdated = stop.is_outdated.then(|| format!("Container {name} definition changed, will be restarted"));
            Killing(outdated.unwrap_or_else(|| format!("Stopping container {name}")), stop.grace_seconds)
        };
        let Killing(message, grace) = tokio::select! {
            killing = asked => killing,
            killing = self.until_unhealthy(target, spec) => killing,
        };
        self.announce(EventReason::Killing, message);
        let started = Instant::now();
        let deadline_for = |seconds: u64| started + Duration::from_secs(seconds.min(u32::MAX.into()));
        let stop_within = async |grace| {
            let _ = timeout_at(deadline_for(grace), self.prepare_to_stop(target)).await;
            target.process.signal(stop_signal);
            sleep_until(deadline_for(grace).max(Instant::now() + SHORTEST_GRACE)).await;
        };
        // A second deletion may shorten the grace period.
        let shortened = async {
            let grace = self.until_stop(|stop| stop.grace_seconds < grace).await.grace_seconds;
            target.process.signal(stop_signal);
            sleep_until(deadline_for(grace).max(Instant::now() + SHORTEST_GRACE)).await;
        };
        tokio::select! {
            () = stop_within(grace) => {}
            () = shortened => {}
        }
        target.process.kill();
    }

    /// Runs the preStop hook. If this container is a sidecar, it then waits until the containers that rely on it have
    /// exited.
    async fn prepare_to_stop(&self, target: &RunningContainer<'_>) {
        if let Some(hook) = target.container.lifecycle.as_ref().and_then(|hooks| hooks.pre_stop.as_ref())
            && let Err(error) = target.run_hook(hook).await
        {
            self.report_failed_hook(EventReason::FailedPreStopHook, "PreStopHook", &error);
        }
        let is_free = |spec: &SandboxSpec| {
            spec.processes.get(&self.id).and_then(|it| it.stop).is_none_or(|it| !it.is_still_needed)
        };
        let _ = self.pod.spec.clone().wait_for(is_free).await;
    }

    /// Waits until the container is asked to stop in a way that `is_wanted` accepts. If the container is removed from
    /// the spec instead, this never returns, and the task that runs the pod drops this future.
    async fn until_stop(&self, is_wanted: impl Fn(&Stop) -> bool) -> Stop {
        let stop = |spec: &SandboxSpec| spec.processes.get(&self.id)?.stop.filter(&is_wanted);
        let found = self.pod.spec.clone().wait_for(|spec| stop(spec).is_some()).await.ok().and_then(|spec| stop(&spec));
        match found {
            Some(stop) => stop,
            None => future::pending().await,
        }
    }

    /// Runs the postStart hook and the probes, and returns once a failure calls for killing the container.
    async fn until_unhealthy(&self, target: &RunningContainer<'_>, spec: &SandboxSpec) -> Killing {
        let pod_grace =
            spec.pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds).unwrap_or_default();
        let (container, started) = (target.container, Instant::now());
        if let Some(hook) = container.lifecycle.as_ref().and_then(|hooks| hooks.post_start.as_ref())
            && let Err(error) = target.run_hook(hook).await
        {
            self.report_failed_hook(EventReason::FailedPostStartHook, "PostStartHook", &error);
            return Killing("FailedPostStartHook".to_owned(), pod_grace.unsigned_abs());
        }
        let prober = |kind, probe| Prober::new(&self.pod, target, kind, probe, started);
        let failed = |kind: &str, probe: &Probe| {
            let grace = probe.termination_grace_period_seconds.unwrap_or(pod_grace).unsigned_abs();
            let (pod, name) = (&spec.pod, &self.name);
            let is_restarted = pod.restart_policy() != RestartPolicy::Never || is_sidecar(container);
            let message = match pod.spec.as_ref().map_or(0, |spec| spec.containers.len()) {
                _ if is_restarted => format!("Container {name} failed {kind} probe, will be restarted"),
                // The end of a pod's only container also ends the pod, so the event has the message for a pod that is
                // being stopped.
                1 => format!("Stopping container {name}"),
                _ => format!("Container {name} failed {kind} probe"),
            };
            Killing(message, grace)
        };
        if let Some(probe) = &container.startup_probe {
            self.report(|status| status.is_launched = true);
            if !prober(ProbeKind::Startup, probe).next_verdict().await {
                return failed("startup", probe);
            }
        }
        let is_ready = container.readiness_probe.is_none();
        self.report(|status| *status = ProcessStatus { is_launched: true, has_started: true, is_ready, exit: None });

        let readiness = async {
            let Some(probe) = &container.readiness_probe else { return };
            let mut prober = prober(ProbeKind::Readiness, probe);
            loop {
                let is_ready = prober.next_verdict().await;
                self.report(|status| status.is_ready = is_ready);
            }
        };
        let liveness = async {
            let Some(probe) = &container.liveness_probe else { return future::pending().await };
            let mut prober = prober(ProbeKind::Liveness, probe);
            while prober.next_verdict().await {}
            failed("liveness", probe)
        };
        beside(readiness, liveness).await
    }

    /// Reports a failed hook. A hook's output may hold secrets, so the output goes to the emulator's log and not into
    /// the event, as with a real kubelet.
    fn report_failed_hook(&self, reason: EventReason, hook: &str, error: &anyhow::Error) {
        tracing::warn!(
            pod = self.pod.spec.borrow().pod.metadata.name,
            container = self.name,
            "{hook} failed: {error:#}"
        );
        self.announce(reason, format!("{hook} failed"));
    }

    fn termination_message(&self, container: &Container, how: Exit) -> Option<String> {
        let written = fs::File::open(self.pod.termination_log(&self.name)).and_then(|mut file| {
            let (skipped, mut end) = (file.metadata()?.len().saturating_sub(MESSAGE_BYTES), Vec::new());
            std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(skipped))?;
            file.take(MESSAGE_BYTES).read_to_end(&mut end).map(|_| end)
        });
        let falls_back = container.termination_message_policy.as_deref() == Some("FallbackToLogsOnError");
        let message = match written.unwrap_or_default() {
            nothing if nothing.is_empty() && falls_back && how != Exit::SUCCESS => self.end_of_log(),
            written => written,
        };
        (!message.is_empty()).then(|| String::from_utf8_lossy(&message).into_owned())
    }

    fn end_of_log(&self) -> Vec<u8> {
        let (lines, _) = self.pod.log(&self.name).read(Run::Latest).unwrap_or_default();
        let mut text: Vec<_> =
            lines[lines.len().saturating_sub(MESSAGE_LINES)..].iter().flat_map(|line| line.text.clone()).collect();
        text.split_off(text.len().saturating_sub(MESSAGE_LOG_BYTES))
    }

    fn announce(&self, reason: EventReason, message: String) {
        self.pod.announce(PodEvent::new(reason, message));
    }

    fn report(&self, change: impl FnOnce(&mut ProcessStatus)) {
        self.pod.report(|status| status.processes.get_mut(&self.id).map_or((), change));
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some((process, _)) = self.pod.processes().remove(&self.name) {
            process.kill();
        }
    }
}
