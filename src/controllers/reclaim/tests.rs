//! Tests of when data is removed, and when it stays.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{from_value, json};

use super::*;
use crate::{
    api::identity::{Digest, InstanceId},
    engine::{Action, Change, Core, Input, Kind, Outcome, Output, RawObject, Refusal, Snapshot},
};

const DELETING: &str = "deletionTimestamp: '2026-01-01T00:00:00Z'";

fn volume(name: &str, handle: &str, metadata: &str, policy: &str) -> PersistentVolume {
    let spec = format!("{{csi: {{driver: a, volumeHandle: {handle}}}, persistentVolumeReclaimPolicy: {policy}}}");
    let metadata = format!("{{name: {name}, uid: {name}, resourceVersion: '1', {metadata}}}");
    serde_saphyr::from_str(&format!("{{apiVersion: v1, kind: PersistentVolume, metadata: {metadata}, spec: {spec}}}"))
        .unwrap()
}

fn going(name: &str, policy: &str) -> PersistentVolume {
    volume(name, name, &format!("{DELETING}, finalizers: [{FINALIZER}]"), policy)
}

fn folder_of(volume: &PersistentVolume, users: u32) -> DataFolder {
    let mut folder = DataFolder::unused(Content::Volume(volume.folder().unwrap()));
    (folder.spec.users, folder.metadata.resource_version) = (users, Some("1".into()));
    folder
}

fn raw(object: &impl Serialize) -> RawObject {
    RawObject::new(object).unwrap()
}

#[derive(Debug, PartialEq)]
enum Step {
    Hold,
    Release,
    RemoveData,
}

/// Returns what the planners do next for the first of `volumes`: add the finalizer, remove the data, or remove the
/// finalizer. `users` counts the users of that volume's folder, and is `None` if there is no folder.
fn step(volumes: &[PersistentVolume], users: Option<u32>) -> Option<Step> {
    let (mut cluster, volume) = (Snapshot::default(), &volumes[0]);
    volumes.iter().for_each(|volume| _ = cluster.put(volume.clone()));
    users.into_iter().for_each(|users| _ = cluster.put(folder_of(volume, users)));
    let view = cluster.view(Timestamp::UNIX_EPOCH);
    match (&keep_finalizer(&view, volume).effects[..], &remove_data_of_volumes(&view).effects[..]) {
        ([], []) => None,
        ([], [_]) => Some(Step::RemoveData),
        ([patch], []) if patch.applied_to(volume).has_finalizer(FINALIZER) => Some(Step::Hold),
        ([_], []) => Some(Step::Release),
        effects => panic!("{effects:?}"),
    }
}

#[test]
fn data_goes_only_with_a_volume_that_nothing_else_holds_and_that_is_not_retained() {
    for (metadata, policy, expected) in [
        (String::new(), "Retain", Some(Step::Hold)),
        (format!("finalizers: [{FINALIZER}]"), "Delete", None),
        (format!("{DELETING}, finalizers: [{FINALIZER}, kubernetes.io/pv-protection]"), "Delete", None),
        (format!("{DELETING}, finalizers: [{FINALIZER}]"), "Retain", Some(Step::Release)),
        (format!("{DELETING}, finalizers: [{FINALIZER}]"), "Delete", Some(Step::RemoveData)),
    ] {
        assert_eq!(step(&[volume("a", "a", &metadata, policy)], Some(0)), expected, "{metadata}, {policy}");
    }
    assert_eq!(step(&[volume("a", "a", "", "Delete")], None), None);
}

#[test]
fn a_deleted_volume_stays_until_its_data_is_unused_and_removed() {
    let steps = [Some(1), Some(0), None].map(|users| step(&[going("a", "Delete")], users));
    assert_eq!(steps, [None, Some(Step::RemoveData), Some(Step::Release)]);
}

#[test]
fn data_stays_for_another_volume_with_the_same_handle() {
    assert_eq!(step(&[going("a", "Delete"), volume("b", "a", "", "Delete")], Some(0)), Some(Step::Release));
}

