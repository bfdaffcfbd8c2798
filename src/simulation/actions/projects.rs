//! Users add and delete namespaces, grant an SCC, and ask for serving certificates and for the service
//! CA's certificate.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration,
    core::v1::{ConfigMap, Namespace, Secret, Service, ServiceAccount},
    rbac::v1::{ClusterRole, RoleBinding},
};
use serde_json::json;

use crate::{
    api::{
        meta::Meta,
        security::{GROUP as SCC_GROUP, Words},
    },
    controllers::security::stock,
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster},
        objects::{AUTHORITY_KEY, INJECT_AUTHORITY, SERVING_SECRET, SHOP, from_json},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { set_up, weights: [0, 1, 1, 6], ..ActionGroup::new(generate) };

const PRIVILEGED_ROLE: &str = "system:openshift:scc:privileged";

#[derive(Debug)]
enum Project {
    /// Creates or deletes a namespace. Deleting it frees its range of user IDs for the next namespace.
    ToggleNamespace(&'static str),
    ToggleGrant,
    ToggleService(&'static str),
    DeleteCertificate(Nth),
    ToggleWebhook,
    /// Removes the service CA's certificate from a ConfigMap.
    ClearAuthority(Nth),
    DeleteAuthority(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..13) {
        0..5 => Project::ToggleNamespace(rng.one_of(["alpha", "beta", "gamma"])),
        5 => Project::ToggleGrant,
        6..9 => Project::ToggleService(rng.one_of(["web", "db"])),
        9 => Project::DeleteCertificate(rng.nth()),
        10 => Project::ToggleWebhook,
        11 => Project::ClearAuthority(rng.nth()),
        _ => Project::DeleteAuthority(rng.nth()),
    })
}

impl Action for Project {
    fn perform(&self, world: &mut World) {
        let is_injected = |map: &ConfigMap| map.annotation(INJECT_AUTHORITY).is_some();
        match *self {
            Self::ToggleNamespace(name) => world.toggle(&namespace(name)),
            Self::ToggleGrant => world.toggle::<RoleBinding>(&from_json(json!({
                "metadata": {"namespace": SHOP, "name": "privileged"},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": PRIVILEGED_ROLE},
                "subjects": [{"kind": "ServiceAccount", "name": "default"}],
            }))),
            Self::ToggleService(name) => world.toggle::<Service>(&from_json(json!({
                "metadata": {"namespace": SHOP, "name": name, "annotations": {SERVING_SECRET: name}},
            }))),
            Self::DeleteCertificate(nth) => world.delete(nth, |secret: &Secret| secret.key().namespace == SHOP),
            Self::ToggleWebhook => world.toggle::<ValidatingWebhookConfiguration>(&from_json(json!({
                "metadata": {"name": SHOP, "annotations": {INJECT_AUTHORITY: "true"}},
                "webhooks": [{"name": "a.example.com", "admissionReviewVersions": [], "sideEffects": "None", "clientConfig": {}}],
            }))),
            Self::ClearAuthority(nth) => {
                world.edit(nth, is_injected, |map| drop(map.data.get_or_insert_default().remove(AUTHORITY_KEY)));
            }
            Self::DeleteAuthority(nth) => world.delete(nth, is_injected),
        }
    }
}

fn namespace(name: &str) -> Namespace {
    from_json(json!({"metadata": {"name": name}}))
}

fn set_up(world: &mut World, _: &InitialCluster) {
    for mut scc in stock::all() {
        if stock::FOR_EVERYONE.contains(&scc.short_name()) {
            scc.groups = Words::of(&["system:authenticated"]);
        }
        world.write(Effect::create(&scc));
    }
    let rule = json!({"verbs": ["use"], "apiGroups": [SCC_GROUP], "resources": ["*"], "resourceNames": ["privileged"]});
    world.write(Effect::create::<ClusterRole>(&from_json(
        json!({"metadata": {"name": PRIVILEGED_ROLE}, "rules": [rule]}),
    )));
    world.write(Effect::create(&namespace(SHOP)));
    world.write(Effect::create::<ServiceAccount>(&from_json(
        json!({"metadata": {"namespace": SHOP, "name": "default"}}),
    )));
}
