//! Defines the descriptor of a controller. The emulator, `--disable`, `why` and the simulation know a controller only
//! through its descriptor.
//!
//! A descriptor is a constant, so it can be read without a cluster.

mod name;
mod options;
pub mod webhook;
mod why;

use self::webhook::Webhook;
pub use self::{
    name::{Disabled, Name},
    options::{Abilities, Authority, ContainerRuntime, Needs, Options},
    why::Why,
};
use crate::engine::{Planner, Watch};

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
    pub why: Why,
}

impl Controller {
    /// Whether this controller runs: the cluster meets its needs, and the user has not disabled it.
    pub fn runs(&self, options: &Options) -> bool {
        options.abilities.meet(self.needs) && !options.disabled.contains(self.name)
    }

    /// Returns the controller's planners, each labelled with the controller's name.
    pub fn named_planners(&self, options: &Options) -> Vec<Planner> {
        (self.planners)(options).into_iter().map(|planner| planner.part_of(self.name.as_str())).collect()
    }
}
