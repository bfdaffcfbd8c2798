//! Copies a MachineAutoscaler's limits into the MachineSet annotations that the autoscaler reads.

use itertools::Itertools;

use crate::{
    api::{
        MachineSet,
        autoscaler::{CLUSTER_AUTOSCALER_NAME, ClusterAutoscaler, MachineAutoscaler, ScaleTarget},
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Effect, Event, Kind, ObjectId, Plan, View},
    model::reason::{Code, Explain, Reason, Remedy},
};

const FINALIZER: &str = "machinetarget.autoscaling.openshift.io";
/// This MachineSet annotation holds the `namespace/name` of the set's MachineAutoscaler.
const OWNER: &str = "autoscaling.openshift.io/machineautoscaler";
/// These annotations tell the autoscaler a new Node's capacity. Each entry has the current key, the older key, and the
/// factor that converts from the older key's unit.
const CAPACITIES: [([&str; 2], u64); 4] = [
    (keys::CAPACITY_CPU, 1),
    (keys::CAPACITY_MEMORY, 1 << 20),
    (["capacity.cluster-autoscaler.kubernetes.io/gpu-count", "machine.openshift.io/GPU"], 1),
    (["capacity.cluster-autoscaler.kubernetes.io/maxPods", "machine.openshift.io/maxPods"], 1),
];

/// Why a MachineAutoscaler has no effect. Upstream's message is used wherever upstream has the same error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("MachineAutoscaler validation error: {0}")]
    Invalid(String),
    #[error("Error getting target: unsupported MachineAutoscaler target")]
    Unsupported,
    #[error("Error getting target: MachineSet.machine.openshift.io {0:?} not found")]
    Missing(String),
    #[error("Error setting target owner: already owned by another MachineAutoscaler")]
    Taken(ObjectKey),
    #[error("nothing scales until there is a ClusterAutoscaler named {CLUSTER_AUTOSCALER_NAME}")]
    NoClusterAutoscaler,
}

impl Explain for Wait {
    fn explain(&self, autoscaler: &ObjectId) -> Reason {
        let edit = |code| Reason::new(code, self).with_remedy(Remedy::Edit(autoscaler.clone()));
        match self {
            Self::Invalid(_) => edit(Code::InvalidSpec),
            Self::Unsupported | Self::Missing(_) => edit(Code::ScaleTargetUnusable),
            Self::Taken(owner) => edit(Code::ScaleTargetUnusable).naming([ObjectId::keyed::<MachineAutoscaler>(owner)]),
            Self::NoClusterAutoscaler => Reason::new(Code::NoClusterAutoscaler, self),
        }
    }
}

/// The MachineAutoscaler that a set's annotation names, if it still exists.
pub fn owner_of<'a>(view: &View<'a>, set: &MachineSet) -> Option<&'a MachineAutoscaler> {
    view.get(&ObjectKey::parse(set.annotation(OWNER)?))
}

/// Annotates the target MachineSet with the replica limits, and removes those annotations from a former target. The
/// MachineAutoscaler's finalizer and `status.lastTargetRef` are written first, so that the annotated set can still be
/// found and cleaned up after a crash.
pub fn plan(view: &View, autoscaler: &MachineAutoscaler) -> Plan<Wait> {
    let wanted = &autoscaler.spec.scale_target_ref;
    let last = autoscaler.status.as_ref().and_then(|status| status.last_target_ref.as_ref());
    let former = last.filter(|last| autoscaler.is_deleting() || *last != wanted);
    if let Some(write) = former.and_then(|former| release(view, autoscaler, former)) {
        return Plan::of(write);
    }
    if autoscaler.is_deleting() {
        return Plan::of(Effect::patch(autoscaler, |autoscaler| autoscaler.remove_finalizer(FINALIZER)));
    }
    let set = match usable_target(view, autoscaler) {
        Ok(set) => set,
        Err((reason, wait)) => return Plan::wait(wait.clone()).reporting(Event::warning(autoscaler, reason, wait)),
    };
    let updated = format!("Updated MachineAutoscaler target: {}", set.key());
    let write = Effect::patch(autoscaler, |autoscaler| autoscaler.add_finalizer(FINALIZER))
        .or_else(|| {
            Effect::patch_status(autoscaler, |it| {
                it.status.get_or_insert_default().last_target_ref = Some(wanted.clone())
            })
        })
        .or_else(|| {
            Some(annotate(set, autoscaler)?.announcing(Event::normal(autoscaler, "SuccessfulUpdate", updated)))
        });
    match view.named::<ClusterAutoscaler>(CLUSTER_AUTOSCALER_NAME) {
        Some(_) => Plan::of(write),
        None => Plan::wait(Wait::NoClusterAutoscaler).and(write),
    }
}

/// Finds the MachineSet to scale. An error includes the `reason` string for the Event that reports it.
fn usable_target<'a>(view: &View<'a>, autoscaler: &MachineAutoscaler) -> Result<&'a MachineSet, (&'static str, Wait)> {
    let complaints = autoscaler.complaints();
    if !complaints.is_empty() {
        return Err(("FailedValidation", Wait::Invalid(complaints.iter().join(", "))));
    }
    let set = target(view, autoscaler, &autoscaler.spec.scale_target_ref).map_err(|wait| ("FailedGetTarget", wait))?;
    match owner_of(view, set).filter(|owner| owner.id() != autoscaler.id()) {
        Some(owner) => Err(("FailedSetOwner", Wait::Taken(owner.key()))),
        None => Ok(set),
    }
}

fn target<'a>(view: &View<'a>, autoscaler: &MachineAutoscaler, target: &ScaleTarget) -> Result<&'a MachineSet, Wait> {
    let kind = Kind::of::<MachineSet>();
    if target.kind != kind.name || target.api_version.as_deref() != Some(&kind.api_version) {
        return Err(Wait::Unsupported);
    }
    view.get(&autoscaler.key().sibling(&target.name)).ok_or_else(|| Wait::Missing(target.name.clone()))
}

fn annotate(set: &MachineSet, autoscaler: &MachineAutoscaler) -> Option<Effect> {
    let mut limited = set.clone();
    limited.annotate(OWNER, autoscaler.key());
    for (key, limit) in
        keys::AUTOSCALER_LIMITS.into_iter().zip([autoscaler.spec.min_replicas, autoscaler.spec.max_replicas])
    {
        limited.annotate(key, limit);
    }
    if limited == *set {
        return None;
    }
    for ([present, older], unit) in CAPACITIES {
        let amount = set.annotation(older).and_then(|amount| amount.parse::<u64>().ok()?.checked_mul(unit));
        if let Some(amount) = amount.filter(|_| set.annotation(present).is_none()) {
            limited.annotate(present, amount);
        }
    }
    Effect::patch(set, |set| *set = limited)
}

fn release(view: &View, autoscaler: &MachineAutoscaler, former: &ScaleTarget) -> Option<Effect> {
    let set = target(view, autoscaler, former).ok()?;
    owner_of(view, set).filter(|owner| owner.id() == autoscaler.id())?;
    Effect::patch(set, |set| {
        keys::AUTOSCALER_LIMITS.into_iter().chain([OWNER]).for_each(|key| set.remove_annotation(key))
    })
}
