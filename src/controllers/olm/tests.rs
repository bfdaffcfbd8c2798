//! Tests which bundle is chosen, which CSVs are refused, which CRDs may be replaced, and whose objects are removed.

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::ConfigMap,
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{ResourceExt, api::DynamicObject};
use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    catalog::{self, Unresolved},
    crd_upgrade::{self, Harm},
    groups::Group,
    objections,
    ownership::Installer,
};
use crate::{
    api::olm::{Csv, Subscription},
    controllers::trimmed::CrdOutline,
    engine::{Action, Snapshot, Verb, Watch},
    model::olm::{
        catalog::{Content, Entry},
        marks::{Owner, Stamp},
    },
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn object<K: DeserializeOwned>(mut base: Value, change: &Value) -> K {
    json_patch::merge(&mut base, change);
    serde_json::from_value(base).unwrap()
}

/// Builds a cluster whose catalog has these versions of the package `op`. Each version comes with a patch for its
/// catalog entry, and is in the channel `stable` unless the patch says otherwise.
fn offering(bundles: &[(&str, Value)]) -> Snapshot {
    let (mut snapshot, csv) = (Snapshot::default(), object(json!({"metadata": {}}), &json!({})));
    let content = Content { csv, manifests: Vec::new() };
    for (version, change) in bundles {
        let plain = json!({
            "package": "op", "name": format!("op.v{version}"), "version": version,
            "channels": ["stable"], "supersedes": [], "needs": [], "isOffered": true,
        });
        snapshot.put(object::<Entry>(plain, change).to_config_map(version, &content).unwrap());
    }
    snapshot
}

fn after(version: &str) -> Value {
    json!({"supersedes": [format!("op.v{version}")]})
}

fn subscription(spec: &Value) -> Subscription {
    object(json!({"metadata": {"namespace": "shop", "name": "sub"}, "spec": {"name": "op"}}), &json!({"spec": spec}))
}

#[test]
fn a_new_subscription_starts_at_its_channels_head_or_where_it_asks_to() {
    let snapshot = offering(&[
        ("1.0.0", json!({})),
        ("1.1.0", after("1.0.0")),
        ("1.2.0", json!({"skipRange": ">=1.0.0"})),
        ("2.0.0", json!({"channels": ["fast"], "defaultChannel": "stable"})),
        ("2.1.0", json!({"channels": ["forked"], "defaultChannel": "stable"})),
        ("2.2.0", json!({"channels": ["forked"], "defaultChannel": "stable"})),
        ("3.0.0", json!({"isOffered": false})),
    ]);
    let first = |spec| catalog::first(&snapshot.view(NOW), &subscription(&spec)).map(|offer| offer.entry.version);
    assert_eq!(first(json!({})).unwrap(), "1.2.0");
    assert_eq!(first(json!({"channel": "fast"})).unwrap(), "2.0.0");
    assert_eq!(first(json!({"startingCSV": "op.v1.0.0"})).unwrap(), "1.0.0");
    assert!(matches!(first(json!({"name": "other"})), Err(Unresolved::NoPackage { .. })));
    assert!(matches!(first(json!({"channel": "slow"})), Err(Unresolved::NoChannel { .. })));
    assert!(matches!(first(json!({"startingCSV": "op.v2.0.0"})), Err(Unresolved::NoStart { .. })));
    assert!(matches!(first(json!({"channel": "forked"})), Err(Unresolved::SeveralHeads(heads)) if heads.len() == 2));
}

#[test]
fn an_upgrade_goes_to_the_newest_bundle_that_names_or_includes_the_installed_one() {
    let installed = json!({"metadata": {"name": "op.v1.0.0"}, "spec": {"version": "1.0.0"}});
    let installed: Csv = object(installed, &json!({}));
    for (offers, expected) in [
        (vec![("1.1.0", after("1.0.0")), ("1.2.0", after("1.1.0"))], Some("1.1.0")),
        (vec![("1.1.0", after("1.0.0")), ("1.2.0", after("1.0.0"))], Some("1.2.0")),
        (vec![("1.1.0", after("1.0.0")), ("1.3.0", json!({"skipRange": ">=1.0.0 <1.3.0"}))], Some("1.3.0")),
        (vec![("1.3.0", json!({"skipRange": ">1.0.0 <1.3.0"}))], None),
        (vec![("1.3.0", json!({"skipRange": "any"}))], None),
        (vec![("1.1.0", json!({}))], None),
        (vec![("1.0.0", json!({"skipRange": ">=0.1.0"})), ("0.9.0", json!({"skipRange": ">=0.1.0"}))], None),
        (vec![("0.9.0", after("1.0.0"))], Some("0.9.0")),
        (vec![("1.1.0", json!({"supersedes": ["op.v1.0.0"], "channels": ["fast"]}))], None),
    ] {
        let stable = subscription(&json!({"channel": "stable"}));
        let next = catalog::upgrade(&offering(&offers).view(NOW), &stable, &installed);
        assert_eq!(next.map(|offer| offer.entry.version).as_deref(), expected, "{offers:?}");
    }
}

#[test]
fn a_csv_is_objected_to_with_olms_reason() {
    let modes = |types: &[&str]| Vec::from_iter(types.iter().map(|it| json!({"type": it, "supported": true})));
    let hook = |type_: &str, group: &str, resource: &str| {
        json!({
            "type": type_, "generateName": "hook", "deploymentName": "op", "admissionReviewVersions": ["v1"],
            "rules": [{"apiGroups": [group], "resources": [resource]}],
        })
    };
    let on = |group, resource| json!({"webhookdefinitions": [hook("ValidatingAdmissionWebhook", group, resource)]});
    let (conversion, all) = (hook("ConversionWebhook", "", ""), modes(&["AllNamespaces"]));
    let (unsupported, invalid) = (Some("UnsupportedOperatorGroup"), Some("InvalidWebhookDescription"));
    let cases: [(_, Option<&[&str]>, _); _] = [
        (json!({}), None, None),
        (json!({}), Some(&["shop"]), unsupported),
        (json!({"installModes": modes(&["OwnNamespace"])}), None, unsupported),
        (json!({"installModes": modes(&["OwnNamespace"])}), Some(&["shop"]), None),
        (json!({"installModes": modes(&["OwnNamespace"])}), Some(&["bank"]), unsupported),
        (json!({"installModes": modes(&["MultiNamespace"])}), Some(&["bank", "post"]), None),
        (json!({"installModes": modes(&["MultiNamespace"])}), Some(&["bank", "shop"]), unsupported),
        (json!({"minKubeVersion": "v1.34.3"}), None, None),
        (json!({"minKubeVersion": "1.99.0"}), None, Some("RequirementsNotMet")),
        (json!({"minKubeVersion": "new"}), None, Some("RequirementsNotMet")),
        (on("example.test", "*"), None, None),
        (on("*", "pods"), None, invalid),
        (on("operators.coreos.com", "subscriptions"), None, invalid),
        (on("admissionregistration.k8s.io", "*"), None, invalid),
        (json!({"webhookdefinitions": [conversion, conversion]}), None, invalid),
        (json!({"webhookdefinitions": [conversion]}), None, None),
        (
            json!({"webhookdefinitions": [conversion], "installModes": modes(&["AllNamespaces", "OwnNamespace"])}),
            None,
            Some("InstallComponentFailed"),
        ),
    ];
    for (change, targets, expected) in cases {
        let targets = targets.map(|names| names.iter().map(ToString::to_string).collect());
        let group = Group { name: "group".into(), namespace: "shop".into(), targets };
        let spec = object(json!({"installModes": all}), &change);
        let objection = objections::to_spec(&spec, &group, &Version::new(1, 34, 3));
        assert_eq!(objection.map(|it| it.state().1), expected, "{change} in {group:?}");
    }
}

#[test]
fn a_crd_is_not_replaced_by_one_that_harms_its_stored_objects() {
    let old = json!({
        "metadata": {"name": "widgets.example.test"},
        "spec": {"group": "example.test", "versions": [{"name": "v1", "served": true, "storage": true}]},
        "status": {"storedVersions": ["v1"], "conditions": [{"type": "Established", "status": "True"}]},
    });
    let old: CrdOutline = object(old, &json!({}));
    let stored = [object(json!({"metadata": {"name": "small"}}), &json!({"spec": {"size": 1}}))];
    let check = |version: &str, spec: Value, strategy: &str| {
        let versions = json!([{"name": version, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]);
        let new = json!({"spec": {"versions": versions, "conversion": {"strategy": strategy}}});
        crd_upgrade::check(&old, &object(json!({"metadata": {}}), &new), &stored)
    };
    let faults = |spec| match check("v1", spec, "None") {
        Err(Harm::Invalidates { faults, .. }) => faults,
        other => panic!("{other:?}"),
    };
    assert_eq!(check("v1", json!({"required": ["size"]}), "None"), Ok(()));
    assert_eq!(faults(json!({"required": ["colour"]})), "spec.colour: Required value");
    assert!(faults(json!({"properties": {"size": {"minimum": 2}}})).starts_with("spec.size: Invalid value"));
    assert_eq!(check("v1", json!({"required": ["colour"]}), "Webhook"), Ok(()));
    assert!(matches!(check("v2", json!({}), "Webhook"), Err(Harm::DropsVersion { version, .. }) if version == "v1"));
}

fn owner(package: &str) -> Owner {
    Owner { package: package.into(), namespace: "shop".into(), csv: format!("{package}.v1") }
}

fn shipped() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "tuning"}})
}

