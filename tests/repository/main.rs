//! What holds of the repository itself.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod imports;

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use itertools::Itertools;

use self::imports::{Imports, Module};

static IMPORTS: LazyLock<Imports> = LazyLock::new(|| Imports::read(&root().join("src")));

/// A module imports only from the groups above its own.
const LAYERS: &[&[&str]] = &[
    &["api"],
    &["engine", "etcd_client"],
    &["links", "volumes"],
    &["drain", "dump", "hardware", "hypervisor", "runtime"],
    &["machine", "host", "node", "machine_config", "autoscaler", "etcd", "security", "service_ca", "storage"],
    &["provider"],
    &["controllers"],
    &["explain", "simulation"],
    &["audit"],
    &["server"],
    &["emulator"],
    &["cluster"],
    &["cli", "handle"],
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn top(module: &Module) -> &str {
    module.first().map_or("", String::as_str)
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn a_module_imports_only_from_the_layers_above_it() {
    let layer = |module: &str| {
        LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    let across = IMPORTS.edges().filter(|(from, to)| top(from) != top(to) && !from.is_empty()).collect_vec();
    assert!(across.len() > 50, "only {} imports were found", across.len());
    for (from, to) in across {
        assert!(layer(top(to)) < layer(top(from)), "{} imports {}", from.join("::"), to.join("::"));
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = IMPORTS.circles().map(|circle| circle.iter().map(|module| module.join("::")).join(" -> "));
    assert_eq!(circles.collect_vec(), [""; 0]);
}

#[test]
fn the_rules_share_no_code_with_the_controllers_that_they_judge() {
    let imported = IMPORTS.edges().filter(|(from, _)| top(from) == "audit").map(|(_, to)| top(to));
    assert_eq!(imported.sorted().dedup().collect_vec(), ["api", "audit", "engine"]);
}

#[test]
fn planners_do_not_know_which_kinds_of_server_there_are() {
    const PLANNERS: [&str; 6] = ["links", "drain", "machine", "host", "node", "machine_config"];
    let is_planner = |module: &Module| PLANNERS.contains(&top(module)) || module.contains(&"baremetal".to_owned());
    let is_backend = |module: &Module| module.iter().any(|part| ["libvirt", "stub", "domain"].contains(&part.as_str()));
    assert!(IMPORTS.edges().any(|(_, to)| is_backend(to)));
    assert_eq!(IMPORTS.edges().find(|(from, to)| is_planner(from) && is_backend(to)), None);
}

#[test]
fn the_crds_folder_is_what_the_types_generate() {
    let folder = root().join("crds");
    let mut generated: BTreeMap<_, _> = fauxmetal::api::crds()
        .iter()
        .map(|crd| (folder.join(format!("{}.yaml", crd.spec.names.plural)), serde_saphyr::to_string(crd).unwrap()))
        .collect();
    let files = generated.keys().map(|file| format!("  - {}\n", file.file_name().unwrap().display()));
    generated.insert(folder.join("kustomization.yaml"), format!("resources:\n{}", String::from_iter(files)));
    if env::var_os("UPDATE_CRDS").is_some() {
        generated.iter().for_each(|(file, yaml)| fs::write(file, yaml).unwrap());
    }
    for file in files_under(&folder).iter().chain(generated.keys()) {
        let is_current = fs::read_to_string(file).ok().as_ref() == generated.get(file);
        assert!(is_current, "{} has drifted; run UPDATE_CRDS=1 cargo test --test repository", file.display());
    }
}
