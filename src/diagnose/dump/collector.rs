//! Collects the objects from a dump's files, and works out which kinds and namespaces were gathered in full.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use super::{
    document::{self, Document},
    files,
    layout::Place,
    references,
};
use crate::system::yaml;
use crate::{
    api::{
        BareMetalHost, ClusterOperator,
        meta::{Meta, ObjectKey},
    },
    engine::{Coverage, Dump, Kind, Listing, RawObject, Watch, for_report},
    model::text,
};

/// The limit on the total size of the files that are parsed. Logs and unwanted kinds do not count.
const MAX_TOTAL_MIB: usize = 1024;

pub struct Collector<'a> {
    watches: &'a [Watch],
    kinds: BTreeMap<Kind, Gathered>,
    bytes: usize,
    /// The times in the `timestamp` files, keyed by each file's depth in the folder tree. The deepest file is used,
    /// since its time comes from the cluster's clock. The outer file's time comes from the computer that ran oc.
    stamps: BTreeMap<usize, Timestamp>,
    newest_object: Option<Timestamp>,
    is_whole: bool,
    caveats: Vec<String>,
}

#[derive(Default)]
struct Gathered {
    objects: BTreeMap<ObjectKey, RawObject>,
    /// The namespaces for which the dump has every object of this kind.
    listed: BTreeSet<String>,
    /// Whether a file of this kind could not be read.
    is_damaged: bool,
    origin: Origin,
}

/// Where a kind's objects came from. The variants are ordered from the weakest to the strongest proof that the dump has
/// every object of the kind. If a kind has several origins, the strongest one counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// The output of `oc get`, which may have been limited by names or a selector.
    #[default]
    Saved,
    /// The output of `oc adm inspect`, with a file for each object. The command writes such files both for a single
    /// named object and for a whole kind, so they alone do not prove that the kind is complete.
    InspectedOneByOne,
    InspectedAsList,
}

impl<'a> Collector<'a> {
    pub fn new(watches: &'a [Watch]) -> Self {
        let (kinds, stamps, caveats) = Default::default();
        Self { watches, kinds, bytes: 0, stamps, newest_object: None, is_whole: true, caveats }
    }

    /// Reads one file of a folder or an archive, if its path shows that it is wanted. A file that cannot be read adds a
    /// warning for the user, and is not an error.
    pub fn file<R: Read>(&mut self, path: &Path, open: impl FnOnce() -> Result<R>) -> Result<()> {
        if path.file_name().is_some_and(|name| name == "timestamp") {
            if let Some(stamp) = open().and_then(yaml::text).ok().as_deref().and_then(document::latest_stamp) {
                let latest = self.stamps.entry(path.iter().count()).or_insert(stamp);
                *latest = stamp.max(*latest);
            }
            return Ok(());
        }
        let Some(place) = Place::of(path) else { return Ok(()) };
        let is_wanted = |watch: &&Watch| {
            (group_of(&watch.kind.api_version), &*watch.kind.plural) == (place.group, place.plural)
                && watch.namespace.is_none_or(|only| only == place.namespace)
        };
        let Some(Watch { kind, .. }) = self.watches.iter().find(is_wanted) else { return Ok(()) };
        if let Err(error) = open().and_then(|file| self.gathered_file(kind, &place, file)) {
            self.kinds.entry(kind.clone()).or_default().is_damaged = true;
            self.caveat(format!("cannot read all of {}: {error:#}", path.display()));
        }
        self.ensure_room()
    }

    /// Reads a file that may hold the output of `oc get`, and that was found in a folder or an archive. A file with
    /// other content is skipped, and a file that cannot be read adds a warning for the user.
    pub fn loose_file(&mut self, path: &Path, file: Result<impl Read>) -> Result<()> {
        let read = file.and_then(files::text).and_then(|text| match text.content.contains("apiVersion") {
            true => self.saved_text(path, &text),
            false => Ok(()),
        });
        if let Err(error) = read {
            self.breaks_off(format!("{}: {error:#}", path.display()));
        }
        self.ensure_room()
    }

