//! The objects that `chaos` may act on. Masters are left out with their sets and hosts, so etcd never loses a member.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Node, PersistentVolume},
    storage::v1::VolumeAttachment,
};
use kube::{Client, ResourceExt};

use crate::{
    api::{
        BareMetalHost, Machine, MachineConfigPool, MachineSet, NAMESPACE, WORKER_POOL, duration::Limit, keys,
        meta::Meta, selector::Selector,
    },
    engine::{Object, Snapshot, Source, View, Watch},
    model::{
        node::NodeExt,
        settings::{SETTINGS_NAMESPACE, Step},
        storage::VolumeExt,
    },
};

const MASTER: &str = "master";
/// `Targets::has_short_deadline` is true if the cluster's deadline for deleting a Machine is shorter than this. The
/// threshold is far longer than any one fault lasts, because several faults in a row can hold up the same deletion.
const AMPLE_DEADLINE: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub sets: Vec<Set>,
    /// The sets' Machines, except those that are being deleted.
    pub machines: Vec<Member>,
    pub hosts: Vec<String>,
    /// Whether any MachineConfigPool selects the MachineConfigs that are labelled with the role `worker`.
    pub has_worker_pool: bool,
    /// Whether the deletion deadline is so short that a fault might cause a deletion to be forced.
    pub has_short_deadline: bool,
    /// How long the cluster may need, at its pace, to replace a Machine and then to reboot each Node in turn.
    pub time_to_finish: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Set {
    pub name: String,
    pub replicas: u32,
    pub is_autoscaled: bool,
}

/// A Machine of a MachineSet. Members sort by their Node's name first, so that a seed picks the same member on every
/// cluster. Machines' own names differ from one cluster to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub node: Option<String>,
    pub name: String,
    pub set: String,
    /// Whether the Machine's Node holds a local PersistentVolume that is bound to a claim, and whose data would be lost
    /// with the Node.
    pub has_local_volume: bool,
    pub has_attachment: bool,
}

impl Targets {
    pub async fn read(client: &Client) -> Result<Self> {
        let watches = [
            Watch::of::<MachineSet>().within(NAMESPACE),
            Watch::of::<Machine>().within(NAMESPACE),
            Watch::of::<BareMetalHost>().within(NAMESPACE),
            Watch::of::<ConfigMap>().within(SETTINGS_NAMESPACE),
            Watch::of::<Node>(),
            Watch::of::<MachineConfigPool>(),
            Watch::of::<PersistentVolume>(),
            Watch::of::<VolumeAttachment>(),
        ];
        let snapshot = Snapshot::take(&Source::Cluster(client.clone()), &watches).await;
        Ok(Self::of(&snapshot.context("cannot read the cluster")?.view(Timestamp::now())))
    }

    fn of(view: &View) -> Self {
        let masters = view.all::<Machine>().into_iter().filter(|machine| is_master(view, machine)).collect_vec();
        let has_masters = |set: &MachineSet| {
            set.spec.template.metadata.labels.get(keys::MACHINE_ROLE).is_some_and(|role| role == MASTER)
                || masters.iter().any(|master| master.controller().is_some_and(|owner| owner.uid == set.id()))
        };
        let sets = staying::<MachineSet>(view).filter(|set| !has_masters(set)).collect_vec();
        let machines = members(view, &sets);
        let hosts = staying::<BareMetalHost>(view).filter(|host| {
            let is_of_master = masters.iter().any(|master| host.consuming_machine() == Some(master.key()))
                || view.named::<Node>(host.short_name()).is_some_and(NodeExt::is_control_plane);
            !host.spec.externally_provisioned && !is_of_master
        });

        let settings = view.settings();
        let [replacement, reboot] =
            [&[Step::Deprovision, Step::Provision][..], &[Step::Power, Step::Power, Step::Boot]].map(|steps| {
                steps.iter().map(|step| settings.delay(*step, "")).fold(Duration::ZERO, Duration::saturating_add)
            });
        let boots = u32::try_from(machines.len() + 1).unwrap_or(u32::MAX);
        Self {
            sets: sets.into_iter().map(Set::of).collect(),
            machines,
            hosts: hosts.map(ResourceExt::name_any).collect(),
            has_worker_pool: staying::<MachineConfigPool>(view).any(selects_worker_configs),
            has_short_deadline: matches!(settings.deletion_deadline, Limit::After(it) if it < AMPLE_DEADLINE),
            time_to_finish: replacement.saturating_add(reboot.saturating_mul(boots)),
        }
    }

    pub fn set(&self, name: &str) -> Option<&Set> {
        self.sets.iter().find(|set| set.name == name)
    }

    pub fn members_of(&self, set: &Set) -> Vec<&Member> {
        self.machines.iter().filter(|machine| machine.set == set.name).collect()
    }
}

impl Set {
    fn of(set: &MachineSet) -> Self {
        let [_, max_size] = keys::AUTOSCALER_LIMITS;
        let replicas = set.spec.replicas.try_into().unwrap_or(0);
        Self { name: set.name_any(), replicas, is_autoscaled: set.annotation(max_size).is_some() }
    }
}

/// The objects of a kind that are not being deleted, sorted by name.
fn staying<'a, K: Object>(view: &View<'a>) -> impl Iterator<Item = &'a K> + use<'a, K> {
    view.all::<K>().into_iter().filter(|object| !object.is_deleting()).sorted_by_key(|object| object.short_name())
}

fn node_of<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a Node> {
    view.named(&machine.node_ref()?.name)
}

fn is_master(view: &View, machine: &Machine) -> bool {
    machine.label(keys::MACHINE_ROLE) == Some(MASTER) || node_of(view, machine).is_some_and(NodeExt::is_control_plane)
}

fn members(view: &View, sets: &[&MachineSet]) -> Vec<Member> {
    let mut local = view.all::<PersistentVolume>();
    local.retain(|volume| volume.claim().is_some() && volume.home().is_some());
    let attached: HashSet<_> = view.all::<VolumeAttachment>().into_iter().map(|it| &it.spec.node_name).collect();
    let member = |machine: &Machine| {
        let owner = machine.controller()?;
        let set = sets.iter().find(|set| set.id() == owner.uid)?;
        let node = machine.node_ref().map(|node| node.name.clone());
        Some(Member {
            has_local_volume: node_of(view, machine)
                .is_some_and(|node| local.iter().any(|it| it.is_reachable_from(node))),
            has_attachment: node.as_ref().is_some_and(|node| attached.contains(node)),
            node,
            name: machine.name_any(),
            set: set.name_any(),
        })
    };
    staying::<Machine>(view).filter_map(member).sorted().collect()
}

fn selects_worker_configs(pool: &MachineConfigPool) -> bool {
    let labels = [(keys::CONFIG_ROLE.to_owned(), WORKER_POOL.to_owned())].into();
    let selector = pool.spec.machine_config_selector.as_ref().and_then(|selector| Selector::parse(selector).ok());
    selector.is_some_and(|selector| !selector.is_empty() && selector.matches(&labels))
}
