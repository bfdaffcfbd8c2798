//! Tells whether the simulated kubelet of a Node is running.

use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use crate::{
    api::{BareMetalHost, FaultType, identity::InstanceId},
    controllers::{
        hardware::{self, Silence, faults},
        links,
    },
    engine::View,
    model::{node::NodeExt, power::Chassis},
};

/// A running kubelet.
#[derive(Clone, Copy)]
pub struct Kubelet<'a> {
    pub node: &'a Node,
    pub host: &'a BareMetalHost,
    pub instance: InstanceId,
    pub boot: Uuid,
    /// Whether the kubelet is healthy. An unhealthy kubelet still reports status, but neither starts nor stops a pod.
    pub is_healthy: bool,
}

impl<'a> Kubelet<'a> {
    /// Returns the Node's running kubelet, or why it sends no heartbeats. Returns `None` if the Node's kubelet is not
    /// simulated.
    pub fn of(view: &View<'a>, node: &'a Node) -> Option<Result<Self, Silence>> {
        let hardware = hardware::of_node(node).filter(|hardware| !hardware.has_real_kubelet())?;
        if let Some(silence) = hardware.silence(view, node) {
            return Some(Err(silence));
        }
        let host = links::host_of_node(view, node)?;
        let (instance, boot) = (node.instance()?, Chassis::of(host).boot?.id);
        Some(Ok(Self { node, host, instance, boot, is_healthy: is_healthy(view, host) }))
    }
}

pub fn is_healthy(view: &View, host: &BareMetalHost) -> bool {
    faults::active(view, host, FaultType::KubeletUnhealthy).is_none()
}