    fn ensure_room(&self) -> Result<()> {
        ensure!(self.bytes <= MAX_TOTAL_MIB << 20, "its objects take more than {MAX_TOTAL_MIB} MiB");
        Ok(())
    }

    fn gathered_file(&mut self, kind: &Kind, place: &Place, file: impl Read) -> Result<()> {
        let text = yaml::text(file)?;
        self.bytes += text.len();
        let Document { objects, is_cut_off, flaw, .. } = Document::parse(&text)?;
        let is_cut_off = is_cut_off || !text.ends_with('\n');
        objects.into_iter().try_for_each(|object| self.keep(kind, object).map(drop))?;
        ensure!(!is_cut_off, flaw.unwrap_or_else(|| "it is cut off".to_owned()));
        let gathered = self.kinds.entry(kind.clone()).or_default();
        gathered.listed.extend(place.is_list.then(|| place.namespace.to_owned()));
        let origin = if place.is_list { Origin::InspectedAsList } else { Origin::InspectedOneByOne };
        gathered.origin = gathered.origin.max(origin);
        Ok(())
    }

    /// Reads a file that was saved from `oc get`. If the file has any object of a kind in a namespace, it is assumed to
    /// have every object of that kind in that namespace, unless [`references`] show otherwise.
    pub fn saved_file(&mut self, path: &Path, file: impl Read) -> Result<()> {
        const NO_DUMP: &str = "it is no folder, .tar, .tar.gz, .tar.xz or .zip, and no YAML or JSON";
        let text = files::text(file).context(NO_DUMP)?;
        let read = self.saved_text(path, &text);
        if text.content.contains("apiVersion") { read } else { read.context(NO_DUMP) }
    }

    fn saved_text(&mut self, path: &Path, text: &files::Text) -> Result<()> {
        self.bytes += text.content.len();
        let Document { objects, is_cut_off, flaw, is_of_kubernetes } = Document::parse(&text.content)?;
        let is_cut_off = is_cut_off || text.is_cut_off;
        if is_cut_off {
            ensure!(is_of_kubernetes, "it holds no object of Kubernetes");
            self.breaks_off(format!("{}{}", path.display(), flaw.map(|flaw| format!(": {flaw}")).unwrap_or_default()));
        }
        for object in objects {
            let named = (object["apiVersion"].as_str().map(group_of), object["kind"].as_str());
            let is_its = |watch: &&Watch| named == (Some(group_of(&watch.kind.api_version)), Some(&watch.kind.name));
            if let Some(Watch { kind, .. }) = self.watches.iter().find(is_its) {
                let namespace = self.keep(kind, object)?.namespace;
                self.kinds.entry(kind.clone()).or_default().listed.extend((!is_cut_off).then_some(namespace));
            }
        }
        Ok(())
    }

    fn keep(&mut self, kind: &Kind, mut object: Value) -> Result<ObjectKey> {
        ensure!(object["metadata"]["name"].is_string(), "it holds something that is no object of Kubernetes");
        // `apiVersion` and `kind` are overwritten, since a list's items may lack them. Doing so is safe even for an
        // object of an older API version, because older versions also have the fields that we read.
        (object["apiVersion"], object["kind"]) = ((*kind.api_version).into(), (*kind.name).into());
        self.newest_object = self.newest_object.max(document::newest_time(&object));
        let object = for_report(kind, &object.to_string())?;
        let (key, objects) = (object.key(), &mut self.kinds.entry(kind.clone()).or_default().objects);
        if objects.get(&key).is_none_or(|other| other.version() <= object.version()) {
            objects.insert(key.clone(), object);
        }
        Ok(key)
    }

    pub fn caveat(&mut self, caveat: impl Display) {
        self.caveats.push(text::one_line(caveat));
    }

