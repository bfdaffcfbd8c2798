//! The processes of a pod whose images are bound, as planners see them.
//!
//! No API server holds this kind. The container runtime keeps it in memory, and the engine caches and writes it like any other.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{image::Binding, meta::ObjectKey};

/// What is to run. Its name is its pod's UID.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "Sandbox", schema = "disabled")]
#[kube(status = "SandboxStatus", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct SandboxSpec {
    /// With no more of its status than its addresses.
    pub pod: Pod,
    pub host: ObjectKey,
    /// The instance that its hostPath volumes belong to.
    pub instance: String,
    /// The boot of the host that its processes belong to.
    pub boot: Uuid,
    /// None once the pod has finished, and only its logs are kept.
    pub address: Option<Ipv4Addr>,
    pub kubelet: KubeletState,
    /// By the container's name.
    pub bindings: BTreeMap<String, Binding>,
    /// The folder with the data of each persistent volume, by the pod's name for the volume.
    pub folders: BTreeMap<String, String>,
    /// By the container's ID. A process that is not listed is killed.
    pub processes: BTreeMap<String, ProcessSpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KubeletState {
    Running,
    /// The processes run on, and nothing probes them.
    Down,
    /// They also reach nothing but the other pods of their host.
    Partitioned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessSpec {
    pub container: String,
    /// Asks it to stop, with a grace period of this many seconds.
    pub stop_within: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SandboxStatus {
    /// The containers whose network and volumes are set up.
    pub prepared: BTreeSet<String>,
    /// Why they are not.
    pub obstacle: Option<Warning>,
    /// Why a container cannot be started, by its name.
    pub config_errors: BTreeMap<String, String>,
    /// By the container's ID.
    pub processes: BTreeMap<String, ProcessStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessStatus {
    /// It runs, and has passed its startup probe.
    pub has_started: bool,
    pub is_ready: bool,
    /// What has gone wrong with its probes and hooks, the latest last.
    pub warnings: Vec<Warning>,
    pub exit: Option<ProcessExit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessExit {
    pub code: u8,
    /// False if its program could not be started.
    pub has_run: bool,
    /// The termination message.
    pub message: Option<String>,
}

/// Becomes an event on the pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub reason: WarningReason,
    pub message: String,
}

/// Named as the kubelet's events are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum WarningReason {
    FailedCreatePodSandBox,
    FailedMount,
    FailedPostStartHook,
    FailedPreStopHook,
    Unhealthy,
    Killing,
}

impl Warning {
    pub fn new(reason: WarningReason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

impl SandboxSpec {
    /// A container that is bound, with its binding.
    pub fn bound(&self, name: &str) -> Option<(&Container, &Binding)> {
        let spec = self.pod.spec.as_ref()?;
        let container = spec.init_containers.iter().flatten().chain(&spec.containers).find(|it| it.name == name)?;
        Some((container, self.bindings.get(name)?))
    }

    pub fn all_bound(&self) -> impl Iterator<Item = (&Container, &Binding)> {
        self.bindings.keys().filter_map(|name| self.bound(name))
    }
}
