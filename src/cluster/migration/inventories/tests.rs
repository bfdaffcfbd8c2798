use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::json;

use super::*;

/// When the first inventory (an earlier release's list of a bundle's objects) was saved.
const SAVED: i64 = 100;

fn metadata(name: &str, created: i64, manager: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        creation_timestamp: Some(Timestamp::from_second(created).unwrap().into()),
        managed_fields: Some(vec![ManagedFieldsEntry { manager: Some(manager.into()), ..Default::default() }]),
        ..ObjectMeta::default()
    }
}

/// An object without a namespace, as `install` of the package `one` left it.
fn made(kind: &str, name: &str, created: i64) -> Listed {
    let mut metadata = metadata(name, created, FIELD_MANAGER);
    metadata.labels = Some([(CSV_NAME.to_owned(), "one.v1".to_owned())].into());
    let identity = Identity { group: String::new(), kind: kind.into(), namespace: None, name: name.into() };
    Listed { identity, object: DynamicObject { types: None, metadata, data: json!({}) } }
}

/// Builds an inventory for a package that is installed in a namespace of the same name.
fn inventory(package: &str, saved: i64, objects: &[Listed]) -> Inventory {
    let entry = |Listed { identity, .. }: &Listed| json!({"apiVersion": "v1", "kind": identity.kind, "namespace": package, "name": identity.name});
    let objects = objects.iter().map(entry).collect_vec();
    let stored = json!({"version": 1, "package": package, "namespace": package, "converted": [], "objects": objects});
    Inventory { metadata: metadata(package, saved, "fauxmetal"), ..serde_json::from_value(stored).unwrap() }
}

fn names(package: &Package) -> Vec<&str> {
    package.objects.iter().map(|it| it.name.as_str()).collect()
}

#[test]
fn only_what_install_created_is_adopted() {
    let mut objects =
        ["made", "unlabelled", "copied", "exported"].map(|name| made("ClusterRole", name, SAVED)).to_vec();
    objects[1].object.metadata.labels = None;
    objects[2].object.metadata.managed_fields = None;
    objects[3].object.metadata.labels = Some([("operators.coreos.com/far.away".to_owned(), String::new())].into());
    objects.extend([made("ClusterRole", "overwritten", SAVED - 1), made("Namespace", "shipped", SAVED)]);

    let Migration { packages, marks } = plan(&[inventory("one", SAVED, &objects)], &objects, &[]);
    assert_eq!((names(&packages[0]), &*packages[0].owner.csv), (vec!["made"], "one.v1"));
    assert_eq!(marks.keys().collect_vec(), [&objects[0].identity]);
}

#[test]
fn a_shared_object_gets_both_owners_also_after_an_interruption() {
    let mut objects = [made("ClusterRole", "shared", SAVED)];
    let outdated = [inventory("one", SAVED, &objects), inventory("two", SAVED + 60, &objects)];
    let mark = plan(&outdated, &objects, &[]).marks.remove(&objects[0].identity).unwrap();
    assert_eq!(json!(mark.labels), json!({"operators.coreos.com/one.one": "", "operators.coreos.com/two.two": ""}));
    assert_eq!(Stamp::all_on(&mark).map(|stamp| stamp.owner.package).collect_vec(), ["one", "two"]);
    assert_eq!(json!(mark.managed_fields), json!([{"manager": "olm"}]));

    objects[0].object.metadata = mark;
    assert_eq!(names(&plan(&outdated[1..], &objects, &[]).packages[0]), ["shared"]);
}

#[test]
fn a_crd_is_found_by_the_role_that_was_made_for_it() {
    let objects = ["own", "users"].map(|crd| made("ClusterRole", &user_role(crd, "v1", "admin"), SAVED));
    let crds = [("own", FIELD_MANAGER), ("users", "kubectl"), ("applied", FIELD_MANAGER)].map(|(name, manager)| {
        serde_json::from_value(
            json!({"metadata": metadata(name, SAVED, manager), "spec": {"versions": [{"name": "v1"}]}}),
        )
        .unwrap()
    });
    let packages = plan(&[inventory("one", SAVED, &objects)], &objects, &crds).packages;
    assert_eq!(names(&packages[0]), ["own-v1-admin", "users-v1-admin", "own"]);
}