    /// Notes that the dump is truncated. Any object may have been in the part that is missing.
    pub fn breaks_off(&mut self, cause: impl Display) {
        self.is_whole = false;
        self.caveat(format!("it is cut off or damaged, and was read as far as it goes: {cause}"));
    }

    pub fn finish(mut self) -> Result<Dump> {
        match (self.kinds.is_empty(), self.caveats.first()) {
            (true, Some(caveat)) => bail!("{caveat}"),
            (true, None) => bail!("it holds no Machines, Nodes, pods or other objects that fauxmetal reads"),
            (false, _) => {}
        }
        let stamp = self.stamps.pop_last().map(|(_, stamp)| stamp);
        let at = stamp.or(self.newest_object).unwrap_or_default();
        if stamp.is_none() {
            self.caveat(format!("it does not say when it was made, so ages count from the newest time in it, {at}"));
        }
        let unproven = self.kinds_without_proof();
        let listing = |(kind, gathered): (Kind, Gathered)| {
            let only = self.watches.iter().find(|watch| watch.kind == kind).and_then(|watch| watch.namespace);
            let coverage = gathered.coverage(&kind, only, self.is_whole);
            (kind, Listing { items: gathered.objects.into_values().collect(), coverage, version: None })
        };
        let mut kinds: BTreeMap<_, _> = self.kinds.into_iter().map(listing).collect();
        for kind in references::kinds_with_missing_objects(&kinds).into_iter().filter(|kind| unproven.contains(kind)) {
            kinds.entry(kind).and_modify(|listing| listing.coverage = Coverage::NotGathered);
        }
        Ok(Dump { at, kinds, caveats: self.caveats, run: None })
    }

    /// Lists the kinds for which nothing proves that all objects were gathered. A list from `oc adm inspect` is such a
    /// proof. Its files of single objects are a proof too if ClusterOperators were inspected, as in a must-gather:
    /// inspecting an operator also gathers its `relatedObjects`, and those name whole kinds.
    fn kinds_without_proof(&self) -> BTreeSet<Kind> {
        let operators = self.kinds.get(&Kind::of::<ClusterOperator>());
        let has_operators = operators.is_some_and(|it| it.origin != Origin::Saved);
        let proof = if has_operators { Origin::InspectedOneByOne } else { Origin::InspectedAsList };
        self.kinds.iter().filter(|(_, gathered)| gathered.origin < proof).map(|(kind, _)| kind.clone()).collect()
    }
}

impl Gathered {
    /// Works out how much of the kind is known. If `only` is given, the kind was looked for in that namespace alone.
    fn coverage(&self, kind: &Kind, only: Option<&str>, is_dump_whole: bool) -> Coverage {
        let is_intact = is_dump_whole && !self.is_damaged;
        let mut namespaces = self.listed.iter().chain(self.objects.keys().map(|key| &key.namespace));
        match only {
            Some(only) if self.listed.contains(only) || (is_intact && namespaces.any(|it| it == only)) => {
                Coverage::Namespaces([only.to_owned()].into())
            }
            Some(_) => Coverage::NotGathered,
            // Inspecting a namespace gathers that one Namespace object, which says nothing about the other namespaces.
            None if kind.is::<Namespace>() && self.listed.is_empty() => Coverage::NotGathered,
            // A namespaced kind counts as complete only in the namespaces for which the dump has a full list
            // (`self.listed`), since the dump does not say which other namespaces existed. BareMetalHosts are the
            // exception: the Machine API uses hosts from only one namespace, so that namespace's list is taken to hold
            // all of them.
            None if !kind.is::<BareMetalHost>() && namespaces.any(|it| !it.is_empty()) => {
                Coverage::Namespaces(self.listed.clone())
            }
            None if !self.listed.is_empty() || is_intact => Coverage::Everywhere,
            None => Coverage::NotGathered,
        }
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
