//! Advances a pod's status by every step that has become due since it was last written.

use std::{hash::Hash, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, HostIP, Pod, PodIP, PodSpec, PodStatus};

use super::{
    address, conditions,
    containers::{CREATING, ContainerExt, MISCONFIGURED, State},
    ephemeral, events,
    obstacle::Obstacle,
    outcome::{Ending, final_phase, outcome},
    processes::Processes,
    script::Script,
};
use crate::{
    api::{
        duration::{self, Limit},
        meta::{Meta, whole_seconds},
    },
    controllers::kubelet::{config::Config, state::Kubelet, volumes},
    engine::View,
    model::{
        pod::{PodExt, PodPhase, RestartPolicy, is_sidecar},
        sandbox::Exit,
        settings::Step,
    },
};

const INITIALIZING: &str = "PodInitializing";

/// A crashing container's first back-off lasts this many times the `pod-start` delay of the cluster's settings. With
/// `Pace::Real`, that comes to upstream's 10 s.
const BACKOFF_STARTS: u32 = 5;
const SHORTEST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);

/// Holds the inputs for one sync of a pod, in which the simulated kubelet brings the pod's status up to date with the
/// current time.
pub struct PodSync<'a> {
    view: &'a View<'a>,
    kubelet: Kubelet<'a>,
    /// The pod as the cache has it, before this sync changes its status.
    pod: &'a Pod,
    ephemeral: Vec<Container>,
    script: Script,
    pub(super) processes: Processes<'a>,
    start_delay: Duration,
    stop_delay: Duration,
}

impl<'a> PodSync<'a> {
    pub fn new(view: &'a View<'a>, kubelet: Kubelet<'a>, pod: &'a Pod, config: Config) -> Self {
        let settings = view.settings();
        let [start_delay, stop_delay] = [Step::PodStart, Step::PodStop].map(|step| settings.delay(step, pod.id()));
        Self {
            view,
            kubelet,
            pod,
            ephemeral: ephemeral::specs(pod),
            script: Script::read(pod).0,
            processes: Processes::of(view, pod, config),
            start_delay,
            stop_delay,
        }
    }

    /// Admits the pod if that is not done yet, and takes every step that is due.
    pub fn run(&self, pod: &mut Pod) {
        let Some(spec) = &self.pod.spec else { return };
        let status = pod.status.get_or_insert_default();
        let admitted_at = status.start_time.get_or_insert(whole_seconds(self.view.now()).into()).0;
        list_containers(spec, status);
        status.host_ip = address::of_node(self.kubelet.node);
        status.host_ips = status.host_ip.clone().map(|ip| vec![HostIP { ip }]);

        if let Some(ending) = self.ending(spec, admitted_at) {
            return self.end(pod, &ending);
        }
        let has_sandbox = all_containers(status).any(|container| container.has_run())
            // A pod with a bound image skips the simulated start delay. Its real sandbox takes time to create, and
            // creating it cannot begin until the pod has an IP address.
            || (!self.pod.is_deleting() && (self.processes.is_any_bound(self.pod) || self.has_lasted("admitted", admitted_at, self.start_delay)));
        if has_sandbox {
            status.pod_ip = address::of_pod(self.view, self.pod, self.kubelet.node);
            status.pod_ips = status.pod_ip.clone().map(|ip| vec![PodIP { ip }]);
        }
        let phase = self
            .recover_from_reboot(status)
            .or_else(|| self.terminate(status))
            .unwrap_or_else(|| if has_sandbox { self.run_containers(spec, status) } else { PodPhase::Pending });
        status.phase = Some(phase.to_string());
        // A real kubelet creates a pod's sandbox only after mounting its volumes. So while the containers wait for the
        // volumes or the network, the pod's conditions report that it has no sandbox.
        let is_held = all_containers(status).any(|container| container.is_held_before_creation())
            && !all_containers(status).any(|container| container.has_run());
        let has_sandbox = has_sandbox && !is_held && !pod.is_finished();
        conditions::derive(pod, has_sandbox, self.view.now());
    }

