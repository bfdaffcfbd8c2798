//! Refuses a new version of a CRD that would harm the objects which are stored.

use boon::{Compiler, Draft, ErrorKind, Schemas, SchemeUrlLoader, ValidationError};
use itertools::Itertools;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::{
    api::meta::{Meta, ObjectKey},
    controllers::trimmed::CrdOutline,
    model::json::without_nulls,
};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Harm {
    #[error(
        "error validating existing CRs against new CRD's schema for {crd:?}: error validating {kind} \"{object}\": \
         updated validation is too restrictive: {faults}"
    )]
    Invalidates { crd: String, kind: String, object: ObjectKey, faults: String },
    #[error(
        "risk of data loss updating {crd:?}: new CRD removes version {version} that is listed as a stored version on \
         the existing CRD"
    )]
    DropsVersion { crd: String, version: String },
}

/// Fails if the `new` CRD's schema rejects an existing object, or if it drops a version in which objects are stored.
/// `objects` are the existing objects, read in the `old` CRD's [`CrdOutline::readable_version`].
pub fn check(old: &CrdOutline, new: &DynamicObject, objects: &[DynamicObject]) -> Result<(), Harm> {
    let (crd, spec) = (old.short_name().to_owned(), &new.data["spec"]);
    let version = |name: &str| spec["versions"].as_array()?.iter().find(|it| it["name"] == name);
    // As under OLM, the existing objects are not validated if the new CRD has a conversion webhook. The webhook is
    // trusted to convert them to the new schema.
    let judged = old.readable_version().filter(|_| spec["conversion"]["strategy"] != "Webhook");
    if let Some((name, schema)) = judged.and_then(|name| Some((name, &version(name)?["schema"]["openAPIV3Schema"])))
        && let Some((object, faults)) = first_invalid(schema, objects)
    {
        let kind = format!("{}/{name}, Kind={}", old.spec.group, old.spec.names.kind);
        return Err(Harm::Invalidates { crd, kind, object, faults });
    }
    let dropped = old.status.stored_versions.iter().flatten().find(|name| version(name).is_none());
    dropped.map_or(Ok(()), |version| Err(Harm::DropsVersion { crd, version: version.clone() }))
}

/// Returns the first object that violates the schema, with its violations. If the schema cannot be compiled, this
/// returns `None`, and the API server decides whether to accept the CRD.
fn first_invalid(schema: &Value, objects: &[DynamicObject]) -> Option<(ObjectKey, String)> {
    const NAME: &str = "urn:fauxmetal:crd";
    objects.first()?;
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // OpenAPI's schemas are based on draft 4 of JSON Schema. The loader supports no URL scheme, so that a `$ref` in a
    // bundle's schema cannot read a local file.
    compiler.set_default_draft(Draft::V4);
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(NAME, schema.clone()).ok()?;
    let compiled = compiler.compile(NAME, &mut schemas).ok()?;
    objects.iter().find_map(|object| {
        // Nulls are removed before validation. The API server stores a null only in a field marked `nullable`, but JSON
        // Schema does not know that OpenAPI keyword, and would reject the null.
        let instance = without_nulls(json!(object));
        let error = schemas.validate(&instance, compiled).err()?;
        Some((object.key(), faults(&error).join(", ")))
    })
}

fn faults(error: &ValidationError) -> Vec<String> {
    let location = error.instance_location.to_string();
    let path = |last: Option<&str>| location.split('/').skip(1).chain(last).join(".");
    match &error.kind {
        ErrorKind::Required { want } => {
            want.iter().map(|field| format!("{}: Required value", path(Some(field)))).collect()
        }
        kind if error.causes.is_empty() => vec![format!("{}: Invalid value: {kind}", path(None))],
        _ => error.causes.iter().flat_map(faults).collect(),
    }
}
