use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use expect_test::expect_file;
use k8s_openapi::api::core::v1::{self as core, Secret};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::{
    diagnose::{
        check::rules::{self, Evidence, RuleName},
        journal::history::{GapCause, History, StopKind},
        timeline::Timeline,
    },
    engine::{Change, Kind, RawObject},
};

fn node(name: &str, version: u64, cordoned: bool) -> RawObject {
    let metadata = json!({"name": name, "uid": name, "resourceVersion": version.to_string()});
    RawObject::new(&json!({"metadata": metadata, "spec": {"unschedulable": cordoned}})).unwrap()
}

fn see(journal: &mut Journal, change: Change) {
    journal.observe(&Kind::of::<core::Node>(), &change);
}

fn journal_path() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("journal.jsonl");
    (folder, path)
}

fn versions(path: &Path, uid: &str) -> Vec<u64> {
    read(path).unwrap().unwrap().nodes.get(uid).unwrap().states.iter().map(|state| state.from).collect()
}

#[test]
fn only_changed_digests_are_written_and_never_a_secret() {
    let (_folder, path) = journal_path();
    let mut journal = Journal::open(&path).unwrap();
    see(&mut journal, Change::Listed(vec![node("a", 1, false)]));
    see(&mut journal, Change::Applied(node("a", 2, false)));
    see(&mut journal, Change::Applied(node("a", 3, true)));
    journal.observe(&Kind::of::<Secret>(), &Change::Applied(node("password", 4, true)));
    assert_eq!(versions(&path, "a"), [1, 3]);
    assert!(!fs::read_to_string(&path).unwrap().contains("password"));
}

#[test]
fn a_torn_line_is_passed_over_and_a_restart_is_a_gap() {
    let (_folder, path) = journal_path();
    let mut journal = Journal::open(&path).unwrap();
    see(&mut journal, Change::Listed(vec![node("a", 1, false), node("b", 2, false)]));
    fs::File::options().append(true).open(&path).unwrap().write_all(br#"{"at":"20"#).unwrap();
    assert_eq!(versions(&path, "a"), [1]);

    let mut journal = Journal::open(&path).unwrap();
    see(&mut journal, Change::Listed(vec![node("a", 9, true), node("b", 2, false)]));
    see(&mut journal, Change::Listed(vec![node("a", 9, true), node("b", 2, false)]));
    let history = read(&path).unwrap().unwrap();
    assert_eq!(
        history.gaps.iter().map(|gap| gap.cause).collect::<Vec<_>>(),
        [GapCause::EmulatorDown, GapCause::WatchExpired("Node")]
    );
    let known = |uid| [2, 5, 9].map(|version| history.nodes.get(uid).unwrap().at(version).map(|node| node.cordoned));
    assert_eq!(known("a"), [Some(false), None, Some(true)]);
    assert_eq!(known("b"), [Some(false); 3]);
}

#[test]
fn the_watches_that_one_restart_of_the_api_server_ends_are_one_gap() {
    let (_folder, path) = journal_path();
    let mut journal = Journal::open(&path).unwrap();
    let kinds = [Kind::of::<core::Node>(), Kind::of::<core::Pod>(), Kind::of::<core::PersistentVolumeClaim>()];
    for kind in kinds.iter().chain(&kinds) {
        journal.observe(kind, &Change::Listed(Vec::new()));
    }
    let timeline = Timeline::of(&read(&path).unwrap().unwrap(), None).unwrap();
    let told = Vec::from_iter(timeline.events.iter().map(|event| event.message.as_str()));
    assert_eq!(told, ["gap: the watches lost their place, as when the API server restarts"]);
}

#[test]
fn a_stop_is_recorded_unless_the_emulator_is_killed() {
    let (_folder, path) = journal_path();
    let stops = || Vec::from_iter(read(&path).unwrap().unwrap().stops.iter().map(|it| (it.kind, it.until.is_some())));
    drop(Journal::open(&path).unwrap());
    assert_eq!(stops(), [(StopKind::Stopped, false)]);
    let _killed = Journal::open(&path).unwrap();
    let _running = Journal::open(&path).unwrap();
    assert_eq!(stops(), [(StopKind::Stopped, true), (StopKind::Unrecorded, true)]);
}

#[test]
fn rotation_caps_the_size_and_keeps_the_state_of_quiet_objects() {
    let (_folder, path) = journal_path();
    let mut journal = Journal::with_limit(&path, 2_000).unwrap();
    see(&mut journal, Change::Listed(vec![node("quiet", 1, true)]));
    for version in 2..=500 {
        see(&mut journal, Change::Applied(node("busy", version, version % 2 == 0)));
    }
    assert!(files(&path).iter().all(|file| fs::metadata(file).unwrap().len() < 3_000));
    let history = read(&path).unwrap().unwrap();
    assert!(history.is_truncated && history.gaps.is_empty());
    assert!(history.nodes.get("quiet").unwrap().at(499).unwrap().cordoned);
    let kept = versions(&path, "busy");
    assert!(kept.len() > 10 && kept.iter().copied().eq(kept[0]..=500), "{kept:?}");
}

#[test]
fn a_failed_rotation_loses_nothing_and_is_tried_again() {
    let (_folder, path) = journal_path();
    let [previous, _] = files(&path);
    let mut journal = Journal::with_limit(&path, 2_000).unwrap();
    let mut change_node = |versions: std::ops::Range<u64>| {
        versions.for_each(|version| see(&mut journal, Change::Applied(node("busy", version, version % 2 == 0))));
    };
    // The rotation fails, since no file can be renamed over a folder.
    fs::create_dir(&previous).unwrap();
    change_node(1..50);
    fs::remove_dir(&previous).unwrap();
    assert!(versions(&path, "busy").into_iter().eq(1..50));
    change_node(50..100);
    assert!(previous.is_file());
}

#[test]
fn a_newer_or_damaged_journal_is_refused_and_left_as_it_is() {
    let (_folder, path) = journal_path();
    assert!(read(&path).unwrap().is_none());
    fs::write(&path, "{\"version\":2}\n").unwrap();
    for error in [read(&path).err(), Journal::open(&path).err()] {
        assert!(format!("{:#}", error.unwrap()).contains("has format version 2, and this release reads version 1"));
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), "{\"version\":2}\n");
    fs::write(&path, "{\"version\":1,\"created\":\"2026-01-01T00:00:00Z\"}\nnonsense\n").unwrap();
    assert!(read(&path).err().unwrap().to_string().starts_with("line 2 of the journal"));
}

