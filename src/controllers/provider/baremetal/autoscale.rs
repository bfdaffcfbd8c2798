//! Scales a MachineSet to the number of its hosts, if the set's annotation asks for that.

use std::time::Duration;

use kube::ResourceExt;

use super::spec::HostFilter;
use crate::{
    api::{
        BareMetalHost, Machine, MachineSet, keys,
        meta::{Meta, ObjectKey},
        selector::Selector,
    },
    controllers::links,
    engine::{Effect, Plan, Planner, View},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason},
    },
};

/// The planner is debounced by this long, so that a burst of new hosts causes one recount.
const DEBOUNCE: Duration = Duration::from_millis(250);

pub fn planner() -> Planner {
    Planner::for_each(plan).debounced(DEBOUNCE)
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("its hosts cannot be counted while host {host} names Machine {machine}, which does not exist")]
struct UnknownConsumer {
    host: String,
    machine: ObjectKey,
}

impl Explain for UnknownConsumer {
    fn explain(&self, _: &ObjectId) -> Reason {
        Reason::new(Code::MachineMissing, self).naming([ObjectId::keyed::<Machine>(&self.machine)])
    }
}

/// Sets `spec.replicas` to the number of hosts that the set's Machines hold, plus the unclaimed hosts that match its
/// `hostSelector`. As in upstream, a host's state is ignored. Claiming a host turns an unclaimed host into a held one,
/// so scaling never changes the sum.
fn plan(view: &View, set: &MachineSet) -> Plan<UnknownConsumer> {
    if set.annotation(keys::AUTOSCALE_TO_HOSTS).is_none() || set.is_deleting() {
        return Plan::idle();
    }
    let selector = Selector::parse(&set.spec.selector).ok().filter(|selector| !selector.is_empty());
    let Some((selector, filter)) = selector.zip(HostFilter::of_set(set)) else { return Plan::idle() };

    let mut count = 0;
    for host in view.all::<BareMetalHost>().into_iter().filter(|host| host.metadata.namespace == set.metadata.namespace)
    {
        let counts = match host.consuming_machine() {
            Some(key) => match links::machine_of_host(view, host) {
                Some(machine) => selector.matches(machine.labels()),
                None => return Plan::wait(UnknownConsumer { host: host.name_any(), machine: key }),
            },
            None => host.spec.consumer_ref.is_none() && filter.matches(host.labels()),
        };
        count += i32::from(counts);
    }
    Plan::of(Effect::patch(set, |set| set.spec.replicas = count))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;
    use crate::{
        controllers::provider::baremetal::capacity::tests::{host, set},
        engine::Snapshot,
    };

    #[test]
    fn free_matching_hosts_and_those_of_its_machines_are_counted() {
        let mut set = set();
        let mut cluster = Snapshot::default();
        cluster.put(host("free", "1", 1, 1)).put(host("elsewhere", "2", 1, 1));
        for (name, rack, owner) in [("ours", "2", "a"), ("theirs", "1", "b")] {
            let metadata = json!({"namespace": "ns", "name": name, "labels": {"set": owner}});
            let machine: Machine = from_value(json!({"metadata": metadata, "spec": {}})).unwrap();
            let mut host = host(name, rack, 1, 1);
            host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&machine.key()));
            cluster.put(host).put(machine);
        }
        assert_eq!(plan(&cluster.view(Timestamp::UNIX_EPOCH), &set), Plan::idle());
        set.annotate(keys::AUTOSCALE_TO_HOSTS, "");
        assert_eq!(plan(&cluster.view(Timestamp::UNIX_EPOCH), &set).effects[0].applied_to(&set).spec.replicas, 2);

        let mut orphan = host("orphan", "2", 1, 1);
        orphan.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new("ns", "gone")));
        let plan = plan(&cluster.put(orphan).view(Timestamp::UNIX_EPOCH), &set);
        assert!(plan.effects.is_empty() && plan.waiting.is_some());
    }
}
