use std::{path::Path, sync::Arc};

use serde_json::{Value, json};

use super::*;

fn owner(package: &str) -> Owner {
    Owner { package: package.into(), namespace: "ops".into(), csv: format!("{package}.v1") }
}

/// Returns the test's packages: `own` is being installed or uninstalled, and `other` is already installed.
fn packages() -> Packages {
    Packages { own: owner("own"), others: vec![owner("other")] }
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

fn crd(converted_in: &str) -> Manifest {
    let webhook = json!({"clientConfig": {"service": {"namespace": converted_in, "name": "a"}}});
    let spec = json!({"conversion": {"strategy": "Webhook", "webhook": webhook}});
    manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({"spec": spec}))
}

/// Returns the manifest's object as a cluster would store it, owned by `packages`. The kind's name serves as its UID.
fn stored(manifest: &Manifest, packages: &[&str]) -> Listed {
    let mut object = manifest.object.clone();
    object.metadata.uid = Some(manifest.kind.kind.clone());
    object.labels_mut().extend(packages.iter().map(|package| (owner(package).label(), String::new())));
    Listed { identity: manifest.identity(), object }
}

fn wanted(manifest: Manifest, existing: Option<Listed>) -> Wanted {
    let dry_run = DryRun::Accepted(Box::new(manifest.object.clone()));
    Wanted { manifest, existing: existing.map(|it| it.object), dry_run }
}

fn describe(steps: &[Step]) -> Vec<String> {
    let describe = |step: &Step| match step {
        Step::Create(manifest) => format!("create {}", manifest.identity()),
        Step::Update { manifest, .. } => format!("update {}", manifest.identity()),
        Step::Disown { object, .. } => format!("disown {object}"),
        Step::StopConversion { crd, .. } => format!("stop converting {}", crd.name),
        Step::Delete { object, .. } => format!("delete {object}"),
    };
    steps.iter().map(describe).collect()
}

fn install(wanted: Wanted) -> Result<String, Obstacle> {
    let plan = packages().plan_install(&[wanted], &[]);
    plan.map(|steps| describe(&steps).join(", ")).map_err(|obstacles| obstacles.into_iter().exactly_one().unwrap())
}

fn foreign(object: &str) -> Result<String, Obstacle> {
    Err(Obstacle::Foreign { object: object.into(), label: "operators.coreos.com/own.ops".into() })
}

#[test]
fn an_object_is_changed_only_by_its_sole_owner() {
    let update = || Ok("update ConfigMap a".to_owned());
    let contested = || Err(Obstacle::Contested { object: "ConfigMap a".into(), package: "other".into() });
    for (owners, if_same, if_different) in [
        (&["own"][..], update(), update()),
        (&["other"], update(), contested()),
        (&["own", "other"], update(), contested()),
        (&[], Ok(String::new()), foreign("ConfigMap a")),
        (&["uninstalled"], Ok(String::new()), foreign("ConfigMap a")),
    ] {
        let plan = |value| install(wanted(config_map(value), Some(stored(&config_map("old"), owners))));
        assert_eq!((plan("old"), plan("new")), (if_same, if_different), "{owners:?}");
    }
}

#[test]
fn the_users_object_does_not_serve_without_the_bundles_labels() {
    let mut labelled = config_map("a");
    labelled.object.labels_mut().insert("watched".into(), "true".into());
    assert_eq!(install(wanted(labelled, Some(stored(&config_map("a"), &[])))), foreign("ConfigMap a"));
}

#[test]
fn sharing_an_object_keeps_the_labels_that_came_first() {
    let of =
        |name: &str| manifest("v1", "ConfigMap", json!({"metadata": {"labels": {"app": name, "olm.owner": name}}}));
    let steps = packages().plan_install(&[wanted(of("own"), Some(stored(&of("other"), &["other"])))], &[]).unwrap();
    let [Step::Update { manifest, .. }] = &steps[..] else { panic!("{steps:?}") };
    assert_eq!(json!(manifest.object.labels()), json!({"app": "other", "olm.owner": "own"}));
}

