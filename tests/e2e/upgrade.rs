//! Tests that this release can start and use clusters that earlier releases created.
//!
//! Each such cluster is an archive in `tests/fixtures/`. The script `make-stopped-cluster` there made it with the
//! earlier release's binary, and stopped the cluster while a disruption budget was blocking a drain.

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
    bundles::edited_example,
    containers::can_run_containers,
    harness::{TestCluster, scenarios, until_it_prints},
    lifecycle::EMPTY,
};

scenarios! {
    from_4f450e4:
    { let cluster = open_archive("4f450e4").await; }
    its_crds_are_upgraded(&cluster).await;
    it_refuses_and_holds_what_openshift_would(&cluster).await;
    its_held_deletion_finishes(&cluster).await;
    its_journal_is_whole(&cluster);
    programs_that_an_earlier_release_started_are_replaced_once(&cluster);
}

scenarios! {
    from_70d6aac_without_strict:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = open_archive("70d6aac").await;
    }
    its_objects_are_the_same(&cluster);
    its_crds_are_upgraded(&cluster).await;
    it_refuses_and_holds_what_openshift_would(&cluster).await;
    what_it_had_let_through_goes_on(&cluster);
    its_bound_pod_runs_again_on_its_volumes_data(&cluster).await;
    its_held_deletion_finishes(&cluster).await;
    its_journal_is_whole(&cluster);
    its_bundle_is_shown_as_olms(&cluster).await;
    its_bundle_is_uninstalled_whole(&cluster);
}

scenarios! {
    from_70d6aac_with_strict:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = open_archive("70d6aac-strict").await;
    }
    its_objects_are_the_same(&cluster);
    it_refuses_and_holds_what_openshift_would(&cluster).await;
    its_bound_pod_runs_again_on_its_volumes_data(&cluster).await;
    its_held_deletion_finishes(&cluster).await;
    its_journal_is_whole(&cluster);
    its_bundle_is_shown_as_olms(&cluster).await;
    its_bundle_is_upgraded_in_place(&cluster);
    its_bundle_is_uninstalled_whole(&cluster);
}

