//! Lists what can stand between a deleting Machine and its removal.

use std::{fmt, time::Duration};

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::{
    api::{BareMetalHost, FaultType, LifecycleHook, keys, meta::ObjectKey},
    controllers::drain::{Cause, Holdout},
    engine::RefusedRequest,
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

/// A blocker is reported on the Machine only after this long, since a shorter wait is not worth a write.
const REPORT_DELAY: Duration = Duration::from_secs(1);
const QUEUED_REPORT_DELAY: Duration = Duration::from_secs(8);
/// How long work that is under way may go on past a deletion's deadline before the deletion is forced. At most three
/// steps get this extra time: the cordon, the drain and the instance's removal. So the Machine is still gone within 30
/// seconds of the deadline, as the docs guarantee.
const FORCE_GRACE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    PreDrainHooks(Vec<LifecycleHook>),
    /// The Node waits for its turn to be cordoned. `other` is the control-plane Node that is cordoned now, if one is.
    ControlPlaneGate {
        node: String,
        other: Option<String>,
    },
    Pod(Holdout),
    PreTerminateHooks(Vec<LifecycleHook>),
    HostPaused(ObjectKey),
    HostDetached(ObjectKey),
    /// A Fault keeps the host from being cleaned or powered off.
    HostFault {
        host: ObjectKey,
        fault: String,
        type_: FaultType,
    },
    HostError {
        host: ObjectKey,
        message: String,
    },
    HostDeprovisioning {
        host: ObjectKey,
        takes: Duration,
    },
    HostPoweringOff {
        host: ObjectKey,
        takes: Duration,
    },
    /// The request to delete the VM of a libvirt Machine is refused. Such a Machine has no host.
    InstanceNotRemoved(Box<RefusedRequest>),
    NodeFinalizers {
        node: String,
        finalizers: Vec<String>,
    },
    MachineFinalizers(Vec<String>),
    /// The API server refuses a request that the Machine's own deletion planner sends.
    Refused(Box<RefusedRequest>),
    /// The deletion waits for another planner's work, and a request of that planner is refused.
    WorkRefused(Box<RefusedRequest>),
}

impl Blocker {
    /// Returns the object that another planner is working on, if the deletion waits only for that work.
    pub fn work_in_progress(&self) -> Option<ObjectId> {
        match self {
            Self::ControlPlaneGate { node, other: None } => Some(ObjectId::named::<Node>(node)),
            Self::Pod(Holdout { pod, cause: Cause::Stopping { .. } }) => Some(ObjectId::keyed::<Pod>(pod)),
            Self::HostDeprovisioning { host, .. } | Self::HostPoweringOff { host, .. } => {
                Some(ObjectId::keyed::<BareMetalHost>(host))
            }
            _ => None,
        }
    }

    /// How long this blocker must have lasted before the Machine reports it. The delay is longer for a deprovisioning
    /// or power-off that should be quick. If such a step is late, its requests are probably just waiting in the
    /// engine's queue, and writing a report would lengthen that queue.
    pub(super) fn report_delay(&self) -> Duration {
        match self {
            Self::HostDeprovisioning { takes, .. } | Self::HostPoweringOff { takes, .. } if *takes < REPORT_DELAY => {
                QUEUED_REPORT_DELAY
            }
            _ => REPORT_DELAY,
        }
    }

