//! Runs one scenario, which is an initial cluster and a sequence of actions on it, from its set-up to its last check.

use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;

use super::{
    actions::{self, certificates::approve_all},
    rule::{RETRY_PERIOD, StateRule},
    rules,
    scenario::Scenario,
    world::World,
};
use crate::{engine::Effect, model::Settings};

const LEASE_PERIOD: Duration = Duration::from_mins(30);
/// A cluster that is quiet for this long has converged. This is longer than any delay at `Pace::Real`, and than any
/// remediation's timeout.
const QUIET_PERIOD: Duration = Duration::from_mins(21);

/// Runs a scenario, and returns the simulation's state at the end, or at the first violation of an invariant.
pub fn play(scenario: &Scenario) -> World {
    let mut world = World::new(scenario.seed);
    if let Err(cause) = panic::catch_unwind(AssertUnwindSafe(|| run(&mut world, scenario))) {
        let message = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        world.fail("nothing_panics", message.unwrap_or_default().to_owned());
    }
    world
}

/// Sets up the scenario's cluster and takes its steps. Any obstacle that the steps have put in place, such as a Fault
/// or a hook, is still there afterwards.
pub fn take_steps(world: &mut World, Scenario { seed, initial, steps }: &Scenario) {
    let (pace, deletion_deadline) = (initial.pace, initial.deadline);
    let has_storage = initial.databases > 0;
    let settings = Settings {
        has_storage,
        pace,
        deletion_deadline,
        seed: *seed,
        lease_period: LEASE_PERIOD,
        ..Settings::default()
    };
    world.write(Effect::create(&settings.to_config_map()));
    actions::GROUPS.iter().for_each(|group| (group.set_up)(world, initial));
    expect_convergence(world);

    for step in steps {
        world.note(format!("{}. {:?}", step.number, step.action));
        step.action.perform(world);
        world.run_until(world.now + step.then_wait);
    }
}

fn run(world: &mut World, scenario: &Scenario) {
    take_steps(world, scenario);
    world.crash = None;
    world.run_until(world.undisturbed_from());
    world.note("every hold is released".into());
    actions::GROUPS.iter().for_each(|group| (group.release_holds)(world));
    if !world.server.denials.standing.is_empty() {
        expect_progress_around_the_denials(world);
        world.note("every denial is lifted".into());
        world.server.denials.standing.clear();
    }
    expect_convergence(world);
    expect_a_restart_to_write_nothing(world);
}

fn convergence_rules() -> impl Iterator<Item = &'static StateRule> {
    rules::ALL.iter().flat_map(|set| set.once_converged)
}

/// Checks that refused writes to one object never stop the progress of unrelated objects. The cluster must converge
/// while the API server is still refusing those writes. The invariant checks exempt only objects that are waiting for a
/// refused write.
///
/// The emulator retries refused writes for ever, and simulating the retries takes time. So this function returns as
/// soon as successful writes have paused and the invariants hold.
fn expect_progress_around_the_denials(world: &mut World) {
    let mut last_write = world.now;
    while world.violation.is_none() {
        let version = world.cluster().version;
        approve_all(world);
        world.run_until(world.now + 2 * RETRY_PERIOD);
        if world.server.history.writes_after(version).iter().any(|write| !write.id.kind.is::<Lease>()) {
            last_write = world.now;
            continue;
        }
        let Some(broken) = world.first_broken(convergence_rules()) else { return };
        if world.now >= last_write + QUIET_PERIOD {
            world.fail("refused_writes_stop_no_other_object", format!("{}: {}", broken.rule, broken.message));
        }
    }
}

/// Runs until the cluster is quiet. An administrator approves any certificate request that a Node is waiting for.
fn expect_convergence(world: &mut World) {
    world.last_activity = world.now;
    while world.violation.is_none() && world.now < world.last_activity + QUIET_PERIOD {
        world.run_until(world.last_activity + QUIET_PERIOD);
        approve_all(world);
    }
    if let Some(broken) = world.first_broken(convergence_rules()) {
        world.fail(broken.rule, broken.message);
    }
}

/// Restarts the emulator in a converged cluster, and fails if it then writes anything but Leases. Such a write would
/// show that the emulator had overlooked some work before the restart.
fn expect_a_restart_to_write_nothing(world: &mut World) {
    let converged_at = world.cluster().version;
    world.kill_emulator(Duration::ZERO);
    world.run_until(world.now + QUIET_PERIOD);
    let writes = world.server.history.writes_after(converged_at);
    if let Some(write) = writes.iter().find(|write| !write.id.kind.is::<Lease>()) {
        world.fail("a_restart_at_rest_writes_nothing", write.to_string());
    }
}
