//! `fauxmetal crds`: prints the CRDs as YAML.

use anyhow::Result;

use super::output;
use crate::controllers::registry;

pub fn run() -> Result<()> {
    output::write(serde_saphyr::to_string_multiple(&registry::crds())?.as_bytes())
}
