//! Objects that are made from others, and put back when they are changed.

use kube::{ResourceExt, api::ObjectMeta};

use crate::{
    api::{MachineConfig, MachineConfigSpec, identity::Digest, keys, meta::Meta},
    engine::{Effect, Object, View},
};

/// Stands where upstream has its controller's commit.
pub fn controller_version() -> String {
    format!("{:032x}", Digest::of(&[&crate::api::OPENSHIFT_VERSION]).0)
}

/// A MachineConfig that is marked as a controller's.
pub fn machine_config(name: &str, role: Option<&str>, spec: MachineConfigSpec) -> MachineConfig {
    let mut config = MachineConfig::new(name, spec);
    config.annotate(keys::GENERATED_BY, controller_version());
    config.metadata.labels = role.map(|role| [(keys::CONFIG_ROLE.to_owned(), role.to_owned())].into());
    config
}

pub fn owned_by<K: Object>(mut object: K, owner: &impl Object) -> K {
    object.meta_mut().owner_references = owner.controller_owner_ref(&()).map(|owner| vec![owner]);
    object
}

pub fn is_owned_by(object: &impl Object, owner: &impl Object) -> bool {
    object.controller().is_some_and(|controller| controller.uid == owner.id())
}

/// The write that brings an object into being as wanted. Others' labels and annotations stay, and
/// `copy` takes over the rest.
pub fn ensure<K: Object>(view: &View, wanted: K, copy: impl FnOnce(&mut K, K)) -> Option<Effect> {
    let Some(existing) = view.get::<K>(&wanted.key()) else { return Some(Effect::create(&wanted)) };
    if existing.is_deleting() {
        return None;
    }
    Effect::patch(existing, |object| {
        let ObjectMeta { labels, annotations, owner_references, .. } = wanted.meta().clone();
        labels.into_iter().for_each(|labels| object.labels_mut().extend(labels));
        annotations.into_iter().for_each(|annotations| object.annotations_mut().extend(annotations));
        if object.controller() != wanted.controller() {
            object.meta_mut().owner_references = owner_references;
        }
        copy(object, wanted);
    })
}

/// A MachineConfig's labels decide which pools it reaches, so they are ours alone.
pub fn ensure_config(view: &View, wanted: MachineConfig) -> Option<Effect> {
    ensure(view, wanted, |config, wanted| (config.metadata.labels, config.spec) = (wanted.metadata.labels, wanted.spec))
}
