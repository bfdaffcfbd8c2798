//! The processes of a pod whose images are bound, as planners see them.
//!
//! No API server stores the kind `Sandbox`. The container runtime keeps these objects in memory, and the engine caches
//! and writes them like API objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use k8s_openapi::{
    api::core::v1::{Container, Pod},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{backing::Backing, image::Binding, network::Firewall, pod::PodExt};
use crate::api::{FaultType, meta::ObjectKey};

/// A Node's allocatable resources, by resource name.
pub type Allocatable = BTreeMap<String, Quantity>;

/// What is to run for one pod. A sandbox's name is its pod's UID.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "Sandbox", schema = "disabled")]
#[kube(status = "SandboxStatus", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct SandboxSpec {
    /// A copy of the pod, whose status is cut down to its addresses.
    pub pod: Pod,
    /// The pod's ephemeral containers.
    pub ephemeral: Vec<Container>,
    pub host: ObjectKey,
    /// The instance whose disk holds its hostPath and local volumes.
    pub instance: String,
    /// The boot of the host that its processes belong to.
    pub boot: Uuid,
    /// The pod's address. It is `None` once the pod has finished, and only its logs are kept.
    pub address: Option<Ipv4Addr>,
    pub firewall: Firewall,
    /// The faults that the proxy applies to the pod's requests to the API server.
    pub api_faults: BTreeSet<FaultType>,
    pub kubelet: KubeletState,
    /// The Node's allocatable resources, which a container reads in place of a limit that it lacks.
    pub allocatable: Allocatable,
    /// The binding of each bound container, by the container's name.
    pub bindings: BTreeMap<String, Binding>,
    /// Where each volume's data is, by the pod's name for the volume. A claim that is not bound has no entry.
    pub volumes: BTreeMap<String, Backing>,
    pub source_versions: SourceVersions,
    /// The processes that should run, by the container's ID. A process that is not listed is killed.
    pub processes: BTreeMap<String, ProcessSpec>,
}

/// The resourceVersions of the Secrets and ConfigMaps that a pod uses, by name. One that does not exist has no entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceVersions {
    pub secrets: BTreeMap<String, String>,
    pub config_maps: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KubeletState {
    Running,
    /// The kubelet is down. The processes run on, and nothing probes them.
    Down,
    /// The host is cut off from the network, so the processes reach nothing but the other pods of their host.
    Partitioned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessSpec {
    pub container: String,
    /// The container whose PID namespace this one joins.
    pub target: Option<String>,
    /// If this is set, the process is asked to stop.
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub grace_seconds: u64,
    /// Whether the container stops so that it can start again with another image or binding.
    pub is_outdated: bool,
    /// Whether this is a sidecar that other containers still rely on. Its preStop hook runs at once, but its stop
    /// signal is delayed until those containers have exited or the grace period is over.
    pub is_still_needed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SandboxStatus {
    /// The containers whose network and volumes are set up.
    pub prepared: BTreeSet<String>,
    /// The error that keeps the pod's network or volumes from being set up.
    pub obstacle: Option<PodEvent>,
    /// Why a container cannot be started, by the container's name.
    pub config_errors: BTreeMap<String, String>,
    /// The state of each process, by the container's ID.
    pub processes: BTreeMap<String, ProcessStatus>,
    /// The latest things that have happened to the containers, oldest first.
    pub events: Vec<PodEvent>,
    /// The kubelet's message, if the pod has passed a limit on its use of the disk.
    pub eviction: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessStatus {
    /// Whether the process has been started and its postStart hook has ended, so that the next container may start.
    pub is_launched: bool,
    /// Whether the process runs and has passed its startup probe.
    pub has_started: bool,
    pub is_ready: bool,
    pub exit: Option<ProcessExit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessExit {
    pub how: Exit,
    /// The termination message.
    pub message: Option<String>,
}

/// How a container ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    /// The container has passed its limit on memory.
    OutOfMemory,
    /// The container was running when its host lost power, or when the emulator exited.
    Lost,
    /// The container's program could not be started.
    NotStarted,
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    pub const SIGKILL: Self = Self::Code(137);
    pub const SIGTERM: Self = Self::Code(143);
}

/// Something that the kubelet's planners report as an event on the pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodEvent {
    pub reason: EventReason,
    pub message: String,
}

/// The variants are named as the real kubelet names its events' reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum EventReason {
    Pulled,
    Created,
    Started,
    Killing,
    Failed,
    FailedCreatePodSandBox,
    FailedMount,
    FailedPostStartHook,
    FailedPreStopHook,
    ProbeWarning,
    Unhealthy,
}

impl EventReason {
    pub fn is_warning(self) -> bool {
        !matches!(self, Self::Pulled | Self::Created | Self::Started | Self::Killing)
    }
}

impl PodEvent {
    pub fn new(reason: EventReason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub fn pulled(container: &Container) -> Self {
        let image = container.image.as_deref().unwrap_or_default();
        Self::new(EventReason::Pulled, format!("Container image {image:?} already present on machine"))
    }
}

impl SandboxSpec {
    /// Finds a container whose image is bound, and returns it with its binding.
    pub fn bound(&self, name: &str) -> Option<(&Container, &Binding)> {
        Some((self.pod.containers().chain(&self.ephemeral).find(|it| it.name == name)?, self.bindings.get(name)?))
    }

    pub fn all_bound(&self) -> impl Iterator<Item = (&Container, &Binding)> {
        self.bindings.keys().filter_map(|name| self.bound(name))
    }
}
