//! `fauxmetal crds`: prints the CRDs as YAML.

use anyhow::Result;

use super::output;
use crate::api;

pub fn run() -> Result<()> {
    output::write(serde_saphyr::to_string_multiple(&api::crds())?.as_bytes())
}
