//! The processes of a pod whose images are bound, as planners see them.
//!
//! No API server stores the kind `Sandbox`. The container runtime keeps these objects in memory, and the engine caches
//! and writes them like API objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{backing::Backing, image::Binding, network::Firewall};
use crate::api::meta::ObjectKey;

/// What is to run for one pod. A sandbox's name is its pod's UID.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "Sandbox", schema = "disabled")]
#[kube(status = "SandboxStatus", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct SandboxSpec {
    /// A copy of the pod, whose status is cut down to its addresses.
    pub pod: Pod,
    pub host: ObjectKey,
    /// The instance whose disk holds its hostPath and local volumes.
    pub instance: String,
    /// The boot of the host that its processes belong to.
    pub boot: Uuid,
    /// The pod's address. It is `None` once the pod has finished, and only its logs are kept.
    pub address: Option<Ipv4Addr>,
    pub firewall: Firewall,
    pub kubelet: KubeletState,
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
    /// If this is set, the process is asked to stop, with a grace period of this many seconds.
    pub stop_within: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SandboxStatus {
    /// The containers whose network and volumes are set up.
    pub prepared: BTreeSet<String>,
    /// What keeps the network or the volumes from being set up.
    pub obstacle: Option<Warning>,
    /// Why a container cannot be started, by the container's name.
    pub config_errors: BTreeMap<String, String>,
    /// The state of each process, by the container's ID.
    pub processes: BTreeMap<String, ProcessStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessStatus {
    /// Whether the process runs and has passed its startup probe.
    pub has_started: bool,
    pub is_ready: bool,
    /// The failures of the container's probes and hooks, oldest first.
    pub warnings: Vec<Warning>,
    pub exit: Option<ProcessExit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessExit {
    pub code: u8,
    /// This is false if the container's program could not be started.
    pub has_run: bool,
    /// The termination message.
    pub message: Option<String>,
}

/// A problem that the kubelet's planners report as an event on the pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub reason: WarningReason,
    pub message: String,
}

/// The reason of a warning event. The variants are named as the real kubelet names its event reasons.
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
    /// Finds a container whose image is bound, and returns it with its binding.
    pub fn bound(&self, name: &str) -> Option<(&Container, &Binding)> {
        let spec = self.pod.spec.as_ref()?;
        let container = spec.init_containers.iter().flatten().chain(&spec.containers).find(|it| it.name == name)?;
        Some((container, self.bindings.get(name)?))
    }

    pub fn all_bound(&self) -> impl Iterator<Item = (&Container, &Binding)> {
        self.bindings.keys().filter_map(|name| self.bound(name))
    }
}
