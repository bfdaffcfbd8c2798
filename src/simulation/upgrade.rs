//! Plays one upgrade from start to finish. In a random scenario, an upgrade may rightly stay blocked for ever, so those
//! scenarios do not prove that an upgrade can finish.

use std::{rc::Rc, time::Duration};

use k8s_openapi::api::core::v1::Node;

use super::{
    action::{Action, InitialCluster},
    actions::upgrades::Upgrade,
    objects::{has_new_kubelet, is_upgraded},
    play::play,
    scenario::{Scenario, TimedAction},
    world::{Crash, World},
};
use crate::model::{openshift::OpenShift, settings::Pace};

/// Requests the upgrade, and then kills and restarts the emulator after every write, until the emulator has nothing
/// left to write.
#[derive(Debug)]
struct UpgradeWithKills;

impl Action for UpgradeWithKills {
    fn perform(&self, world: &mut World) {
        Upgrade::Request { force: false }.perform(world);
        while world.crash.is_none() && world.violation.is_none() {
            world.crash = Some(Crash { after_writes: 1, down_for: Duration::from_secs(1) });
            world.run_until(world.now + Duration::from_secs(5));
        }
    }
}

#[test]
fn an_upgrade_brings_every_node_to_the_new_kubelet_however_often_it_is_killed() {
    let initial = InitialCluster {
        openshift: OpenShift::V4_20,
        pace: Pace::Instant,
        masters: 3,
        has_members: true,
        workers: 2,
        ..Scenario::from_seed(0).initial
    };
    let steps = vec![TimedAction { number: 0, action: Rc::new(UpgradeWithKills), then_wait: Duration::ZERO }];
    let world = play(&Scenario { seed: 0, initial, steps });
    assert_eq!(world.violation, None, "{}", world.trace());
    assert!(world.cluster().all().any(is_upgraded));
    assert_eq!(Vec::from_iter(world.cluster().all::<Node>().map(has_new_kubelet)), [true; 5]);
}
