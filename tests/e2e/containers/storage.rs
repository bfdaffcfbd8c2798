//! Tests where the data of each kind of volume is stored, and when it is deleted.

use std::{fs, path::PathBuf};

use anyhow::ensure;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{IDLE, SHELL, can_run_containers, inside, start, until_container, until_it_prints, until_ready};
use crate::harness::{TestCluster, eventually, gone, scenarios, until};

/// The names of the volumes that the test creates itself, one of each type. Each has a claim of the same name.
const HAND_MADE: [&str; 5] = ["host-path", "local", "nfs", "iscsi", "csi"];

scenarios! {
    each_kind_of_volume:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = TestCluster::up(&format!("--masters 0 --workers 2 --spare-hosts 0 --storage {SHELL}")).await;
    }
    data_outlasts_its_pod_on_its_node_or_everywhere(&cluster).await;
    a_block_volume_keeps_its_data(&cluster).await;
    a_volume_that_nothing_could_fill_holds_its_pod(&cluster).await;
    reclaiming_a_host_path_leaves_this_machine_alone(&cluster).await;
    data_among_a_pods_own_files_moves_into_its_volume(&cluster).await;
    a_volume_deleted_while_the_emulator_is_down_follows_its_last_policy(&cluster).await;
    a_wiped_host_loses_its_files_and_no_other_does(&cluster).await;
}

fn create(cluster: &TestCluster, kind: &str, name: &str, mut spec: Value, more: &Value) {
    json_patch::merge(&mut spec, more);
    cluster.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string());
}

fn claim(cluster: &TestCluster, name: &str, more: Value) {
    let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}});
    create(cluster, "PersistentVolumeClaim", name, spec, &more);
}

fn volume_with_claim(cluster: &TestCluster, name: &str, source: Value) {
    let spec = json!({"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Mi"}});
    create(cluster, "PersistentVolume", name, spec, &source);
    claim(cluster, name, json!({"storageClassName": "", "volumeName": name}));
}

fn claimed(name: &str) -> Value {
    json!({"name": name, "persistentVolumeClaim": {"claimName": name}})
}

/// Starts a pod on a Node, with each volume at `/data/NAME`.
async fn start_with(cluster: &TestCluster, pod: &str, node: &str, script: &str, volumes: &[Value], restart: &str) {
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/data/{name}")});
    let mounts: Vec<_> = volumes.iter().map(|volume| mount(volume["name"].as_str().unwrap())).collect();
    let spec = json!({"nodeSelector": {"kubernetes.io/hostname": node}, "restartPolicy": restart, "volumes": volumes});
    start(cluster, pod, script, json!({"workingDir": "/data", "volumeMounts": mounts}), spec).await;
}

/// Runs a pod to its end, deletes it, and gives its log.
async fn run(cluster: &TestCluster, node: &str, script: &str, volumes: &[Value]) -> String {
    start_with(cluster, "once", node, script, volumes, "Never").await;
    log_of_once(cluster).await
}

async fn log_of_once(cluster: &TestCluster) -> String {
    until_container(cluster, "once", "/state/terminated/reason", "Completed").await;
    let log = cluster.kubectl("logs once");
    cluster.kubectl("delete pod once");
    log
}

fn runtime_folder(cluster: &TestCluster) -> PathBuf {
    cluster.home().join("clusters/fauxmetal/containers")
}

/// Where a file of this name is in the cluster's folder.
fn stored(cluster: &TestCluster, name: &str) -> Option<PathBuf> {
    let mut files = WalkDir::new(runtime_folder(cluster)).into_iter().flatten();
    files.find(|file| file.file_name() == name).map(walkdir::DirEntry::into_path)
}

async fn until_removed(cluster: &TestCluster, name: &str) {
    eventually(&format!("{name} is removed"), async || {
        ensure!(stored(cluster, name).is_none(), "it is there");
        Ok(())
    })
    .await;
}

async fn data_outlasts_its_pod_on_its_node_or_everywhere(cluster: &TestCluster) {
    cluster.apply("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: example.com}, spec: {attachRequired: false}}");
    let any_node = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]);
    let sources = [
        json!({"hostPath": {"path": "/var/data"}}),
        json!({"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": any_node}}}),
        json!({"nfs": {"server": "nfs.example.com", "path": "/exports/a"}}),
        json!({"iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2026-01.com.example:disk", "lun": 0}}),
        json!({"csi": {"driver": "example.com", "volumeHandle": "a"}}),
    ];
    HAND_MADE.into_iter().zip(sources).for_each(|(name, source)| volume_with_claim(cluster, name, source));
    let mut volumes = HAND_MADE.map(claimed).to_vec();
    volumes.push(json!({"name": "inline", "nfs": {"server": "nfs.example.com", "path": "/exports/b"}}));
    volumes.push(json!({"name": "empty", "emptyDir": {}}));

    run(cluster, "worker-0", "for volume in *; do echo $volume >$volume/file; done", &volumes).await;
    assert_eq!(
        run(cluster, "worker-0", "echo $(cat */file)", &volumes).await,
        "csi host-path inline iscsi local nfs\n"
    );
    assert_eq!(run(cluster, "worker-1", "echo $(cat */file)", &volumes).await, "csi inline iscsi nfs\n");

    // `..` cannot lead above the NFS server's root, so this path is the same as `/exports`.
    let whole = json!({"name": "all", "nfs": {"server": "nfs.example.com", "path": "/../exports", "readOnly": true}});
    let log = run(cluster, "worker-1", "cat all/*/file; ! touch all/new 2>&-", &[whole]).await;
    assert_eq!(log, "nfs\ninline\n");
}

