//! An administrator asks for OpenShift 4.21, and ClusterOperators report `Upgradeable=False` or are degraded during the
//! upgrade.

use std::rc::Rc;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;

use crate::{
    api::{ClusterOperator, ClusterVersion, Condition, OWN_VERSION, UPGRADEABLE, VERSION_NAME, meta::Meta},
    engine::Effect,
    model::openshift::{OpenShift, release_image},
    simulation::{
        action::{Action, ActionGroup, InitialCluster, any},
        objects::{NEW_RELEASE, from_json},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup {
    set_up,
    release_holds: |world| HOLDS.into_iter().for_each(|(type_, holds)| set_condition(world, type_, !holds)),
    ..ActionGroup::new(generate)
};

/// The ClusterOperator whose conditions these actions set. No controller resets those conditions.
const TROUBLED: &str = "baremetal";
/// The ClusterOperator conditions that can block an upgrade, each with the status at which it blocks.
const HOLDS: [(&str, bool); 2] = [(UPGRADEABLE, false), ("Degraded", true)];

#[derive(Debug)]
pub enum Upgrade {
    Request { force: bool },
    SetCondition(&'static str, bool),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..10) {
        0..6 => Upgrade::Request { force: rng.u8(0..4) == 0 },
        choice => {
            let (type_, holds) = rng.one_of(HOLDS);
            Upgrade::SetCondition(type_, if choice < 9 { holds } else { !holds })
        }
    })
}

impl Action for Upgrade {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Request { force } => world.edit(Nth(0), any, |version: &mut ClusterVersion| {
                version.spec.extra.insert("desiredUpdate".into(), json!({"version": NEW_RELEASE, "force": force}));
            }),
            Self::SetCondition(type_, holds) => set_condition(world, type_, holds),
        }
    }
}

fn set_condition(world: &mut World, type_: &str, holds: bool) {
    let operator = world.select(Nth(0), |operator: &ClusterOperator| operator.short_name() == TROUBLED).unwrap();
    world.write(Effect::patch_status(&operator, |operator| {
        operator.status.get_or_insert_default().conditions.set(Condition::new(type_, holds), world.now);
    }));
}

/// Creates the ClusterVersion, and sets every ClusterOperator's version to the same release. That includes the
/// ClusterOperators that other action groups have created in their `set_up`.
fn set_up(world: &mut World, initial: &InitialCluster) {
    let release = initial.openshift.first_release();
    ["kube-apiserver", TROUBLED].into_iter().for_each(|name| world.add_operator(name));
    let install = |it: &mut ClusterOperator| it.status.get_or_insert_default().set_version(OWN_VERSION, &release);
    let writes = world.cluster().all().filter_map(|operator| Effect::patch_status(operator, install)).collect_vec();
    writes.into_iter().for_each(|write| world.write(write));

    let image = release_image(&release);
    let installed: ClusterVersion = from_json(json!({
        "metadata": {"name": VERSION_NAME},
        "spec": {"clusterID": "simulated", "channel": OpenShift::V4_21.channel()},
        "status": {
            "desired": {"version": release, "image": image},
            "history": [{"state": "Completed", "version": release, "image": image, "verified": true}],
            "observedGeneration": 1,
            "versionHash": "",
        },
    }));
    world.write(Effect::create(&installed));
    let created = world.cluster().named::<ClusterVersion>(VERSION_NAME).unwrap();
    world.write(Effect::patch_status(created, |version| version.status = installed.status));
}
