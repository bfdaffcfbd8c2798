//! The stable names of reasons.

use serde::Serialize;

/// Scripts read these names in `-o json` and in the condition `DeletionBlocked`, so a variant is never renamed.
/// `docs/reasons.md` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub enum Code {
    // Any object.
    WriteRefused,
    EvictionRefused,
    ReadRefused,
    Unreadable,
    InvalidSpec,
    Dependency,
    More,
    FaultInForce,
    LimitReached,

    // A deleting Machine.
    PreDrainHook,
    PreTerminateHook,
    ControlPlaneGate,
    DisruptionBudget,
    PodStopping,
    PodFinalizer,
    HostFault,
    HostDeprovisioning,
    HostPoweringOff,
    DomainNotRemoved,
    NodeFinalizer,
    MachineFinalizer,
    NamespaceNotServed,

    // Any other Machine.
    NoHost,
    ChoosingHost,
    HostNotProvisioned,
    InstanceStarting,
    InstanceFailed,
    InstanceUnknown,
    NodeNotRegistered,
    NodeGone,
    MachineFailed,
    MachineMissing,

    // A host.
    HostPaused,
    HostDetached,
    HostUnmanaged,
    HostError,
    HostBusy,
    HostHeldOff,
    HostQuarantined,
    PowerPoll,
    FaultNotInForce,

    // A Node or a pod.
    HostPoweredOff,
    HostBooting,
    InstanceGone,
    KubeletDown,
    KubeletUnhealthy,
    LeaseExpired,
    NodeNameTaken,
    NodeSilent,
    NetworkPartition,
    Unschedulable,
    ContainerWaiting,
    ContainerCrashing,
    ContainerFailed,
    ContainerNotReady,
    KubeletMisconfigured,

    // A health check or a remediation.
    HealthCheckPaused,
    TooManyUnhealthy,
    TemplateUnusable,
    HostPoweringOn,
    AwaitingHealthCheck,

    // A pool, its Nodes, a KubeletConfig or a profile.
    PoolPaused,
    RenderFailed,
    KubeletConfigPending,
    KubeletConfigFailed,
    TargetChanging,
    MaxUnavailable,
    NodeUnavailable,
    ConfigMissing,
    ConfigUnreconcilable,
    UpdateDraining,
    Rebooting,
    RebootFailed,
    ProfileDegraded,
    RemovingComponents,

    // An autoscaler or a Deployment.
    ImageNotBound,
    ScaleTargetUnusable,
    NoClusterAutoscaler,
    PodsRefused,

    // A claim or its volume.
    NoStorage,
    ClaimMissing,
    ClaimUnbound,
    VolumeStranded,
    VolumeAttachedElsewhere,
    VolumeAttaching,
    AttachFailed,
    VolumeDetaching,

    // A member of etcd.
    EtcdMemberNeeded,
    EtcdUnhealthy,

    // Causes that only `why` follows up.
    PodUnhealthy,
    BudgetTooTight,
    NodeNotReady,
    MachineNotReconciled,
    InstanceNotRemoved,
    DrainUnfinished,
    NotKnown,
}

impl Code {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::WriteRefused | Self::EvictionRefused | Self::ReadRefused | Self::DomainNotRemoved)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_these_codes() {
        let (_, tables) = include_str!("../../../docs/reasons.md").split_once("## Codes").unwrap();
        let listed: Vec<_> = tables.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
        assert_eq!(listed, Code::VARIANTS);
    }
}
