//! Tests how fauxmetal copes with damage to a cluster, such as lost files, a full disk, or a deleted CRD or namespace.

use std::{fs, path::PathBuf};

use anyhow::ensure;
use fauxmetal::api::NAMESPACE;
use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{ResourceExt, api::ListParams};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::{
    harness::{Run, Running, Sandbox, TestCluster, eventually, gone, machine_set, patch, scenarios, skip},
    lifecycle::until_nothing_is_left,
};

const SETS_CRD: &str = "machinesets.machine.openshift.io";
/// What an `up` leaves if it is killed while it writes the cluster's first file.
const UNFINISHED_RECORD: &str = ".tmpAb12Cd";

scenarios! {
    one_cluster:
    {
        let sandbox = Sandbox::new();
        write(&sandbox, UNFINISHED_RECORD, "");
        let cluster = TestCluster::up_in(sandbox, "--masters 0 --workers 2 --spare-hosts 0").await;
    }
    up_clears_what_a_killed_up_left(&cluster);
    the_journal_resumes_when_it_can_be_written_again(&cluster).await;
    a_slow_watch_cache_makes_no_gap(&cluster).await;
    up_knows_its_own_crds_from_an_edited_one(&cluster).await;
    a_deleted_crd_is_named_and_restored(&cluster).await;
    a_deleted_namespace_is_named_and_restored(&cluster).await;
    lost_data_or_keys_are_named(&cluster);
    damaged_vm_settings_do_not_matter_to_stubs(&cluster);
    the_processes_end_when_the_folder_is_removed(&cluster).await;
}

fn folder(sandbox: &Sandbox) -> PathBuf {
    sandbox.home().join("clusters/fauxmetal")
}