/// The sample is what an emulator wrote. It is never regenerated: every release must read it.
#[test]
fn a_journal_of_version_1_is_read() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journal-v1.jsonl");
    let history = read(&path).unwrap().unwrap();
    let findings = rules::judge(&Evidence {
        ignored: &Default::default(),
        history: &history,
        present: &History::default(),
        pools: &Default::default(),
        bindings: &Default::default(),
        vms: None,
        known: &Default::default(),
    });
    let fired: Vec<_> = findings.iter().map(|finding| finding.rule).collect();
    assert_eq!(fired, [RuleName::ForcedDeletion]);

    let timeline = |focus| Timeline::of(&history, focus).unwrap().to_string();
    let machine = "machine/worker-clhdh".parse().unwrap();
    expect_file!["../../../tests/golden/timeline/everything.txt"].assert_eq(&timeline(None));
    expect_file!["../../../tests/golden/timeline/one-machine.txt"].assert_eq(&timeline(Some(&machine)));
}

#[test]
fn a_restores_own_writes_are_in_no_stretch() {
    let (_folder, path) = journal_path();
    let mut journal = Journal::open(&path).unwrap();
    see(&mut journal, Change::Listed(vec![node("a", 1, false), node("b", 2, false)]));
    see(&mut journal, Change::Deleted(node("a", 3, false)));
    journal.end_stretch(4);
    see(&mut journal, Change::Applied(node("b", 4, true)));
    see(&mut journal, Change::Applied(node("a", 5, false)));
    see(&mut journal, Change::Applied(node("b", 6, false)));
    journal.begin_stretch("clean");
    see(&mut journal, Change::Applied(node("a", 7, true)));

    let history = read(&path).unwrap().unwrap();
    let stretches = history.stretches().map(|stretch| {
        let versions = |uid| Vec::from_iter(stretch.nodes.get(uid).unwrap().states.iter().map(|state| state.from));
        (stretch.restored.as_deref(), stretch.gaps.len(), versions("a"), versions("b"))
    });
    assert_eq!(Vec::from_iter(stretches), [(None, 0, vec![1, 3], vec![2, 4]), (Some("clean"), 0, vec![5, 7], vec![6])]);
}
