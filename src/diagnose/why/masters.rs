//! Explains why the etcd operator's preDrain hook still blocks a master's deletion, for when etcd's own list of members
//! is not available. The answer is worked out from the masters' Machines and Nodes, by the rules of upstream's etcd
//! operator.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;

use super::unknown;
use crate::{
    api::{ClusterOperator, Machine, Phase, keys, meta::Meta},
    controllers::links,
    engine::{Index, ObjectId, View},
    model::{
        etcd::ETCD_OPERATOR,
        node::NodeExt,
        reason::{Code, Reason},
    },
};

/// The usual number of masters, and so of etcd members. It is assumed here, since etcd's real size is not known.
const USUAL_SIZE: usize = 3;

const MASTERS: Index<Machine, ()> = Index::new("master", |machine| Vec::from_iter(is_master(machine).then_some(())));

pub fn is_master(machine: &Machine) -> bool {
    matches!(machine.label(keys::MACHINE_ROLE), Some("master" | "arbiter"))
}

/// Explains why this Machine is still a member of etcd.
pub fn departure(view: &View, machine: &Machine) -> Reason {
    let (reason, unknown) =
        view.trace(|| {
            let members = view.find(&MASTERS, &()).into_iter().filter(|it| it.node_ref().is_some()).collect_vec();
            let failing_node = |master: &Machine| links::node_by_ref(view, master).filter(|node| !node.is_ready());
            let failing = members.iter().filter_map(|member| failing_node(member)).collect_vec();
            let is_healthy = failing_node(machine).is_none();
            if is_healthy && !failing.is_empty() {
                let names = failing.iter().map(|node| node.short_name()).join(", ");
                let message =
                    format!("no healthy member leaves etcd while another is unhealthy, and Node {names} is not Ready");
                Reason::new(Code::EtcdUnhealthy, message).naming(failing.into_iter().map(ObjectId::of::<Node>))
            } else if members.len() < USUAL_SIZE + usize::from(is_healthy) {
                Reason::new(
                    Code::EtcdMemberNeeded,
                    "etcd keeps its size, so this member leaves once a new master has joined",
                )
            } else {
                Reason::new(Code::AwaitingController, "the etcd operator has yet to let it go")
                    .naming([ObjectId::named::<ClusterOperator>(ETCD_OPERATOR)])
            }
        });
    unknown::qualified(view, reason, &unknown)
}

/// Finds a new master that is still being provisioned, and so could replace the deleting one.
pub fn successor<'a>(view: &View<'a>) -> Option<&'a Machine> {
    let is_coming = |it: &&Machine| !it.is_deleting() && it.node_ref().is_none() && it.phase() != Some(Phase::Failed);
    view.among_known(|| view.find(&MASTERS, &())).into_iter().find(is_coming)
}
