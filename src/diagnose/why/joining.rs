//! Explains why a real cluster's Machine has no Node, or why a kubelet has no certificate. The Node may exist and not
//! match the Machine, or the kubelet may be waiting for someone to approve its certificate request.

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    certificates::v1::CertificateSigningRequest,
    core::v1::{Node, NodeAddress},
};
use rcgen::{CertificateSigningRequestParams, DnType, DnValue};

use super::{masters, unknown};
use crate::{
    api::{Machine, meta::Meta},
    controllers::{
        csr::{APPROVAL_WINDOW, CLIENT_SIGNER, NODE_USER_PREFIX, SERVING_SIGNER},
        links,
    },
    engine::{Index, ObjectId, View},
    model::{
        node::NodeExt,
        reason::{Code, Reason, Remedy},
    },
};

const INTERNAL_IP: &str = "InternalIP";

const NODES_BY_CLUE: Index<Node, String> = Index::new("clue", |node| {
    let names = chain!([node.short_name()], provider_id(node), addresses(node).iter().map(|it| it.address.as_str()));
    chain(names.flat_map(clues), links::last_host_of_node(node).map(|host| host.name)).collect()
});
const MACHINES_BY_NODE: Index<Machine, String> =
    Index::new("nodeRef", |machine| Vec::from_iter(machine.node_ref().map(|node| node.name.clone())));
const PENDING_BY_CLUE: Index<CertificateSigningRequest, String> = Index::new("pending", |request| {
    let has_verdict = request.status.iter().flat_map(|status| status.conditions.iter().flatten()).next().is_some();
    if has_verdict { Vec::new() } else { requester(request).iter().flat_map(|node| clues(node)).collect() }
});

/// Explains why a Machine whose server has been provisioned still has no nodeRef.
pub fn of_machine(view: &View, machine: &Machine) -> Reason {
    let names = clues_of(machine);
    let (near, unknown_nodes) = view.trace(|| {
        names.iter().flat_map(|clue| view.find(&NODES_BY_CLUE, clue)).find(|node| is_free(view, node, Some(machine)))
    });
    if let Some(node) = near {
        return not_linked(machine, node, "is not linked to it");
    }
    let (request, unknown_requests) = view.trace(|| pending(view, &names, CLIENT_SIGNER));
    if let Some(request) = request {
        return Reason::new(Code::NodeNotRegistered, "its Node has not registered")
            .rooted_in(unapproved(request, &objection(machine, request)));
    }
    match stranger(view, machine) {
        Some(node) => not_linked(machine, node, "may be its own, but is not linked to it"),
        None if unknown_nodes.is_empty() => {
            let reason = Reason::new(Code::NodeNotRegistered, "its Node has not registered");
            unknown::qualified(view, reason, &unknown_requests)
        }
        None => unknown::qualified(view, Reason::new(Code::NodeNotRegistered, "it has no nodeRef"), &unknown_nodes),
    }
}

/// Finds the request for a client certificate that a registered Node's kubelet waits for, for example after its last
/// certificate has expired.
pub fn client_request(view: &View, node: &Node) -> Option<Reason> {
    view.among_known(|| pending(view, &[node.short_name().to_owned()], CLIENT_SIGNER)).map(|it| unapproved(it, ""))
}

pub fn serving_request(view: &View, node: &Node) -> Option<Reason> {
    let request = view.among_known(|| pending(view, &[node.short_name().to_owned()], SERVING_SIGNER))?;
    Some(unapproved(request, "; it is for the certificate that serves logs and exec"))
}

/// Returns the forms in which a name or an address is compared: in lower case, and for a name also without its domain.
/// Hosts and Nodes often disagree on a name's case and domain.
fn clues(text: &str) -> Vec<String> {
    let text = text.to_lowercase();
    let is_name = text.starts_with(char::is_alphabetic) && !text.contains(':');
    let short = text.split_once('.').filter(|_| is_name).map(|(short, _)| short.to_owned());
    chain([text], short).filter(|clue| !clue.is_empty()).collect()
}

fn clues_of(machine: &Machine) -> Vec<String> {
    let host = links::chosen_host(machine).map(|host| host.name);
    let addresses = machine.addresses().iter().map(|it| it.address.as_str());
    chain!(machine.provider_id(), addresses, host.as_deref(), [machine.short_name()]).flat_map(clues).collect()
}

/// Whether a Node belongs to no Machine other than `except`.
fn is_free(view: &View, node: &Node, except: Option<&Machine>) -> bool {
    links::last_machine_of_node(node).is_none_or(|key| Some(key) == except.map(Meta::key))
        && view.among_known(|| view.count(&MACHINES_BY_NODE, &node.short_name().to_owned())) == 0
}

