//! Creates the certificate signing requests (CSRs) of stub Nodes' kubelets, and waits for a user to approve them.
//!
//! A new kubelet asks for a client certificate before it registers its Node, and for a serving certificate afterwards.
//! Only the CSRs that OpenShift's machine approver would leave pending are created. The others are taken as approved,
//! so an ordinary Machine costs no write.

use std::sync::Arc;

use jiff::SignedDuration;
use k8s_openapi::{
    ByteString,
    api::{
        certificates::v1::{CertificateSigningRequest as Csr, CertificateSigningRequestSpec},
        core::v1::Node,
    },
};

use crate::{
    api::{
        BareMetalHost,
        identity::{Digest, InstanceId},
        keys,
        meta::Meta,
    },
    controllers::{
        descriptor::{Authority, Controller, Name, Needs, Why, may},
        links,
    },
    engine::{
        Effect, Event, ObjectId, Plan, Planner,
        Verb::{Create, Patch},
        View, Watch,
    },
    model::{
        certificate::{CertificateRequest, Usage},
        node::NodeExt,
        reason::{Code, Explain, Reason, Remedy},
        shorthand::named,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("csr"),
    needs: Needs::OwnCluster,
    watches: |_| [links::watches(), vec![Watch::of::<Csr>()]].concat(),
    planners: |options| {
        let authority = Arc::clone(&options.service_authority);
        vec![Planner::for_each(move |view, node| serving_certificate(view, node, &*authority))]
    },
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<Csr>(&[Create]), may::<Node>(&[Patch])],
    why: Why::IF_EMULATED,
};

pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";
pub const NODE_USER_PREFIX: &str = "system:node:";
/// The approver ignores a new kubelet's request if it comes more than this long after the Machine was created.
pub const APPROVAL_WINDOW: SignedDuration = SignedDuration::from_hours(2);

const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
const NODES_GROUP: &str = "system:nodes";

/// Why OpenShift's machine approver would leave a kubelet's CSR pending instead of approving it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("the host has no Machine")]
    NoMachine,
    #[error("the host was reinstalled under a Machine that has had a Node")]
    Reinstalled,
    #[error("it came more than 2 hours after the Machine")]
    Late,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error(
        "its kubelet's certificate request {name} is pending; the machine approver passes it over, since {objection}"
    )]
    Client { name: String, objection: Objection },
    #[error("logs and exec fail while its kubelet's certificate request {0} is pending")]
    Serving(String),
    #[error("its kubelet's certificate request {0} was denied")]
    Denied(String),
}

impl Explain for Wait {
    fn explain(&self, _: &ObjectId) -> Reason {
        let (Self::Client { name, .. } | Self::Serving(name) | Self::Denied(name)) = self;
        let request = ObjectId::named::<Csr>(name);
        let remedy = match self {
            // Once the denied CSR is deleted, the kubelet makes a new one.
            Self::Denied(_) => Remedy::Delete(request.clone()),
            _ => Remedy::ApproveCertificate { request: name.clone() },
        };
        Reason::new(Code::CertificatePending, self).naming([request]).with_remedy(remedy)
    }
}

/// Returns why the machine approver would not approve the client CSR of a newly installed host's kubelet, or `None` if
/// it would.
pub fn objection(view: &View, host: &BareMetalHost) -> Option<Objection> {
    match links::machine_of_host(view, host) {
        None => Some(Objection::NoMachine),
        Some(machine) if links::node_ref(machine).is_some() => Some(Objection::Reinstalled),
        Some(machine) => (view.now() > machine.created_at() + APPROVAL_WINDOW).then_some(Objection::Late),
    }
}

/// Requests the client certificate for the kubelet of a newly installed host, and waits for its approval. The plan is
/// done once the kubelet may register its Node.
pub fn client_certificate(
    view: &View,
    host: &BareMetalHost,
    instance: InstanceId,
    authority: &dyn Authority,
) -> Plan<Wait> {
    let Some(objection) = objection(view, host) else { return Plan::idle() };
    let name = request_name(instance, CLIENT_SIGNER);
    match view.named::<Csr>(&name) {
        Some(request) => await_verdict(request, Wait::Client { name, objection }),
        None => match request(&name, CLIENT_SIGNER, subject(host.short_name(), Usage::ClientAuth), authority) {
            // The CSR is created by impersonating the bootstrap service account. No groups are given, because the API
            // server adds a service account's groups by itself.
            Ok(request) => Plan::of(Effect::create_as(BOOTSTRAPPER.to_owned(), &[], &request)),
            Err(error) => Plan::wait(Wait::Client { name, objection }).reporting(failure(host, &error)),
        },
    }
}

/// Requests a kubelet's serving certificate, and waits for a user to approve the CSR. Only a Node without a Machine
/// needs this. Such a Node registers with the annotation `AWAITS_SERVING_CERTIFICATE`, which is removed here after the
/// approval.
fn serving_certificate(view: &View, node: &Node, authority: &dyn Authority) -> Plan<Wait> {
    let Some(instance) = node.annotation(keys::AWAITS_SERVING_CERTIFICATE).and_then(|_| node.instance()) else {
        return Plan::idle();
    };
    let name = request_name(instance, SERVING_SIGNER);
    let plan = match view.named::<Csr>(&name) {
        Some(request) => await_verdict(request, Wait::Serving(name)),
        None => {
            let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
            let subject = CertificateRequest {
                dns_names: vec![node.short_name().to_owned()],
                addresses: addresses.filter(|it| it.type_ == "InternalIP").flat_map(|it| it.address.parse()).collect(),
                ..subject(node.short_name(), Usage::ServerAuth)
            };
            let user = subject.common_name.clone();
            match request(&name, SERVING_SIGNER, subject, authority) {
                Ok(request) => Plan::of(Effect::create_as(user, &[NODES_GROUP], &request)),
                Err(error) => Plan::wait(Wait::Serving(name)).reporting(failure(node, &error)),
            }
        }
    };
    if !plan.is_done() {
        return plan;
    }
    Plan::of(Effect::patch(node, |node| node.remove_annotation(keys::AWAITS_SERVING_CERTIFICATE)))
}

