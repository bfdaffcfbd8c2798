//! Turns a PerformanceProfile into a MachineConfig, a KubeletConfig, a Tuned and a RuntimeClass.
//!
//! A profile's finalizer keeps it until those four objects are gone.

pub mod binding;
pub(super) mod boot_arguments;
mod components;
mod status;
pub(super) mod tuned;
pub mod validation;

use k8s_openapi::api::node::v1::RuntimeClass;

pub use self::status::Degraded;
use self::{
    binding::{Binding, BindingError},
    components::Components,
};
use super::generated;
use crate::{
    api::{
        KubeletConfig, MachineConfig, MachineConfigPool, PerformanceProfile, TUNING_NAMESPACE, Tuned, keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Effect, Object, ObjectId, Plan, View},
    model::reason::{Code, Explain, Reason, Remedy},
};

/// Why a PerformanceProfile is not Available, or why a deleted one is still there.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("{}: {}", .0.reason(), .0.to_string().trim_end())]
    Degraded(Degraded),
    #[error("{0} has yet to go")]
    Removing(ObjectId),
}

impl Explain for Wait {
    fn explain(&self, profile: &ObjectId) -> Reason {
        let degraded = match self {
            Self::Removing(object) => return Reason::new(Code::RemovingComponents, self).naming([object.clone()]),
            Self::Degraded(degraded) => degraded,
        };
        let pool = ObjectId::named::<MachineConfigPool>;
        Reason::new(Code::ProfileDegraded, self).with_remedy(match degraded {
            Degraded::Binding(BindingError::NoLabels(name)) => {
                Some(Remedy::Label { object: pool(name), key: keys::CONFIG_ROLE, value: name.clone() })
            }
            Degraded::Binding(BindingError::NoSelector(name)) => Some(Remedy::Edit(pool(name))),
            Degraded::Pool { .. } | Degraded::Tuned(_) => None,
            _ => Some(Remedy::Edit(profile.clone())),
        })
    }
}

pub fn plan(view: &View, profile: &PerformanceProfile) -> Plan<Wait> {
    if profile.is_deleting() {
        return remove(view, profile);
    }
    if let Some(write) = Effect::patch(profile, |profile| profile.add_finalizer(keys::PROFILE_FINALIZER)) {
        return Plan::of(write);
    }
    let (writes, degraded) = match Binding::of(view, profile) {
        Err(error) => (Vec::new(), Some(Degraded::Binding(error))),
        Ok(binding) => match writes(view, profile, &binding) {
            Err(degraded) => (Vec::new(), Some(degraded)),
            Ok(writes) if writes.is_empty() => (writes, status::trouble_downstream(view, profile, binding.pool)),
            Ok(writes) => match writes.iter().find_map(|write| view.refusal(write)) {
                Some(refusal) => (writes, Some(Degraded::Components(refusal.to_string()))),
                None => return writes.into_iter().collect(),
            },
        },
    };
    let status = status::write(profile, degraded.as_ref(), view.now());
    Plan { waiting: degraded.map(Wait::Degraded), ..writes.into_iter().chain(status).collect() }
}

pub(super) fn has_writes_due(view: &View) -> bool {
    !boot_arguments::plan(view).is_done() || view.all().into_iter().any(|it| !plan(view, it).effects.is_empty())
}

fn writes(view: &View, profile: &PerformanceProfile, binding: &Binding) -> Result<Vec<Effect>, Degraded> {
    if profile.is_paused() {
        return Ok(Vec::new());
    }
    let Components { machine_config, kubelet_config, tuned, runtime_class } =
        Components::of(profile, binding).map_err(Degraded::Components)?;
    let writes = [
        generated::ensure(view, tuned, |tuned, wanted| tuned.spec = wanted.spec),
        generated::ensure_config(view, machine_config),
        generated::ensure(view, kubelet_config, |config, wanted| config.spec = wanted.spec),
        generated::ensure(view, runtime_class, |class, wanted| {
            (class.handler, class.scheduling) = (wanted.handler, wanted.scheduling);
        }),
    ];
    Ok(writes.into_iter().flatten().collect())
}

fn remove(view: &View, profile: &PerformanceProfile) -> Plan<Wait> {
    fn left<K: Object>(
        view: &View,
        profile: &PerformanceProfile,
        key: ObjectKey,
    ) -> Option<(ObjectId, Option<Effect>)> {
        let object = view.get::<K>(&key).filter(|object| generated::is_owned_by(*object, profile))?;
        Some((ObjectId::of(object), (!object.is_deleting()).then(|| Effect::delete(object))))
    }
    let left = [
        left::<KubeletConfig>(view, profile, ObjectKey::cluster(components::name(profile))),
        left::<MachineConfig>(view, profile, ObjectKey::cluster(components::machine_config_name(profile))),
        left::<Tuned>(view, profile, ObjectKey::new(TUNING_NAMESPACE, tuned::name(profile))),
        left::<RuntimeClass>(view, profile, ObjectKey::cluster(components::name(profile))),
    ];
    let (objects, deletions): (Vec<_>, Vec<_>) = left.into_iter().flatten().unzip();
    match objects.into_iter().next() {
        Some(object) => Plan::wait(Wait::Removing(object)).and_all(deletions.into_iter().flatten()),
        None => Plan::of(Effect::patch(profile, |profile| profile.remove_finalizer(keys::PROFILE_FINALIZER))),
    }
}
