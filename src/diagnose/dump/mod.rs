//! Reads a must-gather, the folder of `oc adm inspect`, or a file from `oc get`.
//!
//! [`files`] streams a folder or an archive, [`layout`] tells from a path what a file holds, [`document`] parses those that
//! are wanted, and [`collector`] keeps their objects and what is known to be complete.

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

/// Keeps the objects of these watches.
pub fn read(path: &Path, watches: &[Watch]) -> Result<Dump> {
    let mut collector = Collector::new(watches);
    let read = files::visit(path, &mut collector).and_then(|()| collector.finish());
    read.with_context(|| format!("cannot read {}", path.display()))
}
