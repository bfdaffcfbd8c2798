//! The API server refuses some of the emulator's writes, as an admission policy would. Such a *denial* lasts until a
//! later step or the scenario's end lifts it.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use fastrand::Rng;
use itertools::Itertools;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Node};
use kube::ResourceExt;
use serde_json::json;

use super::{hosts, sets};
use crate::{
    api::{BareMetalHost, DeletePolicy, HostState, Machine, MachineSet, keys, meta::Meta},
    engine::{Effect, Kind, Object, Verb},
    simulation::{
        action::{Action, ActionGroup, any},
        api_server::denial::{Denial, Names},
        emulated,
        history::ClusterState,
        objects::members_of,
        random::{Nth, RngExt},
        world::World,
    },
};

/// Each scenario picks one of the four weights, which says how often it takes these actions. Two weights are zero, so
/// that half of the scenarios take none. Refused writes would otherwise too often keep other actions from taking
/// effect.
pub const GROUP: ActionGroup = ActionGroup { weights: [0, 0, 3, 6], ..ActionGroup::new(generate) };

const WRITE_VERBS: [Verb; 5] = [Verb::Create, Verb::Patch, Verb::PatchStatus, Verb::Delete, Verb::Evict];
const MOST_OBJECTS: usize = 12;
/// The label on the hosts that [`Deny::Claims`] adds. The MachineSet that it adds may select hosts by this label.
const RACK: &str = "example.com/rack";

#[derive(Debug)]
enum Deny {
    /// Denies some verbs on up to `count` of the objects that exist.
    Objects { kind: KindChoice, verbs: Vec<Verb>, first: Nth, count: usize },
    /// Denies some verbs on all objects of a kind, including future ones.
    WholeKind { kind: KindChoice, verbs: Vec<Verb> },
    /// Denies the creation of a set's Machines.
    Quota(Nth),
    /// Adds a MachineSet, and hosts that the emulator cannot claim because its patches to them are denied. Then adds a
    /// Machine outside the set, and a host that can be claimed.
    Claims { hosts: usize, selects_them: bool },
    /// Adds a set and scales it down, but denies the deletion of its annotated Machines.
    Victims { annotated: usize, others: usize, replicas_left: i32 },
    /// Undoes one earlier denial, so that the API server accepts those writes again.
    Lift(Nth),
}

#[derive(Debug)]
enum KindChoice {
    Named(&'static str),
    /// Any watched kind that has had an object so far. That covers every kind that the emulator writes.
    Any(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    let kind = match rng.one_of([Some("Machine"), Some("BareMetalHost"), Some("Node"), Some("Pod"), None, None]) {
        Some(name) => KindChoice::Named(name),
        None => KindChoice::Any(Nth(rng.usize(..emulated::watches().len()))),
    };
    let always = rng.one_of(WRITE_VERBS);
    let verbs = WRITE_VERBS.into_iter().filter(|verb| *verb == always || rng.u8(0..3) == 0).collect();
    let most = rng.one_of([1, 2, MOST_OBJECTS]);
    Rc::new(match rng.u8(0..16) {
        0..7 => Deny::Objects { kind, verbs, first: rng.nth(), count: rng.usize(1..=most) },
        7..9 => Deny::WholeKind { kind, verbs },
        9 => Deny::Quota(rng.nth()),
        10..12 => Deny::Claims { hosts: rng.one_of([1, 4, 4, 5]), selects_them: rng.one_of([true, true, false]) },
        12 => Deny::Victims { annotated: rng.one_of([2, 8]), others: rng.usize(1..=4), replicas_left: rng.i32(0..3) },
        _ => Deny::Lift(rng.nth()),
    })
}

/// Chooses an action that gives a planner more writes to make than the engine sends at once, and has the API server
/// refuse all the writes that are sent first. This tests that refused writes do not starve those behind them.
pub fn a_whole_batch(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..3) {
        0 => Deny::Victims { annotated: 8, others: 2, replicas_left: 0 },
        _ => Deny::Claims { hosts: rng.usize(4..=5), selects_them: true },
    })
}