#[test]
fn a_deployment_is_never_shared() {
    let plan = |owners| install(wanted(deployment(), Some(stored(&deployment(), owners))));
    assert_eq!(
        plan(&["other"]),
        Err(Obstacle::SharedDeployment { object: "Deployment a".into(), package: "other".into() })
    );
    assert_eq!(plan(&[]), foreign("Deployment a"));
}

#[test]
fn a_crd_is_replaced_if_a_bundle_left_it_or_it_is_our_stand_in() {
    let stand_in = crds::owner::annotated(crd("old").object.try_parse().unwrap());
    let stand_in = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!(stand_in));
    let plan = |existing| install(wanted(crd("new"), Some(existing)));
    assert_eq!(plan(stored(&stand_in, &[])).unwrap(), "update CustomResourceDefinition a");
    assert_eq!(plan(stored(&crd("old"), &["uninstalled"])).unwrap(), "update CustomResourceDefinition a");
    assert_eq!(plan(stored(&crd("old"), &[])), foreign("CustomResourceDefinition a"));
}

#[test]
fn a_refusal_names_every_obstacle() {
    let invalid = Wanted { dry_run: DryRun::Refused("no".into()), ..wanted(deployment(), None) };
    let mut going = stored(&config_map("a"), &["own"]);
    going.object.metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH.into());
    let all = [invalid, wanted(config_map("a"), Some(going)), wanted(crd("ops"), None)];
    assert_eq!(
        packages().plan_install(&all, &[]).unwrap_err(),
        [
            Obstacle::Terminating { object: "ConfigMap a".into() },
            Obstacle::Invalid { manifest: "Deployment a from a.yaml".into(), cause: "no".into() }
        ]
    );
}

#[test]
fn an_upgrade_keeps_an_object_under_a_new_api_version_and_removes_what_was_dropped() {
    let budget = |api_version| manifest(api_version, "PodDisruptionBudget", json!({}));
    let listed = [stored(&budget("policy/v1beta1"), &["own"]), stored(&config_map("a"), &["own"])];
    let next = [wanted(budget("policy/v1"), Some(listed[0].clone())), wanted(crd("ops"), None)];
    assert_eq!(
        describe(&packages().plan_install(&next, &listed).unwrap()),
        ["create CustomResourceDefinition a", "update PodDisruptionBudget a", "delete ConfigMap a"]
    );
}

#[test]
fn an_object_goes_with_its_last_owner_and_a_crd_stays() {
    for (manifest, owners, expected) in [
        (config_map("a"), &["own"][..], "delete ConfigMap a"),
        (config_map("a"), &["own", "uninstalled"], "delete ConfigMap a"),
        (config_map("a"), &["own", "other"], "disown ConfigMap a"),
        (config_map("a"), &["other"], ""),
        (config_map("a"), &[], ""),
        (crd("ops"), &["own"], "stop converting a"),
        (crd("elsewhere"), &["own"], ""),
        (crd("ops"), &[], ""),
    ] {
        assert_eq!(
            describe(&packages().plan_uninstall(&[stored(&manifest, owners)])).join(", "),
            expected,
            "{owners:?}"
        );
    }
}

#[test]
fn conversion_stops_before_its_server_and_that_before_what_it_needs() {
    let listed = [config_map("a"), deployment(), crd("ops")].map(|it| stored(&it, &["own"]));
    assert_eq!(
        describe(&packages().plan_uninstall(&listed)),
        ["stop converting a", "delete Deployment a", "delete ConfigMap a"]
    );
}

#[test]
fn packages_whose_labels_are_cut_to_the_same_are_refused() {
    let stem = "a".repeat(62);
    let packages = Packages { own: owner(&format!("{stem}-one")), others: vec![owner(&format!("{stem}-two"))] };
    let obstacle =
        Obstacle::SameLabel { package: format!("{stem}-two"), label: format!("operators.coreos.com/{stem}") };
    assert_eq!(packages.plan_install(&[], &[]).unwrap_err(), [obstacle]);
}
