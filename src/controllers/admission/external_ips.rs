//! Checks a Service's `externalIPs` against the cluster's policy, as OpenShift's admission plugin ExternalIPRanger
//! does.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Service;

use crate::{
    api::{
        admission_config::{ExternalIps, NetworkConfig, SINGLETON},
        meta::Meta,
    },
    controllers::descriptor::webhook::{Denial, Webhook},
    engine::View,
};

/// This CEL condition selects the Services that set `externalIPs`, unless the requesting user has the RBAC permission
/// that overrides the policy.
const IS_JUDGED: &str = "has(object.spec.externalIPs) && !authorizer.group('network.openshift.io')\
    .resource('service').subresource('externalips').check('create').allowed()";

pub fn webhook() -> Webhook {
    Webhook {
        condition: Some(IS_JUDGED),
        ..Webhook::validating("fauxmetal", "externalips.network.openshift.io", check)
    }
}

pub fn check(view: &View, old: Option<&Service>, service: &Service) -> Result<(), Denial> {
    let config = view.named::<NetworkConfig>(SINGLETON).map(|network| network.spec.external_ip.clone());
    let ExternalIps { policy, assigned } = config.unwrap_or_default();
    let spec = service.spec.clone().unwrap_or_default();
    // A Service of type `LoadBalancer` may list the ingress address that the cluster assigned to it, whatever the
    // policy says.
    let has_assigned = !assigned.is_empty() && spec.type_.as_deref() == Some("LoadBalancer");
    let own = old.filter(|_| has_assigned).and_then(ingress_address);
    let covers = |ranges: &[String], address: &str| {
        let mut ranges = ranges.iter().filter_map(|range| range.parse::<IpNet>().ok());
        address.parse::<IpAddr>().is_ok_and(|address| ranges.any(|range| range.contains(&address)))
    };
    let is_barred =
        |it: &str| covers(&policy.rejected, it) || !policy.allowed.is_empty() && !covers(&policy.allowed, it);

    let mut addresses = spec.external_ips.iter().flatten().enumerate().filter(|(_, it)| Some(it.as_str()) != own);
    let complaint = if policy.allowed.is_empty() && policy.rejected.is_empty() {
        addresses.next().map(|_| "spec.externalIPs: Forbidden: externalIPs have been disabled".to_owned())
    } else {
        let barred = addresses.find(|(_, address)| is_barred(address));
        barred.map(|(index, _)| format!("spec.externalIPs[{index}]: Forbidden: externalIP is not allowed"))
    };
    let name = service.short_name();
    Denial::check(Denial::Forbidden, complaint.map(|complaint| format!("services {name:?} is forbidden: {complaint}")))
}

fn ingress_address(service: &Service) -> Option<&str> {
    service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?.ip.as_deref()
}
