//! The examples that no other test runs. Each asserts its own result.

use crate::harness::{TestCluster, scenarios};

scenarios! {
    the_examples_of_the_guarantees_hold:
    { let cluster = TestCluster::up("").await; }
    a_selector_cannot_be_changed(&cluster);
    a_node_ref_is_kept(&cluster);
    a_stuck_machine_is_forced_and_check_says_so(&cluster);
}

fn a_selector_cannot_be_changed(cluster: &TestCluster) {
    cluster.example("immutable-selector.sh");
}

fn a_node_ref_is_kept(cluster: &TestCluster) {
    cluster.example("node-ref.sh");
    cluster.fauxmetal("check");
}

fn a_stuck_machine_is_forced_and_check_says_so(cluster: &TestCluster) {
    assert!(cluster.example("stuck-machine.sh").contains("waiting  host worker-0 is held by Fault"));
    let check = cluster.run("fauxmetal check");
    assert!(check.code == Some(1) && check.stdout.contains("forced-deletion"), "{check:?}");
    cluster.fauxmetal("check --allow forced-deletion");
}