    fn ending(&self, spec: &PodSpec, admitted_at: Timestamp) -> Option<Ending> {
        let evicted = || Some(Ending::Evicted { message: self.processes.status()?.eviction.clone()? });
        let deadline = spec.active_deadline_seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        let overdue =
            || deadline.filter(|it| self.has_lasted("active", admitted_at, *it)).map(|_| Ending::DeadlineExceeded);
        Ending::of(self.pod.status.as_ref()).or_else(evicted).or_else(overdue)
    }

    /// Writes into the status why the pod ends, which makes its sandbox stop the real processes. Fails the pod once
    /// they have stopped.
    fn end(&self, pod: &mut Pod, ending: &Ending) {
        let status = pod.status.get_or_insert_default();
        self.follow_processes(status);
        // A process that started before the host's last boot is gone, but the runtime will never report its exit.
        all_containers(status)
            .filter(|it| it.predates(&self.kubelet))
            .for_each(|it| it.stop(Exit::Lost, self.view.now()));
        if !has_running_process(status) {
            return self.fail(pod, ending.reason(), ending.message());
        }
        // Simulated containers are stopped at once. A sidecar's real process is stopped only after the main containers,
        // so a simulated container that kept running would keep the pod from ending.
        let simulated = all_containers(status).filter(|container| container.generation().is_none());
        simulated.for_each(|container| container.stop(Exit::SIGKILL, self.view.now()));
        (status.reason, status.message) = (Some(ending.reason().to_owned()), Some(ending.message().to_owned()));
    }

    /// Ends the pod, whatever its containers are doing.
    pub fn fail(&self, pod: &mut Pod, reason: &str, message: &str) {
        let status = pod.status.get_or_insert_default();
        self.stop_all(status, Exit::SIGKILL);
        status.phase = Some(PodPhase::Failed.to_string());
        (status.reason, status.message) = (Some(reason.to_owned()), Some(message.to_owned()));
        if self.pod.admitted_at().is_some() {
            conditions::derive(pod, false, self.view.now());
        }
    }

    /// Queues the containers for another start if the host has rebooted since they started. If they may not restart,
    /// returns the pod's final phase.
    fn recover_from_reboot(&self, status: &mut PodStatus) -> Option<PodPhase> {
        let restartable = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        if !restartable.into_iter().any(|container| container.predates(&self.kubelet)) {
            return None;
        }
        self.stop_all(status, Exit::Lost);
        if self.pod.restart_policy() == RestartPolicy::Never || self.pod.is_deleting() {
            return Some(PodPhase::Failed);
        }
        let reason = waiting_reason(status);
        let restartable = status.init_container_statuses.iter_mut().chain(&mut status.container_statuses).flatten();
        restartable.for_each(|container| container.requeue(reason));
        None
    }

    /// Stops the containers of a deleted pod, and returns its final phase once they have all stopped.
    fn terminate(&self, status: &mut PodStatus) -> Option<PodPhase> {
        let grace = Duration::from_secs(self.pod.metadata.deletion_grace_period_seconds?.unsigned_abs());
        // A pod's deletionTimestamp is the end of its grace period.
        let asked_at = self.pod.deleted_at()?.checked_sub(grace).unwrap_or(Timestamp::MIN);
        let (wait, exit) = match self.script.stop_after.unwrap_or(Limit::After(self.stop_delay)) {
            Limit::After(wait) if wait <= grace => match self.pod.restart_policy() {
                RestartPolicy::Always => (wait, Exit::SUCCESS),
                // A pod with one of these restart policies runs to completion, as a Job's pod does. Its containers exit
                // with SIGTERM's code, so that interrupted work does not count as a success.
                RestartPolicy::OnFailure | RestartPolicy::Never => (wait, Exit::SIGTERM),
            },
            _ => (grace, Exit::SIGKILL),
        };
        self.follow_processes(status);
        let is_running = |container: &&mut ContainerStatus| matches!(container.current(), State::Running { .. });
        for simulated in all_containers(status).filter(is_running).filter(|container| container.generation().is_none())
        {
            if self.has_lasted("stopping", asked_at, wait) {
                simulated.stop(exit, self.view.now());
            }
        }
        let has_stopped = all_containers(status).find(is_running).is_none();
        has_stopped.then(|| outcome(status).unwrap_or(PodPhase::Failed))
    }

