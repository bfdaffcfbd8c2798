//! Checks of the repository itself, such as the layering of its modules.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod imports;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use expect_test::expect_file;
use itertools::Itertools;

use self::imports::{Imports, Module};

static IMPORTS: LazyLock<Imports> = LazyLock::new(|| Imports::read(&root().join("src")));

/// The rows of the architecture page's table, each with the modules that its first cell names.
static LAYERS: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| {
    let (_, section) = include_str!("../../docs/development/architecture.md").split_once("\n## Layers\n").unwrap();
    let rows = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let modules = |row: &'static str| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect();
    rows.skip(2).map(modules).collect()
});

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A `*` in the path stands for any one name.
fn is_within(module: &Module, path: &str) -> bool {
    path.split("::").enumerate().all(|(depth, part)| module.get(depth).is_some_and(|name| part == "*" || name == part))
}

/// Finds the most specific entry that covers this module in the architecture page's table of layers. Returns the index
/// of the entry's row, and the entry.
fn layer_of(module: &Module) -> (usize, &'static str) {
    let entries = LAYERS.iter().enumerate().flat_map(|(row, paths)| paths.iter().map(move |path| (row, *path)));
    let entry = entries.filter(|(_, path)| is_within(module, path)).max_by_key(|(_, path)| path.len());
    entry.unwrap_or_else(|| panic!("{} is in no layer of docs/development/architecture.md", module.join("::")))
}

/// Returns the module's "unit": its path, cut to the length of its entry in the table of layers. So under the entry
/// `controllers::*`, each controller is a unit of its own.
fn unit_of(module: &Module) -> &[String] {
    &module[..layer_of(module).1.split("::").count()]
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn a_module_imports_only_from_the_layers_above_it() {
    let edges = IMPORTS.edges().filter(|(from, _)| !from.is_empty());
    let across = edges.filter(|(from, to)| unit_of(from) != unit_of(to)).collect_vec();
    assert!(across.len() > 50, "only {} imports were found", across.len());
    let upward = across.into_iter().filter(|(from, to)| layer_of(to).0 >= layer_of(from).0);
    let upward = upward.map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")));
    assert_eq!(upward.collect_vec(), [""; 0]);
}

#[test]
fn the_top_level_has_at_most_a_dozen_modules() {
    let names = root().join("src").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let modules = names.filter(|name| name != "lib.rs" && name != "main.rs").collect_vec();
    assert!(modules.len() <= 12, "{modules:?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = IMPORTS.circles().map(|circle| circle.iter().map(|module| module.join("::")).join(" -> "));
    assert_eq!(circles.collect_vec(), [""; 0]);
}

#[test]
fn the_rules_share_no_code_with_the_controllers_that_they_judge() {
    const JUDGES: [&str; 3] = ["diagnose::journal", "diagnose::check", "diagnose::timeline"];
    let of_judges = IMPORTS.edges().filter(|(from, _)| JUDGES.iter().any(|path| is_within(from, path)));
    let imported = of_judges.map(|(_, to)| layer_of(to).1).filter(|path| !JUDGES.contains(path));
    assert_eq!(imported.sorted().dedup().collect_vec(), ["api", "engine", "model"]);
}

#[test]
fn planners_do_not_know_which_kinds_of_server_there_are() {
    const PLANNERS: [&str; 7] =
        ["links", "drain", "machine", "host", "kubelet", "machine_config", "provider::baremetal"];
    let is_planner = |module: &Module| PLANNERS.iter().any(|path| is_within(module, &format!("controllers::{path}")));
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
    generated.iter().for_each(|(file, yaml)| expect_file![file].assert_eq(yaml));
    assert_eq!(files_under(&folder).into_iter().find(|file| !generated.contains_key(file)), None);
}
