//! Removes the data that nothing owns any more: the disks of wiped hosts, and the folders of deleted volumes.
//!
//! A watch event only triggers a check for unowned data. Each check lists the files first and then asks the API server,
//! so a file is never removed because of an answer that is older than the file. If the answer is an error, nothing is
//! removed.
//!
//! Whether a deleted PersistentVolume's data is removed depends on its last reclaim policy. So a volume with data gets
//! a finalizer, which keeps the policy readable even if the volume is deleted while no emulator runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta, PartialObjectMetaExt, Patch, PatchParams},
};
use tokio::{task::spawn_blocking, time::sleep};

use super::folder::{Folder, remove_tree};
use crate::{
    api::{BareMetalHost, identity::InstanceId, meta::Meta},
    engine::{Change, Kind, RawObject},
    model::{backing::Place, power::Chassis, sandbox::SandboxSpec, storage::VolumeExt},
};

const FINALIZER: &str = "fauxmetal.test/volume-data";
/// The least time between two checks, so that a burst of changes causes few list requests.
const PAUSE: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Reclaimer {
    client: Client,
    folder: Folder,
    /// The instance that each host had when its watch last reported, by the host's UID.
    instances: Mutex<BTreeMap<String, InstanceId>>,
    /// The data that each sandbox uses, by the pod's UID.
    users: Mutex<BTreeMap<String, User>>,
    disks: Turn,
    volumes: Turn,
}

/// The disk and the volumes that one sandbox uses.
#[derive(Default, PartialEq)]
struct User {
    disk: Option<PathBuf>,
    volumes: BTreeSet<PathBuf>,
    has_processes: bool,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Data {
    Disks,
    Volumes,
}

/// Lets one check run at a time, with at most one more waiting for it.
#[derive(Default)]
struct Turn {
    is_awaited: AtomicBool,
    lock: tokio::sync::Mutex<()>,
}

/// What to do next with a PersistentVolume: add our finalizer (hold) or remove it (release), perhaps with the data.
#[derive(Debug, PartialEq)]
enum Step {
    Hold,
    RemoveDataAndRelease,
    Release,
}

impl Reclaimer {
    pub fn new(client: Client, folder: Folder) -> Arc<Self> {
        let (instances, users, disks, volumes) = Default::default();
        Arc::new(Self { client, folder, instances, users, disks, volumes })
    }

    /// Removes the files of the pods that were deleted while no emulator ran. While an emulator runs, each pod's worker
    /// removes that pod's files.
    pub async fn remove_left_pods(&self) -> Result<()> {
        let folders = entries(&self.folder.pods())?;
        if folders.is_empty() {
            return Ok(());
        }
        let pods = Api::<Pod>::all(self.client.clone()).list_metadata(&ListParams::default()).await?;
        let existing = pods.iter().filter_map(|pod| Some(self.folder.pods().join(pod.uid()?))).collect();
        remove(&folders - &existing).await
    }

    pub fn observe(self: &Arc<Self>, kind: &Kind, change: &Change) {
        if kind.is::<BareMetalHost>() && self.track_instances(change) {
            self.look_at(Data::Disks);
        }
        if kind.is::<PersistentVolume>() {
            let has_step = |object: &RawObject| {
                object.decode().is_ok_and(|volume| next_step(&volume, &[], self.has_data(&volume)).is_some())
            };
            if present(change).iter().any(has_step) {
                self.look_at(Data::Volumes);
            }
        }
    }

    /// Records which data a pod's sandbox uses. `spec` is `None` once the sandbox is deleted.
    pub fn observe_sandbox(self: &Arc<Self>, pod: &str, spec: Option<&SandboxSpec>) {
        let mut users = lock(&self.users);
        let (old, new) = (users.remove(pod).unwrap_or_default(), spec.map(|spec| self.user(spec)).unwrap_or_default());
        if old != new && (old.disk.is_some() || new.disk.is_some()) {
            self.look_at(Data::Disks);
        }
        if old != new && !(old.volumes.is_empty() && new.volumes.is_empty()) {
            self.look_at(Data::Volumes);
        }
        users.extend(spec.map(|_| (pod.to_owned(), new)));
    }

