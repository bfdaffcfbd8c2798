//! Gives each namespace a block of user IDs and an SELinux level. One planner serves all namespaces, so no two
//! namespaces get the same block.

use std::{collections::BTreeSet, convert::Infallible};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;

use crate::{
    api::{
        meta::Meta,
        security::{GROUP_RANGES, IdRange, SELINUX_LEVEL, UID_RANGE},
    },
    engine::{Effect, Plan, View},
};

const FIRST_ID: i64 = 1_000_000_000;
const BLOCK_SIZE: i64 = 10_000;

pub fn plan(view: &View) -> Plan<Infallible> {
    let all = view.all::<Namespace>();
    let taken: BTreeSet<_> = all.iter().filter_map(|namespace| Some(IdRange::of_users(namespace)?.min)).collect();
    let free = (0..).filter(|block| !taken.contains(&ids(*block).min));
    let new = all.into_iter().filter(|namespace| namespace.annotation(UID_RANGE).is_none() && !namespace.is_deleting());
    let allot = |(namespace, block): (&Namespace, u32)| {
        let write = Effect::patch(namespace, |namespace| {
            namespace.annotate(UID_RANGE, ids(block));
            namespace.annotate(GROUP_RANGES, ids(block));
            namespace.annotate(SELINUX_LEVEL, level(block));
        });
        write.map(|write| write.on_behalf_of(namespace))
    };
    Plan::from_iter(view.batch(new.sorted_by_key(|namespace| namespace.created_at()).zip(free).filter_map(allot)))
}

fn ids(block: u32) -> IdRange {
    let min = FIRST_ID + i64::from(block) * BLOCK_SIZE;
    IdRange { min, max: min + BLOCK_SIZE - 1 }
}

/// Returns the SELinux level for a block of IDs. A level has a pair of categories, as in `s0:c3,c2`. As on OpenShift,
/// all possible pairs are numbered in order, and block `n` gets pair number `5 * n`.
pub(super) fn level(block: u32) -> String {
    let pair = u64::from(block) * 5;
    let high = (8 * pair + 1).isqrt().div_ceil(2);
    format!("s0:c{high},c{}", pair - high * (high - 1) / 2)
}
