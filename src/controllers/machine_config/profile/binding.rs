//! Finds a PerformanceProfile's pool, and checks that the pool would select the profile's generated MachineConfigs.

use std::collections::BTreeMap;

use itertools::Itertools;
use kube::ResourceExt;

use crate::{
    api::{MachineConfigPool, PerformanceProfile, Pools, keys, narrowing, selector::Selector},
    controllers::machine_config::go,
    engine::View,
};

pub type Labels = BTreeMap<String, String>;

pub struct Binding<'a> {
    pub pool: &'a MachineConfigPool,
    /// The labels to put on the generated MachineConfigs.
    pub labels: Labels,
}

/// Why a profile cannot be matched to a pool. The messages are upstream's, misspellings included.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BindingError {
    #[error("failed to find MCP with the node selector that matches labels {:?}", pairs(.0))]
    NoPool(Labels),
    #[error("more than one MCP found that matches performance profile node selector {:?}", pairs(.0))]
    SeveralPools(Labels),
    #[error("the MachineConfigPool {0:?} machineConfigSelector is nil")]
    NoSelector(String),
    #[error(
        "the MachineConfigPool {0:?} does not have any labels that can be used to bind it together with KubeletConfing"
    )]
    NoLabels(String),
    #[error(
        "the machine config labels {} {} do not match the MachineConfigPool {pool:?} machineConfigSelector \"{selector}\"",
        go::map(labels),
        origin(derived_from.as_ref())
    )]
    NotSelected { labels: Labels, derived_from: Option<Labels>, pool: String, selector: Selector },
}

fn pairs(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).join(",")
}

fn origin(node_selector: Option<&Labels>) -> String {
    match node_selector {
        Some(labels) => format!("generated from the profile.spec.nodeSelector {}", go::map(labels)),
        None => "provided via profile.spec.machineConfigLabel".to_owned(),
    }
}

impl<'a> Binding<'a> {
    pub fn of(view: &View<'a>, profile: &PerformanceProfile) -> Result<Self, BindingError> {
        let node_selector = &profile.spec.node_selector;
        let pool = match Pools::new(view.all()).matching(node_selector).collect_vec()[..] {
            [] => return Err(BindingError::NoPool(node_selector.clone())),
            [pool] => pool,
            _ => return Err(BindingError::SeveralPools(node_selector.clone())),
        };
        if pool.spec.machine_config_selector.is_none() {
            return Err(BindingError::NoSelector(pool.name_any()));
        }
        if pool.labels().is_empty() {
            return Err(BindingError::NoLabels(pool.name_any()));
        }
        let derived_from = profile.spec.machine_config_label.is_empty().then(|| node_selector.clone());
        let labels = derived_from.as_ref().map_or_else(|| profile.spec.machine_config_label.clone(), derive);
        let selector = narrowing(pool.spec.machine_config_selector.as_ref()).unwrap_or_default();
        if selector.is_empty() || !selector.matches(&labels) {
            return Err(BindingError::NotSelected { labels, derived_from, pool: pool.name_any(), selector });
        }
        Ok(Self { pool, labels })
    }
}

/// Derives the MachineConfig's role label from the key of the node selector, and ignores the selector's value. That
/// surprises users, but it is what upstream does.
fn derive(node_selector: &Labels) -> Labels {
    let role = node_selector.keys().next().and_then(|key| key.split_once('/')).map_or("", |(_, role)| role);
    [(keys::CONFIG_ROLE.to_owned(), role.to_owned())].into()
}
