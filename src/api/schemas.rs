//! The schemas of the few Kubernetes types that our kinds embed, for `#[schemars(with = "...")]`.
//!
//! k8s-openapi has schemas too, but its feature for them compiles a schema for every one of its types, and we need only
//! these few.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

macro_rules! schemas {
    ($($name:ident $schema:tt)*) => {$(
        pub enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                concat!("io.k8s.", stringify!($name)).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

schemas! {
    IntOrString {"x-kubernetes-int-or-string": true}
    Time {"type": "string", "format": "date-time"}
    LabelSelector {
        "description": "Selects the objects that meet all of its labels and expressions.",
        "type": "object",
        "properties": {
            "matchLabels": {"type": "object", "additionalProperties": {"type": "string"}},
            "matchExpressions": {"type": "array", "items": {
                "type": "object",
                "required": ["key", "operator"],
                "properties": {
                    "key": text("The label's key."),
                    "operator": text("`In`, `NotIn`, `Exists` or `DoesNotExist`."),
                    "values": {"type": "array", "items": {"type": "string"}},
                },
            }},
        },
    }
    NodeAddress {
        "type": "object",
        "required": ["address", "type"],
        "properties": {"address": {"type": "string"}, "type": text("For example `InternalIP` or `Hostname`.")},
    }
    ObjectReference {
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "fieldPath": text("A part of the object, such as `spec.containers[2]`."),
            "kind": {"type": "string"},
            "name": {"type": "string"},
            "namespace": {"type": "string"},
            "resourceVersion": {"type": "string"},
            "uid": {"type": "string"},
        },
    }
    SecretReference {"type": "object", "properties": {"name": {"type": "string"}, "namespace": {"type": "string"}}}
    Taint {
        "type": "object",
        "required": ["effect", "key"],
        "properties": {
            "effect": text("`NoSchedule`, `PreferNoSchedule` or `NoExecute`."),
            "key": {"type": "string"},
            "timeAdded": {"type": "string", "format": "date-time"},
            "value": {"type": "string"},
        },
    }
}
