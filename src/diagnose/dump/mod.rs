//! Reads a must-gather, the folder of `oc adm inspect`, files from `oc get`, or the artifacts of a run of `exec` or
//! `explore`.
//!
//! [`files`] streams a folder or an archive, [`layout`] tells from a file's path which objects it holds, [`document`]
//! parses the wanted files, and [`collector`] keeps their objects and tracks which kinds were gathered in full.
//! [`artifacts`] reads the artifacts of a run, whose index already says which kinds are complete.
//!
//! A missing object proves nothing unless its kind is known to have been gathered in full.

mod artifacts;
mod collector;
mod document;
mod files;
mod layout;
mod outputs;
mod references;
#[cfg(test)]
mod saving_tests;
#[cfg(test)]
mod tests;

use std::{fs::File, path::Path};

use anyhow::{Context, Result};

use self::{
    collector::Collector,
    files::{Tree, Trouble},
};
use crate::{
    engine::{Dump, Watch},
    model::artifacts::SavedRun,
};

/// Reads a dump, and keeps at least the objects that these watches select.
pub fn read(path: &Path, watches: &[Watch]) -> Result<Dump> {
    let read = match Tree::at(path) {
        Some(tree) => read_tree(&tree, watches),
        None => read_file(path, watches),
    };
    read.with_context(|| format!("cannot read {}", path.display()))
}

/// Reads the artifacts that `exec` has saved, such as the journal and the logs, but not their API objects.
pub fn read_run(path: &Path) -> Result<SavedRun> {
    const NO_RUN: &str = "it holds no artifacts of `fauxmetal exec`, and no other dump has a journal";
    let read = || {
        path.metadata()?;
        let (tree, mut paths) = (Tree::at(path).context(NO_RUN)?, Vec::new());
        tree.visit(|path, _| {
            paths.push(path.to_owned());
            Ok(())
        })?;
        artifacts::read_run(&tree, artifacts::folder_among(&paths)?.context(NO_RUN)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn read_file(path: &Path, watches: &[Watch]) -> Result<Dump> {
    let mut collector = Collector::new(watches);
    collector.saved_file(path, File::open(path)?)?;
    collector.finish()
}

/// Reads a folder or an archive. The first pass reads the files from `oc adm inspect`, whose paths tell what they hold.
/// Other files take a second pass, since whether to read them depends on the files around them.
fn read_tree(tree: &Tree, watches: &[Watch]) -> Result<Dump> {
    let (mut collector, mut paths) = (Collector::new(watches), Vec::new());
    let troubles = tree.visit(|path, file| {
        paths.push(path.to_owned());
        collector.file(path, || file)
    })?;
    if let Some(folder) = artifacts::folder_among(&paths)? {
        return artifacts::read(tree, folder, watches);
    }
    for trouble in troubles {
        match trouble {
            Trouble::Skipped(cause) => collector.caveat(cause),
            Trouble::BrokeOff(cause) => collector.breaks_off(cause),
        }
    }
    let loose = layout::loose_files(&paths);
    if !loose.is_empty() {
        tree.visit(|path, file| if loose.contains(path) { collector.loose_file(path, file) } else { Ok(()) })?;
    }
    collector.finish()
}
