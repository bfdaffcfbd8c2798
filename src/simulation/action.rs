//! Defines the trait `Action`, for one step of a simulated scenario, such as something that a user does. Its
//! implementations are in [`actions`](super::actions).

use std::{fmt, rc::Rc};

use fastrand::Rng;

use super::world::World;
use crate::{
    api::{DeletePolicy, duration::Limit},
    model::{openshift::OpenShift, settings::Pace},
};

/// Something that a user does, or that happens to the emulator. An action is plain data. Performing it does nothing if
/// the cluster has no object that it applies to.
pub trait Action: fmt::Debug {
    fn perform(&self, world: &mut World);
}

/// The cluster that a scenario starts with.
#[derive(Clone, Copy, Debug)]
pub struct InitialCluster {
    pub openshift: OpenShift,
    pub pace: Pace,
    pub deadline: Limit,
    pub policy: DeletePolicy,
    pub masters: usize,
    pub workers: usize,
    pub spares: usize,
    pub pods: usize,
    /// The number of pods that tolerate every taint, and so come back to a cordoned Node.
    pub tolerant_pods: usize,
    /// The number of pods that have a volume claim each.
    pub databases: usize,
    /// Whether the masters are etcd members, each with an etcd guard pod. If it is false, the scenario resembles an
    /// existing cluster that the emulator has joined with `fauxmetal run`.
    pub has_members: bool,
}

/// A group of related actions, such as a user's changes to hosts, from which a random scenario draws its steps.
pub struct ActionGroup {
    /// Creates the objects that a scenario starts with.
    pub set_up: fn(&mut World, &InitialCluster),
    /// Chooses one of this group's actions at random.
    pub generate: fn(&mut Rng) -> Rc<dyn Action>,
    /// How often this group's actions are chosen, compared with other groups'. Each scenario picks one
    /// of these weights.
    pub weights: [usize; 4],
    /// Removes any obstacle that this group's actions have added, such as a lifecycle hook, so that the cluster can
    /// converge.
    pub release_holds: fn(&mut World),
}

impl ActionGroup {
    pub const fn new(generate: fn(&mut Rng) -> Rc<dyn Action>) -> Self {
        Self { set_up: |_, _| {}, generate, weights: [1, 1, 3, 6], release_holds: |_| {} }
    }
}

/// The filter for an action that applies to every object of its kind.
pub fn any<K>(_: &K) -> bool {
    true
}
