//! Tests that a cluster keeps its data when the computer loses power, and that `up` reports the damage if etcd's files
//! are corrupted anyway.

use std::{
    fs::{self, File},
    os::unix::{fs::FileExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};
use rustix::process::{getgid, getuid};

use crate::harness::{Run, Sandbox, TestCluster, has_tools, scenarios, skip};

const PROCESSES: [&str; 5] = ["etcd", "kube-apiserver", "emulator", "kube-controller-manager", "kube-scheduler"];
const PAGE: u64 = 4096;

scenarios! {
    on_a_disk_that_loses_power:
    {
        let sandbox = Sandbox::new();
        let Some(disk) = Disk::mount_as_home_of(&sandbox) else { return };
        let cluster = TestCluster::up_in(sandbox, "--workers 1 --spare-hosts 1").await;
    }
    every_acknowledged_write_is_there_afterwards(&cluster, &disk).await;
    a_store_that_is_damaged_all_the_same_is_named(&cluster).await;
    only_a_cluster_that_dies_with_its_command_does_not_sync(&cluster);
}

/// An ext4 file system on a loop device. It is unmounted when the test ends, even if the test is killed.
struct Disk {
    image: PathBuf,
    folder: PathBuf,
    guard: Child,
}

impl Disk {
    fn mount_as_home_of(sandbox: &Sandbox) -> Option<Self> {
        has_tools("the power cut", &["mke2fs", "python3"], &[]).then_some(())?;
        let (image, folder) = (sandbox.file("disk"), sandbox.home());
        fs::create_dir(&folder).unwrap();
        let owner = format!("root_owner={}:{}", getuid().as_raw(), getgid().as_raw());
        sandbox.run(&format!("mke2fs -q -t ext4 -E {owner} '{}' 1G", image.display())).success();

        let mut unmount = as_root("sh");
        unmount.args(["-c", r#"read -r _; umount --lazy "$0""#]).arg(&folder);
        let guard = unmount.stdin(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn();
        let disk = guard.ok().map(|guard| Self { image, folder, guard }).filter(|disk| disk.mount().code == Some(0));
        if disk.is_none() {
            skip("the power cut", "mounting a loop device takes root, or a sudo that asks for no password");
        }
        disk
    }

    /// `commit=600` puts off ext4's periodic journal commit for ten minutes, so during the test ext4 commits only when
    /// a program syncs.
    fn mount(&self) -> Run {
        Run::of(as_root("mount").args(["-o", "loop,commit=600"]).args([&self.image, &self.folder]))
    }

    /// Stops the file system without writing anything more, as xfstests do, and mounts what is left.
    fn lose_power(&self) {
        let shut_down = "import fcntl, os, struct, sys
EXT4_IOC_SHUTDOWN, WITHOUT_FLUSHING_THE_LOG = 0x8004587D, 2
fcntl.ioctl(os.open(sys.argv[1], os.O_RDONLY), EXT4_IOC_SHUTDOWN, struct.pack('I', WITHOUT_FLUSHING_THE_LOG))";
        Run::of(as_root("python3").args(["-c", shut_down]).arg(&self.folder)).success();
        Run::of(as_root("umount").arg(&self.folder)).success();
        self.mount().success();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // The guard is a shell that unmounts the disk once its stdin closes, and `wait` closes that stdin.
        let _ = self.guard.wait();
        let _ = self.folder.parent().map(fs::remove_dir_all);
    }
}

fn as_root(program: &str) -> Command {
    let mut command = Command::new(if getuid().is_root() { "env" } else { "sudo" });
    command.args((!getuid().is_root()).then_some("--non-interactive")).arg(program);
    command
}

/// Creates ConfigMaps one after another, and gives their UIDs.
async fn write_maps(cluster: &TestCluster, batch: &str) -> Vec<String> {
    let mut uids = Vec::new();
    for number in 0..200 {
        let labels = Some([("batch".to_owned(), batch.to_owned())].into());
        let metadata = ObjectMeta { name: Some(format!("{batch}-{number:03}")), labels, ..ObjectMeta::default() };
        let map = ConfigMap { metadata, data: Some([("text".into(), "x".repeat(1000))].into()), ..Default::default() };
        uids.extend(cluster.api().create(&PostParams::default(), &map).await.unwrap().uid());
    }
    uids
}

async fn every_acknowledged_write_is_there_afterwards(cluster: &TestCluster, disk: &Disk) {
    let machines = || cluster.kubectl("get machines,bmh,nodes -o jsonpath={..metadata.uid}");
    let (before, acknowledged) = (machines(), write_maps(cluster, "acknowledged").await);
    for process in PROCESSES {
        cluster.kill(process).await;
    }
    let unsynced = cluster.home().join("unsynced");
    fs::write(&unsynced, "text").unwrap();
    disk.lose_power();
    assert!(!unsynced.exists(), "the disk has kept what was not synced, so this proves nothing");

    cluster.restart();
    let found = cluster.api::<ConfigMap>().list(&ListParams::default().labels("batch=acknowledged")).await.unwrap();
    assert_eq!(found.iter().filter_map(ResourceExt::uid).collect_vec(), acknowledged);
    assert_eq!(machines(), before);
    cluster.scale("worker", 2).await;
    cluster.fauxmetal("check");
}

/// Zeroes the last 128 KiB of a file's data. etcd pads its write-ahead log and its database with zeros, so the data
/// ends at the last byte that is not zero.
fn zero_the_end_of(path: &Path) {
    let written = fs::read(path).unwrap().iter().rposition(|byte| *byte != 0).unwrap() as u64;
    let start = (written / PAGE - 31) * PAGE;
    File::options().write(true).open(path).unwrap().write_all_at(&[0; 32 * PAGE as usize], start).unwrap();
}

async fn a_store_that_is_damaged_all_the_same_is_named(cluster: &TestCluster) {
    write_maps(cluster, "damaged").await;
    cluster.fauxmetal("stop");
    let (store, copy) = (cluster.home().join("clusters/fauxmetal/etcd"), cluster.file("copy"));
    let copy_store = |from: &Path, to: &Path| {
        cluster.run(&format!("cp --archive --sparse always '{}' '{}'", from.display(), to.display())).success();
    };
    copy_store(&store, &copy);
    for (file, evidence) in [
        ("member/wal/0000000000000000-0000000000000000.wal", "etcd answers, but takes no write"),
        ("member/snap/db", "etcd cannot open it"),
    ] {
        zero_the_end_of(&store.join(file));
        let up = cluster.run("fauxmetal up");
        up.fails(2, &format!("the store of cluster fauxmetal is damaged: {evidence}"));
        up.fails(2, &format!("Put back a copy of {}", store.display()));
        assert_eq!(cluster.processes(), [] as [PathBuf; 0]);
        fs::remove_dir_all(&store).unwrap();
        copy_store(&copy, &store);
    }
    cluster.restart();
    cluster.kubectl("get configmap damaged-199");
    cluster.fauxmetal("down");
}

fn only_a_cluster_that_dies_with_its_command_does_not_sync(sandbox: &Sandbox) {
    let arguments = r#"sh -c 'cat "/proc/$(cat "$FAUXMETAL_HOME/clusters/fauxmetal/etcd.pid")/cmdline"'"#;
    let etcds_arguments = |flags: &str| {
        let exec = format!("fauxmetal exec --name fauxmetal {} {flags} -- {arguments}", crate::lifecycle::EMPTY);
        sandbox.run(&exec).success()
    };
    assert!(etcds_arguments("").contains("--unsafe-no-fsync"));
    assert!(!etcds_arguments("--keep").contains("--unsafe-no-fsync"));
}
