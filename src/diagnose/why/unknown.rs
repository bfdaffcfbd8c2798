//! Decides what `why` may say when it lacks objects, because a dump does not include them or the user may not list
//! them. An object that cannot be seen may still exist.
//!
//! The view records which unread objects a reason depends on, as *gaps*. Such a reason is dropped, unless its [`Basis`]
//! shows that it is true anyway. So a newly added [`Code`] is safe by default, and needs an entry in `Basis::of` only
//! if its reasons should be stated despite gaps.

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{LimitRange, Node, ResourceQuota, ServiceAccount},
    rbac::v1::{Role, RoleBinding},
};

use super::{
    command::resource,
    explanation::{Entry, Explanation},
};
use crate::{
    api::{BareMetalHost, Fault, Machine, NAMESPACE},
    engine::{Coverage, Gap, Kind, Unknown, View},
    model::reason::{Code, Reason, Remedy},
};

/// One message names at most this many sets of objects that were not read. The suggested commands still gather all of
/// the sets.
const MOST_NAMED: usize = 3;

/// How far a reason can be trusted when `why` could not read some objects, for example because a dump omits them.
#[derive(PartialEq)]
enum Basis {
    /// Objects that were read prove the reason, and no unread object could change it.
    Conclusive,
    /// Objects that were read prove the reason, but unread objects may hold a cause that would be named instead.
    Provisional,
    /// The reason may rely on an object being absent. It could then be false, since the object may exist among those
    /// that were not read.
    Absence,
}

impl Basis {
    fn of(reason: &Reason) -> Self {
        use Code::*;
        let root = reason.root_cause();
        match root.code {
            code if code.is_refusal() || root.objects.iter().any(|it| it.kind.is::<Fault>()) => Self::Conclusive,
            NotKnown | More | Unreadable | InvalidSpec | MachineFailed | MachineNotReconciled => Self::Conclusive,
            PreDrainHook | PreTerminateHook | PodFinalizer | NodeFinalizer | MachineFinalizer => Self::Conclusive,
            HostPaused | HostDetached | HostUnmanaged | HostQuarantined | HealthCheckPaused => Self::Conclusive,
            DisruptionBudget | PoolPaused | KubeletConfigPending | CertificatePending => Self::Conclusive,
            Unschedulable | ContainerWaiting | ContainerCrashing | ContainerFailed => Self::Conclusive,
            ContainerNotReady | MemoryLimit | OrdinaryUser | PodsRefused | NodeNotReady => Self::Conclusive,
            ControlPlaneGate | PodStopping | EtcdMemberNeeded | InstanceNotRemoved => Self::Provisional,
            HostBusy | HostError | HostHeldOff | HostDeprovisioning | HostPoweringOff => Self::Provisional,
            HostNotProvisioned | HostPoweredOff | HostBooting | InstanceStarting => Self::Provisional,
            NodeUnavailable | UpdateDraining | Rebooting | AwaitingController => Self::Provisional,
            VolumeAttaching | VolumeAttachedElsewhere | AttachFailed | VolumeDetaching => Self::Provisional,
            _ => Self::Absence,
        }
    }
}

/// Returns the reasons that `find` gives, except those that may be false because some objects were not read. If any are
/// dropped, one reason is added that says which objects are missing.
pub fn checked<I: IntoIterator<Item = Reason>>(view: &View, find: impl FnOnce() -> I) -> Vec<Reason> {
    let (found, unknown) = view.trace(|| Vec::from_iter(find()));
    let count = found.len();
    let mut reasons = found.into_iter().filter_map(|reason| stated(view, reason, &unknown)).collect_vec();
    reasons.extend((reasons.len() < count).then(|| missing(view, &unknown)));
    reasons
}

/// Takes a reason that was worked out without the objects in `unknown`. Returns it in the form in which it may be
/// stated, or `None` if it may be false.
pub fn stated(view: &View, reason: Reason, unknown: &Unknown) -> Option<Reason> {
    match Basis::of(&reason) {
        Basis::Conclusive => Some(reason),
        Basis::Absence if !lacks_only_faults(unknown) => None,
        _ => Some(qualified(view, reason, unknown)),
    }
}

/// Whether Faults are the only objects that `why` may be missing. If so, the reasons that it has found are still true,
/// since a Fault can only add another cause.
fn lacks_only_faults(unknown: &Unknown) -> bool {
    unknown.gaps().all(|gap| gap.kind.is::<Fault>())
}

/// Whether any Machines, hosts or Nodes are among the objects that `why` could not read, for example because a dump
/// lacks them. A planner takes such an object for deleted, and so plans different work from what the cluster's
/// controllers are doing. Its reason to wait may then be a true statement, and yet not be what holds the cluster up.
pub fn lacks_links(unknown: &Unknown) -> bool {
    unknown.gaps().any(|Gap { kind, .. }| kind.is::<Machine>() || kind.is::<BareMetalHost>() || kind.is::<Node>())
}

