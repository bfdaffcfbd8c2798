//! All that a rule may look at.

use crate::{
    api::domain::Domain,
    audit::{history::History, pools::PoolState, unattended::Unattended},
};

pub struct Evidence<'a> {
    /// The journal, if there is one, with the present at its end.
    pub history: &'a History,
    /// The present alone.
    pub present: &'a History,
    pub pools: &'a PoolState,
    pub unattended: &'a Unattended,
    /// The VMs that there are now.
    pub vms: &'a [Domain],
}
