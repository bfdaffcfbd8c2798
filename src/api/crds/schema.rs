//! Helper functions for writing JSON schemas concisely.

use serde_json::{Value, json};

/// A JSON schema, or a fragment to merge into a CRD's schema.
#[derive(Clone)]
pub struct Schema(pub Value);

pub fn text() -> Schema {
    Schema(json!({"type": "string"}))
}

pub fn flag() -> Schema {
    Schema(json!({"type": "boolean"}))
}

pub fn number() -> Schema {
    Schema(json!({"type": "integer"}))
}

pub fn one_of(words: &[&str]) -> Schema {
    text().with("enum", words)
}

pub fn list(items: Schema) -> Schema {
    Schema(json!({"type": "array", "items": items.0}))
}

pub fn any_object() -> Schema {
    Schema(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}))
}

pub fn object<const N: usize>(fields: [(&str, Schema); N]) -> Schema {
    let empty = Schema(json!({"type": "object"}));
    fields.into_iter().fold(empty, |object, (name, field)| object.and(name, field))
}

/// Returns the schema of an object whose fields are all strings.
pub fn texts(names: &[&str]) -> Schema {
    names.iter().fold(object([]), |object, name| object.and(name, text()))
}

pub fn map(values: Schema) -> Schema {
    object([]).with("additionalProperties", values.0)
}

pub fn number_or_text() -> Schema {
    Schema(json!({"x-kubernetes-int-or-string": true}))
}

pub fn label_selector() -> Schema {
    let requirement = texts(&["key", "operator"]).and("values", list(text())).requiring(&["key", "operator"]);
    object([("matchExpressions", list(requirement)), ("matchLabels", map(text()))])
}

impl Schema {
    /// Adds several fields of one type.
    pub fn and_each(self, names: &[&str], field: &Self) -> Self {
        names.iter().fold(self, |object, name| object.and(name, field.clone()))
    }

    pub fn by_default(self, value: impl Into<Value>) -> Self {
        self.with("default", value)
    }

    /// Makes this list refuse two items that have the same values in all of these fields.
    pub fn keyed_by(self, names: &[&str]) -> Self {
        self.with("x-kubernetes-list-type", "map").with("x-kubernetes-list-map-keys", names)
    }

    pub fn with(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.0[keyword] = value.into();
        self
    }

    pub fn and(mut self, name: &str, field: Self) -> Self {
        self.0["properties"][name] = field.0;
        self
    }

    pub fn requiring(self, names: &[&str]) -> Self {
        self.with("required", names)
    }

    pub fn at_least(self, minimum: i32) -> Self {
        self.with("minimum", minimum)
    }

    pub fn matching(self, pattern: &str) -> Self {
        self.with("pattern", pattern)
    }

    /// Adds a validation rule, written in CEL.
    pub fn obeying(mut self, rule: &str, message: &str) -> Self {
        let rules = &mut self.0["x-kubernetes-validations"];
        let earlier = rules.as_array().into_iter().flatten().cloned();
        *rules = earlier.chain([json!({"rule": rule, "message": message})]).collect();
        self
    }

    pub fn at_most(self, maximum: i32) -> Self {
        self.with("maximum", maximum)
    }

    pub fn nullable(self) -> Self {
        self.with("nullable", true)
    }
}

/// The schema of OpenShift's choice of TLS versions and ciphers.
pub fn tls_profile() -> Schema {
    let versions = one_of(&["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"]);
    object([
        ("type", one_of(&["Old", "Intermediate", "Modern", "Custom"])),
        ("custom", object([("ciphers", list(text())), ("minTLSVersion", versions)]).nullable()),
    ])
    .and_each(&["old", "intermediate", "modern"], &object([]).nullable())
}