async fn a_block_volume_keeps_its_data(cluster: &TestCluster) {
    claim(cluster, "block", json!({"volumeMode": "Block"}));
    let mut logs = Vec::new();
    for script in ["printf kept 1<>/dev/xvda", "head -c 4 /dev/xvda; wc -c </dev/xvda"] {
        let container = json!({"volumeDevices": [{"name": "block", "devicePath": "/dev/xvda"}]});
        start(cluster, "once", script, container, json!({"restartPolicy": "Never", "volumes": [claimed("block")]}))
            .await;
        logs.push(log_of_once(cluster).await);
    }
    assert_eq!(logs, ["", "kept1048576\n"]);
}

async fn a_volume_that_nothing_could_fill_holds_its_pod(cluster: &TestCluster) {
    let volume = json!({"name": "vault", "csi": {"driver": "secrets.example.com"}});
    start_with(cluster, "held", "worker-0", "", &[volume], "Never").await;
    let message = r#"MountVolume.SetUp failed for volume "vault" : a stub Node has no plugin for this kind of volume"#;
    assert_eq!(cluster.until_event("held", "FailedMount").await, [message]);
    assert_eq!(cluster.kubectl("get pod held -o jsonpath={.status.phase}"), "Pending");
    cluster.kubectl("delete pod held");
}

/// The real controller manager reclaims a released hostPath volume by deleting its path, if that contains `/tmp/`. It
/// must not delete a folder of the computer that runs the cluster.
async fn reclaiming_a_host_path_leaves_this_machine_alone(cluster: &TestCluster) {
    let folder = cluster.file("tmp/mine");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("file"), "mine").unwrap();
    volume_with_claim(
        cluster,
        "mine",
        json!({"hostPath": {"path": folder}, "persistentVolumeReclaimPolicy": "Delete"}),
    );
    until_it_prints(cluster, "kubectl get pvc mine", "Bound").await;
    cluster.kubectl("delete pvc mine");
    gone(&cluster.all::<PersistentVolume>(), "mine").await;
    assert_eq!(fs::read_to_string(folder.join("file")).unwrap(), "mine");
}

/// The first releases kept the data of a user-created volume in the folder of the pod that mounted it.
async fn data_among_a_pods_own_files_moves_into_its_volume(cluster: &TestCluster) {
    start_with(cluster, "old", "worker-0", IDLE, &[claimed("nfs")], "Always").await;
    until_ready(cluster, "old").await;
    let uid = cluster.api::<Pod>().get("old").await.unwrap().metadata.uid.unwrap();
    cluster.kill("emulator").await;
    let old = runtime_folder(cluster).join(format!("pods/{uid}/volumes/nfs"));
    fs::create_dir_all(&old).unwrap();
    fs::write(old.join("earlier"), "earlier\n").unwrap();

    cluster.restart();
    until_container(cluster, "old", "/restartCount", 1).await;
    until_ready(cluster, "old").await;
    assert_eq!(inside(cluster, "old", "cat nfs/earlier"), "earlier\n");
    cluster.kubectl("delete pod old");
    assert_eq!(run(cluster, "worker-1", "cat nfs/*", &[claimed("nfs")]).await, "earlier\nnfs\n");
}

async fn a_volume_deleted_while_the_emulator_is_down_follows_its_last_policy(cluster: &TestCluster) {
    let names = ["at-once", "dropped", "retained", "live"];
    names.iter().for_each(|name| claim(cluster, name, json!({})));
    run(cluster, "worker-0", "for volume in *; do touch $volume/$volume.data; done", &names.map(claimed)).await;
    let [_, dropped, retained, _] =
        names.map(|name| cluster.kubectl(&format!("get pvc {name} -o jsonpath={{.spec.volumeName}}")));
    cluster.kubectl("delete pvc at-once");
    until_removed(cluster, "at-once.data").await;

    let volumes = cluster.all::<PersistentVolume>();
    let is_held =
        |it: &PersistentVolume| json!(it.metadata.finalizers).to_string().contains("fauxmetal.test/volume-data");
    until(&volumes, &dropped, "is held", is_held).await;
    until(&volumes, &retained, "is held", is_held).await;
    cluster.kill("emulator").await;
    cluster.kubectl(&format!(r#"patch pv {retained} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#));
    cluster.kubectl(&format!("delete --wait=false pvc/dropped pvc/retained pv/{dropped} pv/{retained}"));
    cluster.restart();
    gone(&volumes, &dropped).await;
    gone(&volumes, &retained).await;
    let kept = names.map(|name| stored(cluster, &format!("{name}.data")).is_some());
    assert_eq!(kept, [false, false, true, true]);
}

async fn a_wiped_host_loses_its_files_and_no_other_does(cluster: &TestCluster) {
    let disk = [json!({"name": "disk", "hostPath": {"path": "/"}})];
    for node in ["worker-0", "worker-1"] {
        run(cluster, node, &format!("touch disk/{node}.data"), &disk).await;
    }
    let machine = cluster.machine_on("worker-1").await;
    cluster.kubectl(&format!("annotate machine {machine} machine.openshift.io/delete-machine=yes"));
    cluster.scale("worker", 1).await;
    until_removed(cluster, "worker-1.data").await;

    // The new folder imitates the disk of a host that was wiped just before the emulator ended, so it must be removed.
    // `worker-0` is only powered off, so its disk must stay.
    cluster.fauxmetal("fault add power-loss host/worker-0");
    cluster.kill("emulator").await;
    fs::create_dir_all(runtime_folder(cluster).join(format!("disks/{:032x}/left.data", 1))).unwrap();
    cluster.restart();
    until_removed(cluster, "left.data").await;
    cluster.fauxmetal("fault clear --all");
    assert_eq!(run(cluster, "worker-0", "echo disk/*.data", &disk).await, "disk/worker-0.data\n");
}
