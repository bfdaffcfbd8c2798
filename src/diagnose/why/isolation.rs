//! Names the NetworkPolicies that cut a pod off from the API server, from DNS or from the caller of its webhook, and
//! the faults between it and the API server.
//!
//! Only pods that run a real process under fauxmetal are checked. Policies have no effect on simulated pods, and a real
//! cluster has further network rules that are not read here.

use itertools::{Itertools, chain};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ServiceReference, ValidatingWebhookConfiguration},
        core::v1::{Namespace, Pod, Service},
        networking::v1::NetworkPolicy,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use crate::{
    api::{
        ClusterOperator, FaultType,
        meta::{Meta, ObjectKey},
    },
    backends::containers::network::{
        party::{API_NAMESPACE, API_PORT, DNS_NAMESPACE, DNS_PORT, HOST_NAMESPACE_LABEL, Party, named_port},
        policy::{self, Denial},
    },
    controllers::{hardware::faults, kubelet::has_real_container},
    engine::{ObjectId, View, Watch},
    model::{
        etcd::ETCD_OPERATOR,
        network::Protocol,
        pod::PodExt,
        reason::{Code, Reason, Remedy},
    },
};

const DEFAULT_WEBHOOK_PORT: i32 = 443;

/// The kinds that are read here, besides pods and Nodes.
pub fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<NetworkPolicy>(),
        Watch::of::<Namespace>(),
        Watch::of::<Service>(),
        Watch::of::<MutatingWebhookConfiguration>(),
        Watch::of::<ValidatingWebhookConfiguration>(),
    ]
}

/// A connection that NetworkPolicies deny to a pod.
enum Loss<'a> {
    ApiServer,
    Dns,
    WebhookCaller { webhook: &'a str, port: u16 },
}

pub fn of_pod(view: &View, pod: &Pod) -> Vec<Reason> {
    losses(view, pod).iter().map(reason).chain(api_faults(view, pod)).collect()
}

/// Lists the pods that are cut off, with their reasons. A pod is left out if all its egress is denied and DNS is the
/// only connection that it misses, since such a pod is probably isolated on purpose.
pub fn all(view: &View) -> Vec<(ObjectId, Reason)> {
    let of_each = view.all::<Pod>().into_iter().flat_map(|pod| match &losses(view, pod)[..] {
        [(Loss::Dns, Denial { is_total: true, .. })] => Vec::new(),
        losses => losses.iter().map(|loss| (ObjectId::of(pod), reason(loss))).collect(),
    });
    let clients = view.all::<Pod>().into_iter().filter(|pod| is_api_client(pod));
    let of_faults = clients.flat_map(|pod| api_faults(view, pod).into_iter().map(|reason| (ObjectId::of(pod), reason)));
    of_each.chain(of_faults).collect()
}

fn api_faults(view: &View, pod: &Pod) -> Vec<Reason> {
    if !has_real_container(pod) || pod.is_finished() {
        return Vec::new();
    }
    let of_faults = faults::on_pod(view, pod).into_iter().map(|fault| {
        let (name, type_) = (fault.short_name(), fault.spec.type_);
        let effect = match type_ {
            FaultType::ApiErrors => "fails half of its requests to the API server",
            FaultType::StaleWatch => "holds back the events of its watches",
            _ => "cuts it off from the API server",
        };
        Reason::new(Code::FaultInForce, format!("Fault {name} ({type_}) {effect}"))
            .since(fault.since())
            .blaming_fault(name)
    });
    let of_quorum = faults::has_lost_quorum(view).then(|| {
        Reason::new(Code::EtcdUnhealthy, "etcd has lost its quorum, so pods cannot reach the API server")
            .naming([ObjectId::named::<ClusterOperator>(ETCD_OPERATOR)])
    });
    of_faults.chain(of_quorum).collect()
}

fn losses<'a>(view: &View<'a>, pod: &'a Pod) -> Vec<(Loss<'a>, Denial)> {
    // Nothing is reported if a relevant policy or label was not read, since it could allow a connection that seems to
    // be denied.
    view.known(|| denials(view, pod)).unwrap_or_default()
}

