//! Dumps the simulated clusters at random moments, and checks that `why` says nothing false when objects are left out
//! of a dump.

use std::{collections::BTreeSet, ops::Range};

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{play::take_steps, scenario::Scenario, world::World};
use crate::{
    api::keys,
    diagnose::why::tests::{Cluster, parts::assert_parts_agree},
    model::settings::SETTINGS_NAMESPACE,
};

const QUICK_SEEDS: Range<u64> = 0..12;
const MOMENTS: usize = 3;
const PARTS: usize = 6;

#[test]
fn a_part_of_a_dump_tells_only_what_the_whole_does() {
    let mut codes = BTreeSet::new();
    for seed in super::seeds_or(QUICK_SEEDS) {
        println!("seed {seed}");
        let (mut world, rng) = (World::new(seed), &mut Rng::with_seed(seed));
        take_steps(&mut world, &Scenario::from_seed(seed));
        let writes = world.server.history.writes_after(0);
        for moment in 0..MOMENTS {
            // The first dump is taken at the end of the scenario, when the most objects are stuck.
            let write = &writes[if moment == 0 { writes.len() - 1 } else { rng.usize(writes.len() / 2..writes.len()) }];
            let state = world.cluster().at(write.version);
            let objects = state.kinds().flat_map(|kind| {
                let types = json!({"apiVersion": kind.api_version, "kind": kind.name});
                state.all_stored(kind).map(move |(_, stored)| merged(stored.json.clone(), &types))
            });
            let objects = objects.collect_vec();
            for objects in [&objects, &as_if_real(&objects)] {
                codes.extend(assert_parts_agree(&Cluster::new(objects, write.at), rng, PARTS));
            }
        }
    }
    assert!(codes.len() >= 25, "the clusters were stuck in too few ways: {codes:?}");
}

/// Removes whatever shows that the cluster is emulated, so that `why` explains it by upstream's rules.
fn as_if_real(objects: &[Value]) -> Vec<Value> {
    let marks = json!({"annotations": {keys::INSTANCE: null, keys::CLAIMED_BY: null}, "labels": {keys::BACKEND: null}});
    let is_ours = |object: &Value| object["kind"] == "Fault" || object["metadata"]["namespace"] == SETTINGS_NAMESPACE;
    objects.iter().filter(|it| !is_ours(it)).map(|it| merged(it.clone(), &json!({"metadata": marks}))).collect()
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}
