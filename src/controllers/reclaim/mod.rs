//! Removes the data that nothing owns any more: the disks of wiped hosts, and the folders of deleted pods and volumes.
//!
//! A folder is never removed while it is in use, or because a stale cache has not yet seen its owner. For a pod or a
//! disk the cache can be trusted: either the folder existed before the cache was filled, or a planner created it after
//! seeing its owner in the cache. So an owner that the cache lacks is really gone. A new PersistentVolume can adopt an
//! existing folder at any time, so the volumes are listed from the API server before a volume's folder is removed.
//!
//! Whether a deleted PersistentVolume's data is removed depends on its last reclaim policy. So a volume with data gets
//! a finalizer, which keeps the policy readable even if the volume is deleted while no emulator runs.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;

use crate::{
    api::{BareMetalHost, meta::Meta},
    controllers::descriptor::{Controller, Name, Needs, Why, may},
    engine::{Effect, Index, Malformed, Plan, Planner, Verb, View, Watch},
    model::{
        data_folder::{Content, DataFolder},
        power::Chassis,
        storage::VolumeExt,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("reclaim"),
    needs: Needs::OwnCluster,
    watches: |_| vec![Watch::of::<BareMetalHost>(), Watch::of::<Pod>(), Watch::of::<PersistentVolume>()],
    planners: |_| {
        vec![
            Planner::for_each(remove_if_unowned),
            Planner::for_each(keep_finalizer),
            Planner::single(remove_data_of_volumes).debounced(LIST_PAUSE),
        ]
    },
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<PersistentVolume>(&[Verb::Patch])],
    why: Why::NEVER_WAITS,
};

const FINALIZER: &str = "fauxmetal.test/volume-data";
/// The debounce for removing volumes' data, so that a burst of deletions needs only one list from the API server.
const LIST_PAUSE: Duration = Duration::from_millis(100);
const UNREADABLE_RECHECK: Duration = Duration::from_secs(5);

const PODS_BY_UID: Index<Pod, String> = Index::new("uid", |pod| Vec::from_iter(pod.uid()));
const HOSTS_BY_DISK: Index<BareMetalHost, String> =
    Index::new("disk", |host| Vec::from_iter(Chassis::of(host).instance.map(|instance| instance.to_string())));
const VOLUMES_BY_FOLDER: Index<PersistentVolume, String> =
    Index::new("folder", |volume| Vec::from_iter(volume.folder()));
const GOING_VOLUMES: Index<PersistentVolume, ()> =
    Index::new("going", |volume| Vec::from_iter(is_going(volume).then_some(())));

/// Removes the folder of a pod that is gone, and the disk of an instance that no host has.
fn remove_if_unowned(view: &View, folder: &DataFolder) -> Plan<Infallible> {
    let is_kept = folder.spec.users > 0
        || match &folder.spec.content {
            Content::Pod(uid) => view.count(&PODS_BY_UID, uid) > 0 || is_any_unreadable(view, |it| it.uid == *uid),
            Content::Disk(instance) => {
                view.count(&HOSTS_BY_DISK, instance) > 0
                    || is_any_unreadable(view, |it| it.object.kind.is::<BareMetalHost>())
            }
            // A volume's folder is never removed here, only by `remove_data_of_volumes`. If the folder has outlived its
            // PersistentVolumes, it was kept on purpose, as under the reclaim policy `Retain`.
            Content::Volume(_) => true,
        };
    Plan::of((!is_kept).then(|| Effect::delete_unchanged(folder)))
}

/// Adds the finalizer to a volume that has data, and removes it from a deleted volume once its data is gone or may
/// stay.
fn keep_finalizer(view: &View, volume: &PersistentVolume) -> Plan<Infallible> {
    Plan::of(if is_going(volume) && unwanted_data(view, volume).is_none() {
        Effect::patch(volume, |volume| volume.remove_finalizer(FINALIZER))
    } else if !volume.is_deleting() && data_of(view, volume).is_some() {
        Effect::patch(volume, |volume| volume.add_finalizer(FINALIZER))
    } else {
        None
    })
}

/// Removes the folders of deleted volumes whose reclaim policy is `Delete`, once a live list has shown that no other
/// volume uses them.
fn remove_data_of_volumes(view: &View) -> Plan<Infallible> {
    let unused = view.find(&GOING_VOLUMES, &()).into_iter().filter_map(|volume| {
        let folder = unwanted_data(view, volume).filter(|folder| folder.spec.users == 0)?;
        let since = view.first_seen((volume.id(), folder.resource_version()));
        Some((since, Effect::delete_unchanged(folder).on_behalf_of(volume)))
    });
    let unused: Vec<_> = unused.collect();
    if unused.is_empty() || is_any_unreadable(view, |it| it.object.kind.is::<PersistentVolume>()) {
        return Plan::idle();
    }
    // A folder is removed only after the PersistentVolumes have been listed from the API server since the folder became
    // unused. A new list is requested for the folder that became unused last. Folders that an earlier list already
    // covers are removed meanwhile, so a steady stream of deletions cannot keep them waiting.
    let times: BTreeSet<_> = unused.iter().map(|(since, _)| *since).collect();
    let list_for = |time| view.confirm_all::<PersistentVolume>("", time);
    let listed = times.iter().copied().rfind(|time| list_for(*time).is_none());
    let removals = unused.into_iter().filter(|(since, _)| Some(*since) <= listed).map(|(_, removal)| removal);
    Plan::of(times.last().copied().and_then(list_for)).and_all(removals)
}

/// Whether a volume is deleted, and only our finalizer holds it. Another finalizer may mean that the volume is still
/// bound, or that someone is saving its data.
fn is_going(volume: &PersistentVolume) -> bool {
    volume.is_deleting() && volume.finalizers() == [FINALIZER]
}

fn data_of<'a>(view: &View<'a>, volume: &PersistentVolume) -> Option<&'a DataFolder> {
    view.named(&Content::Volume(volume.folder()?).object_name())
}

/// Returns a volume's folder if it is to be removed. Several volumes may share a handle and so a folder, which stays
/// while any of them still needs it.
fn unwanted_data<'a>(view: &View<'a>, volume: &PersistentVolume) -> Option<&'a DataFolder> {
    let owners = view.find(&VOLUMES_BY_FOLDER, &volume.folder()?);
    data_of(view, volume).filter(|_| owners.into_iter().all(|owner| is_going(owner) && owner.is_deleted_on_release()))
}

/// Whether an object that the cache cannot decode may own a folder. If so, the planner runs again after a while, since
/// deleting such an object wakes no planner.
fn is_any_unreadable(view: &View, may_own: impl Fn(&Malformed) -> bool) -> bool {
    view.unreadable().any(may_own) && !view.has_elapsed(view.now(), UNREADABLE_RECHECK)
}

#[cfg(test)]
mod tests;
