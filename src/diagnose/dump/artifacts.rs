//! Reads the artifacts that `exec` or `explore` saves from a cluster: its objects, its journal and the ends of its
//! containers' logs.

use std::{
    collections::{BTreeMap, HashSet},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::{
    collector::group_of,
    document::{self, Document},
    files::{Tree, Trouble},
};
use crate::{
    engine::{Coverage, Dump, Kind, Listing, RawObject, Watch, for_report},
    model::{
        artifacts::{Contents, INDEX_FILE, Index, JOURNAL_FILES, LogName, OBJECTS_FILE, REQUEST_FILES, SavedRun},
        text,
    },
    system::yaml,
};

/// How much of a log's end is kept. It is enough to include the panic message that comes before a Go stack dump.
const LOG_BYTES: usize = 256 << 10;

/// Finds the folder that holds a run's artifacts, among the paths of all files in a tree.
pub fn folder_among(paths: &[PathBuf]) -> Result<Option<&Path>> {
    let all: HashSet<_> = paths.iter().collect();
    let marks_run = |path: &&PathBuf| {
        path.ends_with(JOURNAL_FILES[1])
            || path.ends_with(INDEX_FILE) && all.contains(&path.with_file_name(OBJECTS_FILE))
    };
    match paths.iter().filter(marks_run).filter_map(|path| path.parent()).unique().collect_vec()[..] {
        [] => Ok(None),
        [folder] => Ok(Some(folder)),
        ref several => bail!(
            "it holds the artifacts of {} runs; name one of these folders: {}",
            several.len(),
            several.iter().map(|folder| folder.display()).join(", ")
        ),
    }
}

/// Reads everything in the artifacts except the API objects.
pub fn read_run(tree: &Tree, folder: &Path) -> Result<SavedRun> {
    Ok(read_files(tree, folder)?.0)
}

pub fn read(tree: &Tree, folder: &Path, watches: &[Watch]) -> Result<Dump> {
    const NO_OBJECTS: &str = "the run's API server gave no objects; see the folder `logs`, and `timeline --from`";
    let (run, objects) = read_files(tree, folder)?;
    let objects = yaml::text(objects.as_slice()).and_then(|text| Document::parse(&text));
    let Document { objects, is_cut_off, flaw, .. } = objects.context(OBJECTS_FILE)?;
    ensure!(!objects.is_empty(), NO_OBJECTS);

    let mut caveats = Vec::new();
    if is_cut_off {
        let cause = flaw.unwrap_or_else(|| "it is cut off".to_owned());
        caveats.push(text::one_line(format_args!("cannot read all of {OBJECTS_FILE}: {cause}")));
    }
    let (at, kinds) = match &run.index {
        Some(index) => (index.captured_at, as_indexed(&objects, &index.contents, watches)?),
        None => {
            let at = objects.iter().filter_map(document::newest_time).max().unwrap_or_default();
            caveats.push(format!("it does not say when it was made, so ages count from the newest time in it, {at}"));
            (at, as_found(&objects, is_cut_off, watches)?)
        }
    };
    Ok(Dump { at, kinds, caveats, run: Some(run) })
}

/// Reads the artifacts' files. Returns the saved run, and the unparsed content of the file of objects.
fn read_files(tree: &Tree, folder: &Path) -> Result<(SavedRun, Vec<u8>)> {
    let (mut run, mut objects) = (SavedRun::default(), Vec::new());
    let troubles = tree.visit(|path, file| {
        let Ok(name) = path.strip_prefix(folder) else { return Ok(()) };
        let read = || {
            match name.to_str().unwrap_or_default() {
                INDEX_FILE => run.index = Some(Index::decode(&yaml::text(file?)?)?),
                OBJECTS_FILE => objects = bytes_of(file?)?,
                name if JOURNAL_FILES.contains(&name) => run.journal.push((path.to_owned(), bytes_of(file?)?)),
                name if REQUEST_FILES.contains(&name) => run.requests.push((path.to_owned(), bytes_of(file?)?)),
                _ if let Some(log) = LogName::of_path(name) => _ = run.logs.insert(log, end_of(&bytes_of(file?)?)),
                _ => {}
            }
            anyhow::Ok(())
        };
        read().with_context(|| name.display().to_string())
    })?;
    if let Some(Trouble::BrokeOff(cause)) = troubles.into_iter().find(|it| matches!(it, Trouble::BrokeOff(_))) {
        return Err(cause).context("it is cut off or damaged; download it again");
    }
    run.journal.sort_by_key(|(path, _)| JOURNAL_FILES.iter().position(|name| path.ends_with(name)));
    run.requests.sort_by_key(|(path, _)| REQUEST_FILES.iter().position(|name| path.ends_with(name)));
    Ok((run, objects))
}

fn bytes_of(file: &mut dyn Read) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), yaml::MAX_FILE_MIB << 20);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is larger than {} MiB", yaml::MAX_FILE_MIB);
    Ok(bytes)
}