/// Adds a note to a reason that is known to be true. The note says which unread objects might have explained more, and
/// how to gather them. The reason's suggested fixes (its cures) are removed, since the unread objects could show them
/// to be wrong.
pub fn qualified(view: &View, mut reason: Reason, unknown: &Unknown) -> Reason {
    if unknown.is_empty() || reason.code == Code::NotKnown {
        return reason;
    }
    let Reason { message, remedies, .. } = missing(view, unknown);
    reason.message = format!("{} ({message})", reason.message);
    reason.remedies.retain(|remedy| remedy.is_probe() || remedy.risk().is_some());
    reason.remedies.extend(remedies);
    reason.cause = reason.cause.map(|cause| Box::new(qualified(view, *cause, unknown)));
    reason
}

/// Unless `unknown` is empty, replaces an explanation's state with "cannot be judged in full", and says what is
/// missing. The state may hold a count, which unread objects would make wrong.
pub fn with_doubtful_state(view: &View, mut explanation: Explanation, unknown: &Unknown) -> Explanation {
    if !unknown.is_empty() {
        "cannot be judged in full".clone_into(&mut explanation.state);
        explanation.add_waits([missing(view, unknown)]);
    }
    explanation
}

/// Removes every part of an explanation that may be false because the objects in `unknown` were not read.
///
/// The caller gets `unknown` by building the explanation inside `View::trace`, which reports where searches may have
/// missed objects. It does not report the searches inside a nested `View::trace`, so the code that makes such a nested
/// call must allow for those itself.
pub fn vetted(view: &View, mut explanation: Explanation, unknown: &Unknown) -> Explanation {
    let is_true = |reason: &Reason| lacks_only_faults(unknown) || Basis::of(reason) != Basis::Absence;
    explanation.entries.retain(|entry| !matches!(entry, Entry::Waiting(reason) if !is_true(reason)));
    explanation.later.retain(is_true);
    with_doubtful_state(view, explanation, unknown)
}

/// Says which objects are unknown, and how to get them.
pub fn missing(view: &View, unknown: &Unknown) -> Reason {
    let message = unknown.gaps().map(|gap| describe(view, gap)).unique().take(MOST_NAMED).join("; ");
    let gatherable = unknown.gaps().filter(|gap| !matches!(view.coverage(&gap.kind), Coverage::Forbidden(_)));
    gatherable.map(inspection).fold(Reason::new(Code::NotKnown, message), Reason::with_remedy)
}

fn describe(view: &View, Gap { kind, namespace }: &Gap) -> String {
    let (objects, namespace) = (&kind.plural, namespace.as_deref());
    match (view.coverage(kind), namespace) {
        (Coverage::Forbidden(refusal), _) => format!("the {objects} are not known: {refusal}"),
        (Coverage::Namespaces(_), None) => format!("the {objects} of some namespaces were not gathered"),
        (Coverage::NotGathered, _) if view.keys(kind).next().is_some() => {
            format!("some {objects} may not have been gathered")
        }
        (_, None | Some("")) => format!("the {objects} were not gathered"),
        (_, Some(namespace)) => format!("the {objects} of namespace {namespace} were not gathered"),
    }
}

fn inspection(Gap { kind, namespace }: &Gap) -> Remedy {
    let (namespace, resource) = match namespace.as_deref().or(kind.is::<BareMetalHost>().then_some(NAMESPACE)) {
        None => (None, "namespaces".to_owned()),
        Some("") => (None, resource(kind)),
        Some(namespace) if decides_admission(kind) => {
            return Remedy::List { namespace: namespace.to_owned(), resource: resource(kind) };
        }
        // `oc adm inspect` of a namespace gathers only Kubernetes' own kinds, so the custom resources in the Machine
        // API's namespace must be asked for by kind.
        Some(NAMESPACE) if kind.api_version.contains(".io/") => (Some(NAMESPACE), resource(kind)),
        Some(namespace) => (None, format!("ns/{namespace}")),
    };
    Remedy::Inspect { namespace, resource }
}

/// Whether this is one of the kinds that decide a pod's admission, and that the user must save with `oc get`.
/// `oc adm inspect` of a namespace leaves these kinds out. Inspecting the kind itself would give a file for each
/// object, and such files do not prove that there are no other objects.
fn decides_admission(kind: &Kind) -> bool {
    kind.is::<LimitRange>()
        || kind.is::<ResourceQuota>()
        || kind.is::<ServiceAccount>()
        || kind.is::<Role>()
        || kind.is::<RoleBinding>()
}
