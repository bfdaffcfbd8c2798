//! Defines a controller's descriptor, which lists its planners, watches, webhooks, CRDs and RBAC permissions. The
//! emulator, `--disable`, `why`, the simulation, the list of CRDs and `deploy/rbac.yaml` know a controller only through
//! its descriptor.
//!
//! A descriptor is a constant, so it can be read without a cluster.

mod name;
mod options;
mod right;
pub mod webhook;
mod why;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

#[cfg(test)]
pub use self::options::FakeAuthority;
use self::webhook::Webhook;
pub use self::{
    name::{Disabled, Name},
    options::{Abilities, Authority, ContainerRuntime, Needs, Options},
    right::{Right, may},
    why::Why,
};
use crate::engine::{Planner, Watch};

pub type Crd = CustomResourceDefinition;

pub struct Controller {
    pub name: Name,
    pub needs: Needs,
    /// The kinds that the controller reads, besides the settings. They are watched even while the controller is
    /// disabled, since the webhooks, the journal and the dashboard read the same cache.
    pub watches: fn(Abilities) -> Vec<Watch>,
    pub planners: fn(&Options) -> Vec<Planner>,
    /// The controller's admission webhooks. They are served even while it is disabled, because a user's replacement
    /// controller relies on them.
    pub webhooks: fn(&Options) -> Vec<Webhook>,
    /// The CRDs of the controller's own kinds. They are installed even while it is disabled.
    pub crds: fn(Abilities) -> Vec<Crd>,
    /// What the controller may ask of the API server, besides listing what it watches. Objects that no API server
    /// stores, such as VMs, need no RBAC permission.
    #[cfg_attr(not(test), expect(dead_code, reason = "tests generate deploy/rbac.yaml from it, and enforce it"))]
    pub rights: fn(Abilities) -> Vec<Right>,
    pub why: Why,
}

impl Controller {
    /// Whether this controller runs: the cluster meets its needs, and the user has not disabled it.
    pub fn runs(&self, options: &Options) -> bool {
        options.abilities.meet(self.needs) && !options.disabled.contains(self.name)
    }

    /// Returns the rights in the field `rights`, plus the right to list each kind that the controller watches.
    #[cfg(test)]
    pub fn all_rights(&self, abilities: Abilities) -> Vec<Right> {
        let watching = (self.watches)(abilities).into_iter().map(Right::to_keep);
        watching.chain((self.rights)(abilities)).collect()
    }

    /// Returns the controller's planners, each labelled with the controller's name.
    pub fn named_planners(&self, options: &Options) -> Vec<Planner> {
        (self.planners)(options).into_iter().map(|planner| planner.part_of(self.name.as_str())).collect()
    }
}
