//! Tests that a dump can be read in the various forms in which it may arrive: as the output of `oc get`, however people
//! have saved it, or as the artifacts that fauxmetal saves from a test run.

use std::{fs, io::Write};

use flate2::write::GzEncoder;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{document::Document, read};
use crate::{
    api::meta::Meta,
    engine::{Coverage, Dump, Kind, Watch},
    model::artifacts::{Contents, Index, ListedKind},
};

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "annotations": {"note": "a: \"é\""}}})
}

fn yaml_list(names: &[&str]) -> String {
    let item = |name| format!("- apiVersion: v1\n  kind: Node\n  metadata:\n    name: \"{name}\"\n");
    format!("apiVersion: v1\nitems:\n{}kind: List\n", names.iter().map(item).join(""))
}

fn json_list(names: &[&str]) -> String {
    let items = names.iter().map(|name| node(name)).collect_vec();
    format!("{:#}\n", json!({"apiVersion": "v1", "items": items, "kind": "List"}))
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Writes `files` into a folder, and reads the path `name` inside that folder as a dump.
fn read_saved(files: &[(&str, impl AsRef<[u8]>)], name: &str) -> Result<Dump, String> {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), content).unwrap();
    }
    read(&root.path().join(name), &[Watch::of::<Node>(), Watch::of::<Pod>()]).map_err(|error| format!("{error:#}"))
}

fn nodes(dump: &Dump) -> String {
    dump.kinds[&Kind::of::<Node>()].items.iter().map(Meta::short_name).join("")
}

fn damage(dump: &Dump) -> Vec<&String> {
    dump.caveats.iter().filter(|caveat| !caveat.contains("when it was made")).collect()
}

