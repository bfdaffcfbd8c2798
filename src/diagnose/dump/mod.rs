//! Reads a must-gather, the folder of `oc adm inspect`, or a file from `oc get`.
//!
//! [`files`] streams a folder or an archive, [`layout`] tells from a file's path which objects it holds, [`document`]
//! parses the wanted files, and [`collector`] keeps their objects and tracks which kinds were gathered in full.
//!
//! A missing object proves nothing unless its kind is known to have been gathered in full.

mod collector;
mod document;
mod files;
mod layout;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result};

use self::collector::Collector;
use crate::engine::{Dump, Watch};

/// Reads a dump, and keeps only the objects that these watches select.
pub fn read(path: &Path, watches: &[Watch]) -> Result<Dump> {
    let mut collector = Collector::new(watches);
    let read = files::visit(path, &mut collector).and_then(|()| collector.finish());
    read.with_context(|| format!("cannot read {}", path.display()))
}
