//! Where clusters and cached programs are kept, and the names of a cluster's files. Key files are named in `pki`.

use std::{
    env,
    path::{self, PathBuf},
};

use anyhow::{Context, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};

/// A folder is a cluster if it has this file.
pub const RECORD_FILE: &str = "fauxmetal.json";
pub const ETCD_FOLDER: &str = "etcd";
pub const VMS_FOLDER: &str = "vms";
pub const EGRESS_FILE: &str = "egress.json";
pub const ADMISSION_FILE: &str = "admission.json";
pub const JOURNAL_FILE: &str = "journal.jsonl";
pub const SNAPSHOTS_FOLDER: &str = "snapshots";
/// The file that exists while a restore is unfinished. It holds the name of the snapshot that is being restored.
pub const RESTORING_FILE: &str = "restoring";
pub const REQUESTS_FILE: &str = "requests.jsonl";
pub const EMULATOR_READY_FILE: &str = "emulator.ready";

pub const CACHE_VARIABLE: &str = "FAUXMETAL_CACHE";

/// The folder that has a folder for each cluster.
pub fn clusters() -> Result<PathBuf> {
    Ok(folder("FAUXMETAL_HOME", Xdg::state_dir)?.join("clusters"))
}

/// The folder that has the saved objects, journal and logs of each failed run that was given no folder for them.
pub fn failed_runs() -> Result<PathBuf> {
    Ok(folder("FAUXMETAL_HOME", Xdg::state_dir)?.join("failed"))
}

/// The folder for whatever can be fetched or built again.
pub fn cache() -> Result<PathBuf> {
    folder(CACHE_VARIABLE, |xdg| Some(xdg.cache_dir()))
}

fn folder(variable: &str, default: impl Fn(&Xdg) -> Option<PathBuf>) -> Result<PathBuf> {
    match env::var_os(variable).filter(|value| !value.is_empty()) {
        // The path is made absolute, because the cluster's processes have a working directory of their own.
        Some(value) => path::absolute(value).with_context(|| format!("cannot use {variable}")),
        None => {
            let base = Xdg::new().ok().and_then(|xdg| default(&xdg));
            let base = base.with_context(|| format!("you have no home folder; set {variable}"))?;
            Ok(base.join("fauxmetal"))
        }
    }
}
