//! Adds, promotes and removes etcd members, one at a time.

use std::convert::Infallible;

use kube::ResourceExt;

use super::roster::{Roster, Seat, masters};
use crate::{
    api::{Machine, meta::Meta},
    controllers::links,
    engine::{Effect, Event, Plan, View},
    model::{
        etcd::{Member, hook},
        node::NodeExt,
    },
};

pub fn plan(view: &View) -> Plan<Infallible> {
    let Some(roster) = Roster::of(view).filter(Roster::has_quorum) else { return Plan::idle() };
    let (mut next, learner) = (roster.membership.clone(), roster.seats.iter().position(|seat| seat.member.is_learner));
    let (machine, reason, message) = if let Some(Seat { member, machine, .. }) = next_to_leave(&roster) {
        next.members.retain(|it| it != member);
        let Member { address, name, instance, .. } = member;
        (
            *machine,
            "ScaleDown",
            format!("successfully removed member: [ url: {address}, name: {name}, id: {instance} ] from the cluster"),
        )
    } else if let Some(place) = learner.filter(|place| roster.seats[*place].is_healthy) {
        next.members[place].is_learner = false;
        let message = format!("successfully promoted learner member {}", next.members[place].name);
        (roster.seats[place].machine, "MemberPromote", message)
    } else if let Some((member, machine)) = next_to_join(view, &roster).filter(|_| learner.is_none()) {
        let message = format!("successfully added new member {} as learner", member.name);
        next.members.push(member);
        (Some(machine), "MemberAddAsLearner", message)
    } else {
        return Plan::idle();
    };
    let write = Effect::patch(roster.map, |map| map.data = next.to_config_map().data);
    let write = write.map(|write| machine.into_iter().fold(write, Effect::on_behalf_of));
    Plan::of(write.map(|write| write.announcing(Event::normal(roster.map, reason, message))))
}

fn next_to_leave<'r, 'a>(roster: &'r Roster<'a>) -> Option<&'r Seat<'a>> {
    let (voters, desired) = (roster.voters().count(), roster.membership.desired);
    let first = |fits: &dyn Fn(&Seat) -> bool| roster.seats.iter().find(|seat| fits(seat));
    first(&|seat| seat.member.is_learner && seat.machine.is_none_or(Meta::is_deleting))
        .or_else(|| first(&|seat| !seat.is_healthy && seat.machine.is_none() && !seat.has_node))
        .or_else(|| first(&|seat| seat.is_deleting() && !seat.is_healthy && voters >= desired))
        .or_else(|| first(&|seat| seat.is_deleting() && roster.unhealthy().is_empty() && voters > desired))
}

/// Picks the next master to join etcd, which takes no new member while a voting member is unhealthy. The master's
/// Machine must already have the preDrain hook, so that deleting the Machine cannot wipe a host that is still a member.
fn next_to_join<'a>(view: &View<'a>, roster: &Roster) -> Option<(Member, &'a Machine)> {
    let is_eligible = |machine: &&Machine| {
        !machine.is_deleting()
            && machine.spec.lifecycle_hooks.pre_drain.contains(&hook())
            && roster.seat_of(machine).is_none()
    };
    let mut ready = masters(view).into_iter().filter(|node| node.is_ready() && roster.unhealthy().is_empty());
    let (node, machine) =
        ready.find_map(|node| Some((node, links::machine_of_node(view, node).filter(is_eligible)?)))?;
    let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let member = Member {
        name: node.name_any(),
        host: links::last_host_of_node(node)?,
        instance: node.instance()?.to_string(),
        address: addresses.find(|it| it.type_ == "InternalIP").map(|it| it.address.clone()).unwrap_or_default(),
        is_learner: true,
    };
    Some((member, machine))
}
