//! Defines the flags of `explore` that say what to run and how to judge it. They apply alike to all the clusters that
//! `--jobs` runs in parallel.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use super::replay;
use crate::{
    api::duration,
    cli::check,
    diagnose::explore::{Ignored, PodChoice},
};

/// What to run on each cluster, and how to judge it.
#[derive(Debug, clap::Args)]
pub struct Plan {
    /// A shell command that deploys the operator, run before the first trial
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<OsString>,
    /// How long to go on starting trials
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration::parse)]
    pub budget: Duration,
    /// Disturb only the pods whose names begin so (repeatable)
    #[arg(long, value_name = "[NAMESPACE/]PREFIX", value_delimiter = ',')]
    pub pods: Vec<PodChoice>,
    /// Run only the trials whose IDs begin so, such as `kill` (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = replay::parse_id)]
    pub replay: Vec<String>,
    /// Let a kind, or a field such as status.retries, differ from undisturbed runs (repeatable)
    #[arg(long, value_name = "KIND|FIELD", value_delimiter = ',')]
    pub ignore: Vec<Ignored>,
    /// Save each finding's artifacts below this folder
    #[arg(long, value_name = "DIR")]
    pub artifacts: Option<PathBuf>,
    #[command(flatten, next_help_heading = "The check")]
    pub check: check::Options,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = None::<&str>)]
    pub command: Vec<OsString>,
}
