//! Implements the steps of a power cycle, whether a Machine's annotation or a Metal3Remediation asked for it.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{backup, wait::Wait};
use crate::{
    api::{BareMetalHost, HostState, Machine, Phase, keys, meta::Meta},
    controllers::{drain, links, machine::deletion::delete_node},
    engine::{Effect, Object, Plan, View},
    model::power::Chassis,
};

const HARD_REBOOT: &str = r#"{"mode":"hard","force":false}"#;

/// The objects that the steps of one Machine's power cycle read and write.
pub struct Cycle<'a> {
    view: &'a View<'a>,
    pub machine: &'a Machine,
    pub host: &'a BareMetalHost,
    /// The key of the reboot annotation that keeps the host powered off.
    hold: String,
}

/// Whether a power cycle can help this Machine, which must be neither deleting nor `Failed`.
pub fn is_curable(machine: &Machine) -> bool {
    !machine.is_deleting() && machine.phase() != Some(Phase::Failed)
}

impl<'a> Cycle<'a> {
    pub fn of(view: &'a View<'a>, machine: &'a Machine, hold: String) -> Option<Self> {
        let host = links::host_of_machine(view, machine)?;
        let is_provisioned = matches!(host.state(), HostState::Provisioned | HostState::ExternallyProvisioned);
        (is_provisioned && machine.instance().is_some()).then_some(Self { view, machine, host, hold })
    }

    /// Powers the host off and keeps it off, and then deletes its Node and that Node's pods.
    ///
    /// Deleting the Node lets its pods start elsewhere, so the host must be off first. A single version of the host
    /// object must show both that the power is off and that it has the reboot annotation `self.hold`, which keeps it
    /// off. The Node's labels and annotations are saved in the annotations of `holder`.
    pub fn fence(&self, holder: &impl Object) -> Plan<Wait> {
        let hold = Effect::patch(self.host, |host| host.annotate(&self.hold, HARD_REBOOT));
        if hold.is_some() || self.reads_on() || Chassis::of(self.host).is_on() {
            return Plan::wait(Wait::PowerOff(self.host.key())).and(hold);
        }
        let Some(node) = links::node_of_machine(self.view, self.machine) else {
            // The Node is gone, so its pods are deleted now. Upstream leaves that to Kubernetes' garbage collection of
            // pods, which happens before a real host has rebooted. A simulated host would be back too soon for that.
            return drain::sweep(self.view, self.host.short_name()).into_iter().collect();
        };
        match backup::save(node, holder).or_else(|| delete_node(node)) {
            Some(step) => Plan::of(step),
            None => Plan::wait(Wait::NodeFinalizers { node: node.name_any(), finalizers: node.finalizers().to_vec() }),
        }
    }

    /// Returns the new Node once the host is powered on again and its kubelet has registered. The Node need not be
    /// Ready.
    pub fn returned_node(&self) -> Result<&'a Node, Wait> {
        if self.host.annotation(&self.hold).is_some() || !self.reads_on() {
            return Err(Wait::PowerOn(self.host.key()));
        }
        // The Machine must also have its nodeRef, or a health check would treat it as a Machine that never started.
        let node = links::node_of_machine(self.view, self.machine)
            .filter(|node| !node.is_deleting() && self.machine.node_ref().is_some());
        node.ok_or_else(|| Wait::Node(self.host.name_any()))
    }

    /// Deletes the Machine, but only if a new Machine would take its place.
    pub fn replace(&self) -> Option<Effect> {
        let is_replaceable = self.machine.controller().is_some()
            && self.machine.label(keys::MACHINE_ROLE) != Some("master")
            && !self.host.spec.externally_provisioned;
        is_replaceable.then(|| Effect::delete_unchanged(self.machine))
    }

    fn reads_on(&self) -> bool {
        self.host.status.as_ref().is_some_and(|status| status.powered_on)
    }
}
