//! Picks the kind of server for a host or a Node.

use k8s_openapi::api::core::v1::Node;

use super::{
    backend::{Command, Hardware, Progress},
    libvirt::{self, Libvirt},
    stub::Stub,
};
use crate::{api::BareMetalHost, engine::View, model::node::NodeExt};

pub fn of_host(view: &View, host: &BareMetalHost) -> &'static dyn Hardware {
    if libvirt::runs(view, host) { &Libvirt } else { &Stub }
}

/// Returns the hardware behind a Node, or `None` for a Node that fauxmetal did not create.
pub fn of_node(node: &Node) -> Option<&'static dyn Hardware> {
    node.instance()?;
    Some(if node.is_vm() { &Libvirt } else { &Stub })
}

/// Cuts a host's power without going through its BMC, even if the host is paused or detached. Only
/// `spec.online` turns it on again.
pub fn cut_power(view: &View, host: &BareMetalHost) -> Progress {
    of_host(view, host).run(view, host, Command::CutPower, view.now()).stored_on(host)
}
