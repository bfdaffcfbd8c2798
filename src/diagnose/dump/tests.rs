use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use k8s_openapi::api::core::v1::{Node, Pod};

use super::read;
use crate::{
    api::{ClusterOperator, Machine, NAMESPACE},
    engine::{Coverage, Dump, Kind, Watch},
};

const PODS: &str = "---\napiVersion: v1\nitems:\n- metadata: {name: a, namespace: shop}\n- metadata: {name: b, namespace: shop}\nkind: PodList\n";
const FILES: [(&str, &str); 6] = [
    ("mg/timestamp", "2021-09-14 19:00:00.5 +0200 CEST m=+1.4\n"),
    ("mg/image/timestamp", "2021-09-14 14:43:46.9 +0000 UTC m=+0.1\n2021-09-14 14:44:13 +0000 UTC m=+0.9\n"),
    ("mg/image/cluster-scoped-resources/core/nodes/n.yaml", "---\nkind: Node\nmetadata: {name: 'n'}\n"),
    ("mg/image/namespaces/shop/core/pods.yaml", PODS),
    ("mg/image/namespaces/shop/pods/a/a.yaml", "kind: Pod\nmetadata: {name: a, namespace: shop}\n"),
    ("mg/image/namespaces/other/pods/c/main/main/logs/current.log", "{{{"),
];

fn dump(path: &Path) -> Dump {
    read(path, &[Watch::of::<Node>(), Watch::of::<Pod>()]).unwrap()
}

fn pods(dump: &Dump) -> (usize, Coverage) {
    let listing = &dump.kinds[&Kind::of::<Pod>()];
    (listing.items.len(), listing.coverage.clone())
}

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    root
}

fn packed<W: Write>(root: &Path, into: W) -> W {
    let mut archive = tar::Builder::new(into);
    archive.append_dir_all("mg", root.join("mg")).unwrap();
    archive.into_inner().unwrap()
}

#[test]
fn a_folder_and_each_kind_of_archive_give_the_same() {
    let root = folder(&FILES);
    let (root, create) = (root.path(), |name| File::create(root.path().join(name)).unwrap());
    packed(root, create("a.tar"));
    packed(root, flate2::write::GzEncoder::new(create("a.TAR.GZ"), Default::default())).finish().unwrap();
    packed(root, liblzma::write::XzEncoder::new(create("a.tar.xz"), 1)).finish().unwrap();
    let mut zip = zip::ZipWriter::new(create("a.zip"));
    for (path, text) in FILES {
        zip.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.replace('\n', "\r\n").as_bytes()).unwrap();
    }
    zip.finish().unwrap();

    for name in ["mg", "a.tar", "a.TAR.GZ", "a.tar.xz", "a.zip"] {
        let dump = dump(&root.join(name));
        assert_eq!(pods(&dump), (2, Coverage::Namespaces(["shop".to_owned()].into())), "{name}");
        assert_eq!((dump.at.to_string().as_str(), &dump.caveats), ("2021-09-14T14:44:13Z", &Vec::new()), "{name}");
        assert_eq!(dump.kinds[&Kind::of::<Node>()].coverage, Coverage::Everywhere);
    }
}

#[test]
fn a_file_that_is_cut_off_or_garbled_is_named_and_vouches_for_nothing() {
    for (text, kept) in [(&PODS[..PODS.find("kind").unwrap()], 1), ("items: [{", 0)] {
        let dump = dump(folder(&[FILES[1], FILES[2], (FILES[3].0, text)]).path());
        assert!(pods(&dump).0 == kept && !pods(&dump).1.includes("shop"), "{text}");
        assert!(
            matches!(&dump.caveats[..], [it] if it.contains("namespaces/shop/core/pods.yaml")),
            "{:?}",
            dump.caveats
        );
        assert_eq!(dump.kinds[&Kind::of::<Node>()].items.len(), 1);
    }
}

#[test]
fn an_archive_that_breaks_off_is_read_as_far_as_it_goes() {
    let root = folder(&FILES[2..3]);
    let (bytes, path) = (packed(root.path(), Vec::new()), root.path().join("a.tar"));
    fs::write(&path, &bytes[..bytes.len() - 1000]).unwrap();
    let dump = dump(&path);
    let nodes = &dump.kinds[&Kind::of::<Node>()];
    assert!(nodes.items.len() == 1 && !nodes.coverage.is_complete() && dump.caveats[0].contains("cut off"));
}

#[test]
fn a_missing_machine_is_gone_only_if_all_were_asked_for() {
    let node =
        "kind: Node\nmetadata: {name: b, annotations: {machine.openshift.io/machine: openshift-machine-api/b}}\n";
    let machine = "kind: Machine\nmetadata: {name: a, namespace: openshift-machine-api}\nspec: {}\n";
    let files = [
        ("namespaces/openshift-machine-api/machine.openshift.io/machines/a.yaml", machine),
        ("cluster-scoped-resources/core/nodes/b.yaml", node),
        (
            "cluster-scoped-resources/config.openshift.io/clusteroperators/a.yaml",
            "kind: ClusterOperator\nmetadata: {name: a}\n",
        ),
    ];
    let watches = [Watch::of::<Machine>().within(NAMESPACE), Watch::of::<Node>(), Watch::of::<ClusterOperator>()];
    let has_all_machines = |count| {
        let dump = read(folder(&files[..count]).path(), &watches).unwrap();
        dump.kinds[&Kind::of::<Machine>()].coverage.includes(NAMESPACE)
    };
    assert_eq!([1, 2, 3].map(has_all_machines), [true, false, true]);
}

#[test]
fn a_saved_file_counts_ages_from_its_newest_time() {
    let pod = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "shop", "creationTimestamp": "2020-01-02T03:04:05Z"}}"#;
    let root =
        folder(&[("saved", &format!("\u{feff}{{\"items\": [{pod}], \"kind\": \"List\"}}")), ("other", "a: b\n")]);
    let dump = dump(&root.path().join("saved"));
    assert!(pods(&dump).1.includes("shop") && dump.at.to_string() == "2020-01-02T03:04:05Z");
    let refusal = format!("{:#}", read(&root.path().join("other"), &[]).err().unwrap());
    assert!(refusal.ends_with("it holds no object of Kubernetes"), "{refusal}");
}

#[test]
fn wherever_a_saved_list_is_cut_off_its_whole_machines_are_kept_and_it_vouches_for_no_more() {
    let yaml = |name| {
        format!(
            "- apiVersion: machine.openshift.io/v1beta1\n  kind: Machine\n  metadata:\n    name: \"{name}\"\n  status:\n    phase: Deleting"
        )
    };
    let json = |name| {
        format!(
            r#"{{"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": {{"name": "{name}"}}}}"#
        )
    };
    for (first, second) in [
        (format!("apiVersion: v1\nitems:\n{}", yaml("a")), format!("\n{}", yaml("b"))),
        (format!(r#"{{"apiVersion": "v1", "items": [{}"#, json("a")), format!(",\n{}", json("b"))),
    ] {
        for length in 0..=second.len() {
            let text = [&first, &second[..length]].concat();
            let dump = read(&folder(&[("saved", &text)]).path().join("saved"), &[Watch::of::<Machine>()]);
            let machines = &dump.unwrap_or_else(|error| panic!("{error:#}: {text}")).kinds[&Kind::of::<Machine>()];
            let whole = if length == second.len() { 2 } else { 1 };
            assert_eq!((machines.items.len(), machines.coverage.is_complete()), (whole, false), "{text}");
        }
    }
}
