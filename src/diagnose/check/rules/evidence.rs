//! The input of the rules: the cluster's history and its current state.

use crate::{
    diagnose::{
        check::{ignored::IgnoredObjects, knowledge::Knowledge, pools::PoolState},
        journal::history::History,
    },
    model::{domain::Domain, image::Bindings},
};

pub struct Evidence<'a> {
    /// The journal's history, if there is a journal, with the cluster's current state appended.
    pub history: &'a History,
    /// The present state of each object, with no past.
    pub present: &'a History,
    pub pools: &'a PoolState,
    pub ignored: &'a IgnoredObjects,
    pub bindings: &'a Bindings,
    /// The VMs that exist now, or `None` if this process cannot see them.
    pub vms: Option<&'a [Domain]>,
    /// Which kinds could be listed in full.
    pub known: &'a Knowledge,
}
