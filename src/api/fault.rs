//! `Fault`, of `fauxmetal.test/v1alpha1`.

use std::fmt;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_default, schemas};

/// The type of fault to inject, and the object that it targets.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fauxmetal.test",
    version = "v1alpha1",
    kind = "Fault",
    doc = "Something that is wrong with emulated hosts or bound pods. Deleting it ends it.",
    status = "FaultStatus",
    derive = "PartialEq",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.target.kind"),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.target.name"),
    printcolumn(name = "Duration", type_ = "string", json_path = ".spec.duration"),
    printcolumn(name = "In Force", type_ = "boolean", json_path = ".status.inForce"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[non_exhaustive]
pub struct FaultSpec {
    #[serde(rename = "type")]
    pub type_: FaultType,
    pub target: FaultTarget,
    /// How long the fault lasts, such as `90s` or `1h30m`. It is then deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$"))]
    pub duration: Option<String>,
    /// If true, a `kubelet-down` or `kubelet-unhealthy` fault continues after the host reboots. Otherwise the host's
    /// next boot ends it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub persistent: bool,
}

impl FaultSpec {
    /// Returns the spec of a fault that has no time limit.
    pub fn new(type_: FaultType, target: FaultTarget) -> Self {
        Self { type_, target, duration: None, persistent: false }
    }

    pub(crate) fn ends_at_next_boot(&self) -> bool {
        matches!(self.type_, FaultType::KubeletDown | FaultType::KubeletUnhealthy) && !self.persistent
    }

    /// Says why this type of fault cannot have this target, if it cannot.
    pub(crate) fn misfit(&self) -> Option<Misfit> {
        let (type_, FaultTarget { kind, name }) = (self.type_, &self.target);
        let names_pods = matches!(kind, TargetKind::Pod | TargetKind::ServiceAccount);
        match kind {
            _ if type_.is_of_pods() && !names_pods => Some(Misfit::NotOnPods(type_)),
            TargetKind::Claim if !type_.is_of_volumes() => Some(Misfit::OnClaim(type_)),
            TargetKind::Claim => (!name.contains('/')).then_some(Misfit::NoNamespace),
            _ if !names_pods => None,
            _ if !type_.is_of_pods() => Some(Misfit::OnPods(type_)),
            _ => (!name.contains('/') && self.target != FaultTarget::all_pods()).then_some(Misfit::NoNamespace),
        }
    }
}

/// Why a type of fault and a target do not go together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Misfit {
    #[error("{0} meets pods; name pod/NAMESPACE/NAME, sa/NAMESPACE/NAME or pod/all")]
    NotOnPods(FaultType),
    #[error("{0} meets hosts; a pod can have api-outage, api-errors or stale-watch")]
    OnPods(FaultType),
    #[error("{0} meets hosts; a claim can have attach-error or detach-hang")]
    OnClaim(FaultType),
    #[error("the target's name must have the form NAMESPACE/NAME")]
    NoNamespace,
}

/// The type of failure that a Fault injects.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum FaultType {
    PowerLoss,
    KubeletDown,
    KubeletUnhealthy,
    NeverJoins,
    InspectionError,
    ProvisionError,
    DeprovisionError,
    DeprovisionHang,
    BmcUnreachable,
    PowerOffIgnored,
    NetworkPartition,
    AttachError,
    DetachHang,
    ApiOutage,
    ApiErrors,
    StaleWatch,
}

impl FaultType {
    /// Whether this type of fault affects volumes, and so can have a PersistentVolumeClaim as its target.
    pub(crate) fn is_of_volumes(self) -> bool {
        matches!(self, Self::AttachError | Self::DetachHang)
    }

    /// Whether this type of fault affects the requests that pods with a real program (a bound image) make to the API
    /// server.
    pub(crate) fn is_of_pods(self) -> bool {
        matches!(self, Self::ApiOutage | Self::ApiErrors | Self::StaleWatch)
    }
}

