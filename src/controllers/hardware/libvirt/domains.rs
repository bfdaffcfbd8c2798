//! Finds the VM of a host, a Machine or a Node, and gives it orders: power actions that are written to its spec.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use crate::{
    api::{
        BareMetalHost,
        identity::{Digest, InstanceId},
        meta::Meta,
    },
    engine::{Effect, Index, View},
    model::{
        domain::{Domain, PowerAction},
        node::NodeExt,
        power::{Boot, Chassis},
    },
};

/// A power action that has failed is not requested of the VM again until this much time has passed.
const RETRY: Duration = Duration::from_secs(3);

const BY_OWNER: Index<Domain, String> = Index::new("owner", |domain| vec![domain.spec.owner.uid.clone()]);

/// The VM of a host or of a Machine.
pub fn domain_of<'a>(view: &View<'a>, owner: &impl Meta) -> Option<&'a Domain> {
    view.find(&BY_OWNER, &owner.id().to_owned()).into_iter().next()
}

pub fn domain_of_node<'a>(view: &View<'a>, node: &Node) -> Option<&'a Domain> {
    view.named(&node.instance()?.to_string())
}

/// Whether the host's current instance is a VM, or the host has no instance and asks for a VM. Asking for a VM does not
/// turn an installed stub into one.
pub fn runs(view: &View, host: &BareMetalHost) -> bool {
    let is_open = !view.sees::<Domain>() || Chassis::of(host).instance.is_none();
    domain_of(view, host).is_some() || (is_open && host.asks_for_vm())
}

/// Returns our ID for the VM's current boot, or `None` while it is off. The guest's kernel has a different boot ID.
pub fn boot_id(domain: &Domain) -> Option<Uuid> {
    domain.has_power().then(|| match domain.observed().boots {
        0 | 1 => Boot::first_of(domain.instance()).id,
        boots => Digest::of(&[&domain.instance(), &boots]).uuid(),
    })
}

/// Returns the write that requests a power action in the VM's spec, or the error if that same action has just failed.
pub fn order(view: &View, domain: &Domain, action: PowerAction) -> Result<Option<Effect>, String> {
    match domain.spec.ordered(action).zip(domain.observed().failure) {
        Some((at, failure)) if !view.has_elapsed(at, RETRY) => Err(failure),
        _ => Ok(Effect::patch(domain, |domain| domain.spec.give(action, view.now()))),
    }
}

/// Fails if another instance's Node already has the VM's name, because the VM's kubelet would take that Node over.
pub fn ensure_name_is_free(view: &View, name: &str, instance: InstanceId) -> Result<(), String> {
    match view.named::<Node>(name) {
        Some(node) if node.instance() != Some(instance) => Err(format!("Node {name} exists and is not this VM's")),
        _ => Ok(()),
    }
}
