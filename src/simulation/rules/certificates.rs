//! Checks that a Node which joins long after its Machine was created does so only once an administrator has approved a
//! CSR. The machine approver approves a kubelet's CSRs automatically only for two hours after the Machine's creation.

use std::time::Duration;

use k8s_openapi::api::{certificates::v1::CertificateSigningRequest as Csr, core::v1::Node};

use crate::{
    api::{BareMetalHost, meta::Meta},
    model::node::NodeExt,
    simulation::{
        history::{ClusterState, Write},
        objects::consumer_of,
        rule::{EmulatorWrite, RuleSet, rules},
    },
};

pub const RULES: RuleSet =
    RuleSet { at_every_write: rules![a_late_node_needs_an_approval], every_second: &[], once_converged: &[] };

/// The age from which a Machine's Node must not join without an administrator's approval. The machine approver accepts
/// requests for two hours after a Machine's creation, and ten minutes are added for slow requests.
const TOO_OLD: Duration = Duration::from_mins(130);

fn a_late_node_needs_an_approval(write: &EmulatorWrite) -> Option<String> {
    let node = write.after::<Node>().filter(|_| write.before.is_none())?;
    let is_late = |cluster: ClusterState| {
        let machine = cluster.local::<BareMetalHost>(node.short_name()).and_then(|host| consumer_of(cluster, host));
        machine.is_some_and(|machine| write.at > machine.created_at() + TOO_OLD)
    };
    // A kubelet keeps its certificate, so it needs no approval to register a deleted Node again.
    let mut earlier = write.cluster.writes_to(node).filter_map(Write::after::<Node>);
    if !write.is_true_and_seen(is_late) || earlier.any(|it| it.instance() == node.instance()) {
        return None;
    }
    let is_approved = write.cluster.writes_after(0).filter_map(Write::after::<Csr>).any(|it| it.status.is_some());
    (!is_approved).then(|| format!("Node {} joined though nobody has approved a request", node.short_name()))
}