/// The object whose hosts or pods are affected. It need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FaultTarget {
    /// BareMetalHost (or host), Node, Machine, MachineSet, PersistentVolumeClaim (or pvc), Pod or ServiceAccount (or sa), in any letter case.
    #[schemars(
        with = "String",
        pattern(
            r"^(?i)((baremetal)?hosts?|bmh|bmhost|nodes?|no|machines?|machinesets?|(persistentvolume)?claims?|pvc|pods?|po|serviceaccounts?|sa)$"
        )
    )]
    pub kind: TargetKind,
    /// The target's name. For a PersistentVolumeClaim, Pod or ServiceAccount, write `NAMESPACE/NAME`. The Pod name
    /// `all`, without a namespace, stands for every pod.
    #[schemars(length(min = 1))]
    pub name: String,
}

impl FaultTarget {
    pub fn new(kind: TargetKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }

    /// Returns the target that selects every pod that runs a real program (its image is bound to one), including pods
    /// that are created later.
    pub fn all_pods() -> Self {
        Self::new(TargetKind::Pod, "all")
    }
}

/// A target prints as the command line takes it, such as `machine/worker-x7k2p`.
impl fmt::Display for FaultTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            TargetKind::Host => "host",
            TargetKind::Node => "node",
            TargetKind::Machine => "machine",
            TargetKind::MachineSet => "machineset",
            TargetKind::Claim => "pvc",
            TargetKind::Pod => "pod",
            TargetKind::ServiceAccount => "sa",
        };
        write!(f, "{kind}/{}", self.name)
    }
}

/// The kinds that a fault can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::EnumString)]
#[strum(ascii_case_insensitive)]
#[non_exhaustive]
pub enum TargetKind {
    #[serde(rename = "BareMetalHost")]
    #[strum(serialize = "host", serialize = "hosts", serialize = "bmh", serialize = "bmhost")]
    #[strum(serialize = "baremetalhost", serialize = "baremetalhosts")]
    Host,
    #[strum(serialize = "node", serialize = "nodes", serialize = "no")]
    Node,
    #[strum(serialize = "machine", serialize = "machines")]
    Machine,
    #[strum(serialize = "machineset", serialize = "machinesets")]
    MachineSet,
    #[serde(rename = "PersistentVolumeClaim")]
    #[strum(serialize = "pvc", serialize = "claim", serialize = "claims")]
    #[strum(serialize = "persistentvolumeclaim", serialize = "persistentvolumeclaims")]
    Claim,
    #[strum(serialize = "pod", serialize = "pods", serialize = "po")]
    Pod,
    #[strum(serialize = "sa", serialize = "serviceaccount", serialize = "serviceaccounts")]
    ServiceAccount,
}

impl<'de> Deserialize<'de> for TargetKind {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// How far a fault has taken effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FaultStatus {
    /// When the emulator first saw the fault. `spec.duration` counts from this time, and only a boot after this time
    /// can end a fault that lasts until the next boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::Time>")]
    pub since: Option<Timestamp>,
    /// Whether the fault has taken effect. Once this is true, the fault applies to every later operation on its target.
    #[serde(default)]
    pub in_force: bool,
}

impl Fault {
    pub fn is_in_force(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.in_force)
    }

    pub(crate) fn since(&self) -> Option<Timestamp> {
        self.status.as_ref()?.since
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespaced_target_needs_its_namespace() {
        let targets = [
            (FaultType::AttachError, TargetKind::Claim),
            (FaultType::ApiOutage, TargetKind::Pod),
            (FaultType::ApiOutage, TargetKind::ServiceAccount),
        ];
        for (type_, kind) in targets {
            let misfits = ["db", "shop/db"].map(|name| FaultSpec::new(type_, FaultTarget::new(kind, name)).misfit());
            assert_eq!(misfits, [Some(Misfit::NoNamespace), None]);
        }
    }
}
