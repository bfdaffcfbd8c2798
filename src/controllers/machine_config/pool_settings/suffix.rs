//! Numbers the KubeletConfigs, or the ContainerRuntimeConfigs, of a pool. The number ends the name of the generated
//! MachineConfig, so the highest is merged last and is the one in force.

use std::convert::Infallible;

use itertools::Itertools;

use super::{
    content::{content, selects},
    failure::Failure,
    kind::PoolSettings,
};
use crate::{
    api::{MachineConfigPool, keys, meta::Meta},
    engine::{Effect, Plan, View},
};

const HIGHEST: u8 = 9;

/// The number at the end of a generated MachineConfig's name. The first is 0, which is left out of the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suffix(u8);

impl Suffix {
    pub(super) fn in_name(self) -> String {
        if self.0 == 0 { String::new() } else { format!("-{}", self.0) }
    }
}

pub(super) fn of(config: &impl PoolSettings) -> Option<Suffix> {
    match config.annotation(keys::CONFIG_NAME_SUFFIX)? {
        "" => Some(Suffix(0)),
        number => number.parse().ok().filter(|number| *number <= HIGHEST).map(Suffix),
    }
}

pub(super) fn next<K: PoolSettings>(view: &View, pools: &[&MachineConfigPool]) -> Result<Suffix, Failure> {
    let rivals = view.all::<K>().into_iter().filter(|config| pools.iter().any(|pool| selects(*config, pool)));
    match rivals.filter_map(of).max() {
        None => Ok(Suffix(0)),
        Some(Suffix(HIGHEST)) => Err(Failure::TooMany { program: K::PROGRAM }),
        Some(Suffix(highest)) => Ok(Suffix(highest + 1)),
    }
}

/// Gives a suffix to the oldest KubeletConfig or ContainerRuntimeConfig that has none. The suffix is the number that
/// ends its MachineConfig's name. Only one is assigned at a time, so that no two configs get the same.
pub fn assign<K: PoolSettings>(view: &View) -> Plan<Infallible> {
    let new = view.all::<K>().into_iter().filter(|config| of(*config).is_none() && !config.is_deleting());
    let denied = view.denied::<K>();
    Plan::of(new.sorted_by_key(|config| (denied.contains(&config.key()), config.created_at())).find_map(|config| {
        let suffix = next::<K>(view, &content(view, config).ok()?.1).ok()?.in_name();
        Effect::patch(config, |config| config.annotate(keys::CONFIG_NAME_SUFFIX, suffix.trim_start_matches('-')))
    }))
}
