//! The journal's record of how one container of a pod runs and ends. It is a part of the pod's digest, the summary that
//! the journal stores.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated};
use serde::{Deserialize, Serialize};

use crate::{api::duration, model::pod::RestartPolicy};

/// The name of OpenShift's container runtime. A simulated container, which runs no process, reports this runtime too.
pub const CRI_O: &str = "cri-o";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    /// The runtime's name, which is the scheme of the container's ID.
    pub runtime: String,
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_end: Option<End>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The container is waiting to be started or restarted.
    #[default]
    Waiting,
    RunningSince(Timestamp),
    /// The container has ended, and its restart policy does not restart it.
    Done,
}

/// How one run of a container ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct End {
    /// The number of the run. The container's first run is 1, and each restart adds 1.
    pub run: u32,
    pub exit_code: i32,
    pub reason: String,
    pub started: Timestamp,
    pub finished: Timestamp,
}

/// The fields of a container's status that the journal's summary of it needs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    pub restart_count: u32,
    image: String,
    #[serde(rename = "containerID")]
    id: Option<String>,
    state: ContainerState,
    last_state: ContainerState,
}

impl Status {
    pub fn image_under_cri_o(&self) -> Option<String> {
        self.id.as_ref().filter(|id| id.starts_with(CRI_O)).map(|_| self.image.clone())
    }
}

impl Container {
    /// Summarizes a container's status. Returns `None` if the container has never been started, or is a CRI-O container
    /// that has neither failed nor been restarted. Simulated containers report CRI-O, and recording them all would make
    /// the journal grow with every simulated pod.
    pub fn of(status: &Status, policy: RestartPolicy) -> Option<Self> {
        let Status { name, restart_count, image, id, state, last_state } = status;
        let ended = state.terminated.as_ref().or(last_state.terminated.as_ref());
        let (runtime, _) = id.as_ref().or_else(|| ended?.container_id.as_ref())?.split_once("://")?;
        let starts_again = |end: &ContainerStateTerminated| match policy {
            RestartPolicy::Always => true,
            RestartPolicy::OnFailure => end.exit_code != 0,
            RestartPolicy::Never => false,
        };
        let stage = match (&state.running, &state.terminated) {
            (Some(running), _) => Stage::RunningSince(running.started_at.as_ref().map(|it| it.0).unwrap_or_default()),
            (None, Some(end)) if !starts_again(end) => Stage::Done,
            (None, _) => Stage::Waiting,
        };
        // This is the number of the run that ended last. The restart count goes up only when the next run begins, so 1
        // is added while the container is not running.
        let run = restart_count.saturating_add(state.running.is_none().into()).max(1);
        let last_end = ended.map(|end| End::of(end, run));
        let is_plain = last_end.as_ref().is_none_or(|end| end.exit_code == 0 && stage == Stage::Done);
        (runtime != CRI_O || !is_plain).then(|| Self {
            name: name.clone(),
            image: image.clone(),
            runtime: runtime.to_owned(),
            stage,
            last_end,
        })
    }
}

impl End {
    fn of(end: &ContainerStateTerminated, run: u32) -> Self {
        let finished = end.finished_at.as_ref().map(|time| time.0).unwrap_or_default();
        // A start time of 1970 is ignored. A runtime reports that time for a program that it could not start.
        let started = end.started_at.as_ref().map(|time| time.0).filter(|time| *time > Timestamp::UNIX_EPOCH);
        let reason = end.reason.clone().unwrap_or_else(|| "Error".to_owned());
        Self { run, exit_code: end.exit_code, reason, started: started.unwrap_or(finished), finished }
    }

    pub fn length(&self) -> Duration {
        duration::between(self.started, self.finished)
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.reason == "OOMKilled"
    }

    /// Whether the kubelet found the container gone without seeing it exit, as after a power cut or an emulator
    /// restart.
    pub fn is_lost(&self) -> bool {
        matches!(self.reason.as_str(), "ContainerStatusUnknown" | "Unknown")
    }
}
