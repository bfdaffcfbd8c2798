//! One run of one container: its start, hooks and probes, and its end. Whether it runs again is the planner's decision.

use std::{fs, future, io::Read, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::{Container, Probe};
use kube::Client;
use rustix::process::Signal;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    beside::beside, console::Console, environment, folder::Folder, handlers::RunningContainer, invocation::Invocation,
    launcher::Launcher, logs::Run, pod::RunningPod, sources::Sources, tools::Tools,
};
use crate::model::sandbox::{KubeletState, ProcessExit, ProcessStatus, Warning, WarningReason};

/// A container gets at least this long after SIGTERM, even if its preStop hook has used up the grace period.
const SHORTEST_GRACE: Duration = Duration::from_secs(2);
/// A container's first readiness probes come this often, so that nobody waits a whole period for it to be ready.
const FIRST_READINESS_PERIOD: Duration = Duration::from_millis(250);
const FIRST_READINESS_PROBES: u32 = 40;
/// How long the first probe is delayed. A real runtime takes a while to report a container as started, and probes are
/// written to rely on that delay.
const FIRST_PROBE_DELAY: Duration = Duration::from_millis(100);
const MOST_WARNINGS: usize = 4;
const MESSAGE_BYTES: u64 = 4096;
/// At most this many lines and bytes from the end of the log stand in for a missing termination message.
const MESSAGE_LINES: usize = 80;
const MESSAGE_LOG_BYTES: usize = 2048;

/// What all supervisors share.
pub struct RuntimeContext {
    pub client: Client,
    pub folder: Folder,
    pub tools: Tools,
    pub launcher: Launcher,
}

pub struct Supervisor {
    pub context: Arc<RuntimeContext>,
    pub pod: Arc<RunningPod>,
    pub id: String,
    pub name: String,
}

impl Supervisor {
    /// Runs the container to its end, and reports how it ended. Dropping this future kills the container.
    pub async fn run(self) {
        self.pod.report(|status| _ = status.processes.insert(self.id.clone(), ProcessStatus::default()));
        let exit = self.run_to_end().await.unwrap_or_else(|error| start_error(format!("{error:#}")));
        self.report(|status| (status.has_started, status.is_ready, status.exit) = (false, false, Some(exit)));
    }

    async fn run_to_end(&self) -> Result<ProcessExit> {
        let RuntimeContext { client, folder, tools, launcher } = &*self.context;
        let spec = self.pod.spec.borrow().clone();
        let (container, binding) = spec.bound(&self.name).context("its image is no longer bound")?;
        // Secrets and ConfigMaps are read at each start, so that a restart sees the latest values.
        let mut sources = Sources::default();
        sources.refresh(client, &spec.pod, environment::sources(container).collect::<Vec<_>>()).await?;
        let invocation =
            Invocation::of(&spec.pod, container, binding, &sources, folder).map_err(|error| anyhow!(error))?;
        let launch = self.pod.prepare(&spec, container, binding, invocation)?;
        let interface = self.pod.interface().context("its pod has no network")?;

        let log = self.pod.log(&self.name);
        let recording = log.begin()?;
        let (console, streams) = Console::open(container)?;
        let console = Arc::new(console);
        let life = async {
            let (mut wrapper, process) = launch.start(launcher, tools, streams).await?;
            let Some(process) = process.map(Arc::new) else { return anyhow::Ok(wrapper.wait().await) };
            self.pod.processes().insert(self.name.clone(), (process.clone(), console.clone()));
            let target = RunningContainer { container, process: &process, interface: &interface };
            let pod_grace = spec.pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
            Ok(beside(self.look_after(&target, pod_grace.unwrap_or_default()), wrapper.wait()).await)
        };
        let ((), code) = tokio::join!(console.record(recording), life);
        Ok(match code? {
            Some(code) => ProcessExit { code, has_run: true, message: self.termination_message(container, code) },
            None => start_error(self.end_of_log()),
        })
    }

    /// Probes the container until it is asked to stop or is found dead, and then stops it.
    async fn look_after(&self, target: &RunningContainer<'_>, pod_grace: i64) {
        let mut spec = self.pod.spec.clone();
        let asked = async {
            let asked =
                spec.wait_for(|spec| spec.processes.get(&self.id).is_none_or(|it| it.stop_within.is_some())).await;
            asked.ok().and_then(|spec| spec.processes.get(&self.id)?.stop_within).unwrap_or_default()
        };
        let grace = tokio::select! {
            grace = asked => grace,
            own = self.until_unhealthy(target) => own.unwrap_or(pod_grace).unsigned_abs(),
        };
        let deadline = Instant::now() + Duration::from_secs(grace.min(u32::MAX.into()));
        if let Some(hook) = target.container.lifecycle.as_ref().and_then(|hooks| hooks.pre_stop.as_ref())
            && let Ok(Err(error)) = timeout_at(deadline, target.run_hook(hook)).await
        {
            self.warn(WarningReason::FailedPreStopHook, format!("PreStopHook failed: {error:#}"));
        }
        target.process.signal(Signal::TERM);
        sleep_until(deadline.max(Instant::now() + SHORTEST_GRACE)).await;
        target.process.signal(Signal::KILL);
    }

