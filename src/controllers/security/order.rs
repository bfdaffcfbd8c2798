//! Sorts SCCs into the order in which they are tried: by priority, then the most restrictive first, then by name.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::{
    api::{
        meta::Meta,
        security::{ANY, HOST_PATH, Scc, Strategy, Words},
    },
    engine::View,
};

pub fn all<'a>(view: &View<'a>) -> Vec<&'a Scc> {
    let key = |scc: &&'a Scc| (Reverse(scc.priority.unwrap_or_default()), freedom(scc), scc.short_name());
    view.all().into_iter().sorted_by_key(key).collect()
}

/// Returns a sort key that is greater for a more permissive SCC. Upstream gets the same order by adding up a score.
pub(super) fn freedom(scc: &Scc) -> impl Ord + use<> {
    const HARMLESS_VOLUMES: [&str; 6] = ["secret", "configMap", "emptyDir", "downwardAPI", "projected", "none"];
    let volumes = scc.allowed_volumes();
    let has_other_volumes = volumes.as_slice().iter().any(|type_| !HARMLESS_VOLUMES.contains(&type_.as_str()));
    let rank = |strategy| match strategy {
        Strategy::MustRunAs => 1,
        Strategy::MustRunAsRange => 2,
        Strategy::MustRunAsNonRoot => 3,
        Strategy::RunAsAny => 4,
    };
    let strategies = rank(scc.run_as_user.type_) + rank(scc.se_linux_context.type_);
    let of_host = (scc.allow_host_ports, scc.allow_host_network, volumes.allows(HOST_PATH));
    (scc.allow_privileged_container, of_host, has_other_volumes, strategies, capability_points(scc))
}

fn capability_points(scc: &Scc) -> i64 {
    let [added, allowed, dropped] =
        [&scc.default_add_capabilities, &scc.allowed_capabilities, &scc.required_drop_capabilities];
    let weigh = |list: &[String], each: i64| list.iter().map(|_| each).sum::<i64>();
    let has_all = |list: &Words| list.as_slice().iter().any(|name| name.eq_ignore_ascii_case("ALL"));
    let gained = if allowed.has(ANY) || has_all(allowed) { 4000 } else { weigh(allowed.as_slice(), 10) };
    let lost = if has_all(dropped) { 3000 } else { weigh(dropped.as_slice(), 50) };
    (5000 + weigh(added.as_slice(), 300) + gained - lost).clamp(0, 9999)
}
