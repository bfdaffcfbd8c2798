//! The stable names of reasons.

use serde::Serialize;

/// Scripts read these names in `-o json` and in the condition `DeletionBlocked`, so a variant is never renamed.
///
/// The list in `docs/reference/reasons.md` is generated from the variants' comments. A variant with a `message` begins
/// a new group there, and the message is its heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::EnumMessage, strum::VariantArray))]
pub enum Code {
    /// The API server refuses a create, patch or delete.
    #[strum(message = "Any object")]
    WriteRefused,
    /// The API server refuses to evict a pod.
    EvictionRefused,
    /// The API server refuses a read that a decision needs.
    ReadRefused,
    /// A field of the object cannot be decoded.
    Unreadable,
    /// The spec or an annotation holds a value that cannot be acted on.
    InvalidSpec,
    /// The object waits for another one, whose own reason comes next.
    Dependency,
    /// Work is under way, on the object itself or on those that the reason names.
    InProgress,
    /// More objects wait than are listed.
    More,
    /// A Fault affects the object's host, or the pod's API requests.
    FaultInForce,
    /// The cluster has as many hosts or Machines as it can hold.
    LimitReached,

    /// A lifecycle hook holds the drain.
    #[strum(message = "A deleting Machine")]
    PreDrainHook,
    /// A lifecycle hook holds the instance.
    PreTerminateHook,
    /// Control-plane Nodes are drained one at a time.
    ControlPlaneGate,
    /// A budget does not let a pod go.
    DisruptionBudget,
    /// A pod has not stopped yet.
    PodStopping,
    /// A finalizer holds a pod.
    PodFinalizer,
    /// A Fault keeps the host from doing what it was asked.
    HostFault,
    /// The host is being wiped.
    HostDeprovisioning,
    /// The host is being switched off.
    HostPoweringOff,
    /// libvirt does not remove the VM.
    DomainNotRemoved,
    /// A finalizer holds the Node.
    NodeFinalizer,
    /// A finalizer holds the Machine.
    MachineFinalizer,
    /// The Machine is outside `openshift-machine-api`.
    NamespaceNotServed,

    /// No available host matches its `hostSelector`.
    #[strum(message = "Any other Machine")]
    NoHost,
    /// A host is being chosen.
    ChoosingHost,
    /// Its host is not provisioned yet.
    HostNotProvisioned,
    /// The Machine's VM is being started.
    InstanceStarting,
    /// Its VM cannot be started.
    InstanceFailed,
    /// Whether the Machine's instance exists cannot be checked.
    InstanceUnknown,
    /// Its Node has not registered.
    NodeNotRegistered,
    /// Its Node was deleted, and returns with the next boot.
    NodeGone,
    /// The Machine is `Failed`, and stays so until deleted.
    MachineFailed,
    /// A host or a remediation names a Machine that does not exist.
    MachineMissing,

    /// The host is paused.
    #[strum(message = "A host")]
    HostPaused,
    /// The host is detached.
    HostDetached,
    /// The host has no BMC details.
    HostUnmanaged,
    /// An operation on the host fails.
    HostError,
    /// Inspection, provisioning, a wipe or a power change is under way.
    HostBusy,
    /// A reboot annotation keeps the host off.
    HostHeldOff,
    /// A forced deletion left the host uncleaned.
    HostQuarantined,
    /// The host controller has yet to notice a reset by the BMC.
    PowerPoll,
    /// A new Fault has yet to affect a host or pod.
    FaultNotInForce,

    /// The host is off.
    #[strum(message = "A Node or a pod")]
    HostPoweredOff,
    /// The host is booting.
    HostBooting,
    /// The instance that registered the Node no longer exists.
    InstanceGone,
    /// A Fault has stopped the kubelet.
    KubeletDown,
    /// The kubelet neither starts nor stops pods.
    KubeletUnhealthy,
    /// The kubelet of a VM has stopped renewing its lease.
    LeaseExpired,
    /// Another Node has the host's name.
    NodeNameTaken,
    /// The pod's Node no longer reports its status.
    NodeSilent,
    /// A Fault has cut the host off.
    NetworkPartition,
    /// The scheduler has no Node for the pod.
    Unschedulable,
    /// A container cannot start yet; for example, a Secret is missing.
    ContainerWaiting,
    /// A container keeps ending, and waits for its next start.
    ContainerCrashing,
    /// A container has ended with an error, for good.
    ContainerFailed,
    /// A container was killed for passing its limit on memory.
    MemoryLimit,
    /// A container was denied something that only root may do.
    OrdinaryUser,
    /// A container runs, and is not ready.
    ContainerNotReady,
    /// A NetworkPolicy blocks the pod's calls to the API server or DNS, or the API server's calls to the pod's webhook.
    CutOffByPolicy,
    /// The kubelet cannot start with its configuration.
    KubeletMisconfigured,
    /// A kubelet's certificate request is not approved.
    CertificatePending,

    /// The health check is paused.
    #[strum(message = "A health check or a remediation")]
    HealthCheckPaused,
    /// More Machines are unhealthy than `maxUnhealthy` allows.
    TooManyUnhealthy,
    /// The remediation template is missing or cannot be used.
    TemplateUnusable,
    /// The fenced host has yet to power on.
    HostPoweringOn,
    /// The Node is back, and the health check has yet to end the remediation.
    AwaitingHealthCheck,

