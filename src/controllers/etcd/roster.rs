//! Reads etcd's members, and finds the health and the Machine of each.

use k8s_openapi::api::core::v1::{ConfigMap, Node};

use crate::{
    api::{BareMetalHost, FaultType, Machine, keys, meta::Meta},
    controllers::{
        hardware::{self, faults},
        links,
    },
    engine::{Index, View},
    model::{
        etcd::{Member, Membership},
        node::NodeExt,
    },
};

const MASTERS: Index<Node, ()> =
    Index::new("etcd master", |node| Vec::from_iter(node.instance().and(node.label(keys::ROLE_MASTER)).map(drop)));

pub fn masters<'a>(view: &View<'a>) -> Vec<&'a Node> {
    view.find(&MASTERS, &())
}

pub fn is_emulated(view: &View) -> bool {
    view.get::<ConfigMap>(&Membership::key()).is_some()
}

pub struct Roster<'a> {
    pub map: &'a ConfigMap,
    pub membership: Membership,
    pub seats: Vec<Seat<'a>>,
}

pub struct Seat<'a> {
    pub member: Member,
    /// A member is healthy if its host has power and network. etcd is a static pod, so it runs on without a kubelet.
    pub is_healthy: bool,
    pub machine: Option<&'a Machine>,
    pub has_node: bool,
}

impl<'a> Roster<'a> {
    pub fn of(view: &View<'a>) -> Option<Self> {
        let map = view.get(&Membership::key())?;
        let membership = Membership::read(map)?;
        let seats = membership.members.iter().map(|member| Seat::of(view, member.clone())).collect();
        Some(Self { map, membership, seats })
    }

    pub fn voters(&self) -> impl Iterator<Item = &Seat<'a>> + Clone {
        self.seats.iter().filter(|seat| !seat.member.is_learner)
    }

    pub fn unhealthy(&self) -> Vec<&str> {
        self.voters().filter(|seat| !seat.is_healthy).map(|seat| seat.member.name.as_str()).collect()
    }

    /// Whether more than half of etcd's voting members are healthy. This is also true when there are no members, so
    /// that the first member can join.
    pub fn has_quorum(&self) -> bool {
        self.unhealthy().is_empty() || 2 * self.unhealthy().len() < self.voters().count()
    }

    pub fn seat_of(&self, machine: &Machine) -> Option<&Seat<'a>> {
        let instance = machine.instance()?.to_string();
        self.seats.iter().find(|seat| seat.member.instance == instance)
    }
}

impl<'a> Seat<'a> {
    fn of(view: &View<'a>, member: Member) -> Self {
        let instance = member.instance.parse().ok();
        let is_healthy = view.get::<BareMetalHost>(&member.host).is_some_and(|host| {
            let chassis = hardware::of_host(view, host).chassis(view, host);
            chassis.is_on()
                && chassis.instance == instance
                && faults::active(view, host, FaultType::NetworkPartition).is_none()
        });
        let machine = instance.and_then(|instance| links::machine_of_instance(view, instance));
        let has_node = instance.and_then(|instance| links::node_of_instance(view, instance)).is_some();
        Self { member, is_healthy, machine, has_node }
    }

    pub fn is_deleting(&self) -> bool {
        self.machine.is_some_and(Meta::is_deleting)
    }
}