    fn run_containers(&self, spec: &PodSpec, status: &mut PodStatus) -> PodPhase {
        let is_over = self.pod.status.as_ref().and_then(final_phase).is_some() && has_running_process(status);
        let has_begun = status.container_statuses.iter().flatten().any(|main| main.current() != State::Waiting);
        let mut init = spec.init_containers.iter().flatten().zip(status.init_container_statuses.iter_mut().flatten());
        // Once the main containers have started, a failing sidecar no longer holds up the containers after it.
        let lets_next_start = |(spec, container)| self.run_init(spec, container) || (is_sidecar(spec) && has_begun);
        if is_over {
            init.for_each(|(spec, sidecar)| _ = self.follow_process(spec, sidecar));
        } else if init.all(lets_next_start) {
            // A kubelet starts one container after the other, and waits for each one's postStart hook.
            let mut is_its_turn = true;
            for (spec, container) in spec.containers.iter().zip(status.container_statuses.iter_mut().flatten()) {
                if is_its_turn || container.has_run() {
                    self.run_main(spec, container);
                }
                is_its_turn &= !self.processes.is_launching(container);
            }
        }
        for (spec, container) in self.ephemeral.iter().zip(status.ephemeral_container_statuses.iter_mut().flatten()) {
            self.follow_process(spec, container);
            self.start(spec, container);
            // A kubelet never reports an ephemeral container as started or ready.
            (container.started, container.ready) = (None, false);
        }

        if let Some(phase) = final_phase(status).filter(|_| !has_running_process(status)) {
            self.stop_all(status, Exit::SUCCESS);
            phase
        } else if status.container_statuses.iter().flatten().any(ContainerExt::has_run) {
            PodPhase::Running
        } else {
            PodPhase::Pending
        }
    }

    /// Advances an init container, and returns whether the next container may start.
    fn run_init(&self, spec: &Container, container: &mut ContainerStatus) -> bool {
        let policy = match self.pod.restart_policy() {
            _ if is_sidecar(spec) => RestartPolicy::Always,
            RestartPolicy::Always => RestartPolicy::OnFailure,
            policy => policy,
        };
        if !self.run_real(spec, container, policy)
            && let State::Running { since } = container.current()
        {
            container.ready = is_sidecar(spec);
            if !is_sidecar(spec) && self.has_lasted(&container.container_id, since, self.start_delay) {
                container.stop(Exit::SUCCESS, self.view.now());
            }
        }
        if is_sidecar(spec) {
            return container.started == Some(true);
        }
        container.ready = container.current() == State::Exited { succeeded: true };
        container.ready
    }

    fn run_main(&self, spec: &Container, container: &mut ContainerStatus) {
        if self.run_real(spec, container, self.pod.restart_policy()) {
            return;
        }
        let State::Running { since } = container.current() else { return };
        container.ready = container.ready || self.has_lasted(&container.container_id, since, self.script.ready_after);
        if let Limit::After(run_for) = self.script.run_for
            && self.has_lasted(&container.container_id, since, run_for)
        {
            container.stop(Exit::Code(self.script.exit_code), self.view.now());
            self.back_off_if_it_restarts(container, self.pod.restart_policy());
        }
    }

