//! Removes two things from an object before it is saved as an artifact: secrets, which must not reach a CI service's
//! storage, and large fields that tell nothing about a run.

use serde_json::Value;

use crate::model::olm::catalog::CONTENT_KEY;

const MASK: &str = "xxxxx";
/// The annotation in which `kubectl apply` keeps a copy of the object. It is removed, since the copy has the values
/// that are masked here.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The end of the `BEGIN` line of every type of private key in PEM.
const PRIVATE_KEY: &str = "PRIVATE KEY-----";

pub fn redact(object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        // An object with finalizers keeps its `managedFields`, because `why` reads them to tell who has added a
        // finalizer or a lifecycle hook.
        if !metadata.contains_key("finalizers") {
            metadata.remove("managedFields");
        }
    }
    if object["kind"] == "CustomResourceDefinition" {
        let versions = object.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten();
        versions.filter_map(Value::as_object_mut).for_each(|version| _ = version.remove("schema"));
    }
    // The ConfigMap of an OLM bundle holds the bundle's manifests in compressed form. They may include Secrets, which
    // cannot be masked inside compressed data, so the manifests are removed.
    if let Some(files) = object.get_mut("binaryData").and_then(Value::as_object_mut) {
        files.remove(CONTENT_KEY);
    }
    mask_secrets(object);
}

/// Masks private keys, such as a Route's, and Secrets that are embedded in other objects, such as a template or a
/// ConfigMap of manifests.
fn mask_secrets(value: &mut Value) {
    match value {
        Value::String(text) if text.contains(PRIVATE_KEY) || holds_secret(text) => *value = MASK.into(),
        Value::Array(items) => items.iter_mut().for_each(mask_secrets),
        Value::Object(fields) => {
            fields.remove(LAST_APPLIED);
            if fields.get("kind").is_some_and(|kind| kind == "Secret") {
                fields.retain(|name, _| !["data", "stringData"].contains(&name.as_str()));
                // All annotations are removed, since tools other than kubectl keep a copy of the object in an
                // annotation too.
                fields.get_mut("metadata").and_then(Value::as_object_mut).and_then(|it| it.remove("annotations"));
            }
            fields.values_mut().for_each(mask_secrets);
        }
        _ => {}
    }
}

/// Whether a text seems to hold a Secret's manifest with its values, in YAML or JSON.
fn holds_secret(text: &str) -> bool {
    text.contains("Secret") && {
        let bare = text.replace(['"', '\'', '\\', ' '], "").replace("metadata:", "");
        bare.contains("kind:Secret") && (bare.contains("data:") || bare.contains("stringData:"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_secret_is_left_wherever_it_is_carried() {
        let metadata = json!({"name": "a", "annotations": {"example.com/copy": "swordfish"}});
        let secret = json!({"kind": "Secret", "metadata": metadata, "stringData": {"key": "swordfish"}});
        let mut object = json!({
            "kind": "Template",
            "metadata": {"annotations": {LAST_APPLIED: "swordfish", "copy": secret.to_string(), "note": "kept"}},
            "objects": [secret],
            "binaryData": {CONTENT_KEY: "swordfish", "logo": "kept"},
            "manifest": "kind: Secret\ndata:\n  key: swordfish\n",
            "tls": {"key": "-----BEGIN EC PRIVATE KEY-----\nswordfish", "certificate": "kept"},
            "ref": {"kind": "Secret", "name": "kept"},
            "message": "Secret a is missing",
        });
        redact(&mut object);
        let expected = json!({
            "kind": "Template",
            "metadata": {"annotations": {"copy": MASK, "note": "kept"}},
            "objects": [{"kind": "Secret", "metadata": {"name": "a"}}],
            "binaryData": {"logo": "kept"},
            "manifest": MASK,
            "tls": {"key": MASK, "certificate": "kept"},
            "ref": {"kind": "Secret", "name": "kept"},
            "message": "Secret a is missing",
        });
        assert_eq!(object, expected);
    }
}