#[test]
fn every_way_of_saving_two_nodes_gives_both() {
    let single = |name| serde_saphyr::to_string(&node(name)).unwrap();
    let typed = json!({"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}}]});
    for text in [
        yaml_list(&["a"]) + &yaml_list(&["b"]),
        single("a") + &single("b"),
        json_list(&["a"]) + &json_list(&["b"]),
        json_list(&["a"]) + &yaml_list(&["b"]),
        yaml_list(&["a"]) + &json_list(&["b"]),
        format!("\u{feff}{}\u{feff}{}", yaml_list(&["a"]), yaml_list(&["b"])).replace('\n', "\r\n"),
        format!("[me@box ~]$ oc get nodes\n{}No resources found in shop namespace.\n{}", single("a"), single("b")),
        format!("{:#}", json!([node("a"), node("b")])),
        format!("{:#}\n{:#}\n", node("a"), node("b")),
        format!("{}{}", node("a"), node("b")),
        format!("{typed}\n---\n{{apiVersion: v1, kind: Node, metadata: {{name: b}}}}"),
        serde_saphyr::to_string(&[node("a"), node("b")]).unwrap(),
    ] {
        for (name, bytes) in [("saved", text.clone().into_bytes()), ("saved.yaml.gz", gzipped(&text))] {
            let dump = read_saved(&[(name, bytes)], name).unwrap_or_else(|error| panic!("{error}:\n{text}"));
            assert_eq!((nodes(&dump).as_str(), damage(&dump)), ("ab", Vec::new()), "{text}");
        }
    }
}

#[test]
fn what_is_damaged_is_named_with_its_line_and_the_rest_is_read() {
    let cut_before = |text: &str, end| text[..text.rfind(end).unwrap()].to_owned();
    let (yaml, json) = (yaml_list(&["a", "b", "c"]), json_list(&["a", "b", "c"]));
    for (text, read, said) in [
        (cut_before(&yaml, "c\""), "ab", "line 14"),
        (yaml_list(&["d"]) + &yaml.replace("name: \"b\"", "name: b\n    name: b"), "acd", "line 18"),
        (cut_before(&json, "c\""), "ab", "EOF while parsing a string at line 31"),
        (cut_before(&json, "\"name\"") + "\n" + &json_list(&["d"]), "abd", "line 32"),
        (cut_before(&json!([node("a"), node("b")]).to_string(), "b\""), "a", "line 1"),
        (format!("{}\n{}", node("a"), cut_before(&node("b").to_string(), "b\"")), "a", "line 2"),
    ] {
        let dump = read_saved(&[("saved", &text)], "saved").unwrap_or_else(|error| panic!("{error}:\n{text}"));
        let [caveat] = damage(&dump)[..] else { panic!("{:?}", dump.caveats) };
        assert!(caveat.contains("saved: ") && caveat.contains(said) && !caveat.contains("Options"), "{caveat}");
        assert_eq!(nodes(&dump), read, "{text}");
        assert!(!dump.kinds[&Kind::of::<Node>()].coverage.is_complete());
    }
    let refusal = read_saved(&[("saved", cut_before(&yaml, "a\""))], "saved").err().unwrap();
    assert!(refusal.contains("saved: ") && refusal.contains("line 6"), "{refusal}");
}

#[test]
fn wherever_a_file_is_cut_off_it_vouches_for_nothing() {
    let json = json_list(&["a", "b"]);
    let first_ends = json.find("    },\n    {").unwrap() + 5;
    let compressed = gzipped(&json);
    for (bytes, least) in [(json.trim_end().as_bytes(), first_ends), (&compressed, first_ends + 20)] {
        for length in least..bytes.len() {
            let dump = read_saved(&[("saved", &bytes[..length])], "saved").unwrap();
            assert!(nodes(&dump).starts_with('a') && damage(&dump).len() == 1, "{length}");
            assert!(!dump.kinds[&Kind::of::<Node>()].coverage.is_complete());
        }
    }
}

#[test]
fn a_folder_of_saved_files_is_read_but_not_a_must_gathers_other_files() {
    let files = [
        ("a.yaml", yaml_list(&["a"]).into_bytes()),
        ("later/b.JSON.gz", gzipped(&json_list(&["b"]))),
        ("notes.txt", b"It hangs: {".to_vec()),
        ("emulator.log", yaml_list(&["x"]).into_bytes()),
        ("mg/cluster-scoped-resources/core/nodes.yaml", yaml_list(&["c"]).into_bytes()),
        ("mg/etcd_info/members.yaml", yaml_list(&["x"]).into_bytes()),
    ];
    let dump = read_saved(&files, "").unwrap();
    assert_eq!((nodes(&dump).as_str(), damage(&dump)), ("abc", Vec::new()));

    let dump = read_saved(&[("nodes", yaml_list(&["a"])), ("pods.yaml", "apiVersion: 'v1\n".into())], "").unwrap();
    assert!(nodes(&dump) == "a" && damage(&dump)[0].contains("pods.yaml: "), "{:?}", dump.caveats);
}

fn index(count: usize, has_every_kind: bool) -> String {
    let listed = vec![ListedKind { kind: Kind::of::<Node>(), resource_version: Some(7), count }];
    let contents = Contents { listed, has_every_kind, secrets: None };
    serde_json::to_string(&Index::new("a".into(), Timestamp::MAX, false, None, contents)).unwrap()
}

#[test]
fn artifacts_vouch_for_what_their_index_lists_and_they_still_have() {
    for (index, of_nodes, of_pods) in [
        (index(1, true), Coverage::Everywhere, Some(Coverage::NotServed)),
        (index(1, false), Coverage::Everywhere, None),
        (index(2, false), Coverage::NotGathered, None),
    ] {
        let files = [("artifacts.json", index), ("objects.yaml", yaml_list(&["a"])), ("mine.yaml", yaml_list(&["x"]))];
        let dump = read_saved(&files, "").unwrap();
        let coverage = |kind| dump.kinds.get(&kind).map(|listing| listing.coverage.clone());
        assert_eq!((coverage(Kind::of::<Node>()), coverage(Kind::of::<Pod>())), (Some(of_nodes), of_pods));
        assert_eq!((nodes(&dump).as_str(), dump.at), ("a", Timestamp::MAX));
    }
}

#[test]
fn the_artifacts_of_a_later_release_or_of_two_runs_are_refused() {
    let refusal = |files: &[(&str, &str)]| read_saved(files, "").err().unwrap();
    let later = refusal(&[("artifacts.json", r#"{"version": 2}"#), ("objects.yaml", "")]);
    assert!(later.contains("artifacts.json: it has format version 2, and this release reads up to 1"), "{later}");
    assert!(refusal(&[("a/journal.jsonl", ""), ("b/journal.jsonl", "")]).contains("the artifacts of 2 runs"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// A run's artifacts store their objects as YAML with `serde_saphyr`, as this test does. Any string in such an
    /// object must be read back unchanged.
    #[test]
    fn any_text_survives_being_saved_as_yaml(
        text in "(---|apiVersion: |0644|0x1f|1e3|yes|null|~|[ \t\r\n\"'#:{\\[é\u{1b}\u{85}\u{feff}-]|a long line of words ){0,12}",
    ) {
        let object = json!({"apiVersion": "v1", "data": {&text: [&text]}, "kind": "ConfigMap", "note": &text});
        let yaml = format!("---\n{}", serde_saphyr::to_string(&object).unwrap()).repeat(2);
        prop_assert_eq!(Document::parse(&yaml).unwrap().objects, [object.clone(), object]);
    }
}
