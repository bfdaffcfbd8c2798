//! A cluster that the first release, 4f450e4, created and stopped while a disruption budget held a drain.
//!
//! `tests/fixtures/make-stopped-cluster` made the archive with that release's binary.

use std::{collections::BTreeMap, fs, path::Path};

use flate2::read::GzDecoder;
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    ResourceExt,
    api::{ListParams, ObjectList, PostParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    harness::{TestCluster, scenarios},
    lifecycle::EMPTY,
};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stopped-cluster-4f450e4.tar.gz");

scenarios! {
    from_the_first_release:
    { let cluster = open_the_archive().await; }
    its_crds_are_upgraded(&cluster).await;
    its_held_deletion_finishes(&cluster).await;
    its_journal_is_whole(&cluster);
}

/// The archive has no keys, and its ports may be taken here, so it gets both from a new cluster, whose place it takes.
async fn open_the_archive() -> TestCluster {
    let cluster = TestCluster::up(EMPTY).await;
    cluster.fauxmetal("stop");
    tar::Archive::new(GzDecoder::new(fs::File::open(ARCHIVE).unwrap())).unpack(cluster.file("archive")).unwrap();
    let (old, new) = (cluster.file("archive/cluster"), cluster.home().join("clusters/fauxmetal"));

    // Only the files that the first release had, so that the test fails if `up` comes to need another.
    let keys = old.join("pki").read_dir().unwrap().map(|key| Path::new("pki").join(key.unwrap().file_name()));
    for file in keys.chain(["kubeconfig".into()]) {
        fs::copy(new.join(&file), old.join(&file)).unwrap();
    }
    let mut record: Value = read_json(&old.join("fauxmetal.json"));
    let new_record: Value = read_json(&new.join("fauxmetal.json"));
    record["ports"] = new_record["ports"].clone();
    fs::write(old.join("fauxmetal.json"), record.to_string()).unwrap();

    fs::remove_dir_all(&new).unwrap();
    fs::rename(&old, &new).unwrap();
    cluster.restart();
    cluster
}

fn read_json<T: DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

async fn its_crds_are_upgraded(cluster: &TestCluster) {
    let crds = cluster.all::<CustomResourceDefinition>();
    let by_name = |list: ObjectList<CustomResourceDefinition>| -> BTreeMap<_, _> {
        list.into_iter().map(|crd| (crd.name_any(), crd)).collect()
    };
    let before = by_name(read_json(&cluster.file("archive/crds.json")));
    let after = by_name(crds.list(&ListParams::default()).await.unwrap());

    for ours in fauxmetal::api::crds() {
        let stored = &after[&ours.name_any()];
        // A dry run shows our definition with the API server's defaults.
        let ours = CustomResourceDefinition { spec: ours.spec, ..stored.clone() };
        let dry_run = PostParams { dry_run: true, field_manager: None };
        assert_eq!(stored.spec, crds.replace(&ours.name_any(), &dry_run, &ours).await.unwrap().spec);
        assert!(stored.annotations().contains_key("fauxmetal.test/spec-digest"), "{}", stored.name_any());
    }
    assert!(before.iter().all(|(name, old)| old.uid() == after[name].uid()), "a CRD was deleted, with its objects");
    assert!(
        before.iter().any(|(name, old)| old.spec != after[name].spec),
        "no CRD has changed, so this proves nothing"
    );
}

async fn its_held_deletion_finishes(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-1").await;
    let why: Value = cluster.run(&format!("fauxmetal why {machine} -o json")).json();
    assert_eq!(why["reason"], "DisruptionBudget", "{why:#}");
    cluster.oc("get pod db");

    cluster.kubectl("delete poddisruptionbudget db");
    cluster.until_removed(&machine, "worker-1").await;
    cluster.until_free("worker-1").await;
    assert_eq!(cluster.status()["machines"], json!({"Running": 2}));
}

fn its_journal_is_whole(cluster: &TestCluster) {
    let before: Value = read_json(&cluster.file("archive/timeline.json"));
    let report: Value = cluster.run("fauxmetal check -o json").json();
    assert_eq!(report["findings"], json!([]));
    assert_eq!(report["journal"], json!({"since": before["since"], "gaps": 1, "truncated": false, "current": true}));

    // The sentences may be reworded, so events are compared by their facts.
    let facts = |timeline: &Value| {
        let events = timeline["events"].as_array().unwrap().iter();
        events.map(|event| ["uid", "resourceVersion", "state"].map(|field| event[field].clone())).collect_vec()
    };
    let (old, all) = (facts(&before), facts(&cluster.run("fauxmetal timeline -o json").json()));
    assert!(old.len() > 20 && all.len() > old.len());
    assert_eq!(all[..old.len()], old);
}
