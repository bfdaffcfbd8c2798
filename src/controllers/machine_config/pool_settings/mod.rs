//! Turns a KubeletConfig or a ContainerRuntimeConfig into a MachineConfig for each pool that it selects.
//!
//! An invalid edit leaves in place the MachineConfigs that the last valid version generated.

mod container_runtime;
mod content;
mod failure;
mod kind;
pub(super) mod kubelet;
pub(super) mod suffix;

use itertools::Itertools;
use kube::ResourceExt;

use self::{
    content::{content, selects},
    failure::Failure,
    kind::PoolSettings,
};
use super::generated;
use crate::{
    api::{
        Condition, KubeletConfig, MachineConfig, MachineConfigPool,
        container_runtime_config::ContainerRuntimeConfig,
        kubelet_config_condition::{FAILURE, SUCCESS},
        meta::{Meta, whole_seconds},
    },
    engine::{Effect, Index, Plan, View},
};

const HISTORY: usize = 3;

/// Indexes MachineConfigs by the UID of their controlling owner.
const CONFIGS_BY_OWNER: Index<MachineConfig, String> =
    Index::new("owner", |config| Vec::from_iter(config.controller().map(|owner| owner.uid.clone())));

pub fn plan<K: PoolSettings>(view: &View, config: &K) -> Plan<Failure> {
    if config.is_deleting() {
        return converge(view, config, Vec::new()).into_iter().collect();
    }
    let (writes, failure) = match wanted(view, config) {
        Ok(None) => return Plan::idle(),
        Ok(Some(wanted)) => (converge(view, config, wanted), None),
        Err(failure @ Failure::NoPool { .. }) => (converge(view, config, Vec::new()), Some(failure)),
        // The MachineConfigs that were generated from the last valid version are kept.
        Err(failure) => (Vec::new(), Some(failure)),
    };
    let failure =
        failure.or_else(|| writes.iter().find_map(|write| view.refusal(write)).cloned().map(Failure::Refused));
    let verdict = (writes.is_empty() || failure.is_some()).then(|| record(view, config, failure.as_ref())).flatten();
    Plan { waiting: failure, ..writes.into_iter().chain(verdict).collect() }
}

/// Whether this KubeletConfig delays the rendering of a pool. It does if it selects the pool and has not yet been
/// accepted, because the rendered MachineConfig would lack its settings.
pub(super) fn holds_up(config: &KubeletConfig, pool: &MachineConfigPool) -> bool {
    let is_observed = config.status.as_ref().is_some_and(|it| it.observed_generation == config.metadata.generation);
    let is_accepted = is_observed && config.verdict().is_some_and(|verdict| verdict.type_ == SUCCESS);
    !is_accepted && !config.is_deleting() && selects(config, pool)
}

pub(super) fn has_writes_due(view: &View) -> bool {
    fn of_kind<K: PoolSettings>(view: &View) -> bool {
        view.all::<K>().into_iter().any(|config| !plan(view, config).effects.is_empty())
    }
    of_kind::<KubeletConfig>(view) || of_kind::<ContainerRuntimeConfig>(view)
}

/// Returns the MachineConfigs that a KubeletConfig or ContainerRuntimeConfig should generate, or `None` until
/// [`suffix::assign`] has given it the number that ends their names.
fn wanted<K: PoolSettings>(view: &View, config: &K) -> Result<Option<Vec<MachineConfig>>, Failure> {
    let (spec, pools) = content(view, config)?;
    let Some(suffix) = suffix::of(config) else { return suffix::next::<K>(view, &pools).map(|_| None) };
    let for_pool = |pool: &MachineConfigPool| {
        let name = format!("99-{}{}{}", pool.short_name(), K::NAME_MARK, suffix.in_name());
        let owner = view.named::<MachineConfig>(&name).and_then(Meta::controller);
        let is_living = |name: &str| name != config.short_name() && view.named::<K>(name).is_some();
        match owner.filter(|owner| is_living(&owner.name)) {
            Some(owner) => {
                Err(Failure::NameTaken { config: name, kind: owner.kind.clone(), owner: owner.name.clone() })
            }
            None => {
                Ok(generated::owned_by(generated::machine_config(&name, Some(pool.short_name()), spec.clone()), config))
            }
        }
    };
    pools.into_iter().map(for_pool).try_collect().map(Some)
}

/// Plans the writes that create, correct and delete a config's MachineConfigs until they match `wanted`. Each
/// MachineConfig's name is a finalizer on the config, from before the MachineConfig is created until after it is gone.
fn converge<K: PoolSettings>(view: &View, config: &K, wanted: Vec<MachineConfig>) -> Vec<Effect> {
    let names = wanted.iter().map(ResourceExt::name_any).collect_vec();
    let mut stale = view.find(&CONFIGS_BY_OWNER, &config.id().to_owned());
    stale.retain(|owned| !names.contains(&owned.name_any()) && !owned.is_deleting());
    if !stale.is_empty() {
        return stale.into_iter().map(Effect::delete).collect();
    }
    let finalizers = Effect::patch(config, |config| {
        let is_stale = |held: &String| held.starts_with("99-") && held.contains(K::NAME_MARK) && !names.contains(held);
        config.meta_mut().finalizers.iter_mut().for_each(|finalizers| finalizers.retain(|held| !is_stale(held)));
        names.iter().for_each(|name| config.add_finalizer(name));
    });
    match finalizers {
        Some(write) => vec![write],
        None => wanted.into_iter().filter_map(|wanted| generated::ensure_config(view, wanted)).collect(),
    }
}

fn record(view: &View, config: &impl PoolSettings, failure: Option<&Failure>) -> Option<Effect> {
    let mut verdict = match failure {
        Some(failure) => Condition::new(FAILURE, true).with_message(failure),
        None => Condition::new(SUCCESS, true).with_message(SUCCESS),
    };
    verdict.last_transition_time = whole_seconds(view.now());
    Effect::patch_status(config, |after| {
        let status = after.status_mut().get_or_insert_default();
        let is_repeat = status.conditions.last().is_some_and(|last| last.message == verdict.message);
        if is_repeat && status.observed_generation == config.meta().generation {
            return;
        }
        status.observed_generation = config.meta().generation;
        status.conditions.pop_if(|_| is_repeat);
        status.conditions.push(verdict);
        status.conditions.drain(..status.conditions.len().saturating_sub(HISTORY));
    })
}
