//! Works out which source files import from which others. Test modules are left out, since a test of one planner may
//! import all the other controllers to run them alongside it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
};

use syn::{Attribute, Item, UseTree, Visibility, visit::Visit};
use walkdir::WalkDir;

/// A path from the crate's root, such as `["engine", "view"]`.
pub type Module = Vec<String>;

pub struct Imports(BTreeMap<Module, BTreeSet<Module>>);

/// The names that one source file defines, and the Rust paths that it uses. The paths are kept as written, so they may
/// be relative, as in `super::View`.
#[derive(Default)]
struct Source {
    defined: BTreeSet<String>,
    /// What `use` brings in, and whether that is `pub`.
    uses: Vec<(Vec<String>, bool)>,
    /// The paths outside `use`.
    mentioned: Vec<Vec<String>>,
}

struct Sources(BTreeMap<Module, Source>);

impl Imports {
    pub fn read(folder: &Path) -> Self {
        let files = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
        let files = files.filter(|file| file.extension().is_some_and(|ending| ending == "rs"));
        let sources = files.filter_map(|file| {
            let parts = file.strip_prefix(folder).unwrap().with_extension("");
            let mut module: Module = parts.iter().map(|part| part.to_str().unwrap().to_owned()).collect();
            module.pop_if(|last| last == "mod" || last == "lib");
            let mut source = Source::default();
            source.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            (module != ["main"] && !module.iter().any(|part| part == "tests")).then_some((module, source))
        });
        let sources = Sources(sources.collect());
        Self(sources.0.keys().map(|module| (module.clone(), sources.imported_by(module))).collect())
    }

    pub fn edges(&self) -> impl Iterator<Item = (&Module, &Module)> {
        self.0.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)))
    }

    /// For each module that is part of an import cycle, returns the shortest cycle through it.
    pub fn circles(&self) -> impl Iterator<Item = Vec<&Module>> {
        self.0.keys().filter_map(|start| {
            let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
            while let Some(way) = ways.pop_front() {
                for next in self.0[*way.last().unwrap()].iter().filter(|next| seen.insert(*next)) {
                    let way = [&way[..], &[next]].concat();
                    if next == start {
                        return Some(way);
                    }
                    ways.push_back(way);
                }
            }
            None
        })
    }
}

impl Sources {
    /// Returns the modules that `module` imports from. A `pub use` does not count, unless the file also uses the item.
    fn imported_by(&self, module: &Module) -> BTreeSet<Module> {
        let source = &self.0[module];
        let private = source.uses.iter().filter(|(_, is_public)| !is_public).map(|(path, _)| path);
        let private = private.map(|path| [path, &["self".to_owned()][..]].concat());
        let homes = private.chain(source.mentioned.clone()).filter_map(|path| self.home(module, &path));
        homes.filter(|home| home != module).collect()
    }

    /// The module that defines what `path` names in `module`. None for a local name or another crate's.
    fn home(&self, module: &Module, path: &[String]) -> Option<Module> {
        let Some((first, rest)) = path.split_first() else { return Some(module.clone()) };
        let (source, child) = (&self.0[module], [module, &path[..1]].concat());
        match first.as_str() {
            "crate" => self.home(&Module::new(), rest),
            "self" | "*" => self.home(module, rest),
            "super" => self.home(&module[..module.len() - 1].to_vec(), rest),
            // A name with nothing after it is not taken for the child module of that name, since it is a variable.
            _ if self.0.contains_key(&child) && !rest.is_empty() => self.home(&child, rest),
            _ if source.defined.contains(first) => Some(module.clone()),
            _ => self.through_use(module, path).or_else(|| self.through_glob(module, first)),
        }
    }

    fn through_use(&self, module: &Module, path: &[String]) -> Option<Module> {
        let (first, rest) = path.split_first()?;
        let brings_in =
            |used: &&Vec<String>| used[0] != *first && used.iter().rfind(|part| *part != "self") == Some(first);
        let used = self.0[module].uses.iter().map(|(used, _)| used).find(brings_in)?;
        // The path may end in a module. `home` recognises a module only if something follows it, so `self` is appended.
        self.home(module, &[used, rest, &["self".to_owned()]].concat())
    }

    /// Finds the module that defines `name`, if `module` re-exports it with `pub use child::*`. Other globs are
    /// ignored.
    fn through_glob(&self, module: &Module, name: &String) -> Option<Module> {
        let globs =
            self.0[module].uses.iter().filter(|(used, is_public)| *is_public && used.ends_with(&["*".to_owned()]));
        globs.map(|(used, _)| [module, &used[..1]].concat()).find_map(|child| {
            match self.0.get(&child)?.defined.contains(name) {
                true => Some(child),
                false => self.through_glob(&child, name),
            }
        })
    }
}

impl Source {
    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree, is_public: bool) {
        match tree {
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_use(path.clone(), item, is_public));
            }
            UseTree::Path(part) => {
                return self.add_use([path, vec![part.ident.to_string()]].concat(), &part.tree, is_public);
            }
            UseTree::Name(name) => path.push(name.ident.to_string()),
            UseTree::Rename(rename) => path.push(rename.ident.to_string()),
            UseTree::Glob(_) => path.push("*".to_owned()),
        }
        self.uses.push((path, is_public));
    }
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Mod(module) if module.ident == "tests" => return,
            Item::Use(it) => return self.add_use(Vec::new(), &it.tree, !matches!(it.vis, Visibility::Inherited)),
            Item::Mod(it) => it.content.as_ref().map(|_| &it.ident),
            Item::Const(it) => Some(&it.ident),
            Item::Enum(it) => Some(&it.ident),
            Item::Fn(it) => Some(&it.sig.ident),
            Item::Static(it) => Some(&it.ident),
            Item::Struct(it) => Some(&it.ident),
            Item::Trait(it) => Some(&it.ident),
            Item::Type(it) => Some(&it.ident),
            _ => None,
        };
        self.defined.extend(name.map(ToString::to_string));
        syn::visit::visit_item(self, item);
    }

    /// `#[kube(kind = "Machine")]` defines that type.
    fn visit_attribute(&mut self, attribute: &Attribute) {
        let arguments = attribute.meta.require_list().map(|list| list.tokens.to_string()).unwrap_or_default();
        let kind = arguments.split_once("kind = \"").and_then(|(_, rest)| rest.split('"').next());
        self.defined.extend(kind.filter(|_| attribute.path().is_ident("kube")).map(str::to_owned));
    }

    /// A macro call that is an item, such as `digest!(Machine { .. })`, is taken to define the type that its first
    /// token names.
    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        self.defined.extend(item.mac.tokens.clone().into_iter().next().map(|name| name.to_string()));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentioned.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}
