//! Builds the emulator that the simulation runs. It has the controllers of a cluster started by `fauxmetal up`, but
//! none of the network servers.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use crate::{
    controllers::{
        descriptor::{Abilities, FakeAuthority, Options, Right},
        registry,
    },
    engine::{Effect, Planner, Verb, Watch},
    model::program_switch::ProgramSwitch,
};

pub fn planners() -> Vec<Planner> {
    registry::planners(&Options { service_authority: Arc::new(FakeAuthority), ..Options::new(Abilities::OWN_CLUSTER) })
}

/// The controllers' watches, and one for `ProgramSwitch`, by which an upgrade asks for the control plane to be
/// restarted on another release. The real emulator keeps that kind in memory, but here the simulated API server stores
/// it.
pub fn watches() -> Vec<Watch> {
    [registry::watches(Abilities::OWN_CLUSTER), vec![Watch::of::<ProgramSwitch>()]].concat()
}

/// Returns an error message if the rights in a controller's descriptor do not allow `request`. If `controller` is
/// `None`, the request comes from the engine itself, which may only read objects.
pub fn missing_right(controller: Option<&str>, request: &Effect) -> Option<String> {
    static RIGHTS: LazyLock<BTreeMap<&str, Vec<Right>>> = LazyLock::new(|| {
        registry::CONTROLLERS.iter().map(|it| (it.name.as_str(), it.all_rights(Abilities::OWN_CLUSTER))).collect()
    });
    let (verb, target) = (request.action.verb(), &request.target);
    let Some(controller) = controller else {
        return (verb != Verb::Read).then(|| format!("no controller asked to {verb} {target}"));
    };
    // Discovery needs no RBAC right, since every user may use it. Nor does a `ProgramSwitch`, since outside the
    // simulation it is not stored in the API server.
    let is_allowed = verb == Verb::Discover
        || target.kind.is::<ProgramSwitch>()
        || RIGHTS[controller].iter().any(|right| right.allows(verb, target));
    (!is_allowed).then(|| format!("the descriptor of {controller} has no right to {verb} {target}"))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    #[test]
    fn one_controllers_right_is_no_excuse_for_another() {
        let delete = Effect::delete(&Node::default());
        let refused = [Some("machine"), Some("kubelet"), None].map(|sender| missing_right(sender, &delete).is_some());
        assert_eq!(refused, [false, true, true]);
    }
}
