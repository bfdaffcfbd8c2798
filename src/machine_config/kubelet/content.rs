//! What a KubeletConfig asks for, and of which pools.

use itertools::Itertools;
use kube::ResourceExt;

use super::{failure::Failure, files};
use crate::{
    api::{KubeletConfig, MachineConfigPool, MachineConfigSpec, narrowing, selector::Selector},
    engine::View,
};

pub(super) fn selects(config: &KubeletConfig, pool: &MachineConfigPool) -> bool {
    narrowing(config.spec.machine_config_pool_selector.as_ref()).is_some_and(|selector| selector.matches(pool.labels()))
}

/// What a valid KubeletConfig comes to, and the pools that it is for.
pub(super) fn content<'a>(
    view: &View<'a>,
    config: &KubeletConfig,
) -> Result<(MachineConfigSpec, Vec<&'a MachineConfigPool>), Failure> {
    let spec = files::of(&config.spec)?;
    config.spec.machine_config_pool_selector.as_ref().map(Selector::parse).transpose()?;
    let pools = view.all().into_iter().filter(|pool| selects(config, pool)).collect_vec();
    if pools.is_empty() { Err(Failure::NoPool) } else { Ok((spec, pools)) }
}