fn denials<'a>(view: &View<'a>, pod: &'a Pod) -> Vec<(Loss<'a>, Denial)> {
    let own = if has_real_container(pod) && !pod.is_deleting() { Party::of(view, pod) } else { None };
    let Some(own) = own else { return Vec::new() };
    let api_server = is_api_client(pod).then(|| (Loss::ApiServer, policy::check_api_server(view, &own)));
    let dns = uses_cluster_dns(pod).then(|| (Loss::Dns, policy::check_dns(view, &own, Protocol::Udp)));
    let webhooks = webhooks(view).filter_map(|(webhook, service)| Some((webhook, served_port(view, service, pod)?)));
    let webhooks = webhooks.unique_by(|(_, port)| *port).map(|(webhook, port)| {
        let verdict = policy::check(view, &Party::calling_api_server(), &own, Protocol::Tcp, port);
        (Loss::WebhookCaller { webhook, port }, verdict)
    });
    chain!(api_server, dns, webhooks).filter_map(|(loss, verdict)| Some((loss, verdict.err()?))).collect()
}

fn reason((loss, denial): &(Loss, Denial)) -> Reason {
    let message = match loss {
        Loss::ApiServer => format!("{denial} to the API server (port {API_PORT} of the pods in {API_NAMESPACE})"),
        Loss::Dns => format!("{denial} to DNS (UDP port {DNS_PORT} of the pods in {DNS_NAMESPACE})"),
        Loss::WebhookCaller { webhook, port } => format!(
            "{denial} from the API server to webhook {webhook} (port {port}, from the namespace with the label \
             {HOST_NAMESPACE_LABEL})"
        ),
    };
    let policies = denial.policies.iter().map(ObjectId::keyed::<NetworkPolicy>).collect_vec();
    let edit = policies.first().cloned().map(Remedy::Edit);
    Reason::new(Code::CutOffByPolicy, message).naming(policies).with_remedy(edit)
}

/// Whether a pod seems meant to call the API server: it has a service account other than `default`, and mounts a token.
fn is_api_client(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let mut sources = spec.volumes.iter().flatten().filter_map(|it| it.projected.as_ref()?.sources.as_ref()).flatten();
    spec.service_account_name.as_deref().is_some_and(|name| name != "default")
        && sources.any(|source| source.service_account_token.is_some())
}

fn uses_cluster_dns(pod: &Pod) -> bool {
    !matches!(pod.spec.as_ref().and_then(|spec| spec.dns_policy.as_deref()), Some("Default" | "None"))
}

/// Lists the name and the Service of each admission webhook that is called through a Service, and not by URL.
fn webhooks<'a>(view: &View<'a>) -> impl Iterator<Item = (&'a str, &'a ServiceReference)> {
    let mutating = view.all::<MutatingWebhookConfiguration>().into_iter().flat_map(|it| it.webhooks.iter().flatten());
    let validating =
        view.all::<ValidatingWebhookConfiguration>().into_iter().flat_map(|it| it.webhooks.iter().flatten());
    chain(mutating.map(|it| (&it.name, &it.client_config)), validating.map(|it| (&it.name, &it.client_config)))
        .filter_map(|(name, config)| Some((name.as_str(), config.service.as_ref()?)))
}

/// Returns the port of the pod to which a webhook's Service leads, or `None` if the Service does not select the pod.
fn served_port(view: &View, service: &ServiceReference, pod: &Pod) -> Option<u16> {
    let spec = view.get::<Service>(&ObjectKey::new(&service.namespace, &service.name))?.spec.as_ref()?;
    let selector = spec.selector.as_ref().filter(|it| !it.is_empty() && service.namespace == pod.key().namespace)?;
    selector.iter().all(|(key, value)| pod.label(key) == Some(value.as_str())).then_some(())?;
    let port = spec.ports.iter().flatten().find(|it| it.port == service.port.unwrap_or(DEFAULT_WEBHOOK_PORT))?;
    match port.target_port.as_ref()? {
        IntOrString::Int(number) => u16::try_from(*number).ok(),
        IntOrString::String(name) => named_port(pod, name, Protocol::Tcp),
    }
}
