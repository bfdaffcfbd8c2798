//! Defines what the Machine controller needs from a provider.

use k8s_openapi::api::core::v1::NodeAddress;

use super::{
    blocker::Blocker,
    pending::{Misconfigured, Pending},
};
use crate::{
    api::{Machine, identity::InstanceId},
    engine::{Effect, Plan, View},
};

/// Gives Machines their instances. Like a planner it is pure, so it gives the same answer until the view changes.
pub trait Actuator: Send + Sync {
    fn observe(&self, view: &View, machine: &Machine) -> Observed;

    /// Plans the next step towards giving the Machine an instance.
    fn create(&self, view: &View, machine: &Machine) -> Result<Plan<Pending>, Misconfigured>;

    /// Plans the next step of removing the Machine's instance. This must work for any Machine, however malformed.
    fn remove(&self, view: &View, machine: &Machine) -> Plan<Blocker>;

    /// Replaces [`Self::remove`] after the deletion's deadline. A bare-metal Machine's host is powered off and
    /// released without being cleaned. A libvirt Machine's VM is not waited for.
    fn abandon(&self, view: &View, machine: &Machine) -> Plan<Blocker>;
}

/// A provider's report on a Machine's instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub existence: Existence,
    /// The instance that the Machine has now, in whatever state it is.
    pub instance: Option<InstanceId>,
    /// The annotations that the provider wants set on the Machine.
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
    /// The instance is missing from the cache. A missing instance makes a Machine `Failed` for good, so this live read
    /// must confirm it first.
    Unconfirmed(Box<Effect>),
    /// The provider cannot tell whether the instance exists, for this reason.
    Unknown(String),
}
