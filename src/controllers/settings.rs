//! Tells the user of each entry in the cluster's settings that cannot be read.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::CustomResourceExt;

use crate::{
    api::{ClusterOperator, ClusterVersion, FeatureGate, Infrastructure, console::ConsolePlugin, crds::stored_kinds},
    controllers::{
        descriptor::{Abilities, Controller, Crd, Name, Needs, Why, may},
        trimmed,
    },
    engine::{
        ENGINE, Event, Plan, Planner,
        Verb::{Create, Delete, Patch},
        View,
    },
    model::{Settings, settings::SETTINGS_NAMESPACE},
};

/// The controller that reports unreadable settings. Its name is `ENGINE`, which `--disable` does not accept, so it
/// always runs. It also declares the rights that the engine needs to publish refused requests as ConfigMaps.
pub const CONTROLLER: Controller = Controller {
    name: Name::new(ENGINE),
    needs: Needs::AnyCluster,
    watches: |_| vec![trimmed::config_maps()],
    planners: |_| vec![Planner::single(plan)],
    webhooks: |_| Vec::new(),
    crds,
    rights: |_| vec![may::<ConfigMap>(&[Create, Patch, Delete]).within(SETTINGS_NAMESPACE)],
    why: Why::NEVER_WAITS,
};

/// Returns the CRDs that belong to the platform as a whole, and to no one controller.
fn crds(abilities: Abilities) -> Vec<Crd> {
    let mut crds = vec![
        ClusterVersion::crd(),
        ClusterOperator::crd(),
        Infrastructure::crd(),
        FeatureGate::crd(),
        ConsolePlugin::crd(),
    ];
    if abilities.is_own_cluster {
        crds.extend(stored_kinds());
    }
    crds
}

fn plan(view: &View) -> Plan<Infallible> {
    let Some(map) = view.get::<ConfigMap>(&Settings::key()) else { return Plan::idle() };
    let (_, complaints) = Settings::read(map);
    complaints
        .iter()
        .map(|complaint| Event::warning(map, "InvalidSetting", complaint))
        .fold(Plan::idle(), Plan::reporting)
}