/// Starts the archived cluster of an earlier release. The archive has no keys, and its ports may be in use on this
/// computer. So a new cluster is created for its keys and ports, and the archived one then replaces it.
async fn open_archive(release: &str) -> TestCluster {
    let archive = format!("{}/tests/fixtures/stopped-cluster-{release}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    let cluster = TestCluster::up(EMPTY).await;
    cluster.fauxmetal("stop");
    tar::Archive::new(GzDecoder::new(fs::File::open(archive).unwrap())).unpack(cluster.file("archive")).unwrap();
    let (old, new) = (cluster.file("archive/cluster"), cluster.home().join("clusters/fauxmetal"));

    // Only the files that the old release had are copied, so that the test fails if `up` ever requires another one.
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

/// Every archived object must still exist, except the old `etcd-guard` Deployment and its pods. The etcd operator's
/// guard pods replace those.
fn its_objects_are_the_same(cluster: &TestCluster) {
    let kinds = "machines,machinesets,baremetalhosts,nodes,persistentvolumes,pods,deployments,statefulsets";
    let line = r#"{range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name} {.metadata.uid}{"\n"}{end}"#;
    let now = cluster.kubectl(&format!("get {kinds} --all-namespaces -o 'jsonpath={line}'"));
    let before = fs::read_to_string(cluster.file("archive/objects.txt")).unwrap();
    let is_old_guard = |it: &str| it.contains(" openshift-etcd/etcd-guard") && !it.contains("master-0");
    assert!(before.lines().count() > 12, "{before}");
    assert_eq!(before.lines().filter(|it| !now.lines().contains(it) && !is_old_guard(it)).collect_vec(), [""; 0]);
}

async fn it_refuses_and_holds_what_openshift_would(cluster: &TestCluster) {
    assert_eq!(cluster.kubectl("get machine master-0 -o jsonpath={..preDrain[*].name}"), "EtcdQuorumOperator");
    assert!(cluster.kubectl("-n fauxmetal get configmap etcd-members -o yaml").contains(r#""name":"master-0""#));
    assert_eq!(cluster.kubectl("-n openshift-etcd get deployments -o name"), "");
    assert_eq!(cluster.kubectl("-n fauxmetal get configmap settings -o jsonpath={.data.strict}"), "");

    let misspelt = r#"kubectl patch machineset worker --type merge -p '{"spec": {"replicsa": 4}}' -o jsonpath={.spec}"#;
    assert!(!cluster.run(misspelt).fails(0, r#"unknown field "spec.replicsa""#).stdout.contains("replicsa"));

    cluster.kubectl("create namespace new");
    cluster.kubectl("-n new create rolebinding alice --clusterrole edit --user alice");
    let privileged = "kubectl -n new --as alice run mighty --image mighty --privileged";
    until_it_prints(cluster, privileged, "unable to validate against any security context constraint").await;
}

fn what_it_had_let_through_goes_on(cluster: &TestCluster) {
    assert_eq!(cluster.kubectl("-n shop get pod lax -o jsonpath={..containerStatuses[0].ready}"), "true");
    cluster.kubectl("-n shop label pod lax still=writable");
}

async fn its_bound_pod_runs_again_on_its_volumes_data(cluster: &TestCluster) {
    until_it_prints(cluster, "kubectl -n default logs db-0", "written on worker-0\nwritten on worker-0\n").await;
}

async fn its_bundle_is_shown_as_olms(cluster: &TestCluster) {
    let table = until_it_prints(cluster, "oc -n hold-operator-system get csv", "Succeeded").await;
    assert!(table.contains("hold-operator.v0.1.0"), "{table}");
    assert_eq!(cluster.kubectl("-n fauxmetal get configmaps -l fauxmetal.test/bundle -o name"), "");
}

fn its_bundle_is_upgraded_in_place(cluster: &TestCluster) {
    let get = |what: &str| cluster.kubectl(&format!("-n hold-operator-system get {what}"));
    let deployment = get("deployments -o jsonpath={.items[*].metadata.uid}");
    cluster.fauxmetal(&format!("install {}", edited_example(cluster, &[("0.1.0", "0.2.0")])));
    assert_eq!(get("csv -o jsonpath={..spec.version}"), "0.2.0");
    assert_eq!(get("deployments -o jsonpath={.items[*].metadata.uid}"), deployment);
}

fn its_bundle_is_uninstalled_whole(cluster: &TestCluster) {
    let made = || {
        let kinds = "deploy,svc,sa,role,rolebinding,clusterrole,clusterrolebinding,validatingwebhookconfiguration";
        let all = cluster.kubectl(&format!("get {kinds} --all-namespaces -o name"));
        all.lines().filter(|name| name.contains("hold-operator") || name.contains("machinehold")).join(" ")
    };
    assert!(made().contains("deployment.apps/hold-operator-controller-manager"), "{}", made());
    cluster.fauxmetal("uninstall hold-operator");
    assert_eq!(made(), "");
}

/// Setting `version` to 1 in `fauxmetal.json` while the cluster runs imitates a user who upgrades fauxmetal without
/// running `stop` first.
fn programs_that_an_earlier_release_started_are_replaced_once(cluster: &TestCluster) {
    let pids = || cluster.status()["processes"].as_array().unwrap().iter().map(|it| it["pid"].clone()).collect_vec();
    let (file, before) = (cluster.home().join("clusters/fauxmetal/fauxmetal.json"), pids());
    let mut record: Value = read_json(&file);
    record["version"] = json!(1);
    fs::write(&file, record.to_string()).unwrap();

    cluster.restart();
    let after = pids();
    assert!(after.iter().all(|pid| pid.is_number() && !before.contains(pid)), "{before:?} {after:?}");
    cluster.restart();
    assert_eq!(pids(), after);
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
        // A dry run adds the API server's defaults to our definition, so that it can be compared with the stored one.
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
