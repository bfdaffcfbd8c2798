//! The kind `Sandbox`, through which planners tell the container runtime what to run for a pod, and learn what is
//! running. A pod has a sandbox if one of its images is *bound*, which means that a user has given that image a program
//! or a real image to run.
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

/// What the container runtime should run for one pod. The sandbox's name is the pod's UID.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "Sandbox", schema = "disabled")]
#[kube(status = "SandboxStatus", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct SandboxSpec {
    /// A copy of the pod. Its status holds only the pod's IP address and the host's.
    pub pod: Pod,
    /// The pod's ephemeral containers.
    pub ephemeral: Vec<Container>,
    pub host: ObjectKey,
    /// The ID of the *instance*, which is one Machine's use of the host from installation to wipe. The pod's hostPath
    /// and local volumes are on that instance's disk.
    pub instance: String,
    /// The ID of the host's boot during which the pod's processes run. The processes are killed when that boot ends.
    pub boot: Uuid,
    /// The pod's IP address, or `None` once the pod has finished. The sandbox of a finished pod stays, so that the
    /// pod's logs can still be read.
    pub address: Option<Ipv4Addr>,
    pub firewall: Firewall,
    /// The types of fault that affect the pod's requests to the API server. The emulator's proxy, through which those
    /// requests pass, applies them.
    pub api_faults: BTreeSet<FaultType>,
    pub kubelet: KubeletState,
    /// The Node's allocatable resources. If a container asks the downward API for a resource limit that is not set, it
    /// gets the allocatable amount instead.
    pub allocatable: Allocatable,
    /// The program or image that really runs for each container, by the container's name. A container whose image is
    /// not bound has no entry.
    pub bindings: BTreeMap<String, Binding>,
    /// Where each volume's data is stored, by the volume's name in the pod's spec. A volume whose claim has no
    /// PersistentVolume yet has no entry.
    pub volumes: BTreeMap<String, Backing>,
    pub source_versions: SourceVersions,
    /// The processes that should run, by the container's ID. A process that is not listed is killed.
    pub processes: BTreeMap<String, ProcessSpec>,
}

/// The resourceVersions of the Secrets and ConfigMaps that a pod uses, by name. A Secret or ConfigMap that does not
/// exist has no entry.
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
    /// For an ephemeral container, the name of the container whose PID namespace it joins.
    pub target: Option<String>,
    /// The request to stop the process, or `None` while the process should keep running.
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
    /// The names of the containers that can start, because the pod's network and volumes are set up.
    pub prepared: BTreeSet<String>,
    /// The error that keeps the pod's network or volumes from being set up.
    pub obstacle: Option<PodEvent>,
    /// Why a container cannot be started, by the container's name.
    pub config_errors: BTreeMap<String, String>,
    /// The state of each process, by the container's ID.
    pub processes: BTreeMap<String, ProcessStatus>,
    /// The latest events about the pod's containers, oldest first.
    pub events: Vec<PodEvent>,
    /// The message with which the pod is to be evicted, if it has exceeded a limit on its use of the disk.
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
    /// The container was killed for exceeding its memory limit.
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

/// The reason of an event on a pod. The variants have the same names as the real kubelet's reasons.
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