    /// The pool is paused.
    #[strum(message = "A pool, its Nodes, a KubeletConfig or a profile")]
    PoolPaused,
    /// The pool's MachineConfigs cannot be merged.
    RenderFailed,
    /// A KubeletConfig for the pool is not accepted.
    KubeletConfigPending,
    /// The KubeletConfig could not be applied.
    KubeletConfigFailed,
    /// The pool's target MachineConfig is still being worked out.
    TargetChanging,
    /// As many Nodes are unavailable as the pool allows.
    MaxUnavailable,
    /// A Node belongs to no pool, or a pool selects it but another owns it.
    NotInPool,
    /// A Node is not Ready, is cordoned, is being deleted or updated, or has failed its update.
    NodeUnavailable,
    /// A rendered MachineConfig that the update needs does not exist.
    ConfigMissing,
    /// The change cannot be applied to a running Node.
    ConfigUnreconcilable,
    /// The update is draining the Node, and the next reason names the pod.
    UpdateDraining,
    /// The Node is rebooting into its new config.
    Rebooting,
    /// The Node cannot be rebooted.
    RebootFailed,
    /// The PerformanceProfile is Degraded.
    ProfileDegraded,
    /// An object that the profile generated has yet to go.
    RemovingComponents,

    /// The autoscaler's image is not bound, so nothing scales.
    #[strum(message = "An autoscaler")]
    ImageNotBound,
    /// A MachineAutoscaler's target is missing, is not a MachineSet, or belongs to another MachineAutoscaler.
    ScaleTargetUnusable,
    /// There is no ClusterAutoscaler to do the scaling.
    NoClusterAutoscaler,

    /// The API server refuses to create the workload's pods.
    #[strum(message = "A workload or a namespace")]
    PodsRefused,
    /// The ServiceAccount of the workload's pods does not exist.
    AccountMissing,
    /// No SCC admits the workload's pods.
    NoScc,
    /// A ResourceQuota refuses the workload's pods.
    OverQuota,
    /// A LimitRange refuses the workload's pods.
    OutsideLimitRange,
    /// A webhook cannot be called.
    WebhookUnreachable,
    /// The workload's controller has yet to create its pods.
    PodsMissing,
    /// The workload is paused or suspended.
    WorkloadPaused,
    /// The Job has failed.
    JobFailed,
    /// A finalizer holds the workload, the namespace or an object in the namespace.
    Finalizer,
    /// An aggregated API is down.
    ApiUnavailable,
    /// The namespace still holds objects.
    ContentRemains,

    /// The cluster was started without `--storage`.
    #[strum(message = "A claim or its volume")]
    NoStorage,
    /// A pod's claim does not exist.
    ClaimMissing,
    /// A claim has no volume.
    ClaimUnbound,
    /// A local volume was lost with its Node.
    VolumeStranded,
    /// A volume that only one Node can use is attached to another Node.
    VolumeAttachedElsewhere,
    /// The CSI driver has yet to attach a volume.
    VolumeAttaching,
    /// Attaching a volume fails.
    AttachFailed,
    /// The driver has yet to detach a volume.
    VolumeDetaching,

    /// The master stays a member until another has joined.
    #[strum(message = "A member of etcd")]
    EtcdMemberNeeded,
    /// Members of etcd are unhealthy, which keeps a master from leaving etcd, or pods from reaching the API server.
    EtcdUnhealthy,

    /// The requested release fails a check.
    #[strum(message = "An upgrade, an operator or a certificate")]
    UpgradeRefused,
    /// A ClusterOperator is degraded or not available.
    OperatorUnhealthy,
    /// No bundle fits the Subscription, or a dependency is missing.
    ResolutionFailed,
    /// An InstallPlan is not approved.
    ApprovalRequired,
    /// An InstallPlan has failed.
    InstallPlanFailed,
    /// The namespace has no OperatorGroup, several, or one that does not suit the operator.
    OperatorGroupUnusable,
    /// The ClusterServiceVersion fails one of OLM's checks.
    RequirementsNotMet,
    /// The installed version forbids its replacement.
    OperatorNotUpgradeable,
    /// An issuer is missing, or cannot sign.
    IssuerNotReady,

    /// A budget allows no eviction because one of its pods is not ready.
    #[strum(message = "Causes that only `why` follows up")]
    PodUnhealthy,
    /// A budget would let no pod go even if all were healthy.
    BudgetTooTight,
    /// A real cluster's Node is not Ready.
    NodeNotReady,
    /// A real cluster's Machine controller ignores the Machine, and will not even delete it.
    MachineNotReconciled,
    /// The real Machine controller has yet to see the instance go.
    InstanceNotRemoved,
    /// A real controller has yet to act.
    AwaitingController,
    /// A real controller is not running.
    ControllerDown,
    /// A Node seems to be the Machine's, but something keeps the two from being linked.
    NodeNotLinked,
    /// The drain is not finished, and `why` cannot see all of the Node's pods.
    DrainUnfinished,
    /// The cause is unknown: the dump lacks some objects, or you may not list them.
    NotKnown,
}

impl Code {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::WriteRefused | Self::EvictionRefused | Self::ReadRefused | Self::DomainNotRemoved)
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect_file;
    use itertools::Itertools;
    use strum::{EnumMessage, VariantArray};

    use super::*;

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/reasons.md");
    /// The generated list runs from this line to the end of the page.
    const MARKER: &str = "<!-- Generated by UPDATE_EXPECT=1 cargo test --lib reason::code -->\n";

    fn entry(code: &Code) -> String {
        let heading = code.get_message().map(|group| format!("\n### {group}\n\n")).unwrap_or_default();
        let meaning = code.get_documentation().unwrap_or_else(|| panic!("{code} has no doc comment"));
        format!("{heading}- `{code}`: {}\n", meaning.split_whitespace().join(" "))
    }

    #[test]
    fn the_manual_lists_exactly_these_codes() {
        let page = expect_file![PAGE];
        let text = page.data();
        let (before, _) = text.split_once(MARKER).unwrap();
        page.assert_eq(&format!("{before}{MARKER}{}", String::from_iter(Code::VARIANTS.iter().map(entry))));
    }
}
