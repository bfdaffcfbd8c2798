//! Repeats one of a container's probes, and tells when its result has reached the probe's threshold.

use std::time::Duration;

use k8s_openapi::api::core::v1::Probe;
use tokio::time::{Instant, sleep_until};

use super::{
    handlers::{RunningContainer, UnknownPort},
    pod::RunningPod,
};
use crate::model::sandbox::{EventReason, KubeletState, PodEvent};

/// A container's first readiness probes come this often, so that it is reported as ready without waiting for the
/// probe's whole `periodSeconds`.
const FIRST_READINESS_PERIOD: Duration = Duration::from_millis(250);
const FIRST_READINESS_PROBES: u32 = 40;
/// How long the first probe is delayed. A real runtime takes a while to report a container as started, and users'
/// probes may rely on the program having had that time to start.
const FIRST_PROBE_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
}

pub struct Prober<'a> {
    pod: &'a RunningPod,
    target: &'a RunningContainer<'a>,
    kind: ProbeKind,
    probe: &'a Probe,
    due: Instant,
    /// Until this time, a readiness probe that has never passed is repeated every `FIRST_READINESS_PERIOD`.
    quick_until: Instant,
    /// Failed probes are reported as events only from this time on. This hides the failures of the quickly repeated
    /// readiness probes during the first `periodSeconds`, which a real kubelet would not have made.
    report_from: Instant,
}

impl<'a> Prober<'a> {
    pub fn new(
        pod: &'a RunningPod,
        target: &'a RunningContainer<'a>,
        kind: ProbeKind,
        probe: &'a Probe,
        started: Instant,
    ) -> Self {
        let due = started + seconds(probe.initial_delay_seconds, 0).max(FIRST_PROBE_DELAY);
        let (quick_for, quiet_for) = match kind {
            ProbeKind::Readiness => {
                (FIRST_READINESS_PERIOD * FIRST_READINESS_PROBES, seconds(probe.period_seconds, 10))
            }
            _ => Default::default(),
        };
        Self {
            pod,
            target,
            kind,
            probe,
            due,
            quick_until: due + quick_for,
            report_from: due + quiet_for.min(quick_for),
        }
    }

    /// Probes until the same result has come enough times in a row to reach the probe's success or failure threshold.
    /// Returns whether that result was a success.
    pub async fn next_verdict(&mut self) -> bool {
        let (mut last, mut in_a_row) = (true, 0);
        loop {
            let Some(has_passed) = self.probe_when_due().await else { continue };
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

    /// Returns whether the probe has passed, or `None` if it names an unknown port. That counts as neither a success
    /// nor a failure.
    async fn probe_when_due(&mut self) -> Option<bool> {
        sleep_until(self.due).await;
        let _ = self.pod.spec.clone().wait_for(|spec| spec.kubelet != KubeletState::Down).await;
        let (began, kind) = (Instant::now(), self.kind);
        let result = self.target.probe(self.probe).await;
        if result.is_ok() {
            (self.quick_until, self.report_from) = (began, began);
        }
        self.due = began
            + if began < self.quick_until { FIRST_READINESS_PERIOD } else { seconds(self.probe.period_seconds, 10) };
        match &result {
            Ok(Some(warning)) => {
                self.pod.announce(PodEvent::new(EventReason::ProbeWarning, format!("{kind} probe warning: {warning}")))
            }
            Err(error) if began >= self.report_from => {
                let outcome =
                    if error.is::<UnknownPort>() { "errored and resulted in unknown state" } else { "failed" };
                self.pod.announce(PodEvent::new(EventReason::Unhealthy, format!("{kind} probe {outcome}: {error:#}")));
            }
            _ => {}
        }
        (!result.as_ref().is_err_and(|error| error.is::<UnknownPort>())).then_some(result.is_ok())
    }
}

fn seconds(value: Option<i32>, default: u32) -> Duration {
    Duration::from_secs(value.map_or(default, i32::unsigned_abs).into())
}