/// Builds a cluster that contains only `map`, if it is given. The cluster also has empty lists of the kinds that an
/// uninstall removes first, because the uninstall would otherwise wait for those lists and never reach the ConfigMap.
fn holding(map: Option<&ConfigMap>) -> Snapshot {
    let watches = [
        Watch::of::<CrdOutline>(),
        Watch::of::<MutatingWebhookConfiguration>(),
        Watch::of::<ValidatingWebhookConfiguration>(),
        Watch::of::<APIService>(),
        Watch::of::<ConfigMap>(),
    ];
    let mut snapshot = Snapshot::of(&watches, watches.iter().map(|watch| (watch.kind.clone(), Vec::new())));
    if let Some(map) = map {
        snapshot.put(map.clone());
    }
    snapshot
}

/// Returns the ConfigMap as a package's first install writes it, and checks that it is not written again.
fn written_by(package: &str, existing: Option<&ConfigMap>) -> ConfigMap {
    let (owner, manifest) = (owner(package), object::<DynamicObject>(shipped(), &json!({})));
    let ensure = |map| Installer { view: &holding(map).view(NOW), owner: &owner, edition: 1 }.ensure(&manifest);
    let Action::Apply { object, .. } = ensure(existing).effects.remove(0).action else { panic!("it is not applied") };
    let written = serde_json::from_value(object).unwrap();
    assert!(ensure(Some(&written)).is_done());
    written
}

