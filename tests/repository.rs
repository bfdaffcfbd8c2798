//! What holds of the repository itself.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use syn::{UseTree, visit::Visit};

/// A module imports only from the groups above its own.
const LAYERS: &[&[&str]] = &[
    &["api"],
    &["engine"],
    &["links"],
    &["drain", "hardware", "hypervisor"],
    &["machine", "host", "node", "machine_config"],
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

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The top-level modules that a file names after `crate::`.
#[derive(Default)]
struct Imports(Vec<String>);

impl Imports {
    fn of(file: &Path) -> Vec<String> {
        let mut imports = Self::default();
        imports.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        imports.0
    }

    fn add(&mut self, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => self.0.push(path.ident.to_string()),
            UseTree::Name(name) => self.0.push(name.ident.to_string()),
            UseTree::Rename(rename) => self.0.push(rename.ident.to_string()),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add(item)),
            UseTree::Glob(_) => self.0.push("*".to_owned()),
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_use_path(&mut self, path: &syn::UsePath) {
        if path.ident == "crate" {
            self.add(&path.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 && path.segments[0].ident == "crate" {
            self.0.push(path.segments[1].ident.to_string());
        }
        syn::visit::visit_path(self, path);
    }
}

#[test]
fn a_module_imports_only_from_the_layers_above_it() {
    let layer = |module: &str| {
        LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    let source = root().join("src");
    let mut checked = 0;
    // A planner's tests may run it among all the others.
    let is_test =
        |file: &Path| file.strip_prefix(&source).unwrap().iter().any(|part| part == "tests" || part == "tests.rs");
    for file in files_under(&source).iter().filter(|file| file.extension() == Some("rs".as_ref()) && !is_test(file)) {
        let top = Path::new(file.strip_prefix(&source).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap();
        for import in Imports::of(file).iter().filter(|import| *import != module && module != "lib") {
            assert!(layer(import) < layer(module), "{} imports {import}", file.display());
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} imports were found");
}

#[test]
fn the_rules_share_no_code_with_the_controllers_that_they_judge() {
    let files = files_under(&root().join("src/audit"));
    assert!(files.iter().any(|file| file.ends_with("rules/mod.rs")));
    for file in files.iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs")) {
        for import in Imports::of(file) {
            assert!(["api", "engine", "audit"].contains(&import.as_str()), "{} imports {import}", file.display());
        }
    }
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
