//! Decides whether a pod may run on a Node. The scheduler checks the same, but a pod can be bound without it.

use k8s_openapi::api::core::v1::{ContainerPort, Node, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Taint};

use crate::{
    api::meta::Meta,
    controllers::kubelet::{registration, resources},
    engine::View,
    model::{
        amounts::Amounts,
        node::NodeExt,
        pod::{PodExt, is_sidecar},
        sysctl,
    },
};

/// Why a kubelet rejects a pod. The messages are the real kubelet's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("Node didn't have enough resource: {resource}, requested: {requested}, used: {used}, capacity: {capacity}")]
    OutOf { resource: String, requested: i128, used: i128, capacity: i128 },
    #[error("Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector")]
    NodeAffinity,
    #[error("Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports")]
    NodePorts,
    #[error("Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate")]
    TaintToleration,
    #[error("Failed to admit pod as the OS field doesn't match node OS")]
    PodOs,
    #[error("forbidden sysctl: {0:?} not allowlisted")]
    Sysctl(String),
}

impl Rejection {
    /// Returns the reason that goes into the pod's status.
    pub fn reason(&self) -> String {
        match self {
            Self::OutOf { resource, .. } => format!("OutOf{resource}"),
            _ => self.event_reason().to_owned(),
        }
    }

    pub fn event_reason(&self) -> &'static str {
        match self {
            Self::OutOf { resource, .. } => ["OutOfcpu", "OutOfmemory", "OutOfpods", "OutOfephemeral-storage"]
                .into_iter()
                .find(|reason| reason.strip_prefix("OutOf") == Some(resource))
                .unwrap_or("OutOfResource"),
            Self::NodeAffinity => "NodeAffinity",
            Self::NodePorts => "NodePorts",
            Self::TaintToleration => "TaintToleration",
            Self::PodOs => "PodOSNotSupported",
            Self::Sysctl(_) => "SysctlForbidden",
        }
    }
}

/// A Node, with the resources and host ports that its pods already use.
pub struct Room<'a> {
    node: &'a Node,
    allocatable: Amounts<'a>,
    used: Amounts<'a>,
    ports: Vec<&'a ContainerPort>,
}

impl<'a> Room<'a> {
    pub fn of(node: &'a Node) -> Self {
        let allocatable = Amounts::of(node.status.as_ref().and_then(|status| status.allocatable.as_ref()));
        Self { node, allocatable, used: Amounts::default(), ports: Vec::new() }
    }

    pub fn take(&mut self, pod: &'a Pod) {
        if let Some(spec) = &pod.spec {
            self.used = std::mem::take(&mut self.used).plus(&Amounts::of_pod(spec, Amounts::requested));
            self.ports.extend(host_ports(spec));
        }
    }

    /// Returns the first reason to reject a pod, checking in the same order as the real kubelet.
    pub fn objection_to(&self, pod: &Pod) -> Option<Rejection> {
        let spec = pod.spec.as_ref()?;
        let is_mirror = pod.annotation("kubernetes.io/config.mirror").is_some();
        let repels = |taint: &Taint| taint.effect == "NoExecute" && !pod.tolerates(taint);
        if spec.os.as_ref().is_some_and(|os| os.name != "linux") {
            Some(Rejection::PodOs)
        } else if let Some(shortage) = self.shortage(&Amounts::of_pod(spec, Amounts::requested)) {
            Some(shortage)
        } else if !selects(spec, self.node) {
            Some(Rejection::NodeAffinity)
        } else if host_ports(spec).any(|wanted| self.ports.iter().any(|taken| clash(wanted, taken))) {
            Some(Rejection::NodePorts)
        } else {
            (!is_mirror && self.node.taints().iter().any(repels)).then_some(Rejection::TaintToleration)
        }
    }

    fn shortage(&self, requests: &Amounts) -> Option<Rejection> {
        // An extended resource that the Node does not list is ignored, since the resource may be managed cluster-wide.
        let counts = |name: &&str| !resources::is_extended(name) || self.allocatable.stated(name).is_some();
        let resource =
            ["pods", "cpu", "memory"].into_iter().chain(requests.iter().map(|(name, _)| name)).filter(counts).find(
                |name| {
                    requests.get(name) > 0
                        && requests.get(name).saturating_add(self.used.get(name)) > self.allocatable.get(name)
                },
            )?;
        let unit = if resource == "cpu" { 1 } else { 1000 };
        let [requested, used, capacity] = [requests, &self.used, &self.allocatable].map(|of| of.get(resource) / unit);
        Some(Rejection::OutOf { resource: resource.to_owned(), requested, used, capacity })
    }
}

/// Finds a sysctl of the pod that is neither safe nor allowed by its Node's kubelet.
pub fn forbidden_sysctl(view: &View, node: &Node, pod: &Pod) -> Option<Rejection> {
    let is_allowed = |name: &str| {
        let kubelet = registration::tuning(view, node).kubelet;
        kubelet.allowed_unsafe_sysctls.iter().flatten().any(|pattern| sysctl::matches(pattern, name))
    };
    let mut names = pod.security_context()?.sysctls.iter().flatten().map(|it| it.name.replace('/', "."));
    names.find(|name| !sysctl::is_safe(name) && !is_allowed(name)).map(Rejection::Sysctl)
}

fn host_ports(spec: &PodSpec) -> impl Iterator<Item = &ContainerPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|container| is_sidecar(container));
    let ports = sidecars.chain(&spec.containers).flat_map(|container| container.ports.iter().flatten());
    ports.filter(|port| port.host_port.is_some_and(|number| number > 0))
}

fn clash(a: &ContainerPort, b: &ContainerPort) -> bool {
    let is_everywhere = |port: &ContainerPort| matches!(port.host_ip.as_deref(), None | Some("" | "0.0.0.0"));
    (a.host_port, &a.protocol) == (b.host_port, &b.protocol)
        && (a.host_ip == b.host_ip || is_everywhere(a) || is_everywhere(b))
}

fn selects(spec: &PodSpec, node: &Node) -> bool {
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    spec.node_selector.iter().flatten().all(|(key, value)| node.label(key) == Some(value))
        && required.is_none_or(|required| required.node_selector_terms.iter().any(|term| term_matches(term, node)))
}

/// Whether a node selector term matches the Node. An empty term matches nothing. Each entry of `matchFields` is tested
/// against the Node's name, the only field that Kubernetes allows there.
fn term_matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let labels = term.match_expressions.iter().flatten().map(|wanted| is_met(wanted, node.label(&wanted.key)));
    let fields = term.match_fields.iter().flatten().map(|wanted| is_met(wanted, Some(node.short_name())));
    labels.chain(fields).reduce(|all, this| all && this).unwrap_or(false)
}

fn is_met(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let is_listed = values.iter().any(|listed| Some(listed.as_str()) == value);
    let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match requirement.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