#[test]
fn an_object_is_deleted_only_by_its_last_owner_and_never_if_it_was_the_users() {
    let users: ConfigMap = object(shipped(), &json!({}));
    let handed_over = object(shipped(), &json!({"metadata": {"labels": {owner("one").label(): ""}}}));
    let own = written_by("one", None);
    for (case, map, expected) in [
        ("its own", own.clone(), Some(Verb::Delete)),
        ("shared", written_by("two", Some(&own)), Some(Verb::Patch)),
        ("another's", written_by("two", None), None),
        ("the user's", users.clone(), None),
        ("borrowed", written_by("one", Some(&users)), Some(Verb::Patch)),
        ("handed over", written_by("one", Some(&handed_over)), Some(Verb::Delete)),
        ("only labelled", handed_over, None),
    ] {
        let (snapshot, owner) = (holding(Some(&map)), owner("one"));
        let view = snapshot.view(NOW);
        let installer = |edition| Installer { view: &view, owner: &owner, edition };
        let [all, dropped, kept] =
            [installer(1).remove_all(), installer(2).remove_dropped(), installer(1).remove_dropped()]
                .map(|removal| removal.effects.first().map(|effect| effect.action.verb()));
        assert_eq!([all, dropped, kept], [expected, expected, None], "{case}");
    }
}

#[test]
fn a_shared_object_keeps_the_marks_of_all_its_owners() {
    let shared = written_by("two", Some(&written_by("one", None)));
    for owner in ["one", "two"].map(owner) {
        assert!(shared.labels().contains_key(&owner.label()) && Stamp::of(&shared.metadata, &owner).is_some());
    }
}
