//! Works out which MachineConfig spec a KubeletConfig or a ContainerRuntimeConfig generates, and for which pools.

use itertools::Itertools;
use kube::ResourceExt;

use super::{failure::Failure, kind::PoolSettings};
use crate::{
    api::{MachineConfigPool, MachineConfigSpec, narrowing, selector::Selector},
    engine::View,
};

pub(super) fn selects(config: &impl PoolSettings, pool: &MachineConfigPool) -> bool {
    narrowing(config.pool_selector()).is_some_and(|selector| selector.matches(pool.labels()))
}

/// Validates a config, and returns the MachineConfig spec that it generates and the pools that it selects.
pub(super) fn content<'a, K: PoolSettings>(
    view: &View<'a>,
    config: &K,
) -> Result<(MachineConfigSpec, Vec<&'a MachineConfigPool>), Failure> {
    let spec = config.files()?;
    config.pool_selector().map(Selector::parse).transpose()?;
    let pools = view.all().into_iter().filter(|pool| selects(config, pool)).collect_vec();
    if pools.is_empty() { Err(Failure::NoPool { kind: K::kind(&()).into() }) } else { Ok((spec, pools)) }
}