    /// How long this blocker must have lasted before the deadline overrides it, or `None` if it cannot be overridden.
    /// Work that is under way gets extra time, so that a deletion that is merely slow is not forced.
    pub(super) fn force_grace(&self) -> Option<Duration> {
        match self {
            Self::Refused(_) => None,
            Self::Pod(Holdout { cause: Cause::Stopping { .. } | Cause::Refused(_), .. })
            | Self::ControlPlaneGate { other: None, .. }
            | Self::InstanceNotRemoved(_)
            | Self::WorkRefused(_)
            | Self::HostDeprovisioning { .. }
            | Self::HostPoweringOff { .. } => Some(FORCE_GRACE),
            _ => Some(Duration::ZERO),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |hooks: &[LifecycleHook]| {
            hooks.iter().map(|hook| format!("{} (owner {})", hook.name, hook.owner)).join(", ")
        };
        match self {
            Self::PreDrainHooks(hooks) => write!(f, "preDrain hook {} holds the drain", named(hooks)),
            Self::ControlPlaneGate { other: None, .. } => f.write_str("the Node waits for its turn to be cordoned"),
            Self::ControlPlaneGate { other: Some(other), .. } => {
                write!(f, "control-plane Nodes are drained one at a time, and Node {other} is cordoned")
            }
            Self::Pod(holdout) => holdout.fmt(f),
            Self::PreTerminateHooks(hooks) => write!(f, "preTerminate hook {} holds the instance", named(hooks)),
            Self::HostPaused(host) => write!(f, "host {} is paused", host.name),
            Self::HostDetached(host) => write!(f, "host {} is detached", host.name),
            Self::HostFault { host, fault, type_ } => {
                write!(f, "host {} is held by Fault {fault} ({type_})", host.name)
            }
            Self::HostError { host, message } => write!(f, "host {} is failing: {message}", host.name),
            Self::HostDeprovisioning { host, .. } => write!(f, "host {} is deprovisioning", host.name),
            Self::HostPoweringOff { host, .. } => write!(f, "host {} is powering off", host.name),
            Self::InstanceNotRemoved(refused) => write!(f, "its VM cannot be removed: {}", refused.message),
            Self::NodeFinalizers { node, finalizers } => {
                write!(f, "Node {node} is held by finalizer {}", finalizers.join(", "))
            }
            Self::MachineFinalizers(finalizers) => {
                write!(f, "the Machine is held by finalizer {}", finalizers.join(", "))
            }
            Self::Refused(refused) | Self::WorkRefused(refused) => refused.fmt(f),
        }
    }
}

impl Explain for Blocker {
    fn explain(&self, machine: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        let on_host = |code, host| reason(code).naming([ObjectId::keyed::<BareMetalHost>(host)]);
        let remove_annotation = |host, key: &str| Remedy::RemoveAnnotation {
            object: ObjectId::keyed::<BareMetalHost>(host),
            key: key.to_owned(),
        };
        match self {
            Self::PreDrainHooks(_) => reason(Code::PreDrainHook),
            Self::PreTerminateHooks(_) => reason(Code::PreTerminateHook),
            Self::ControlPlaneGate { node, other } => reason(Code::ControlPlaneGate)
                .naming([ObjectId::named::<Node>(other.as_ref().unwrap_or(node))])
                .with_remedy(other.clone().map(|node| Remedy::Uncordon { node })),
            Self::Pod(holdout) => holdout.explain(machine),
            Self::HostPaused(host) => {
                on_host(Code::HostPaused, host).with_remedy(remove_annotation(host, keys::PAUSED))
            }
            Self::HostDetached(host) => {
                on_host(Code::HostDetached, host).with_remedy(remove_annotation(host, keys::DETACHED))
            }
            Self::HostFault { host, fault, .. } => on_host(Code::HostFault, host).blaming_fault(fault),
            Self::HostError { host, .. } => {
                on_host(Code::HostError, host).with_remedy(Remedy::Edit(ObjectId::keyed::<BareMetalHost>(host)))
            }
            Self::HostDeprovisioning { host, .. } => on_host(Code::HostDeprovisioning, host),
            Self::HostPoweringOff { host, .. } => on_host(Code::HostPoweringOff, host),
            Self::InstanceNotRemoved(refused) => reason(Code::DomainNotRemoved).caused_by(refused.reason()),
            Self::NodeFinalizers { node, .. } => reason(Code::NodeFinalizer).naming([ObjectId::named::<Node>(node)]),
            Self::MachineFinalizers(_) => reason(Code::MachineFinalizer),
            Self::Refused(refused) | Self::WorkRefused(refused) => refused.reason(),
        }
    }
}
