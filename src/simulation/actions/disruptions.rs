//! Defines the simulation's actions that disrupt the emulator: crashing it, delaying or failing its network traffic,
//! and making its watches relist.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;

use crate::simulation::{
    action::{Action, ActionGroup},
    network::NetworkTrouble,
    random::RngExt,
    world::{Crash, World},
};

pub const GROUP: ActionGroup = ActionGroup::new(generate);

#[derive(Debug)]
enum Disruption {
    Network(NetworkTrouble),
    Crash(Crash),
    /// Some of the open watches list their kind again. `seed` decides which watches do.
    Relist {
        seed: u64,
    },
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    let lasts = rng.duration([3_000, 20_000, 200_000]);
    match rng.u8(0..6) {
        0..2 => network_trouble(rng, lasts),
        2..5 => {
            Rc::new(Disruption::Crash(Crash { after_writes: rng.u8(0..20), down_for: rng.duration([0, 500, 60_000]) }))
        }
        _ => Rc::new(Disruption::Relist { seed: rng.u16(..).into() }),
    }
}

pub fn network_trouble(rng: &mut Rng, lasts: Duration) -> Rc<dyn Action> {
    Rc::new(Disruption::Network(NetworkTrouble {
        seed: rng.u16(..).into(),
        lasts,
        watch_lag_ms: rng.one_of([100, 1_000, 5_000]),
        delay_ms: rng.one_of([0, 50, 500, 3_000]),
        failure_percent: rng.one_of([0, 10, 40]),
    }))
}

impl Action for Disruption {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Network(trouble) => world.network.start_trouble(trouble, world.now),
            Self::Crash(Crash { after_writes: 0, down_for }) => world.kill_emulator(down_for),
            Self::Crash(crash) => world.crash = Some(crash),
            Self::Relist { seed } => {
                let mut rng = Rng::with_seed(seed);
                world.network.relist(|_| rng.bool(), &world.server, world.now);
            }
        }
    }
}