fn end_of(log: &[u8]) -> String {
    String::from_utf8_lossy(&log[log.len().saturating_sub(LOG_BYTES)..]).into_owned()
}

/// Groups the objects by the kinds in `contents`, the index that was saved with the artifacts. A kind counts as known
/// in full if it still has as many objects as the index says.
fn as_indexed(objects: &[Value], contents: &Contents, watches: &[Watch]) -> Result<BTreeMap<Kind, Listing>> {
    let mut kinds = BTreeMap::new();
    let unlisted = watches.iter().filter(|_| contents.has_every_kind);
    kinds.extend(unlisted.map(|it| (it.kind.clone(), Listing { coverage: Coverage::NotServed, ..Listing::default() })));

    let by_kind = objects.iter().into_group_map_by(|object| name_of_object(object));
    for listed in &contents.listed {
        // A kind may have been saved in another API version than the one that we watch. Its objects are filed under the
        // watched version, whose fields are taken to be the same.
        let watched = watches.iter().map(|watch| &watch.kind).find(|kind| name_of(kind) == name_of(&listed.kind));
        let kind = watched.unwrap_or(&listed.kind);
        let items = raw(kind, by_kind.get(&name_of(kind)).into_iter().flatten().copied())?;
        let coverage = if items.len() == listed.count { Coverage::Everywhere } else { Coverage::NotGathered };
        kinds.insert(kind.clone(), Listing { items, coverage, version: listed.resource_version });
    }
    if let Some(outlines) = &contents.secrets {
        let items = outlines.iter().map(|outline| RawObject::new(&outline.stand_in())).try_collect()?;
        kinds.insert(Kind::of::<Secret>(), Listing { items, ..Listing::default() });
    }
    Ok(kinds)
}

/// Groups the objects by kind, for artifacts that were saved without an index of their kinds. Each kind was listed in
/// all namespaces at once, so a kind that has any object is known in full, unless the file is cut off. A kind without
/// objects is unknown, since listing it may have failed.
fn as_found(objects: &[Value], is_cut_off: bool, watches: &[Watch]) -> Result<BTreeMap<Kind, Listing>> {
    let by_kind = objects.iter().into_group_map_by(|object| name_of_object(object));
    let coverage = if is_cut_off { Coverage::NotGathered } else { Coverage::Everywhere };
    let found = watches.iter().filter_map(|Watch { kind, .. }| Some((kind, by_kind.get(&name_of(kind))?)));
    let listings = found.map(|(kind, objects)| {
        let items = raw(kind, objects.iter().copied())?;
        Ok((kind.clone(), Listing { items, coverage: coverage.clone(), version: None }))
    });
    listings.collect()
}

fn raw<'a>(kind: &Kind, objects: impl Iterator<Item = &'a Value>) -> Result<Vec<RawObject>> {
    let parsed: Result<_, _> = objects.map(|object| for_report(kind, &object.to_string())).collect();
    parsed.with_context(|| format!("{OBJECTS_FILE} has a {} that is malformed", kind.name))
}

/// A kind's group and name, which are the same in all of its versions.
fn name_of(kind: &Kind) -> (&str, &str) {
    (group_of(&kind.api_version), &kind.name)
}

fn name_of_object(object: &Value) -> (&str, &str) {
    (group_of(object["apiVersion"].as_str().unwrap_or_default()), object["kind"].as_str().unwrap_or_default())
}
