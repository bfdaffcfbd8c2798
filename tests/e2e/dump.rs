//! Holds the whole output of `status`, `why` and `check` on a saved cluster. Ages count from the newest time in the
//! file, so nothing varies and no cluster is needed.
//!
//! In the saved cluster, three Machines are being deleted. Each is named after what holds it.

use crate::harness::{Run, Sandbox, assert_golden};

#[test]
fn each_report_on_a_saved_cluster_is_as_recorded() {
    let sandbox = Sandbox::new();
    for (file, command, code) in [
        ("status.txt", "status", 0),
        ("why.txt", "why", 0),
        ("why-budget.txt", "why budget", 0),
        ("why-budget.json", "why budget -o json", 0),
        ("why-hook.txt", "why hook", 0),
        ("why-fault.txt", "why fault", 0),
        ("check.txt", "check", 1),
    ] {
        let mut command = sandbox.command(&format!("fauxmetal {command} --from tests/fixtures/stuck-cluster.yaml"));
        let run = Run::of(command.current_dir(env!("CARGO_MANIFEST_DIR")));
        assert_eq!(run.code, Some(code), "{run:?}");
        assert_golden(&format!("dump/{file}"), &run.stdout, &[]);
    }
}
