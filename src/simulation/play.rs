//! Plays one scenario from its set-up to its last check.

use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;

use super::{actions, rules, scenario::Scenario, world::World};
use crate::{api::Settings, engine::Effect};

const LEASE_PERIOD: Duration = Duration::from_mins(30);
/// Longer than any delay of the real pace or timeout of a remediation, so a cluster that is quiet for this long has converged.
const QUIET_PERIOD: Duration = Duration::from_mins(21);

/// The world as it is at the end, or at the first violation.
pub fn play(scenario: &Scenario) -> World {
    let mut world = World::new(scenario.seed);
    if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| run(&mut world, scenario))) {
        let message = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        world.fail("nothing_panics", message.unwrap_or_default().to_owned());
    }
    world
}

fn run(world: &mut World, Scenario { seed, initial, steps }: &Scenario) {
    let (pace, deletion_deadline) = (initial.pace, initial.deadline);
    let settings = Settings { pace, deletion_deadline, seed: *seed, lease_period: LEASE_PERIOD, ..Settings::default() };
    world.write(Effect::create(&settings.to_config_map()));
    actions::GROUPS.iter().for_each(|group| (group.set_up)(world, initial));
    expect_convergence(world);

    for step in steps {
        world.note(format!("{}. {:?}", step.number, step.action));
        step.action.perform(world);
        world.run_until(world.now + step.then_wait);
    }

    world.crash = None;
    world.run_until(world.undisturbed_from());
    world.note("every hold is released".into());
    actions::GROUPS.iter().for_each(|group| (group.release_holds)(world));
    expect_convergence(world);
    expect_a_restart_to_write_nothing(world);
}

fn expect_convergence(world: &mut World) {
    world.last_activity = world.now;
    while world.violation.is_none() && world.now < world.last_activity + QUIET_PERIOD {
        world.run_until(world.last_activity + QUIET_PERIOD);
    }
    if let Some(broken) = world.first_broken(rules::ALL.iter().flat_map(|set| set.once_converged)) {
        world.fail(broken.rule, broken.message);
    }
}

/// Whatever a new emulator finds to do, the last one had overlooked.
fn expect_a_restart_to_write_nothing(world: &mut World) {
    let converged_at = world.cluster().version;
    world.kill_emulator(Duration::ZERO);
    world.run_until(world.now + QUIET_PERIOD);
    let writes = world.server.history.writes_after(converged_at);
    if let Some(write) = writes.iter().find(|write| !write.id.kind.is::<Lease>()) {
        world.fail("a_restart_at_rest_writes_nothing", write.to_string());
    }
}
