//! Finds the kinds of which a dump may hold only a selection, although nothing in it is damaged.
//!
//! `oc get machine/a nodes` and `oc get machines,nodes` give files of the same form. If an object refers to another
//! that is not in such a file, the other may really be gone, or may just not have been asked for. So nothing is
//! concluded, and the missing object's kind counts as not known in full.

use std::collections::{BTreeMap, HashSet};

use itertools::chain;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};

use crate::{
    api::{
        BareMetalHost, Machine, MachineConfig, MachineConfigPool, MachineSet, keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Kind, Listing, Object},
    model::node_config::NodeConfig,
};

/// Lists the kinds whose objects may not all be in the dump. A kind is listed if something in the dump refers to an
/// object of that kind that is missing, or if the statuses of the MachineSets or pools count more objects of that kind
/// than the dump has.
pub fn kinds_with_missing_objects(kinds: &BTreeMap<Kind, Listing>) -> Vec<Kind> {
    let (machines, sets, hosts) = (all::<Machine>(kinds), all::<MachineSet>(kinds), all::<BareMetalHost>(kinds));
    let (nodes, pools, claims) =
        (all::<Node>(kinds), all::<MachineConfigPool>(kinds), all::<PersistentVolumeClaim>(kinds));
    // Deleting Machines are left out, since their Nodes and hosts may rightly be gone already.
    let staying = machines.iter().filter(|machine| !machine.is_deleting());
    let configs = nodes.iter().map(NodeConfig::of).flat_map(|config| [config.current, config.desired]).flatten();
    let desired = nodes.iter().filter_map(|node| NodeConfig::of(node).desired);

    let named_machines = chain(
        hosts.iter().filter_map(BareMetalHost::consuming_machine),
        nodes.iter().filter_map(|node| node.annotation(keys::NODE_MACHINE)).map(ObjectKey::parse),
    );
    let counted_machines = sets.iter().filter_map(|set| Some(i64::from(set.status.as_ref()?.replicas))).sum();
    let named_nodes = staying.clone().filter_map(|machine| Some(ObjectKey::cluster(&machine.node_ref()?.name)));
    let counted_nodes = pools.iter().filter_map(|pool| pool.status.as_ref()?.machine_count).map(i64::from).sum();
    let named_hosts = staying.filter_map(|machine| machine.annotation(keys::HOST)).map(ObjectKey::parse);
    let named_configs = chain(configs, pools.iter().filter_map(MachineConfigPool::target)).map(ObjectKey::cluster);
    let named_pools = desired.filter_map(pool_of_config).map(ObjectKey::cluster);
    let named_volumes = claims.iter().filter_map(|claim| claim.spec.as_ref()?.volume_name.as_ref());
    let lacking = [
        lacks::<Machine>(kinds, named_machines, counted_machines),
        lacks::<Node>(kinds, named_nodes, counted_nodes),
        lacks::<BareMetalHost>(kinds, named_hosts, 0),
        lacks::<MachineConfig>(kinds, named_configs, 0),
        lacks::<MachineConfigPool>(kinds, named_pools, 0),
        lacks::<PersistentVolume>(kinds, named_volumes.map(ObjectKey::cluster), 0),
    ];
    lacking.into_iter().flatten().collect()
}

fn all<K: Object>(kinds: &BTreeMap<Kind, Listing>) -> Vec<K> {
    let objects = kinds.get(&Kind::of::<K>()).into_iter().flat_map(|listing| &listing.items);
    objects.filter_map(|object| object.decode().ok()).collect()
}

/// Returns the kind `K` if the dump lacks one of the objects in `named`, or has fewer than `counted` objects of the
/// kind.
fn lacks<K: Object>(
    kinds: &BTreeMap<Kind, Listing>,
    mut named: impl Iterator<Item = ObjectKey>,
    counted: i64,
) -> Option<Kind> {
    let present: HashSet<_> = kinds.get(&Kind::of::<K>())?.items.iter().map(Meta::key).collect();
    let has_too_few = usize::try_from(counted).is_ok_and(|counted| present.len() < counted);
    (has_too_few || named.any(|key| !present.contains(&key))).then(Kind::of::<K>)
}

/// A rendered MachineConfig is named `rendered-POOL-HASH`.
fn pool_of_config(name: &str) -> Option<&str> {
    Some(name.strip_prefix("rendered-")?.rsplit_once('-')?.0)
}
