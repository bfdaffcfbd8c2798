//! Checks that the files generated from the controllers' descriptors are up to date. `UPDATE_EXPECT=1` rewrites them.

mod rbac;
mod summary;

use expect_test::expect_file;
use k8s_openapi::api::core::v1::{ConfigMap, Node};

use crate::{
    api::meta::ObjectKey,
    controllers::descriptor::may,
    engine::{ObjectId, Verb},
};

#[test]
fn the_deployments_rights_are_what_the_descriptors_state() {
    expect_file!["../../../deploy/rbac.yaml"].assert_eq(&rbac::manifest());
}

#[test]
fn the_summary_is_what_the_descriptors_state() {
    expect_file!["../../../tests/golden/controllers.yaml"].assert_eq(&summary::yaml());
}

#[test]
fn a_right_covers_only_its_kind_verbs_and_namespace() {
    let map_in = |namespace: &str| ObjectId::keyed::<ConfigMap>(&ObjectKey::new(namespace, "settings"));
    let right = may::<ConfigMap>(&[Verb::Patch]).within("here");
    assert!(right.allows(Verb::Patch, &map_in("here")) && right.allows(Verb::Read, &map_in("here")));
    assert!(!right.allows(Verb::PatchStatus, &map_in("here")) && !right.allows(Verb::Patch, &map_in("there")));
    assert!(!may::<Node>(&[Verb::Patch]).allows(Verb::Patch, &map_in("here")));
    assert!(!may::<ConfigMap>(&[Verb::List]).allows(Verb::Read, &map_in("here")));
}