fn await_verdict(request: &Csr, pending: Wait) -> Plan<Wait> {
    let has = |type_| request.status.iter().flat_map(|it| it.conditions.iter().flatten()).any(|it| it.type_ == type_);
    match (has("Approved"), has("Denied")) {
        (true, _) => Plan::idle(),
        (_, true) => Plan::wait(Wait::Denied(request.short_name().to_owned())),
        _ => Plan::wait(pending),
    }
}

/// Returns the name of an instance's CSR for this signer. It looks like a name from `generateName`, but its suffix is
/// twice as long, so that the names of two instances do not collide.
fn request_name(instance: InstanceId, signer: &str) -> String {
    let suffix = |half: u8| Digest::of(&[&instance, &signer, &half]).name_suffix();
    format!("csr-{}{}", suffix(0), suffix(1))
}

fn subject(node: &str, usage: Usage) -> CertificateRequest {
    CertificateRequest {
        common_name: format!("{NODE_USER_PREFIX}{node}"),
        organization: Some(NODES_GROUP.to_owned()),
        usages: vec![Usage::DigitalSignature, usage],
        ..CertificateRequest::default()
    }
}

fn request(name: &str, signer: &str, subject: CertificateRequest, authority: &dyn Authority) -> anyhow::Result<Csr> {
    let spec = CertificateSigningRequestSpec {
        request: ByteString(authority.signing_request(&subject)?.into()),
        signer_name: signer.to_owned(),
        usages: Some(subject.usages.iter().map(Usage::to_string).collect()),
        ..CertificateSigningRequestSpec::default()
    };
    Ok(Csr { metadata: named(name), spec, status: None })
}

fn failure(about: &impl crate::engine::Object, error: &anyhow::Error) -> Event {
    Event::warning(about, "CertificateRequestFailed", format!("{error:#}"))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::{
        api::{Machine, NAMESPACE, meta::ObjectKey},
        controllers::descriptor::FakeAuthority,
        engine::Snapshot,
    };

    const START: Timestamp = Timestamp::UNIX_EPOCH;
    const INSTANCE: &str = "00000000000000000000000000000abc";

    fn judged(request: &Csr, verdict: &str) -> Csr {
        let status = from_value(json!({"conditions": [{"type": verdict, "status": "True"}]})).unwrap();
        Csr { status, ..request.clone() }
    }

    #[test]
    fn the_approver_lets_in_only_the_first_node_of_a_young_machine() {
        let mut host = BareMetalHost::default();
        host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new(NAMESPACE, "a")));
        let under_machine = |status: Value, now| {
            let metadata = json!({"namespace": NAMESPACE, "name": "a", "creationTimestamp": START});
            let machine: Machine = from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap();
            objection(&Snapshot::default().put(machine).view(now), &host)
        };
        let end = START + APPROVAL_WINDOW;
        assert_eq!(under_machine(json!({}), end), None);
        assert_eq!(under_machine(json!({}), end + SignedDuration::from_secs(1)), Some(Objection::Late));
        let linked = json!({"nodeRef": {"kind": "Node", "name": "a", "uid": "1"}});
        assert_eq!(under_machine(linked, START), Some(Objection::Reinstalled));
        assert_eq!(objection(&Snapshot::default().view(START), &host), Some(Objection::NoMachine));
    }

    #[test]
    fn a_kubelet_asks_once_and_waits_for_the_verdict() {
        let (mut cluster, host) = (Snapshot::default(), BareMetalHost::default());
        let instance = INSTANCE.parse().unwrap();
        let plan = |cluster: &Snapshot| client_certificate(&cluster.view(START), &host, instance, &FakeAuthority);
        let request = plan(&cluster).effects[0].applied_to(&Csr::default());
        let name = request.short_name().to_owned();
        assert_eq!(request.spec.signer_name, CLIENT_SIGNER);

        let pending = Wait::Client { name: name.clone(), objection: Objection::NoMachine };
        assert_eq!(plan(cluster.put(request.clone())), Plan::wait(pending));
        assert_eq!(plan(cluster.put(judged(&request, "Denied"))), Plan::wait(Wait::Denied(name)));
        assert_eq!(plan(cluster.put(judged(&request, "Approved"))), Plan::idle());
    }

    #[test]
    fn a_node_awaits_its_serving_certificate_until_that_is_approved() {
        let mut cluster = Snapshot::default();
        let plan = |cluster: &Snapshot, node: &Node| serving_certificate(&cluster.view(START), node, &FakeAuthority);
        let status = json!({"nodeInfo": {"machineID": INSTANCE}});
        let metadata = json!({"name": "a", "labels": {keys::BACKEND: "stub"}});
        let mut node: Node = from_value(json!({"metadata": metadata, "status": status})).unwrap();
        assert_eq!(plan(&cluster, &node), Plan::idle());

        node.annotate(keys::AWAITS_SERVING_CERTIFICATE, true);
        let request = plan(&cluster, &node).effects[0].applied_to(&Csr::default());
        assert_eq!(request.spec.signer_name, SERVING_SIGNER);
        assert_eq!(plan(cluster.put(request.clone()), &node), Plan::wait(Wait::Serving(request.short_name().into())));
        let node = plan(cluster.put(judged(&request, "Approved")), &node).effects[0].applied_to(&node);
        assert_eq!(node.annotation(keys::AWAITS_SERVING_CERTIFICATE), None);
    }
}
