//! Builds a CRD from a schema that is written by hand.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation,
};
use kube::api::ObjectMeta;
use serde_json::json;

use super::schema::{Schema, any_object, object};

pub const CLUSTER: &str = "Cluster";
pub const NAMESPACED: &str = "Namespaced";

/// A column of `oc get`: its heading, its type and its JSON path.
pub type Column = (&'static str, &'static str, &'static str);
pub const AGE: Column = ("Age", "date", ".metadata.creationTimestamp");

/// Returns the schema of a kind that requires this `spec`. The `status` accepts any field, since the schema exists to
/// validate users' manifests, and a manifest sets no status.
pub fn with_spec(spec: Schema) -> Schema {
    object([("spec", spec), ("status", any_object())]).requiring(&["spec"])
}

pub fn crd(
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

/// Gives a CRD the category under which `oc get` lists its objects, and the columns that it prints.
pub fn listed(mut crd: CustomResourceDefinition, category: &str, columns: &[Column]) -> CustomResourceDefinition {
    let columns = columns.iter().map(|&(name, type_, path)| CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: path.into(),
        ..CustomResourceColumnDefinition::default()
    });
    crd.spec.names.categories = Some(vec![category.into()]);
    crd.spec.versions[0].additional_printer_columns = Some(columns.collect());
    crd
}
