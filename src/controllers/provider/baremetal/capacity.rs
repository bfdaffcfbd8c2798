//! Annotates a MachineSet with its Nodes' CPUs, memory and architecture, so that the cluster-autoscaler can scale the
//! set up from zero.

use std::{convert::Infallible, time::Duration};

use itertools::Itertools;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::spec::HostFilter;
use crate::{
    api::{BareMetalHost, MachineSet, keys, meta::Meta},
    engine::{Effect, Plan, Planner, View},
};

/// The planner is debounced, since hosts change all the time while their hardware seldom does.
const DEBOUNCE: Duration = Duration::from_secs(1);
const FORMAT_VERSION: u32 = 1;

pub fn planner() -> Planner {
    Planner::for_each(plan).debounced(DEBOUNCE)
}

/// The smallest CPU count and memory among a set's matching hosts. Claimed hosts are included, so that scaling the set
/// does not change these values.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capacity {
    version: u32,
    cpus: u32,
    memory_mib: u64,
    /// The hosts' architecture, or `None` if they differ.
    architecture: Option<String>,
}

/// The keys and values of the annotations that state one quantity, such as memory. A quantity can have both a current
/// and an older annotation key.
type Fact = Vec<(&'static str, String)>;

impl Capacity {
    fn of(view: &View, set: &MachineSet) -> Option<Self> {
        let filter = HostFilter::of_set(set)?;
        let could_serve = |host: &&BareMetalHost| {
            host.metadata.namespace == set.metadata.namespace
                && !host.spec.externally_provisioned
                && filter.matches(host.labels())
        };
        let inspected = view.all().into_iter().filter(could_serve).filter_map(|host| {
            let hardware = host.status.as_ref()?.hardware.as_ref()?;
            (hardware.cpu.count > 0 && hardware.ram_mebibytes > 0).then_some((host, hardware))
        });
        let inspected = inspected.collect_vec();
        Some(Self {
            version: FORMAT_VERSION,
            cpus: inspected.iter().map(|(_, hardware)| hardware.cpu.count).min()?,
            memory_mib: inspected.iter().map(|(_, hardware)| hardware.ram_mebibytes).min()?,
            architecture: inspected
                .iter()
                .map(|(host, _)| host.architecture())
                .all_equal_value()
                .ok()
                .map(str::to_owned),
        })
    }

    fn facts(&self) -> [Fact; 3] {
        let memory = [format!("{}Mi", self.memory_mib), self.memory_mib.to_string()];
        let label = self.architecture.iter().map(|name| (keys::CAPACITY_LABELS, format!("kubernetes.io/arch={name}")));
        [
            keys::CAPACITY_CPU.map(|key| (key, self.cpus.to_string())).into(),
            keys::CAPACITY_MEMORY.into_iter().zip(memory).collect(),
            label.collect(),
        ]
    }
}

/// Annotates the set with its capacity. Each quantity has a current and an older annotation key. If a user has put a
/// value other than the computed one under either key, neither key is written, since the autoscaler might then take the
/// computed value over the user's.
fn plan(view: &View, set: &MachineSet) -> Plan<Infallible> {
    if set.is_deleting() {
        return Plan::idle();
    }
    let last = set.annotation(keys::DETECTED_CAPACITY).and_then(|json| serde_json::from_str::<Capacity>(json).ok());
    let present = Capacity::of(view, set);
    Plan::of(Effect::patch(set, |set| {
        for (key, value) in last.iter().flat_map(Capacity::facts).flatten() {
            if set.annotation(key) == Some(&value) {
                set.remove_annotation(key);
            }
        }
        set.remove_annotation(keys::DETECTED_CAPACITY);
        let Some(present) = present else { return };
        set.annotate(keys::DETECTED_CAPACITY, json!(present));
        for fact in present.facts() {
            // If the user has set one of a quantity's two keys to the computed value, the other key is written too.
            if fact.iter().all(|(key, value)| set.annotation(key).is_none_or(|stated| stated == value)) {
                fact.iter().for_each(|(key, value)| set.annotate(key, value));
            }
        }
    }))
}

#[cfg(test)]
pub(super) mod tests {
    use jiff::Timestamp;
    use serde_json::from_value;

    use super::*;
    use crate::engine::Snapshot;

    /// A set whose Machines want the hosts of rack 1.
    pub fn set() -> MachineSet {
        let value =
            json!({"customDeploy": {"method": "install_coreos"}, "hostSelector": {"matchLabels": {"rack": "1"}}});
        let spec = json!({"selector": {"matchLabels": {"set": "a"}}, "template": {"spec": {"providerSpec": {"value": value}}}});
        from_value(json!({"metadata": {"namespace": "ns", "name": "a"}, "spec": spec})).unwrap()
    }

    pub fn host(name: &str, rack: &str, cpus: u32, memory_mib: u64) -> BareMetalHost {
        let metadata = json!({"namespace": "ns", "name": name, "labels": {"rack": rack}});
        let mut host: BareMetalHost = from_value(json!({"metadata": metadata, "spec": {"online": false}})).unwrap();
        host.status.get_or_insert_default().hardware =
            from_value(json!({"cpu": {"count": cpus, "arch": "aarch64"}, "ramMebibytes": memory_mib})).unwrap();
        host
    }

    /// Returns the set after the planner's write, and checks that no further write follows.
    fn annotated(cluster: &Snapshot, set: &MachineSet) -> MachineSet {
        let view = cluster.view(Timestamp::UNIX_EPOCH);
        let set = plan(&view, set).effects[0].applied_to(set);
        assert_eq!(plan(&view, &set), Plan::idle());
        set
    }

    fn stated(set: &MachineSet) -> String {
        let all = [&keys::CAPACITY_CPU[..], &keys::CAPACITY_MEMORY, &[keys::CAPACITY_LABELS]].concat();
        all.iter().map(|key| set.annotation(key).unwrap_or("-")).join(" ")
    }

    #[test]
    fn the_least_of_the_matching_hosts_is_stated_in_both_forms() {
        let mut cluster = Snapshot::default();
        cluster.put(host("a", "1", 8, 4096)).put(host("b", "1", 4, 8192)).put(host("c", "2", 1, 1024));
        let set = annotated(&cluster, &set());
        assert_eq!(stated(&set), "4 4 4096Mi 4096 kubernetes.io/arch=arm64");
        assert!(annotated(&Snapshot::default(), &set).annotations().is_empty());
    }

    #[test]
    fn a_users_value_stays_and_is_not_overridden_by_the_other_form() {
        let mut cluster = Snapshot::default();
        let mut set = annotated(cluster.put(host("a", "1", 8, 4096)), &set());
        set.annotate(keys::CAPACITY_CPU[1], 99);
        set.annotate(keys::CAPACITY_LABELS, "a=b");
        assert_eq!(stated(&annotated(cluster.put(host("b", "1", 4, 2048)), &set)), "- 99 2048Mi 2048 a=b");
    }
}
