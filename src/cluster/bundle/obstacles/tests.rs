use std::{path::Path, sync::Arc};

use serde_json::{Value, json};

use super::*;

fn owner(package: &str) -> Owner {
    Owner { package: package.into(), namespace: "ops".into(), csv: format!("{package}.v1") }
}

fn manifest(api_version: &str, kind: &str, content: Value) -> Manifest {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
    json_patch::merge(&mut object, &content);
    read::manifest(&Arc::from(Path::new("a.yaml")), object).unwrap()
}

fn config_map(value: &str) -> Manifest {
    manifest("v1", "ConfigMap", json!({"data": {"key": value}}))
}

fn deployment() -> Manifest {
    manifest("apps/v1", "Deployment", json!({}))
}

fn crd(content: Value) -> Manifest {
    manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", content)
}

/// Returns the manifest's object with the label and the `Stamp` annotation of each of `packages`, as if they had
/// installed it. A package named `uninstalled` adds only its label, which is what an uninstall leaves behind.
fn stored(manifest: &Manifest, packages: &[&str]) -> DynamicObject {
    let mut object = manifest.object.clone();
    object.labels_mut().extend(packages.iter().map(|package| (owner(package).label(), String::new())));
    let installed = packages.iter().filter(|package| **package != "uninstalled");
    object.annotations_mut().extend(installed.map(|package| Stamp::new(owner(package), 1).annotation()));
    object
}

fn wanted(manifest: Manifest, existing: Option<DynamicObject>) -> Wanted {
    Wanted { dry_run: DryRun::Accepted(Box::new(manifest.object.clone())), manifest, existing }
}

fn obstacle(manifest: Manifest, existing: DynamicObject) -> Option<Obstacle> {
    to_object(&owner("own"), &wanted(manifest, Some(existing)))
}

fn foreign(object: &str) -> Obstacle {
    Obstacle::Foreign { object: object.into(), label: "operators.coreos.com/own.ops".into() }
}

#[test]
fn an_object_is_changed_only_by_its_sole_owner() {
    let contested = || Some(Obstacle::Contested { object: "ConfigMap a".into(), package: "other".into() });
    for (owners, if_different) in [
        (&["own"][..], None),
        (&["other"], contested()),
        (&["own", "other"], contested()),
        (&[], Some(foreign("ConfigMap a"))),
        (&["uninstalled"], Some(foreign("ConfigMap a"))),
    ] {
        let to = |value| obstacle(config_map(value), stored(&config_map("old"), owners));
        assert_eq!((to("old"), to("new")), (None, if_different), "{owners:?}");
    }
}

#[test]
fn the_users_object_does_not_serve_without_the_bundles_labels() {
    let mut labelled = config_map("a");
    labelled.object.labels_mut().insert("watched".into(), "true".into());
    assert_eq!(obstacle(labelled, stored(&config_map("a"), &[])), Some(foreign("ConfigMap a")));
}

#[test]
fn a_deployment_is_never_shared() {
    let to = |owners| obstacle(deployment(), stored(&deployment(), owners)).unwrap();
    assert_eq!(to(&["other"]), Obstacle::SharedDeployment { object: "Deployment a".into(), package: "other".into() });
    assert_eq!(to(&[]), foreign("Deployment a"));
}

#[test]
fn a_crd_is_replaced_if_a_bundle_left_it_or_it_is_our_stand_in() {
    let old = crd(json!({"spec": {"group": "old"}}));
    let stand_in = crd(json!(crds::owner::annotated(old.object.clone().try_parse().unwrap())));
    let to = |existing| obstacle(crd(json!({"spec": {"group": "new"}})), existing);
    assert_eq!(to(stored(&stand_in, &[])), None);
    assert_eq!(to(stored(&old, &["uninstalled"])), None);
    assert_eq!(to(stored(&old, &[])), Some(foreign("CustomResourceDefinition a")));
}

#[test]
fn a_refusal_names_every_obstacle() {
    let invalid = Wanted { dry_run: DryRun::Refused("no".into()), ..wanted(deployment(), None) };
    let mut going = stored(&config_map("a"), &["own"]);
    going.metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH.into());
    assert_eq!(
        find(&owner("own"), &[], &[wanted(config_map("a"), Some(going)), invalid, wanted(config_map("b"), None)]),
        [
            Obstacle::Terminating { object: "ConfigMap a".into() },
            Obstacle::Invalid { manifest: "Deployment a from a.yaml".into(), cause: "no".into() }
        ]
    );
}

#[test]
fn packages_whose_labels_are_cut_to_the_same_are_refused() {
    let stem = "a".repeat(62);
    let obstacle =
        Obstacle::SameLabel { package: format!("{stem}-two"), label: format!("operators.coreos.com/{stem}") };
    assert_eq!(find(&owner(&format!("{stem}-one")), &[owner(&format!("{stem}-two"))], &[]), [obstacle]);
}
