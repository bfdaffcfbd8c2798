//! Tells the user of each entry in the cluster's settings that cannot be read.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    controllers::{
        descriptor::{Controller, Name, Needs, Why},
        trimmed,
    },
    engine::{ENGINE, Event, Plan, Planner, View},
    model::Settings,
};

/// The controller that reports unreadable settings. It has the engine's name, so it cannot be disabled.
pub const CONTROLLER: Controller = Controller {
    name: Name::new(ENGINE),
    needs: Needs::AnyCluster,
    watches: |_| vec![trimmed::config_maps()],
    planners: |_| vec![Planner::single(plan)],
    webhooks: |_| Vec::new(),
    why: Why::NEVER_WAITS,
};

fn plan(view: &View) -> Plan<Infallible> {
    let Some(map) = view.get::<ConfigMap>(&Settings::key()) else { return Plan::idle() };
    let (_, complaints) = Settings::read(map);
    complaints
        .iter()
        .map(|complaint| Event::warning(map, "InvalidSetting", complaint))
        .fold(Plan::idle(), Plan::reporting)
}