/// Finds a Node that may be this Machine's, although no name or address ties the two: it has the Machine's role, was
/// created after the Machine, and belongs to no Machine.
fn stranger<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a Node> {
    let is_master = masters::is_master(machine);
    let newest_free = || {
        let of_role = view.all::<Node>().into_iter().filter(|node| node.is_control_plane() == is_master);
        of_role.filter(|node| is_free(view, node, None)).max_by_key(|node| node.created_at()).map(Meta::key)
    };
    let key = view.among_known(|| view.once(("newest free Node", is_master), newest_free));
    view.get::<Node>((*key).as_ref()?).filter(|node| node.created_at() >= machine.created_at())
}

/// Explains why a Node is not linked to a Machine. Upstream links them by an equal providerID, or else by the Node's
/// first InternalIP, and never compares names.
fn not_linked(machine: &Machine, node: &Node, verdict: &str) -> Reason {
    let (own, first) = (internal_ips(machine.addresses()), internal_ips(addresses(node)).first().copied());
    let start = format!("Node {} {verdict}", node.short_name());
    let has_same_id = provider_id(node).is_some_and(|id| machine.provider_id() == Some(id));
    if has_same_id || first.is_some_and(|ip| own.contains(&ip)) {
        return Reason::new(Code::AwaitingController, format!("{start} yet, though they match"));
    }
    let by_id = if provider_id(node).is_some() { "their providerIDs differ" } else { "the Node has no providerID" };
    let by_address = match first {
        None => "the Node has no InternalIP".to_owned(),
        Some(_) if own.is_empty() => "the Machine has no InternalIP".to_owned(),
        Some(ip) => format!("the Node's first InternalIP, {ip}, is not among the Machine's: {}", own.join(", ")),
    };
    Reason::new(Code::NodeNotLinked, format!("{start}: {by_id}, and {by_address}"))
        .naming([ObjectId::of(node)])
        .since(node.created_at())
}

/// Finds the newest certificate request that is neither approved nor denied, from a kubelet with one of these names. A
/// kubelet that has waited too long makes a new request, and then ignores its older ones.
fn pending<'a>(view: &View<'a>, names: &[String], signer: &str) -> Option<&'a CertificateSigningRequest> {
    let requests = names.iter().flat_map(|name| view.find(&PENDING_BY_CLUE, name));
    requests.filter(|request| request.spec.signer_name == signer).max_by_key(|request| request.created_at())
}

fn unapproved(request: &CertificateSigningRequest, detail: &str) -> Reason {
    let (name, node) = (request.short_name(), requester(request).unwrap_or_default());
    Reason::new(Code::CertificatePending, format!("the certificate request {name} of Node {node} is pending{detail}"))
        .naming([ObjectId::of(request)])
        .since(request.created_at())
        .with_remedy(Remedy::ApproveCertificate { request: name.to_owned() })
}

/// Says which rule of the machine approver a new kubelet's request breaks. The text is empty if it breaks none.
fn objection(machine: &Machine, request: &CertificateSigningRequest) -> String {
    let name = requester(request).unwrap_or_default();
    if !machine.addresses().iter().any(|it| it.type_ == "InternalDNS" && it.address == name) {
        "; the machine approver passes it over, since that name is no InternalDNS address of the Machine".to_owned()
    } else if request.created_at().duration_since(machine.created_at()) > APPROVAL_WINDOW {
        "; the machine approver passes it over, since it came more than 2 hours after the Machine".to_owned()
    } else {
        String::new()
    }
}

/// The name of the Node that a certificate request is for. A new kubelet sends its request under a shared service
/// account, so only the subject of the requested certificate names the Node.
fn requester(request: &CertificateSigningRequest) -> Option<String> {
    let node_in = |user: &str| user.strip_prefix(NODE_USER_PREFIX).map(str::to_owned);
    request.spec.username.as_deref().and_then(node_in).or_else(|| {
        let parsed = CertificateSigningRequestParams::from_pem(str::from_utf8(&request.spec.request.0).ok()?).ok()?;
        match parsed.params.distinguished_name.get(&DnType::CommonName)? {
            DnValue::Utf8String(name) => node_in(name),
            DnValue::PrintableString(name) => node_in(name.as_str()),
            _ => None,
        }
    })
}

fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

fn addresses(node: &Node) -> &[NodeAddress] {
    node.status.as_ref().and_then(|status| status.addresses.as_deref()).unwrap_or_default()
}

fn internal_ips(addresses: &[NodeAddress]) -> Vec<&str> {
    let ips = addresses.iter().filter(|it| it.type_ == INTERNAL_IP && !it.address.is_empty());
    ips.map(|it| it.address.as_str()).collect_vec()
}
