//! Reads and changes the status of one container.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Pod,
};

use crate::{
    api::{
        duration::between,
        identity::{Digest, InstanceId},
        meta::whole_seconds,
    },
    controllers::kubelet::state::Kubelet,
    model::{
        container_id::{self, REAL, SIMULATED},
        sandbox::Exit,
    },
};

pub const CREATING: &str = "ContainerCreating";
pub const MISCONFIGURED: &str = "CreateContainerConfigError";
const BACKING_OFF: &str = "CrashLoopBackOff";
/// Once a container has run this long, its earlier crashes no longer lengthen its back-off.
const LONG_RUN: Duration = Duration::from_mins(10);

/// Identifies one binding of an image to a program, during one run of the container runtime. The generation changes
/// when the image is rebound or the emulator restarts. Each real container's ID includes its generation, so an outdated
/// container can be recognized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(pub u64);

/// A container's state, reduced to the facts that decide its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    BackingOff { since: Timestamp },
    Running { since: Timestamp },
    Exited { succeeded: bool },
}

pub trait ContainerExt {
    fn new(name: &str, image: &str, reason: &str) -> Self;
    fn current(&self) -> State;
    /// Whether the container was last started before the kubelet's current boot.
    fn predates(&self, kubelet: &Kubelet) -> bool;
    /// Marks the container as started. `generation` is `Some` if its image is bound to a program, so that it gets a
    /// real process, and `None` if it is simulated.
    fn start(&mut self, pod_uid: &str, kubelet: &Kubelet, generation: Option<Generation>, now: Timestamp);
    /// Identifies the binding of image to program under which the container last started. Returns `None` if that run
    /// had no real process.
    fn generation(&self) -> Option<Generation>;
    /// Counts how often the container's back-off has doubled. For a real process, the count is reset when its image is
    /// bound anew, or when it has run for `LONG_RUN`.
    fn earlier_crashes(&self) -> u32;
    /// Keeps the container waiting, with the reason why it cannot start yet.
    fn hold(&mut self, reason: &str, message: Option<String>);
    /// Ends the container, if it is running.
    fn stop(&mut self, exit: Exit, now: Timestamp);
    /// Makes the container wait for another start, and moves its terminated state to `lastState`.
    fn requeue(&mut self, reason: &str);
    fn back_off(&mut self, message: String);
    fn has_run(&self) -> bool;
    /// Whether the container waits because its environment variables or the user to run as cannot be resolved.
    fn is_misconfigured(&self) -> bool;
    /// Whether the container waits because its pod's volumes or network cannot be set up.
    fn is_held_before_creation(&self) -> bool;
}

impl ContainerExt for ContainerStatus {
    fn new(name: &str, image: &str, reason: &str) -> Self {
        let (name, image) = (name.to_owned(), image.to_owned());
        Self { name, image, started: Some(false), state: Some(waiting(reason, None)), ..Self::default() }
    }

    fn current(&self) -> State {
        match &self.state {
            Some(ContainerState { running: Some(running), .. }) => {
                State::Running { since: running.started_at.as_ref().map(|time| time.0).unwrap_or_default() }
            }
            Some(ContainerState { terminated: Some(end), .. }) => State::Exited { succeeded: end.exit_code == 0 },
            Some(ContainerState { waiting: Some(waiting), .. }) if waiting.reason.as_deref() == Some(BACKING_OFF) => {
                let end = last_end(self).and_then(|end| end.finished_at.as_ref());
                State::BackingOff { since: end.map(|time| time.0).unwrap_or_default() }
            }
            _ => State::Waiting,
        }
    }

    fn predates(&self, kubelet: &Kubelet) -> bool {
        self.container_id.as_ref().is_some_and(|id| !id.ends_with(&boot_mark(kubelet)))
    }