    fn user(&self, spec: &SandboxSpec) -> User {
        let mut user = User { has_processes: !spec.processes.is_empty(), ..User::default() };
        for backing in spec.volumes.values() {
            match &backing.place {
                Place::Disk { .. } => user.disk = Some(self.folder.disk(&spec.instance)),
                Place::Remote { folder, .. } => _ = user.volumes.insert(self.folder.volume(folder)),
                Place::Pod | Place::Unavailable => {}
            }
        }
        user
    }

    /// Records each host's instance ID, and returns whether any host may have lost its previous instance.
    fn track_instances(&self, change: &Change) -> bool {
        let mut instances = lock(&self.instances);
        let mut has_lost = !matches!(change, Change::Applied(_));
        match change {
            Change::Listed(_) => instances.clear(),
            Change::Deleted(host) => _ = host.decode().map(|host: BareMetalHost| instances.remove(host.id())),
            Change::Applied(_) => {}
        }
        for host in present(change).iter().flat_map(RawObject::decode::<BareMetalHost>) {
            let (old, new) = (instances.remove(host.id()), Chassis::of(&host).instance);
            has_lost |= old.is_some() && old != new;
            instances.extend(new.map(|instance| (host.id().to_owned(), instance)));
        }
        has_lost
    }

    fn look_at(self: &Arc<Self>, data: Data) {
        if self.turn(data).is_awaited.swap(true, Ordering::SeqCst) {
            return;
        }
        let reclaimer = self.clone();
        tokio::spawn(async move {
            let _turn = reclaimer.turn(data).lock.lock().await;
            reclaimer.turn(data).is_awaited.store(false, Ordering::SeqCst);
            let result = match data {
                Data::Disks => reclaimer.reclaim_disks().await,
                Data::Volumes => reclaimer.reclaim_volumes().await,
            };
            if let Err(error) = &result {
                tracing::warn!("cannot clear up the {data}: {error:#}");
                reclaimer.look_at(data);
            }
            sleep(if result.is_ok() { PAUSE } else { RETRY_PAUSE }).await;
        });
    }

    fn turn(&self, data: Data) -> &Turn {
        match data {
            Data::Disks => &self.disks,
            Data::Volumes => &self.volumes,
        }
    }

    async fn reclaim_disks(&self) -> Result<()> {
        let mut disks = entries(&self.folder.disks())?;
        if disks.is_empty() {
            return Ok(());
        }
        for host in Api::<BareMetalHost>::all(self.client.clone()).list(&ListParams::default()).await? {
            if let Some(instance) = Chassis::of(&host).instance {
                disks.remove(&self.folder.disk(&instance.to_string()));
            }
        }
        disks.retain(|disk| !self.is_mounted(disk));
        remove(disks).await
    }

    async fn reclaim_volumes(&self) -> Result<()> {
        let api = Api::<PersistentVolume>::all(self.client.clone());
        let volumes = api.list(&ListParams::default()).await?.items;
        for volume in &volumes {
            let (mut changed, data) = (volume.clone(), self.data_of(volume));
            match next_step(volume, &volumes, self.has_data(volume)) {
                None => continue,
                Some(Step::Hold) => changed.add_finalizer(FINALIZER),
                // The data is still in use. The end of the last process that uses it triggers another check.
                Some(Step::RemoveDataAndRelease) if data.iter().any(|data| self.is_mounted(data)) => continue,
                Some(Step::RemoveDataAndRelease) => {
                    remove(data.into_iter().collect()).await?;
                    changed.remove_finalizer(FINALIZER);
                }
                Some(Step::Release) => changed.remove_finalizer(FINALIZER),
            }
            let (finalizers, resource_version) = (Some(changed.finalizers().to_vec()), changed.resource_version());
            let patch = ObjectMeta { finalizers, resource_version, ..ObjectMeta::default() };
            let patch = Patch::Merge(patch.into_request_partial::<PersistentVolume>());
            match api.patch_metadata(volume.short_name(), &PatchParams::default(), &patch).await {
                // The volume has changed or gone since the list, and the watch will report that.
                Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {}
                result => _ = result?,
            }
        }
        Ok(())
    }

