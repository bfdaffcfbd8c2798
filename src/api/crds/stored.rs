//! CRDs for kinds that Helm charts and GitOps folders commonly contain. Their objects are stored, and nothing acts on
//! them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionNames, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion, CustomResourceSubresourceStatus, CustomResourceSubresources,
    CustomResourceValidation, JSONSchemaProps,
};
use kube::api::ObjectMeta;
use serde_json::json;

use crate::api::security;

const CONFIG: &str = "config.openshift.io";
const MONITORING: &str = "monitoring.coreos.com";
const CLUSTER: &str = "Cluster";
const NAMESPACED: &str = "Namespaced";

/// Returns the CRDs of these kinds. Each of them accepts any field.
pub fn stored_kinds() -> Vec<CustomResourceDefinition> {
    vec![
        stored(security::GROUP, "v1", "SecurityContextConstraints", "securitycontextconstraints", CLUSTER, &["scc"]),
        stored(MONITORING, "v1", "ServiceMonitor", "servicemonitors", NAMESPACED, &["smon"]),
        stored(MONITORING, "v1", "PodMonitor", "podmonitors", NAMESPACED, &["pmon"]),
        stored(MONITORING, "v1", "PrometheusRule", "prometheusrules", NAMESPACED, &["promrule"]),
        stored("route.openshift.io", "v1", "Route", "routes", NAMESPACED, &[]),
        stored("metal3.io", "v1alpha1", "Provisioning", "provisionings", CLUSTER, &[]),
        stored(CONFIG, "v1", "APIServer", "apiservers", CLUSTER, &[]),
        stored(CONFIG, "v1", "Proxy", "proxies", CLUSTER, &[]),
        stored(CONFIG, "v1", "Network", "networks", CLUSTER, &[]),
        stored(CONFIG, "v1", "DNS", "dnses", CLUSTER, &[]),
        stored(CONFIG, "v1", "Ingress", "ingresses", CLUSTER, &[]),
        stored(CONFIG, "v1", "Console", "consoles", CLUSTER, &[]),
        stored(CONFIG, "v1", "Scheduler", "schedulers", CLUSTER, &[]),
    ]
}

fn stored(
    group: &str,
    version: &str,
    kind: &str,
    plural: &str,
    scope: &str,
    short: &[&str],
) -> CustomResourceDefinition {
    let schema = JSONSchemaProps {
        type_: Some("object".into()),
        description: Some("fauxmetal keeps it as it is written.".into()),
        x_kubernetes_preserve_unknown_fields: Some(true),
        ..JSONSchemaProps::default()
    };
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
