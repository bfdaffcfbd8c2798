//! CRDs for kinds that Helm charts and GitOps folders commonly contain. No controller acts on most of them, but their
//! objects are validated as OpenShift 4.21 validates them.

mod config;
mod monitoring;
mod route;
mod scc;

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionNames, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion, CustomResourceSubresourceStatus, CustomResourceSubresources,
    CustomResourceValidation,
};
use kube::api::ObjectMeta;
use serde_json::json;

use super::schema::{Schema, any_object, object};
use crate::api::security;

const CONFIG: &str = "config.openshift.io";
const MONITORING: &str = "monitoring.coreos.com";
const CLUSTER: &str = "Cluster";
const NAMESPACED: &str = "Namespaced";

pub fn stored_kinds() -> Vec<CustomResourceDefinition> {
    static CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(define);
    CRDS.clone()
}

fn define() -> Vec<CustomResourceDefinition> {
    let scc = ("SecurityContextConstraints", "securitycontextconstraints");
    let of_monitoring =
        |kind, plural, short, spec| stored(MONITORING, "v1", (kind, plural), NAMESPACED, &[short], with_spec(spec));
    let of_config = |kind, plural, spec| stored(CONFIG, "v1", (kind, plural), CLUSTER, &[], with_spec(spec));
    let provisioning = object([("spec", config::provisioning()), ("status", any_object())]);
    vec![
        stored(security::GROUP, "v1", scc, CLUSTER, &["scc"], scc::root()),
        of_monitoring("ServiceMonitor", "servicemonitors", "smon", monitoring::service_monitor()),
        of_monitoring("PodMonitor", "podmonitors", "pmon", monitoring::pod_monitor()),
        of_monitoring("PrometheusRule", "prometheusrules", "promrule", monitoring::rules()),
        stored("route.openshift.io", "v1", ("Route", "routes"), NAMESPACED, &[], with_spec(route::spec())),
        stored("metal3.io", "v1alpha1", ("Provisioning", "provisionings"), CLUSTER, &[], provisioning),
        of_config("APIServer", "apiservers", config::api_server()),
        of_config("Proxy", "proxies", config::proxy()),
        of_config("Network", "networks", config::network()),
        of_config("DNS", "dnses", config::dns()),
        of_config("Ingress", "ingresses", config::ingress()),
        of_config("Console", "consoles", config::console()),
        of_config("Scheduler", "schedulers", config::scheduler()),
    ]
}

/// The schema of a kind that requires this `spec`. The `status` accepts any field, since manifests have no status to
/// validate.
fn with_spec(spec: Schema) -> Schema {
    object([("spec", spec), ("status", any_object())]).requiring(&["spec"])
}

fn stored(
    group: &str,
    version: &str,
    (kind, plural): (&str, &str),
    scope: &str,
    short: &[&str],
    Schema(schema): Schema,
) -> CustomResourceDefinition {
    let schema = serde_json::from_value(schema).expect("it is a schema");
    let status = Some(CustomResourceSubresourceStatus(json!({})));
    let version = CustomResourceDefinitionVersion {
        name: version.into(),
        served: true,
        storage: true,
        schema: Some(CustomResourceValidation { open_api_v3_schema: Some(schema) }),
        subresources: Some(CustomResourceSubresources { status, scale: None }),
        ..CustomResourceDefinitionVersion::default()
    };
    let names = CustomResourceDefinitionNames {
        kind: kind.into(),
        plural: plural.into(),
        singular: Some(kind.to_lowercase()),
        short_names: Some(short.iter().map(ToString::to_string).collect()),
        ..CustomResourceDefinitionNames::default()
    };
    CustomResourceDefinition {
        metadata: ObjectMeta { name: Some(format!("{plural}.{group}")), ..ObjectMeta::default() },
        spec: CustomResourceDefinitionSpec {
            group: group.into(),
            names,
            scope: scope.into(),
            versions: vec![version],
            ..CustomResourceDefinitionSpec::default()
        },
        status: None,
    }
}