fn write(sandbox: &Sandbox, file: &str, content: &str) {
    let path = folder(sandbox).join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn warnings(cluster: &TestCluster) -> Vec<String> {
    serde_json::from_value(cluster.status()["warnings"].take()).unwrap()
}

/// Returns the timeline's message for each gap, which is a period that the journal did not record.
fn gaps(cluster: &TestCluster) -> Vec<String> {
    let timeline: Value = cluster.run("fauxmetal timeline -o json").json();
    let gaps = timeline["events"].as_array().unwrap().iter().filter(|event| event["kind"].is_null());
    gaps.map(|gap| gap["message"].as_str().unwrap().to_owned()).collect()
}

fn up_clears_what_a_killed_up_left(cluster: &TestCluster) {
    assert!(!folder(cluster).join(UNFINISHED_RECORD).exists());
    assert_eq!(cluster.status()["machines"], json!({"Running": 2}));
}

/// A file size limit stands in for a full disk: any user can set one, and writes fail in the same way.
async fn the_journal_resumes_when_it_can_be_written_again(cluster: &TestCluster) {
    cluster.fauxmetal("check");
    let (emulator, ordinary) = (cluster.pid("emulator"), getrlimit(Resource::Fsize));
    // The file size limit cuts the journal's next line off after ten bytes. `emulator.log` is filled up to the limit,
    // so that it cannot be written either.
    let limit = folder(cluster).join("journal.jsonl").metadata().unwrap().len() + 10;
    write(cluster, "emulator.log", &"\n".repeat(limit.try_into().unwrap()));
    prlimit(emulator, Resource::Fsize, Rlimit { current: Some(limit), ..ordinary }).unwrap();

    let survivor = cluster.scale("worker", 1).await.remove(0).name_any();
    let warnings_meanwhile = warnings(cluster);
    assert!(warnings_meanwhile.iter().exactly_one().unwrap().contains("cannot be written"), "{warnings_meanwhile:?}");

    prlimit(emulator, Resource::Fsize, ordinary).unwrap();
    cluster.restart();
    assert_eq!((cluster.pid("emulator"), warnings(cluster)), (emulator, Vec::new()));
    assert_eq!(gaps(cluster), ["gap: the journal could not be written"]);
    let report: Value = cluster.run("fauxmetal check -o json").json();
    assert_eq!(report["journal"]["current"], true, "what changed in the gap is listed after it");

    let forced_at_once = json!({
        "metadata": {"annotations": {"fauxmetal.test/deletion-deadline": "1s"}},
        "spec": {"lifecycleHooks": {"preDrain": [{"name": "hold", "owner": "test"}]}},
    });
    patch(&cluster.machines(), &survivor, forced_at_once).await;
    cluster.kubectl(&format!("delete machine {survivor}"));
    let check = cluster.run("fauxmetal check");
    assert!(check.code == Some(1) && check.stdout.contains("FAIL forced-deletion"), "{check:?}");
}

/// The API server's watch cache for a new CRD is usually ready within moments. This test keeps it from becoming ready
/// until it has refused one of the emulator's watches.
async fn a_slow_watch_cache_makes_no_gap(cluster: &TestCluster) {
    let before = gaps(cluster);
    cluster.kill("emulator").await;
    hold_back_the_watch_cache_of_sets(cluster).await;

    write(cluster, "emulator.log", "");
    let up = Running::start(&mut cluster.command("fauxmetal up"));
    eventually("the emulator has been refused by the cache", async || {
        let log = fs::read_to_string(folder(cluster).join("emulator.log"))?;
        ensure!(log.contains("kind=MachineSet"), "{log}");
        Ok(())
    })
    .await;
    let no_conversion = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
    patch(&cluster.all::<CustomResourceDefinition>(), SETS_CRD, no_conversion).await;
    up.finish().success();

    cluster.scale("worker", 2).await;
    assert_eq!(gaps(cluster)[before.len()..], ["gap: the emulator was down"]);
}

/// Keeps the API server's watch cache for MachineSets from becoming ready. That cache covers all namespaces, so it
/// cannot be filled while a set in `default` needs a conversion that fails. The emulator lists only its own namespace,
/// and the API server can still answer that list from etcd.
async fn hold_back_the_watch_cache_of_sets(cluster: &TestCluster) {
    let crds = cluster.all::<CustomResourceDefinition>();
    let ours = crds.get(SETS_CRD).await.unwrap().spec.versions.remove(0);
    let versions = |stored: &str| {
        [ours.name.as_str(), "v0"].map(|name| {
            let mut version = json!(ours);
            json_patch::merge(&mut version, &json!({"name": name, "storage": name == stored}));
            version
        })
    };

    patch(&crds, SETS_CRD, json!({"spec": {"versions": versions("v0")}})).await;
    let mut set = machine_set("unconvertible", 0);
    set["apiVersion"] = json!("machine.openshift.io/v0");
    fs::write(cluster.file("set.json"), set.to_string()).unwrap();
    let in_default = "/apis/machine.openshift.io/v0/namespaces/default/machinesets";
    eventually("a set is stored as v0", async || {
        let create =
            cluster.run(&format!("kubectl create --raw {in_default} -f {}", cluster.file("set.json").display()));
        ensure!(create.code == Some(0), "{}", create.stderr);
        Ok(())
    })
    .await;

    let no_such_service = json!({"service": {"namespace": "default", "name": "missing"}});
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": no_such_service}});
    patch(&crds, SETS_CRD, json!({"spec": {"versions": versions(&ours.name), "conversion": conversion}})).await;
    eventually("that set cannot be read", async || {
        ensure!(cluster.all::<fauxmetal::api::MachineSet>().list(&ListParams::default()).await.is_err(), "it can");
        Ok(())
    })
    .await;
}

/// `up` annotates a CRD with the hash of its spec only if that spec is fauxmetal's own. The scenario before this one
/// has edited the CRD of MachineSets, so that CRD must not get the annotation back.
async fn up_knows_its_own_crds_from_an_edited_one(cluster: &TestCluster) {
    let crds = async || {
        let all = cluster.all::<CustomResourceDefinition>().list(&ListParams::default()).await.unwrap();
        all.into_iter().map(|crd| (crd.name_any(), crd.metadata.generation, crd.metadata.annotations)).collect_vec()
    };
    let mut expected = crds().await;
    let (_, _, annotations) = expected.iter_mut().find(|(name, ..)| name == SETS_CRD).unwrap();
    *annotations = None;

    // Without this annotation, the CRDs are as `fauxmetal crds | kubectl replace -f -` leaves them.
    cluster.kubectl("annotate crds --all fauxmetal.test/spec-digest-");
    cluster.restart();
    assert_eq!(crds().await, expected);
}

async fn a_deleted_crd_is_named_and_restored(cluster: &TestCluster) {
    cluster.kubectl(&format!("delete crd {SETS_CRD} infrastructures.config.openshift.io"));
    let restores = "is missing; `fauxmetal up` restores it";
    let expected =
        [format!("the CRD infrastructures.config.openshift.io {restores}"), format!("the CRD {SETS_CRD} {restores}")];
    assert_eq!(warnings(cluster), expected);
    cluster.run("fauxmetal check").fails(2, "no Machine API");

    cluster.restart();
    assert_eq!(warnings(cluster), [] as [String; 0]);
    cluster.kubectl("get infrastructure cluster");
    cluster.apply(&machine_set("restored", 0).to_string());

    // Without the CRD of Machines, `status` cannot count them. It must name the missing CRD, and not show a 404.
    cluster.kubectl("delete machines --all");
    cluster.kubectl("delete crd machines.machine.openshift.io");
    let status = cluster.fauxmetal("status");
    assert!(status.contains("the CRD machines.machine.openshift.io is missing") && !status.contains("404"), "{status}");
    cluster.restart();
    cluster.scale("restored", 1).await;
}

async fn a_deleted_namespace_is_named_and_restored(cluster: &TestCluster) {
    let namespaces = cluster.all::<Namespace>();
    cluster.kubectl(&format!("delete namespace {NAMESPACE} openshift-cluster-node-tuning-operator --wait=false"));
    gone(&namespaces, "openshift-cluster-node-tuning-operator").await;
    let named = warnings(cluster);
    assert!(named[0].starts_with(&format!("the namespace {NAMESPACE} is ")), "{named:?}");
    assert!(named[1].starts_with("the namespace openshift-cluster-node-tuning-operator is missing"), "{named:?}");

    // The Machine API's namespace may still be terminating, and then `up` waits for it.
    cluster.restart();
    assert_eq!(warnings(cluster), [] as [String; 0]);
    cluster.kubectl("get secret worker-user-data-managed");
    cluster.fauxmetal("host add");
    cluster.lone_machine("after").await;
}

fn lost_data_or_keys_are_named(cluster: &TestCluster) {
    cluster.fauxmetal("stop");
    for (file, loss) in [
        ("etcd", "has lost etcd's data"),
        ("etcd/member/wal", "has lost etcd's data"),
        ("etcd/member/snap/db", "has lost etcd's data"),
        ("pki/apiserver.key", "has lost a key or certificate"),
        ("fauxmetal.json", "has lost its record"),
    ] {
        let (path, aside) = (folder(cluster).join(file), cluster.file("aside"));
        fs::rename(&path, &aside).unwrap();
        cluster.run("fauxmetal up").fails(2, loss).fails(2, "start afresh after `fauxmetal down`");
        assert!(!path.exists() && cluster.processes().is_empty(), "{file}");
        fs::rename(&aside, &path).unwrap();
    }
}

fn damaged_vm_settings_do_not_matter_to_stubs(cluster: &TestCluster) {
    write(cluster, "vms/settings.json", "");
    cluster.fauxmetal("stop");
    cluster.restart();
    assert_eq!(cluster.status()["machines"], json!({"Running": 1}));
}

async fn the_processes_end_when_the_folder_is_removed(cluster: &TestCluster) {
    assert_eq!(cluster.processes().len(), 5);
    fs::remove_dir_all(folder(cluster)).unwrap();
    until_nothing_is_left(cluster).await;
}

#[test]
fn down_removes_a_cluster_whatever_is_damaged() {
    let sandbox = Sandbox::new();
    let settings = r#"{"version": 1, "cluster": "fauxmetal", "id": "1", "uri": null, "image": "/image"}"#;
    let (record, vm) = (("fauxmetal.json", ""), ("vms/domains/1.json", ""));
    let damages: [(&[_], _); 6] = [
        (&[(UNFINISHED_RECORD, "")], "does not exist"),
        (&[("pki/emulator.kubeconfig", ""), ("etcd.log", "")], "is removed"),
        (&[record, ("vms/settings.json", "")], "is removed"),
        (&[record, vm], "libvirt may keep those VMs"),
        (&[record, vm, ("vms/settings.json", "")], "libvirt may keep those VMs"),
        (&[record, vm, ("vms/settings.json", settings)], "libvirt may keep those VMs"),
    ];
    for (files, message) in damages {
        files.iter().for_each(|(file, content)| write(&sandbox, file, content));
        let down = sandbox.run("fauxmetal down");
        assert!(down.code == Some(0) && down.stderr.contains(message), "{files:?}: {down:?}");
        assert!(!folder(&sandbox).exists(), "{files:?}");
    }
}

#[test]
fn up_names_a_disk_without_room() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.home()).unwrap();
    // A user and mount namespace lets an ordinary user mount the tmpfs. The PID namespace makes every process that the
    // command starts end with it.
    let on_a_small_disk = |command: &str| -> Run {
        let script = format!("mount -t tmpfs -o size=30m small $FAUXMETAL_HOME && {command}");
        sandbox.run(&format!("unshare --map-root-user --mount --pid --kill-child sh -c '{script}'"))
    };
    if on_a_small_disk("true").code != Some(0) {
        return skip("`up` on a small disk", "this user may not mount a tmpfs in a user namespace");
    }
    let up = on_a_small_disk("fauxmetal up");
    up.fails(2, &format!("no space left on the disk of {}", folder(&sandbox).display()));
    assert_eq!(up.stderr.lines().count(), 1, "{}", up.stderr);
}