#[test]
fn the_folder_of_a_pod_or_a_disk_goes_once_it_has_neither_an_owner_nor_a_user() {
    let instance = InstanceId(Digest(7));
    let mut host = BareMetalHost::default();
    Chassis { instance: Some(instance), ..Chassis::default() }.write(host.status.get_or_insert_default());
    let mut owners = Snapshot::default();
    owners.put(host).put(from_value::<Pod>(json!({"metadata": {"name": "a", "uid": "u"}})).unwrap());

    let unreadable = raw(&json!({"metadata": {"name": "a", "uid": "u", "labels": 3}, "spec": 3}));
    let lists = [Kind::of::<Pod>(), Kind::of::<BareMetalHost>()].map(|kind| (kind, vec![unreadable.clone()]));
    let unreadable_owners = Snapshot::of(&[Watch::of::<Pod>(), Watch::of::<BareMetalHost>()], lists);

    for content in [Content::Pod("u".into()), Content::Disk(instance.to_string())] {
        let is_removed = |cluster: &Snapshot, users| {
            let mut folder = DataFolder::unused(content.clone());
            folder.spec.users = users;
            !remove_if_unowned(&cluster.view(Timestamp::UNIX_EPOCH), &folder).is_done()
        };
        assert!(is_removed(&Snapshot::default(), 0) && !is_removed(&Snapshot::default(), 1), "{content:?}");
        assert!(!is_removed(&owners, 0) && !is_removed(&unreadable_owners, 0), "{content:?}");
    }
}

/// Runs the planner `remove_data_of_volumes` in the engine's real `Core`, so that a test can see and answer its live
/// reads from the API server. The other tests here run planners on a `Snapshot`, a fixed set of objects, on which a
/// planner never asks for a live read.
struct Bench {
    core: Core,
    now: Timestamp,
}

impl Bench {
    /// Gives the core its inputs, and returns the requests that it sends.
    fn step(&mut self, inputs: impl IntoIterator<Item = Input>) -> Vec<(u64, Effect)> {
        self.now += Duration::from_millis(200);
        let request = |output| if let Output::Request(number, effect) = output { Some((number, effect)) } else { None };
        self.core.step(inputs, self.now).into_iter().filter_map(request).collect()
    }

    fn only_list(&mut self, inputs: impl IntoIterator<Item = Input>) -> u64 {
        match &self.step(inputs)[..] {
            [(number, Effect { action: Action::List { .. }, .. })] => *number,
            requests => panic!("{requests:?}"),
        }
    }
}

#[test]
fn data_goes_only_after_a_live_list_that_is_newer_than_the_deletion_and_shows_no_other_owner() {
    let watches = [Watch::of::<PersistentVolume>(), Watch::of::<DataFolder>()];
    let core = Core::new(&watches, vec![Planner::single(remove_data_of_volumes)]);
    let mut bench = Bench { core, now: Timestamp::UNIX_EPOCH };
    let [alone, shared, late] = ["alone", "shared", "late"].map(|name| going(name, "Delete"));
    let folders = [&alone, &shared, &late].map(|volume| folder_of(volume, 0));
    let of_volumes = |change| Input::Watched(Kind::of::<PersistentVolume>(), change);
    let list = bench.only_list([
        Input::Watched(Kind::of::<DataFolder>(), Change::Listed(folders.iter().map(raw).collect())),
        of_volumes(Change::Listed(vec![raw(&alone), raw(&shared)])),
    ]);
    assert!(bench.step([Input::Answered(list, Outcome::Unknown(Refusal("timeout".into())))]).is_empty());
    let list = bench.only_list([]);

    let mut unseen = volume("unseen", "shared", "", "Retain");
    unseen.metadata.resource_version = Some("2".into());
    let listed = Outcome::Listed { objects: vec![raw(&alone), raw(&shared), raw(&unseen)], version: 2 };
    let requests = bench.step([Input::Answered(list, listed), of_volumes(Change::Applied(raw(&late)))]);
    let [(_, next_list), (_, removal)] = &requests[..] else { panic!("{requests:?}") };
    assert!(matches!(next_list.action, Action::List { .. }));
    assert_eq!(*removal, Effect::delete_unchanged(&folders[0]));
}
