//! Tests the command `snapshot` and the flag `--from-snapshot`. The tests of snapshots with pods that run real programs
//! are in `containers/snapshots.rs`.

use std::{
    fs,
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use fauxmetal::api::{Fault, keys};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{
    Recorder, Running, Sandbox, State, TestCluster, eventually, gone, has_tools, http_builder, rounds, scenarios,
    tar_of, until,
};

scenarios! {
    a_saved_cluster_comes_back:
    {
        let cluster = TestCluster::up("--storage --bmc ipmi").await;
        cluster.apply(include_str!("../../examples/database.yaml"));
        cluster.apply(&crd("Widget"));
        cluster.kubectl("wait crd widgets.example.com --for=condition=Established");
        cluster.apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: first}}");
        cluster.kubectl("create namespace shop");
        cluster.kubectl("-n shop create deployment web --image app --replicas 3");
        cluster.kubectl("-n shop create service nodeport web --tcp 80");
        cluster.kubectl("create configmap choice --from-literal colour=red");
        let saved = cluster.save("clean").await;
    }
    saving_has_waited_for_the_pods(&saved);
    a_scale_down_and_a_namespaces_deletion_are_undone_for_good(&cluster, &saved).await;
    a_watcher_sees_ordinary_changes(&cluster, &saved).await;
    a_deleted_host_does_not_register_again(&cluster, &saved).await;
    crds_come_and_go_with_their_objects(&cluster, &saved).await;
    a_fault_and_a_held_drain_come_back_with_the_time_that_they_had_left(&cluster).await;
    a_killed_restore_is_finished(&cluster, &saved).await;
    a_failed_save_leaves_the_earlier_snapshot_whole(&cluster, &saved).await;
    chaos_is_undone_round_after_round(&cluster, &saved).await;
    check_judges_each_stretch_by_itself(&cluster).await;
    snapshots_are_listed_and_deleted(&cluster);
    {
        cluster.restore("clean");
        cluster.fauxmetal(&format!("snapshot save shared --output '{}'", cluster.file("shared").display()));
    }
    a_file_starts_a_cluster_of_its_own(&cluster).await;
    a_damaged_or_foreign_file_is_refused(&cluster);
    the_pytest_example_passes_under_exec_from_the_file(&cluster);
}