impl Action for Deny {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Objects { ref kind, ref verbs, first: Nth(first), count } => {
                let kind = kind.resolve(world);
                // Nodes and Leases have the names of their hosts. So the names to deny are taken from the hosts, which
                // also covers Nodes and Leases that do not exist yet.
                let is_named_after_host = kind.is::<Node>() || kind.is::<Lease>();
                let named_like = if is_named_after_host { Kind::of::<BareMetalHost>() } else { kind.clone() };
                let names = world.cluster().all_stored(&named_like).map(|(key, _)| key.name.clone()).collect_vec();
                let names = Names::Exactly(names.into_iter().cycle().skip(first).take(count).collect());
                deny(world, Denial { verbs: verbs.clone(), kind, names });
            }
            Self::WholeKind { ref kind, ref verbs } => {
                let kind = kind.resolve(world);
                deny(world, Denial { verbs: verbs.clone(), kind, names: Names::StartingWith(String::new()) });
            }
            Self::Quota(nth) => {
                let Some(set) = world.select::<MachineSet>(nth, any) else { return };
                deny(world, one_verb::<Machine>(Verb::Create, Names::StartingWith(set.name_any())));
            }
            Self::Claims { hosts, selects_them } => deny_claims(world, hosts, selects_them),
            Self::Victims { annotated, others, replicas_left } => deny_victims(world, annotated, others, replicas_left),
            Self::Lift(Nth(place)) => {
                let standing = &mut world.server.denials.standing;
                if let Some(place) = place.checked_rem(standing.len()) {
                    let lifted = standing.remove(place);
                    world.note(format!("lifted: {lifted}"));
                }
            }
        }
    }
}

impl KindChoice {
    fn resolve(&self, world: &World) -> Kind {
        let mut watched = emulated::watches().into_iter().map(|watch| watch.kind);
        match *self {
            Self::Named(name) => watched.find(|kind| kind.name == name).unwrap(),
            Self::Any(Nth(place)) => {
                let in_use = watched.filter(|kind| world.cluster().kinds().contains(kind)).collect_vec();
                in_use[place % in_use.len()].clone()
            }
        }
    }
}

fn deny(world: &mut World, denial: Denial) {
    world.note(format!("denied: {denial}"));
    world.server.denials.standing.push(denial);
}

fn one_verb<K: Object>(verb: Verb, names: Names) -> Denial {
    Denial { verbs: vec![verb], kind: Kind::of::<K>(), names }
}

/// Carries out [`Deny::Claims`]. Like [`deny_victims`], it acts at most once in a scenario, to keep the cluster small.
fn deny_claims(world: &mut World, count: usize, selects_them: bool) {
    const SET: &str = "rack";
    if world.cluster().local::<BareMetalHost>("rack-0").is_some() {
        return;
    }
    let names: BTreeSet<_> = (0..count).map(|number| format!("{SET}-{number}")).collect();
    for name in &names {
        hosts::add(world, name, |host| drop(host.labels_mut().insert(RACK.into(), SET.into())));
    }
    // The emulator must patch a new host before the host becomes `available`. So wait for that state first, and only
    // then deny patches.
    world.run_until_true(|cluster| {
        names
            .iter()
            .filter_map(|name| cluster.local::<BareMetalHost>(name))
            .all(|host| host.state() == HostState::Available)
    });
    deny(world, one_verb::<BareMetalHost>(Verb::Patch, Names::Exactly(names)));

    let mut set = sets::new_set(SET, DeletePolicy::Random, count);
    if selects_them {
        set.spec.template.spec.provider_spec.value.as_mut().unwrap()["hostSelector"] =
            json!({"matchLabels": {RACK: SET}});
    }
    world.write(Effect::create(&set));
    // The wait makes the Machine added below younger than the set's Machines, since creation times are whole seconds.
    world.run_until(world.now + Duration::from_secs(2));
    hosts::add_worker(world);
    sets::add_machine(world);
}

fn deny_victims(world: &mut World, annotated: usize, others: usize, replicas_left: i32) {
    const SET: &str = "batch";
    let members = |cluster: ClusterState| {
        let set = cluster.local::<MachineSet>(SET);
        set.into_iter().flat_map(|set| members_of(cluster, set)).map(Machine::name_any).collect_vec()
    };
    if world.cluster().local::<MachineSet>(SET).is_some() {
        return;
    }
    world.write(Effect::create(&sets::new_set(SET, DeletePolicy::Random, annotated + others)));
    world.run_until_true(|cluster| members(cluster).len() >= annotated + others);

    let victims: BTreeSet<_> = members(world.cluster()).into_iter().take(annotated).collect();
    world.edit_all(|machine: &mut Machine| {
        if victims.contains(machine.short_name()) {
            machine.annotate(keys::DELETE_MACHINE[0], "yes");
        }
    });
    deny(world, one_verb::<Machine>(Verb::Delete, Names::Exactly(victims)));
    world.edit(Nth(0), |set: &MachineSet| set.short_name() == SET, |set| set.spec.replicas = replicas_left);
}
