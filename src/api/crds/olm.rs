//! The CRDs of OLM, the Operator Lifecycle Manager. Each `spec` has the same top-level fields as in the real OLM, but
//! most of what is nested in them is not validated.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{
    define::{AGE, Column, NAMESPACED, crd, listed, with_spec},
    schema::{Schema, any_object, flag, label_selector, list, map, number, object, one_of, text, texts},
};

pub fn olm_kinds() -> Vec<CustomResourceDefinition> {
    let of_olm = |version, names, short: &[&str], schema, columns: &[Column]| {
        listed(crd("operators.coreos.com", version, names, NAMESPACED, short, schema), "olm", columns)
    };
    let optional = |spec: Schema| object([("spec", spec), ("status", any_object())]);
    let display = ("Display", "string", ".spec.displayName");
    let of_sources = [display, ("Type", "string", ".spec.sourceType"), ("Publisher", "string", ".spec.publisher"), AGE];
    let of_subscriptions = [
        ("Package", "string", ".spec.name"),
        ("Source", "string", ".spec.source"),
        ("Channel", "string", ".spec.channel"),
    ];
    let of_plans = [
        ("CSV", "string", ".spec.clusterServiceVersionNames[0]"),
        ("Approval", "string", ".spec.approval"),
        ("Approved", "boolean", ".spec.approved"),
    ];
    let of_csvs = [
        display,
        ("Version", "string", ".spec.version"),
        ("Replaces", "string", ".spec.replaces"),
        ("Phase", "string", ".status.phase"),
    ];
    let csvs = ("ClusterServiceVersion", "clusterserviceversions");
    let subscriptions = ("Subscription", "subscriptions");
    vec![
        of_olm("v1alpha1", ("CatalogSource", "catalogsources"), &["catsrc"], with_spec(source()), &of_sources),
        of_olm("v1", ("OperatorGroup", "operatorgroups"), &["og"], optional(group()), &[]),
        of_olm("v1alpha1", subscriptions, &["sub", "subs"], with_spec(subscription()), &of_subscriptions),
        of_olm("v1alpha1", ("InstallPlan", "installplans"), &["ip"], with_spec(plan()), &of_plans),
        of_olm("v1alpha1", csvs, &["csv", "csvs"], with_spec(csv()), &of_csvs),
        of_olm("v2", ("OperatorCondition", "operatorconditions"), &["condition"], optional(condition()), &[]),
    ]
}

fn source() -> Schema {
    texts(&["address", "configMap", "description", "displayName", "image", "publisher", "sourceType"])
        .and("priority", number())
        .and("secrets", list(text()))
        .and_each(&["grpcPodConfig", "icon", "updateStrategy"], &any_object())
        .requiring(&["sourceType"])
}

fn group() -> Schema {
    texts(&["serviceAccountName"])
        .and("selector", label_selector())
        .and("staticProvidedAPIs", flag())
        .and("targetNamespaces", list(text()))
        .and("upgradeStrategy", one_of(&["Default", "TechPreviewUnsafeFailForward"]))
}

fn subscription() -> Schema {
    let config = object([])
        .and_each(&["affinity", "resources", "selector"], &any_object())
        .and_each(&["annotations", "nodeSelector"], &map(text()))
        .and_each(&["env", "envFrom", "tolerations", "volumeMounts", "volumes"], &list(any_object()));
    texts(&["channel", "installPlanApproval", "name", "source", "sourceNamespace", "startingCSV"])
        .and("config", config)
        .requiring(&["name", "source", "sourceNamespace"])
}

fn plan() -> Schema {
    texts(&["approval", "source", "sourceNamespace"])
        .and("approved", flag())
        .and("clusterServiceVersionNames", list(text()))
        .and("generation", number())
        .requiring(&["approval", "approved", "clusterServiceVersionNames"])
}

/// The schema of a ClusterServiceVersion's `spec`. It accepts unknown fields, since the real OLM ignores such fields in
/// a bundle and does not refuse them.
fn csv() -> Schema {
    let install = any_object().and("strategy", text()).requiring(&["strategy"]);
    any_object().and("displayName", text()).and("install", install).requiring(&["displayName", "install"])
}

fn condition() -> Schema {
    let stated = texts(&["lastTransitionTime", "message", "reason", "type"])
        .and("observedGeneration", number())
        .and("status", one_of(&["True", "False", "Unknown"]));
    object([
        ("conditions", list(stated.clone().requiring(&["lastTransitionTime", "message", "reason", "status", "type"]))),
        ("overrides", list(stated.requiring(&["message", "reason", "status", "type"]))),
    ])
    .and_each(&["deployments", "serviceAccounts"], &list(text()))
}
