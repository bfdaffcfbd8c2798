//! What the Machine controller needs from a provider.

use k8s_openapi::api::core::v1::NodeAddress;

use super::{
    blocker::Blocker,
    pending::{Misconfigured, Pending},
};
use crate::{
    api::{Machine, identity::InstanceId},
    engine::{Effect, Plan, View},
};

/// Gives Machines their instances. Like a planner it is pure, and says the same until the view changes.
pub trait Actuator: Send + Sync {
    fn observe(&self, view: &View, machine: &Machine) -> Observed;

    /// The next step towards an instance.
    fn create(&self, view: &View, machine: &Machine) -> Result<Plan<Pending>, Misconfigured>;

    /// The next step towards having none. It must work for any Machine, however malformed.
    fn remove(&self, view: &View, machine: &Machine) -> Plan<Blocker>;

    /// As [`Self::remove`], past the deadline: stops the instance and lets go of what cannot be cleaned.
    fn abandon(&self, view: &View, machine: &Machine) -> Plan<Blocker>;
}

/// What a provider has for a Machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub existence: Existence,
    /// What runs for the Machine now, in whatever state.
    pub instance: Option<InstanceId>,
    /// To be set on the Machine.
    pub annotations: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Existence {
    Exists {
        provider_id: Option<String>,
        addresses: Vec<NodeAddress>,
    },
    #[default]
    Missing,
    /// Missing from the cache. That makes a Machine `Failed` for good, so this live read comes first.
    Unconfirmed(Box<Effect>),
    /// The provider cannot tell.
    Unknown(String),
}
