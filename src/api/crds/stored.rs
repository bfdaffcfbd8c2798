//! CRDs for kinds that Helm charts and GitOps folders commonly contain. No controller acts on most of them, but their
//! objects are validated as OpenShift 4.21 validates them.

mod config;
mod monitoring;
mod route;
mod scc;

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{
    define::{CLUSTER, NAMESPACED, crd, with_spec},
    schema::{any_object, object},
};
use crate::api::security;

const CONFIG: &str = "config.openshift.io";
const MONITORING: &str = "monitoring.coreos.com";

pub fn stored_kinds() -> Vec<CustomResourceDefinition> {
    static CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(define);
    CRDS.clone()
}

fn define() -> Vec<CustomResourceDefinition> {
    let scc = ("SecurityContextConstraints", "securitycontextconstraints");
    let of_monitoring =
        |kind, plural, short, spec| crd(MONITORING, "v1", (kind, plural), NAMESPACED, &[short], with_spec(spec));
    let of_config = |kind, plural, spec| crd(CONFIG, "v1", (kind, plural), CLUSTER, &[], with_spec(spec));
    let provisioning = object([("spec", config::provisioning()), ("status", any_object())]);
    vec![
        crd(security::GROUP, "v1", scc, CLUSTER, &["scc"], scc::root()),
        of_monitoring("ServiceMonitor", "servicemonitors", "smon", monitoring::service_monitor()),
        of_monitoring("PodMonitor", "podmonitors", "pmon", monitoring::pod_monitor()),
        of_monitoring("PrometheusRule", "prometheusrules", "promrule", monitoring::rules()),
        crd("route.openshift.io", "v1", ("Route", "routes"), NAMESPACED, &[], with_spec(route::spec())),
        crd("metal3.io", "v1alpha1", ("Provisioning", "provisionings"), CLUSTER, &[], provisioning),
        of_config("APIServer", "apiservers", config::api_server()),
        of_config("Proxy", "proxies", config::proxy()),
        of_config("Network", "networks", config::network()),
        of_config("DNS", "dnses", config::dns()),
        of_config("Ingress", "ingresses", config::ingress()),
        of_config("Console", "consoles", config::console()),
        of_config("Scheduler", "schedulers", config::scheduler()),
    ]
}
