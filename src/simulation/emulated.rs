//! The part of the emulator that is simulated.

use itertools::chain;

use crate::{
    controllers::{self, Options},
    engine::{Planner, Watch},
    etcd, storage,
};

pub fn watches() -> Vec<Watch> {
    chain(controllers::watches(), storage::watches()).collect()
}

pub fn planners() -> Vec<Planner> {
    chain!(controllers::planners(&Options::default()), storage::planners(), etcd::membership_planners()).collect()
}