    fn data_of(&self, volume: &PersistentVolume) -> Option<PathBuf> {
        Some(self.folder.volume(&volume.folder()?))
    }

    /// Whether a volume has a folder of data, or a pod is about to make one.
    fn has_data(&self, volume: &PersistentVolume) -> bool {
        let is_wanted = |data| lock(&self.users).values().any(|user| user.volumes.contains(&data));
        self.data_of(volume).is_some_and(|data| data.exists() || is_wanted(data))
    }

    /// Whether any process still uses the data. A process can outlive its pod, as it does on a host that is cut off.
    fn is_mounted(&self, data: &Path) -> bool {
        let has_it = |user: &User| user.disk.as_deref() == Some(data) || user.volumes.contains(data);
        lock(&self.users).values().any(|user| user.has_processes && has_it(user))
    }
}

/// Decides the next step for a PersistentVolume. Several volumes in `all` may share its volume handle and so its data,
/// which stays while any of them still needs it.
fn next_step(volume: &PersistentVolume, all: &[PersistentVolume], has_data: bool) -> Option<Step> {
    // A deleted volume is left alone while it has another finalizer, which may mean that the volume is still bound, or
    // that someone is saving its data.
    let is_going = |it: &PersistentVolume| it.is_deleting() && it.finalizers() == [FINALIZER];
    let gives_up_data = |it: &PersistentVolume| is_going(it) && it.is_deleted_on_release();
    if !is_going(volume) {
        return (has_data && !volume.is_deleting() && !volume.has_finalizer(FINALIZER)).then_some(Step::Hold);
    }
    let mut owners = all.iter().filter(|other| other.handle() == volume.handle()).chain([volume]);
    Some(if owners.all(gives_up_data) { Step::RemoveDataAndRelease } else { Step::Release })
}

/// Returns the objects that a watch event reports as existing.
fn present(change: &Change) -> &[RawObject] {
    match change {
        Change::Listed(objects) => objects,
        Change::Applied(object) => std::slice::from_ref(object),
        Change::Deleted(_) => &[],
    }
}

fn entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

async fn remove(folders: BTreeSet<PathBuf>) -> Result<()> {
    let remove = |folder: &PathBuf| remove_tree(folder).with_context(|| format!("cannot remove {}", folder.display()));
    spawn_blocking(move || folders.iter().try_for_each(remove)).await?
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELETING: &str = "deletionTimestamp: '2026-01-01T00:00:00Z'";

    fn volume(metadata: &str, policy: &str) -> PersistentVolume {
        let spec = format!("{{csi: {{driver: a, volumeHandle: a}}, persistentVolumeReclaimPolicy: {policy}}}");
        let text = format!("{{apiVersion: v1, kind: PersistentVolume, metadata: {{{metadata}}}, spec: {spec}}}");
        serde_saphyr::from_str(&text).unwrap()
    }

    #[test]
    fn data_goes_only_with_a_volume_that_nothing_else_holds_and_that_is_not_retained() {
        for (metadata, policy, step) in [
            (String::new(), "Retain", Some(Step::Hold)),
            (format!("finalizers: [{FINALIZER}]"), "Delete", None),
            (format!("{DELETING}, finalizers: [{FINALIZER}, kubernetes.io/pv-protection]"), "Delete", None),
            (format!("{DELETING}, finalizers: [{FINALIZER}]"), "Retain", Some(Step::Release)),
            (format!("{DELETING}, finalizers: [{FINALIZER}]"), "Delete", Some(Step::RemoveDataAndRelease)),
        ] {
            assert_eq!(next_step(&volume(&metadata, policy), &[], true), step, "{metadata}, {policy}");
        }
        assert_eq!(next_step(&volume("", "Delete"), &[], false), None);
    }

    #[test]
    fn data_stays_for_another_volume_with_the_same_handle() {
        let all = [volume(&format!("{DELETING}, finalizers: [{FINALIZER}]"), "Delete"), volume("", "Delete")];
        assert_eq!(next_step(&all[0], &all, true), Some(Step::Release));
    }
}
