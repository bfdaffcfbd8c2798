//! Simulates what users do to hosts: they add, delete, reboot, pause and detach them, and delete their BMC Secrets.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{
        BareMetalHost, NAMESPACE, keys,
        meta::{Meta, ObjectKey},
    },
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster, any},
        objects::{from_json, is_alive},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup {
    set_up,
    release_holds: |world| {
        world.edit_all(|host: &mut BareMetalHost| HOLDS.iter().for_each(|key| host.remove_annotation(key)))
    },
    ..ActionGroup::new(generate)
};

/// The Secret that every Machine is provisioned with.
pub const USER_DATA: &str = "user-data";
const HELD_OFF: &str = "reboot.metal3.io/fence";
const HOLDS: [&str; 3] = [keys::PAUSED, keys::DETACHED, HELD_OFF];

#[derive(Debug)]
enum Host {
    Add,
    Delete(Nth),
    Annotate(Nth, &'static str),
    Resume(Nth),
    LoseSecret(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..14) {
        0..2 => Host::Add,
        2..4 => Host::Delete(rng.nth()),
        4..7 => Host::Annotate(rng.nth(), keys::REBOOT),
        7..11 => Host::Annotate(rng.nth(), rng.one_of(HOLDS)),
        11..13 => Host::Resume(rng.nth()),
        _ => Host::LoseSecret(rng.nth()),
    })
}

impl Action for Host {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Add => add_worker(world),
            Self::Delete(nth) => world.delete::<BareMetalHost>(nth, is_alive),
            Self::Annotate(nth, key) => world.edit(nth, any, |host: &mut BareMetalHost| host.annotate(key, "")),
            Self::Resume(nth) => world.edit(
                nth,
                |host: &BareMetalHost| HOLDS.iter().any(|key| host.annotation(key).is_some()),
                |host| HOLDS.iter().for_each(|key| host.remove_annotation(key)),
            ),
            Self::LoseSecret(nth) => {
                let Some(secret) = world.select(nth, |it: &Secret| it.short_name() != USER_DATA) else { return };
                lose_secret(world, secret.short_name());
            }
        }
    }
}

fn set_up(world: &mut World, initial: &InitialCluster) {
    let user_data = json!({"metadata": {"namespace": NAMESPACE, "name": USER_DATA}, "data": {"userData": "e30="}});
    world.write(Effect::create::<Secret>(&from_json(user_data)));
    (0..initial.workers + initial.spares).for_each(|_| add_worker(world));
    for name in (0..initial.masters).map(|number| format!("master-{number}")) {
        add(world, &name, |host| {
            (host.spec.online, host.spec.externally_provisioned) = (true, true);
            host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new(NAMESPACE, &name)));
        });
    }
}

/// Returns the first free host name, which a deleted host may have had before.
pub fn next_name(world: &World) -> String {
    let mut names = (0..).map(|number| format!("worker-{number}"));
    names.find(|name| world.cluster().local::<BareMetalHost>(name).is_none()).unwrap()
}

pub fn add_worker(world: &mut World) {
    add(world, &next_name(world), |_| {});
}

pub fn lose_secret(world: &mut World, name: &str) {
    let Some(secret) = world.cluster().local::<Secret>(name).cloned() else { return };
    world.write(Effect::patch(&secret, |secret| secret.finalizers_mut().clear()));
    world.write(Effect::delete(&secret));
}

pub fn add(world: &mut World, name: &str, adjust: impl FnOnce(&mut BareMetalHost)) {
    let [.., high, low] = world.cluster().version.to_be_bytes();
    let secret = format!("{name}-bmc-{high:02x}{low:02x}");
    world.write(Effect::create::<Secret>(&from_json(json!({
        "metadata": {"namespace": NAMESPACE, "name": secret},
        "data": {"username": "YWRtaW4=", "password": "YWRtaW4="},
    }))));
    let mut host = from_json(json!({
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {
            "online": false,
            "bmc": {"address": format!("redfish://127.0.0.1/redfish/v1/Systems/{name}"), "credentialsName": secret},
            "bootMACAddress": format!("02:00:00:00:{high:02x}:{low:02x}"),
        },
    }));
    adjust(&mut host);
    world.write(Effect::create(&host));
}
