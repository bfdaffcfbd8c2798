//! The emulator of a cluster from `up`, without its listeners.

use std::sync::Arc;

use crate::{
    controllers::{
        descriptor::{self, Abilities, Options},
        registry,
    },
    engine::{Planner, Watch},
};

pub const AUTHORITY: &str = "the authority's certificate";

/// A fake certificate authority with fixed output. Real keys are random, and the seed must decide the whole run.
struct Authority;

impl descriptor::Authority for Authority {
    fn certificate(&self) -> &str {
        AUTHORITY
    }

    fn issue(&self, names: &[String]) -> anyhow::Result<(String, String)> {
        Ok((names.join(","), "a key".to_owned()))
    }
}

pub fn planners() -> Vec<Planner> {
    registry::planners(&Options { service_authority: Arc::new(Authority), ..Options::new(Abilities::OWN_CLUSTER) })
}

pub fn watches() -> Vec<Watch> {
    registry::watches(Abilities::OWN_CLUSTER)
}
