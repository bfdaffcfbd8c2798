//! What fauxmetal reads from a Node.

use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};
use uuid::Uuid;

use super::domain::LIBVIRT;
use crate::api::{identity::InstanceId, keys, meta::Meta};

/// The taint that goes with `spec.unschedulable`.
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";

/// The namespace in which each Node has a Lease with the Node's name.
pub const LEASE_NAMESPACE: &str = "kube-node-lease";
/// The API server is configured to reach a kubelet at the entry of this type in the Node's `status.addresses`. The
/// usual `InternalIP` would not work, since a stub Node's IP address is made up. Real bare-metal Nodes do not use this
/// type, so it is free for that purpose.
pub const KUBELET_ADDRESS_TYPE: &str = "ExternalDNS";

/// Accessors and predicates for a Node.
pub trait NodeExt {
    fn condition(&self, type_: &str) -> Option<&NodeCondition>;
    fn taints(&self) -> &[Taint];
    fn is_cordoned(&self) -> bool;
    fn is_control_plane(&self) -> bool;

    /// Whether the Node was registered by a real kubelet in one of our VMs.
    fn is_vm(&self) -> bool;

    /// The ID of the instance (one installation of a host's operating system) that registered this Node, or `None` for
    /// a Node that fauxmetal did not create.
    fn instance(&self) -> Option<InstanceId>;

    /// The ID of the boot in which the kubelet last reported.
    fn boot_id(&self) -> Option<Uuid>;

    fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Whether the condition Ready is `Unknown`, which means that nothing has been heard from the kubelet.
    fn is_unreachable(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "Unknown")
    }
}

impl NodeExt for Node {
    fn condition(&self, type_: &str) -> Option<&NodeCondition> {
        self.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == type_)
    }

    fn taints(&self) -> &[Taint] {
        self.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn is_cordoned(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
    }

    fn is_control_plane(&self) -> bool {
        self.label(keys::ROLE_CONTROL_PLANE).or(self.label(keys::ROLE_MASTER)).is_some()
    }

    fn is_vm(&self) -> bool {
        self.label(keys::BACKEND) == Some(LIBVIRT)
    }

    fn instance(&self) -> Option<InstanceId> {
        self.label(keys::BACKEND)?;
        self.status.as_ref()?.node_info.as_ref()?.machine_id.parse().ok()
    }

    fn boot_id(&self) -> Option<Uuid> {
        self.status.as_ref()?.node_info.as_ref()?.boot_id.parse().ok()
    }
}

/// Adds a taint unless the Node has one with the same key and effect.
pub fn add_taint(node: &mut Node, taint: Taint) {
    if !node.taints().iter().any(|held| held.key == taint.key && held.effect == taint.effect) {
        node.spec.get_or_insert_default().taints.get_or_insert_default().push(taint);
    }
}

/// Removes the taints with this key.
pub fn remove_taint(node: &mut Node, key: &str) {
    if let Some(spec) = &mut node.spec {
        spec.taints.iter_mut().for_each(|taints| taints.retain(|taint| taint.key != key));
        spec.taints.take_if(|taints| taints.is_empty());
    }
}
