//! A controller other than the emulator claims hosts too, and so competes with the Machines for them.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;
use k8s_openapi::api::core::v1::ObjectReference;

use crate::{
    api::{BareMetalHost, HostState, MachineSet},
    simulation::{
        action::{Action, ActionGroup},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup =
    ActionGroup { release_holds: |world| world.edit_all(drop_foreign_claim), ..ActionGroup::new(generate) };

#[derive(Debug)]
enum ForeignClaim {
    Claim(Nth),
    /// A MachineSet is scaled up by two. At about the same time as the new Machines claim their hosts, a controller
    /// outside the emulator claims an available host too.
    Race {
        set: Nth,
        after_ms: u64,
    },
    ReleaseAll,
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..5) {
        0 => ForeignClaim::Claim(rng.nth()),
        1..3 => ForeignClaim::Race { set: rng.nth(), after_ms: rng.u64(12..24) },
        _ => ForeignClaim::ReleaseAll,
    })
}

impl Action for ForeignClaim {
    fn perform(&self, world: &mut World) {
        let is_unclaimed = |host: &BareMetalHost| host.spec.consumer_ref.is_none();
        let claim = |host: &mut BareMetalHost| {
            let (kind, name) = (Some("Reservation".into()), Some("other".into()));
            host.spec.consumer_ref = Some(ObjectReference { kind, name, ..ObjectReference::default() });
        };
        match *self {
            Self::Claim(nth) => world.edit(nth, is_unclaimed, claim),
            Self::Race { set, after_ms } => {
                world.edit(set, |set: &MachineSet| set.spec.replicas < 4, |set| set.spec.replicas += 2);
                world.run_until(world.now + Duration::from_millis(after_ms));
                world.edit(Nth(0), |host| is_unclaimed(host) && host.state() == HostState::Available, claim);
            }
            Self::ReleaseAll => world.edit_all(drop_foreign_claim),
        }
    }
}

fn drop_foreign_claim(host: &mut BareMetalHost) {
    if host.consuming_machine().is_none() {
        host.spec.consumer_ref = None;
    }
}