    /// Runs the postStart hook and the probes, and returns once a failure calls for killing the container. The result
    /// is the failed probe's own grace period, if it has one.
    async fn until_unhealthy(&self, target: &RunningContainer<'_>) -> Option<i64> {
        let (container, started) = (target.container, Instant::now());
        if let Some(hook) = container.lifecycle.as_ref().and_then(|hooks| hooks.post_start.as_ref())
            && let Err(error) = target.run_hook(hook).await
        {
            self.warn(WarningReason::FailedPostStartHook, format!("PostStartHook failed: {error:#}"));
            return None;
        }
        let failed = |kind: &str, probe: &Probe| {
            self.warn(
                WarningReason::Killing,
                format!("Container {} failed {kind} probe, will be restarted", self.name),
            );
            probe.termination_grace_period_seconds
        };
        if let Some(probe) = &container.startup_probe
            && !Prober::new(self, target, "Startup", probe, started).next_verdict().await
        {
            return failed("startup", probe);
        }
        self.report(|status| (status.has_started, status.is_ready) = (true, container.readiness_probe.is_none()));

        let readiness = async {
            let Some(probe) = &container.readiness_probe else { return };
            let mut prober = Prober {
                early_probes: FIRST_READINESS_PROBES,
                ..Prober::new(self, target, "Readiness", probe, started)
            };
            loop {
                let is_ready = prober.next_verdict().await;
                self.report(|status| status.is_ready = is_ready);
            }
        };
        let liveness = async {
            let Some(probe) = &container.liveness_probe else { return future::pending().await };
            let mut prober = Prober::new(self, target, "Liveness", probe, started);
            while prober.next_verdict().await {}
            failed("liveness", probe)
        };
        beside(readiness, liveness).await
    }

    fn termination_message(&self, container: &Container, code: u8) -> Option<String> {
        let mut written = Vec::new();
        let _ = fs::File::open(self.pod.termination_log(&self.name))
            .and_then(|file| file.take(MESSAGE_BYTES).read_to_end(&mut written));
        let falls_back = code != 0 && container.termination_message_policy.as_deref() == Some("FallbackToLogsOnError");
        let message = if written.is_empty() && falls_back {
            self.end_of_log()
        } else {
            String::from_utf8_lossy(&written).into_owned()
        };
        Some(message).filter(|message| !message.is_empty())
    }

    fn end_of_log(&self) -> String {
        let (lines, _) = self.pod.log(&self.name).read(Run::Latest).unwrap_or_default();
        let text: Vec<_> =
            lines[lines.len().saturating_sub(MESSAGE_LINES)..].iter().flat_map(|line| line.text.clone()).collect();
        String::from_utf8_lossy(&text[text.len().saturating_sub(MESSAGE_LOG_BYTES)..]).into_owned()
    }

    fn warn(&self, reason: WarningReason, message: String) {
        let warning = Warning::new(reason, message);
        self.report(|status| {
            if !status.warnings.contains(&warning) {
                status.warnings.push(warning);
                status.warnings.drain(..status.warnings.len().saturating_sub(MOST_WARNINGS));
            }
        });
    }

    fn report(&self, change: impl FnOnce(&mut ProcessStatus)) {
        self.pod.report(|status| status.processes.get_mut(&self.id).map_or((), change));
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.pod.processes().remove(&self.name);
    }
}

fn start_error(message: String) -> ProcessExit {
    ProcessExit { code: 128, has_run: false, message: Some(message.trim_end().to_owned()) }
}

/// Repeats one probe.
struct Prober<'a> {
    supervisor: &'a Supervisor,
    target: &'a RunningContainer<'a>,
    kind: &'static str,
    probe: &'a Probe,
    due: Instant,
    /// How many more of the first probes may fail without being reported. Such a probe is retried after
    /// `FIRST_READINESS_PERIOD`.
    early_probes: u32,
}

impl<'a> Prober<'a> {
    fn new(
        supervisor: &'a Supervisor,
        target: &'a RunningContainer<'a>,
        kind: &'static str,
        probe: &'a Probe,
        started: Instant,
    ) -> Self {
        Self {
            supervisor,
            target,
            kind,
            probe,
            due: started + seconds(probe.initial_delay_seconds, 0).max(FIRST_PROBE_DELAY),
            early_probes: 0,
        }
    }

    /// Probes until the same result has come enough times in a row to reach the probe's success or failure threshold.
    /// Returns whether that result was a success.
    async fn next_verdict(&mut self) -> bool {
        let (mut last, mut in_a_row) = (true, 0);
        loop {
            let has_passed = self.probe_when_due().await;
            (last, in_a_row) = (has_passed, if has_passed == last { in_a_row + 1 } else { 1 });
            let threshold = if has_passed {
                self.probe.success_threshold.unwrap_or(1)
            } else {
                self.probe.failure_threshold.unwrap_or(3)
            };
            if in_a_row >= threshold {
                return has_passed;
            }
        }
    }

    async fn probe_when_due(&mut self) -> bool {
        sleep_until(self.due).await;
        let _ = self.supervisor.pod.spec.clone().wait_for(|spec| spec.kubelet != KubeletState::Down).await;
        let result = self.target.probe(self.probe).await;
        self.early_probes = if result.is_ok() { 0 } else { self.early_probes.saturating_sub(1) };
        self.due = Instant::now()
            + if self.early_probes > 0 { FIRST_READINESS_PERIOD } else { seconds(self.probe.period_seconds, 10) };
        if let (Err(error), 0) = (&result, self.early_probes) {
            self.supervisor.warn(WarningReason::Unhealthy, format!("{} probe failed: {error:#}", self.kind));
        }
        result.is_ok()
    }
}

fn seconds(value: Option<i32>, default: u32) -> Duration {
    Duration::from_secs(value.map_or(default, i32::unsigned_abs).into())
}