    fn start(&mut self, pod_uid: &str, kubelet: &Kubelet, generation: Option<Generation>, now: Timestamp) {
        let has_crashed = matches!(self.current(), State::BackingOff { .. }) && self.generation() == generation;
        let crashes = if has_crashed { u8::try_from(self.earlier_crashes() + 1).unwrap_or(u8::MAX) } else { 0 };
        self.restart_count = self.restart_count.saturating_add(last_end(self).is_some().into());
        // The container ID ends with parts of the instance ID and the boot ID, so that later plans can tell in which
        // installation and which boot of the host the container started.
        let own = Digest::of(&[&pod_uid, &self.name, &self.restart_count]).0;
        let front = match generation {
            Some(Generation(generation)) => format!("{REAL}{generation:016x}{crashes:02x}{:014x}", own as u64 >> 8),
            None => format!("{SIMULATED}{own:032x}"),
        };
        self.container_id = Some(format!("{front}{}{}", instance_mark(kubelet.instance), boot_mark(kubelet)));
        self.image_id = self.image.clone();
        self.started = Some(true);
        let running = ContainerStateRunning { started_at: Some(whole_seconds(now).into()) };
        self.state = Some(ContainerState { running: Some(running), ..ContainerState::default() });
    }

    fn generation(&self) -> Option<Generation> {
        let digits = container_id::of_process(self)?.get(..16)?;
        u64::from_str_radix(digits, 16).ok().map(Generation)
    }

    fn earlier_crashes(&self) -> u32 {
        let digits = container_id::of_process(self).and_then(|id| id.get(16..18));
        let Some(digits) = digits else { return self.restart_count.unsigned_abs() };
        let end = self.state.as_ref().and_then(|state| state.terminated.as_ref()).or(last_end(self));
        let run = end.and_then(|end| Some(between(end.started_at.as_ref()?.0, end.finished_at.as_ref()?.0)));
        if run.is_some_and(|run| run >= LONG_RUN) { 0 } else { u32::from_str_radix(digits, 16).unwrap_or_default() }
    }

    fn hold(&mut self, reason: &str, message: Option<String>) {
        wait(self, waiting(reason, message));
    }

    fn stop(&mut self, exit: Exit, now: Timestamp) {
        let State::Running { since } = self.current() else { return };
        let (exit_code, reason) = match exit {
            Exit::SUCCESS => (0, "Completed"),
            Exit::Code(code) => (code.into(), "Error"),
            Exit::OutOfMemory => (137, "OOMKilled"),
            Exit::NotStarted => (128, "StartError"),
            Exit::Lost => (137, "ContainerStatusUnknown"),
        };
        let end = ContainerStateTerminated {
            container_id: self.container_id.clone(),
            exit_code,
            reason: Some(reason.to_owned()),
            started_at: Some(since.into()),
            finished_at: Some(whole_seconds(now).into()),
            ..ContainerStateTerminated::default()
        };
        self.state = Some(ContainerState { terminated: Some(end), ..ContainerState::default() });
        (self.ready, self.started) = (false, Some(false));
    }

    fn requeue(&mut self, reason: &str) {
        wait(self, waiting(reason, None));
        self.container_id = None;
    }

    fn back_off(&mut self, message: String) {
        wait(self, waiting(BACKING_OFF, Some(message)));
    }

    fn has_run(&self) -> bool {
        self.current() != State::Waiting || last_end(self).is_some()
    }

    fn is_misconfigured(&self) -> bool {
        self.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref()) == Some(MISCONFIGURED)
    }

    fn is_held_before_creation(&self) -> bool {
        let waiting = self.state.as_ref().and_then(|state| state.waiting.as_ref());
        waiting.is_some_and(|waiting| waiting.reason.as_deref() == Some(CREATING) && waiting.message.is_some())
    }
}

/// Whether a pod's containers were started on this instance. Returns `None` if none of them has started.
pub fn ran_on(pod: &Pod, instance: InstanceId) -> Option<bool> {
    let status = pod.status.as_ref()?;
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    Some(containers.find_map(|container| container.container_id.as_ref())?.contains(&instance_mark(instance)))
}

fn instance_mark(instance: InstanceId) -> String {
    format!("{:016x}", instance.0.0 as u64)
}

fn boot_mark(kubelet: &Kubelet) -> String {
    format!("{:016x}", kubelet.boot.as_u64_pair().1)
}

fn last_end(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.last_state.as_ref()?.terminated.as_ref()
}

fn wait(container: &mut ContainerStatus, state: ContainerState) {
    if let Some(ended) = container.state.replace(state).filter(|old| old.terminated.is_some()) {
        container.last_state = Some(ended);
    }
    container.ready = false;
}

fn waiting(reason: &str, message: Option<String>) -> ContainerState {
    let waiting = ContainerStateWaiting { reason: Some(reason.to_owned()), message };
    ContainerState { waiting: Some(waiting), ..ContainerState::default() }
}