fn crd(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let metadata = json!({"name": format!("{plural}.example.com")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string()
}

fn saving_has_waited_for_the_pods(saved: &State) {
    assert_eq!(saved.0["Deployment shop/web"]["status"]["readyReplicas"], 3);
    assert_eq!(saved.0["StatefulSet openshift-machine-api/db"]["status"]["readyReplicas"], 1);
}

async fn a_scale_down_and_a_namespaces_deletion_are_undone_for_good(cluster: &TestCluster, saved: &State) {
    let running = ["kube-apiserver", "emulator"].map(|process| cluster.pid(process));
    cluster.scale("worker", 0).await;
    cluster.kubectl("-n shop delete deployment/web service/web");
    cluster.kubectl("delete namespace shop --wait=false");

    cluster.restore("clean");
    saved.assert_is_that_of(cluster).await;
    assert_eq!(["kube-apiserver", "emulator"].map(|process| cluster.pid(process)), running);
    assert_eq!(cluster.kubectl("-n shop get events -o name --field-selector reason=Killing"), "");
    cluster.until_controllers_work().await;
    saved.assert_is_that_of(cluster).await;

    let spec = &saved.0["Service shop/web"]["spec"];
    let (address, port) = (spec["clusterIP"].as_str().unwrap(), &spec["ports"][0]["nodePort"]);
    for taken in [format!("clusterip thief --clusterip {address}"), format!("nodeport thief --node-port {port}")] {
        cluster.run(&format!("kubectl create service {taken} --tcp 80")).fails(1, "already allocated");
    }
    cluster.fauxmetal("check");
}

async fn a_watcher_sees_ordinary_changes(cluster: &TestCluster, saved: &State) {
    let maps = Recorder::start(cluster.api::<ConfigMap>()).await;
    cluster.kubectl(r#"patch configmap choice -p '{"data":{"colour":"green"}}'"#);
    cluster.restore("clean");
    cluster.kubectl("delete configmap choice");
    cluster.kubectl("create configmap choice --from-literal colour=blue");
    cluster.restore("clean");
    cluster.kubectl("create configmap end");
    maps.until("end", "exists", |_| true).await;

    let old = &saved.0["ConfigMap openshift-machine-api/choice"]["metadata"]["uid"];
    let seen = maps.seen().into_iter().filter(|seen| seen.object.name_any() == "choice").collect_vec();
    let story = seen.iter().map(|seen| {
        let (age, end) =
            (if *old == json!(seen.object.uid()) { "old" } else { "new" }, if seen.deleted { " gone" } else { "" });
        format!("{age} {}{end}", seen.object.data.as_ref().unwrap()["colour"])
    });
    assert_eq!(
        story.collect_vec(),
        ["old red", "old green", "old red", "old red gone", "new blue", "new blue gone", "old red"]
    );
    assert!(
        seen.iter()
            .map(|seen| seen.object.resource_version().unwrap().parse::<u64>().unwrap())
            .is_sorted_by(|a, b| a < b)
    );
}

/// A host's status records its Secret's resourceVersion, and a changed version makes the host register again. A restore
/// cannot bring back a resourceVersion, so it must update the host's record instead.
async fn a_deleted_host_does_not_register_again(cluster: &TestCluster, saved: &State) {
    let secret = cluster.hosts().get("worker-3").await.unwrap().spec.bmc.credentials_name;
    cluster.kubectl("delete bmh worker-3");
    gone(&cluster.api::<Secret>(), &secret).await;
    cluster.restore("clean");
    saved.assert_is_that_of(cluster).await;
    let host = cluster.hosts().get("worker-3").await.unwrap();
    let secret = cluster.api::<Secret>().get(&secret).await.unwrap();
    assert_eq!(host.status.as_ref().unwrap().good_credentials.credentials_version, secret.resource_version());
    cluster.restore("clean");
    assert_eq!(cluster.hosts().get("worker-3").await.unwrap(), host);
}

async fn crds_come_and_go_with_their_objects(cluster: &TestCluster, saved: &State) {
    cluster.kubectl("delete crd widgets.example.com faults.fauxmetal.test");
    cluster.apply(&crd("Gadget"));
    cluster.kubectl("wait crd gadgets.example.com --for=condition=Established");
    cluster.apply("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: second}}");

    cluster.restore("clean");
    assert!(saved.0.contains_key("Widget openshift-machine-api/first"));
    saved.assert_is_that_of(cluster).await;
    cluster.apply(&crd("Gadget"));
    cluster.kubectl("wait crd gadgets.example.com --for=condition=Established");
    assert_eq!(cluster.kubectl("get gadgets -o name"), "");
    cluster.restore("clean");
}

async fn a_fault_and_a_held_drain_come_back_with_the_time_that_they_had_left(cluster: &TestCluster) {
    let fault = cluster.fauxmetal("fault add power-loss host/worker-1 --for 1h").trim().to_owned();
    cluster.ready_pod("guarded", "worker-0", json!({})).await;
    cluster.budget("guarded", "guarded").await;
    let machine = cluster.machine_on("worker-0").await;
    cluster.kubectl(&format!("annotate machine {machine} {}=yes", keys::DELETE_MACHINE[0]));
    cluster.kubectl("scale machineset worker --replicas=1");
    cluster.until_blocked(&machine, "DisruptionBudget").await;
    let starts = async || {
        let fault = cluster.all::<Fault>().get(&fault).await.unwrap();
        let deleted = cluster.machines().get(&machine).await.unwrap().metadata.deletion_timestamp;
        [fault.status.unwrap().since.unwrap(), deleted.unwrap().0]
    };
    let (old_starts, saving) = (starts().await, Timestamp::now());
    cluster.fauxmetal("snapshot save held --settle 0s");
    let saved = Timestamp::now();

    cluster.fauxmetal("fault clear --all");
    until(&cluster.hosts(), "worker-1", "is on", |host| host.status.as_ref().unwrap().powered_on).await;
    cluster.kubectl("delete pdb guarded");
    cluster.until_removed(&machine, "worker-0").await;
    let restoring = eventually("a time has passed that whole seconds can show", async || {
        ensure!(Timestamp::now() > saved + Duration::from_secs(2));
        Ok(Timestamp::now())
    })
    .await;
    cluster.restore("held");
    let between = restoring.duration_since(saved).as_secs()..=Timestamp::now().duration_since(saving).as_secs();
    for (old, new) in old_starts.into_iter().zip(starts().await) {
        assert!(between.contains(&new.duration_since(old).as_secs()), "{old} became {new}, after {between:?} s");
    }
    assert_eq!(cluster.kubectl("get bmh worker-1 -o jsonpath={.status.poweredOn}"), "false");
    assert!(cluster.fauxmetal(&format!("why {machine}")).contains("PodDisruptionBudget openshift-machine-api/guarded"));

    cluster.fauxmetal("fault clear --all");
    cluster.kubectl("delete pdb guarded");
    cluster.until_removed(&machine, "worker-0").await;
    cluster.fauxmetal("check");
}

/// The API server is suspended so that the restore can be killed halfway. The restore writes to etcd directly, and then
/// hangs while it waits for the emulator to see those writes.
async fn a_killed_restore_is_finished(cluster: &TestCluster, saved: &State) {
    let socket = cluster.home().join("clusters/fauxmetal/etcd.sock:0");
    let etcd = http_builder().unix_socket(socket).build().unwrap();
    let key = json!({"key": BASE64_STANDARD.encode("/registry/configmaps/openshift-machine-api/doomed")});
    for (loses_emulator, command) in [(false, "snapshot restore clean"), (true, "up")] {
        cluster.kubectl("create configmap doomed");
        cluster.scale("worker", 3).await;
        let api_server = cluster.pid("kube-apiserver").unwrap();
        kill_process(api_server, Signal::STOP).unwrap();
        let restore = Running::start(&mut cluster.command("fauxmetal snapshot restore clean"));
        eventually("the restore has begun to write", async || {
            let found: Value = etcd.post("http://localhost/v3/kv/range").json(&key).send().await?.json().await?;
            ensure!(found["kvs"].is_null(), "it has not: {}", restore.stderr());
            Ok(())
        })
        .await;
        drop(restore);
        kill_process(api_server, Signal::CONT).unwrap();
        if loses_emulator {
            cluster.kill("emulator").await;
        }
        for refused in ["check", "snapshot save other", "snapshot delete clean"] {
            cluster.run(&format!("fauxmetal {refused}")).fails(2, "the restore of snapshot clean has not finished");
        }
        cluster.fauxmetal(command);
        saved.assert_is_that_of(cluster).await;
        cluster.fauxmetal("check");
    }
}

async fn a_failed_save_leaves_the_earlier_snapshot_whole(cluster: &TestCluster, saved: &State) {
    cluster.kubectl("delete configmap choice");
    let failed = cluster.run(r#"sh -c 'trap "" XFSZ; ulimit -f 64; exec fauxmetal snapshot save clean'"#);
    failed.fails(2, "cannot save snapshot clean: File too large");
    cluster.scale("worker", 1).await;
    cluster.restore("clean");
    saved.assert_is_that_of(cluster).await;
}

/// The benchmark `restore-rounds` is a longer version of this test, with 200 rounds.
async fn chaos_is_undone_round_after_round(cluster: &TestCluster, saved: &State) {
    for seed in 0..rounds(15) {
        cluster.fauxmetal(&format!("chaos --seed {seed} --duration 3s --settle 2m"));
        cluster.restore("clean");
        saved.assert_is_that_of(cluster).await;
        cluster.fauxmetal("check");
    }
}

async fn check_judges_each_stretch_by_itself(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    cluster.fauxmetal("fault add deprovision-hang host/worker-0");
    cluster.kubectl(&format!("annotate machine {machine} {}=1s", keys::DELETION_DEADLINE));
    cluster.kubectl(&format!("delete machine {machine}"));
    cluster.restore("clean");

    let report: Value = serde_json::from_str(&cluster.run("fauxmetal check -o json").fails(1, "").stdout).unwrap();
    assert_eq!(report["findings"].as_array().unwrap().iter().map(|it| &it["rule"]).collect_vec(), ["forced-deletion"]);
    cluster.fauxmetal("check --since-restore");
    let timeline = cluster.fauxmetal("timeline");
    assert!(timeline.contains(&machine) && timeline.ends_with("restored to snapshot clean\n"), "{timeline}");
}

fn snapshots_are_listed_and_deleted(cluster: &TestCluster) {
    let names = || {
        let listed: Vec<Value> = cluster.run("fauxmetal snapshot list -o json").json();
        listed.iter().map(|snapshot| snapshot["name"].as_str().unwrap()).join(" ")
    };
    assert_eq!(names(), "clean held");
    cluster.fauxmetal("snapshot delete Held");
    assert_eq!(names(), "clean");
    assert_eq!(cluster.home().join("clusters/fauxmetal/snapshots").read_dir().unwrap().count(), 2);
    for command in ["restore", "delete"] {
        cluster.run(&format!("fauxmetal snapshot {command} held")).fails(2, "has no snapshot held");
    }
    cluster.run("fauxmetal snapshot save ../up").fails(2, "a snapshot's name is");
}

async fn a_file_starts_a_cluster_of_its_own(first: &TestCluster) {
    let (file, original) = (first.file("shared"), State::of(first).await);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    first.run(&format!("fauxmetal up --from-snapshot '{}'", file.display())).fails(2, "cluster fauxmetal exists");

    let second = TestCluster::from_snapshot(&file, "").await;
    second.until_controllers_work().await;
    let copy = State::of(&second).await;
    let uids =
        |state: &State| state.0.iter().map(|(name, it)| (name.clone(), it["metadata"]["uid"].clone())).collect_vec();
    assert_eq!(uids(&copy), uids(&original));
    let record: Value =
        serde_json::from_slice(&fs::read(first.home().join("clusters/fauxmetal/fauxmetal.json")).unwrap()).unwrap();
    let bmc = original.0["BareMetalHost openshift-machine-api/worker-0"]["spec"]["bmc"]["address"].as_str().unwrap();
    let ports = record["ports"].as_object().unwrap().values().map(|port| format!(":{port}"));
    for old in ports.chain([bmc.to_owned()]) {
        let is_left =
            |object: &Value| object.to_string().split(&old).skip(1).any(|rest| !rest.starts_with(char::is_numeric));
        assert_eq!(copy.0.iter().find(|(_, object)| is_left(object)).map(|(name, _)| name), None, "{old}");
    }

    second.scale("worker", 1).await;
    second.restore("shared");
    copy.assert_is_that_of(&second).await;
    second.fauxmetal("check");
    original.assert_is_that_of(first).await;
}

fn a_damaged_or_foreign_file_is_refused(cluster: &TestCluster) {
    let whole = fs::read(cluster.file("shared")).unwrap();
    let gzip = |tar: Vec<u8>| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&tar).unwrap();
        encoder.finish().unwrap()
    };
    let mut manifest = Vec::new();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&*whole));
    archive.entries().unwrap().next().unwrap().unwrap().read_to_end(&mut manifest).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 8] ^= 1;

    let sandbox = Sandbox::new();
    for (content, cause) in [
        (whole[..whole.len() / 2].to_vec(), "it is damaged or cut short"),
        (flipped, "it is damaged or cut short"),
        (b"kind: List".to_vec(), "it is not a file from `fauxmetal snapshot save --output`"),
        (gzip(tar_of(&[("notes.txt", b"")])), "it is not a file from"),
        (gzip(tar_of(&[("fauxmetal-snapshot.json", br#"{"version":2}"#)])), "it has format 2"),
        (gzip(tar_of(&[("fauxmetal-snapshot.json", &manifest), ("etcd.pid", b"1")])), "it holds etcd.pid"),
        (gzip(tar_of(&[("fauxmetal-snapshot.json", &manifest)])), "it has no keys"),
    ] {
        fs::write(sandbox.file("bad"), content).unwrap();
        sandbox.run(&format!("fauxmetal up --from-snapshot '{}'", sandbox.file("bad").display())).fails(2, cause);
        assert!(!sandbox.home().join("clusters/fauxmetal").exists());
    }
}

fn the_pytest_example_passes_under_exec_from_the_file(cluster: &TestCluster) {
    if has_tools("the example of snapshots", &["pytest"], &[]) {
        let (file, example) =
            (cluster.file("shared"), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/test_snapshots.py"));
        let pytest = format!("env PYTHONDONTWRITEBYTECODE=1 pytest -p no:cacheprovider '{example}'");
        assert!(
            cluster.fauxmetal(&format!("exec --from-snapshot '{}' -- {pytest}", file.display())).contains("3 passed")
        );
    }
}