    /// Starts a container whose start is due, and restarts it if its image has changed, or the program bound to that
    /// image has. Returns whether the container has a real process, in which case its status has also been updated from
    /// that process.
    fn run_real(&self, spec: &Container, container: &mut ContainerStatus, policy: RestartPolicy) -> bool {
        let is_main = self.pod.spec.iter().flat_map(|spec| &spec.containers).any(|main| main.name == spec.name);
        let has_new_image = is_main && spec.image.as_ref().is_some_and(|image| *image != container.image);
        let has_new_binding = container.generation() != self.processes.generation(spec);
        let has_just_ended = self.follow_process(spec, container);
        let is_replaced = match container.current() {
            _ if self.pod.is_deleting() => false,
            // A running process is not replaced here. If its image or its program has changed, the sandbox stops it
            // first.
            State::Running { .. } if container.generation().is_some() => false,
            State::Running { .. } | State::BackingOff { .. } => has_new_image || has_new_binding,
            // A process that died when the emulator stopped counts as crashed, so the restart policy applies. A process
            // that was stopped because its image was rebound is always replaced.
            State::Exited { .. } if has_just_ended => {
                has_new_image
                    || (has_new_binding && (policy != RestartPolicy::Never || self.processes.is_asked_for(container)))
            }
            // An init container that was only simulated runs again once its image is bound to a program. The API server
            // allows a finished init container to run again only under the pod's restart policy `Always`.
            State::Exited { .. } => {
                let is_newly_bound = !is_main && has_new_binding && container.generation().is_none();
                has_new_image || (is_newly_bound && self.pod.restart_policy() == RestartPolicy::Always)
            }
            State::Waiting => has_new_image,
        };
        if is_replaced {
            container.stop(Exit::SUCCESS, self.view.now());
            container.requeue(CREATING);
            container.image = spec.image.clone().unwrap_or_default();
        } else if has_just_ended {
            self.back_off_if_it_restarts(container, policy);
        }
        self.start(spec, container);
        container.generation().is_some()
    }

    fn follow_processes(&self, status: &mut PodStatus) {
        let specs = self.pod.containers().chain(&self.ephemeral);
        specs.zip(all_containers(status)).for_each(|(spec, container)| _ = self.follow_process(spec, container));
    }

    /// Copies the runtime's report on a process into its container's status. Returns whether the process just ended.
    fn follow_process(&self, spec: &Container, container: &mut ContainerStatus) -> bool {
        if container.generation().is_none() || !matches!(container.current(), State::Running { .. }) {
            return false;
        }
        let process = self.processes.process(container).cloned().unwrap_or_default();
        (container.started, container.ready) = (Some(process.has_started), process.is_ready);
        let is_lost =
            container.generation() != self.processes.generation(spec) && !self.processes.is_asked_for(container);
        let (exit, message) = match process.exit {
            Some(exit) => (exit.how, exit.message),
            None if is_lost => (Exit::Lost, None),
            None => return false,
        };
        container.stop(exit, self.view.now());
        container
            .state
            .iter_mut()
            .flat_map(|state| &mut state.terminated)
            .for_each(|end| end.message.clone_from(&message));
        true
    }

    fn back_off_if_it_restarts(&self, container: &mut ContainerStatus, policy: RestartPolicy) {
        let restarts = match policy {
            RestartPolicy::Always => true,
            RestartPolicy::OnFailure => container.current() != State::Exited { succeeded: true },
            RestartPolicy::Never => false,
        };
        if restarts && !self.pod.is_deleting() {
            let (wait, name, pod) =
                (duration::format(self.backoff(container)), &container.name, events::title(self.pod));
            container.back_off(format!("back-off {wait} restarting failed container={name} pod={pod}"));
        }
    }

    /// Starts a container if its start is due.
    fn start(&self, spec: &Container, container: &mut ContainerStatus) {
        let is_due = match container.current() {
            State::Waiting => true,
            State::BackingOff { since } => {
                self.has_lasted(("back-off", &container.container_id), since, self.backoff(container))
            }
            State::Running { .. } | State::Exited { .. } => false,
        };
        if !is_due || self.pod.is_deleting() {
            return;
        }
        let generation = self.processes.generation(spec);
        let wait = || match generation {
            Some(_) => Obstacle::in_image_name(spec).map(Obstacle::wait).or_else(|| self.may_start_process(spec).err()),
            None => Obstacle::of(self.view, self.pod, spec).map(Obstacle::wait),
        };
        let unattached = volumes::obstacle(self.view, self.kubelet.node, self.pod).map(|it| (CREATING, Some(it)));
        if let Some((reason, message)) = unattached.or_else(wait) {
            return container.hold(reason, message);
        }
        container.start(self.pod.id(), &self.kubelet, generation, self.view.now());
        container.started = Some(generation.is_none());
    }

