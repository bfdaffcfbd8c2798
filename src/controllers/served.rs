//! The controllers whose work is to answer the API server. Planners do no I/O, so `emulator::server` does that work.

use k8s_openapi::{
    api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::ResourceExt;

use crate::{
    api::crds::own_cluster_crds,
    controllers::descriptor::{
        Controller, Name, Needs, Why,
        webhook::{Handler, Webhook},
    },
    engine::Watch,
};

/// The admission webhooks. The server adds the planner that registers them, or removes them if they are disabled.
pub const WEBHOOKS: Controller = Controller {
    name: Name::new("webhooks"),
    needs: Needs::Callbacks,
    watches: |_| vec![Watch::of::<MutatingWebhookConfiguration>(), Watch::of::<ValidatingWebhookConfiguration>()],
    planners: |_| Vec::new(),
    webhooks: |options| Vec::from_iter(options.abilities.is_own_cluster.then(crd_replacement)),
    why: Why::NEVER_WAITS,
};

/// OpenShift's API of projects.
pub const PROJECTS: Controller = Controller {
    name: Name::new("projects"),
    needs: Needs::OwnCluster,
    watches: |_| Vec::new(),
    planners: |_| Vec::new(),
    webhooks: |_| Vec::new(),
    why: Why::NEVER_WAITS,
};

/// Returns the webhook that lets a user's CRD replace a preinstalled CRD of the same name.
fn crd_replacement() -> Webhook {
    let webhook = Webhook::new::<CustomResourceDefinition>(
        "fauxmetal",
        "replace-crd.fauxmetal.test",
        false,
        Handler::DeleteUnusedCrd,
    );
    Webhook { only_names: own_cluster_crds().iter().map(ResourceExt::name_any).collect(), ..webhook.only_on_create() }
}
