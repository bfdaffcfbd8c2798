//! Describes the controllers that only answer HTTP requests from the API server. Planners do no I/O, so
//! `emulator::server` serves those requests.

use k8s_openapi::{
    api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};

use crate::{
    controllers::descriptor::{
        Controller, Name, Needs, Why, may,
        webhook::{Handler, Webhook},
    },
    engine::{
        Verb::{Create, Delete, Patch},
        Watch,
    },
};

/// The controller for the admission webhooks. It has no planner here: `emulator::server` adds the planner that
/// registers the webhooks, or that removes them if this controller is disabled.
pub const WEBHOOKS: Controller = Controller {
    name: Name::new("webhooks"),
    needs: Needs::Callbacks,
    watches: |_| vec![Watch::of::<MutatingWebhookConfiguration>(), Watch::of::<ValidatingWebhookConfiguration>()],
    planners: |_| Vec::new(),
    webhooks: |options| Vec::from_iter(options.abilities.is_own_cluster.then(crd_replacement)),
    crds: |_| Vec::new(),
    rights: |_| {
        vec![
            may::<MutatingWebhookConfiguration>(&[Create, Patch, Delete]),
            may::<ValidatingWebhookConfiguration>(&[Create, Patch, Delete]),
        ]
    },
    why: Why::NEVER_WAITS,
};

/// The controller for OpenShift's API group `project.openshift.io`, whose requests `emulator::server` answers.
pub const PROJECTS: Controller = Controller {
    name: Name::new("projects"),
    needs: Needs::OwnCluster,
    watches: |_| Vec::new(),
    planners: |_| Vec::new(),
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| Vec::new(),
    why: Why::NEVER_WAITS,
};

/// Returns the webhook that lets a user's CRD replace a preinstalled CRD of the same name. Only `controllers::registry`
/// knows the preinstalled CRDs, so that module limits the webhook to their names.
fn crd_replacement() -> Webhook {
    let webhook = Webhook::new::<CustomResourceDefinition>(
        "fauxmetal",
        "replace-crd.fauxmetal.test",
        false,
        Handler::DeleteUnusedCrd,
    );
    webhook.only_on_create()
}