    /// Checks that the sandbox is ready for a container's process. An error holds the reason and the message for the
    /// container's `waiting` state.
    fn may_start_process(&self, spec: &Container) -> Result<(), (&'static str, Option<String>)> {
        let knows_binding =
            self.processes.sandbox.is_some_and(|it| it.spec.bindings.get(&spec.name) == self.processes.binding(spec));
        let status = self.processes.status().filter(|_| knows_binding).ok_or((CREATING, None))?;
        if !status.prepared.contains(&spec.name) {
            return Err((CREATING, status.obstacle.as_ref().map(|obstacle| obstacle.message.clone())));
        }
        status.config_errors.get(&spec.name).map_or(Ok(()), |error| Err((MISCONFIGURED, Some(error.clone()))))
    }

    fn stop_all(&self, status: &mut PodStatus, exit: Exit) {
        all_containers(status).for_each(|container| container.stop(exit, self.view.now()));
    }

    fn backoff(&self, container: &ContainerStatus) -> Duration {
        let first = self.start_delay.saturating_mul(BACKOFF_STARTS).max(SHORTEST_BACKOFF);
        first.saturating_mul(2_u32.saturating_pow(container.earlier_crashes())).min(LONGEST_BACKOFF)
    }

    /// Whether `wait` has passed since `since`, a time from the pod's status or metadata. Such times are truncated to
    /// whole seconds, so counting from `since` would end the wait too early. The wait counts instead from the planner's
    /// first call with this `what`, which is a key that identifies the wait. It never starts later than a second after
    /// `since`.
    fn has_lasted(&self, what: impl Hash, since: Timestamp, wait: Duration) -> bool {
        let start = self.view.first_seen((self.pod.id(), what)).min(duration::after(since, Duration::from_secs(1)));
        self.view.has_elapsed(start, wait)
    }
}

/// Gives each container of the spec a status, in the same order.
fn list_containers(spec: &PodSpec, status: &mut PodStatus) {
    fn list<'a>(
        statuses: &mut Option<Vec<ContainerStatus>>,
        specs: impl Iterator<Item = (&'a String, &'a Option<String>)>,
        reason: &str,
    ) {
        let old = statuses.take().unwrap_or_default();
        let listed = specs.map(|(name, image)| match old.iter().find(|old| old.name == *name) {
            Some(old) => old.clone(),
            None => ContainerStatus::new(name, image.as_deref().unwrap_or_default(), reason),
        });
        *statuses = Some(listed.collect()).filter(|listed: &Vec<_>| !listed.is_empty());
    }
    let init = spec.init_containers.iter().flatten().map(|spec| (&spec.name, &spec.image));
    list(&mut status.init_container_statuses, init, INITIALIZING);
    let reason = waiting_reason(status);
    list(&mut status.container_statuses, spec.containers.iter().map(|spec| (&spec.name, &spec.image)), reason);
    let ephemeral = spec.ephemeral_containers.iter().flatten().map(|spec| (&spec.name, &spec.image));
    list(&mut status.ephemeral_container_statuses, ephemeral, CREATING);
}

fn waiting_reason(status: &PodStatus) -> &'static str {
    if status.init_container_statuses.is_some() { INITIALIZING } else { CREATING }
}

fn all_containers(status: &mut PodStatus) -> impl Iterator<Item = &mut ContainerStatus> {
    [&mut status.init_container_statuses, &mut status.container_statuses, &mut status.ephemeral_container_statuses]
        .into_iter()
        .flatten()
        .flatten()
}

fn has_running_process(status: &PodStatus) -> bool {
    let lists = [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
    lists
        .into_iter()
        .flatten()
        .flatten()
        .any(|it| it.generation().is_some() && matches!(it.current(), State::Running { .. }))
}
