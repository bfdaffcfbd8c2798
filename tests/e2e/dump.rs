//! Compares the whole output of `status`, `why` and `check` on a saved cluster with golden files. Ages count from the
//! newest time in the saved file, so nothing varies and no cluster is needed.
//!
//! In the saved cluster, three Machines are being deleted. Each is named after what blocks its deletion.

use std::fs;

use itertools::Itertools;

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

#[test]
fn one_machine_beside_all_hosts_and_nodes_shows_no_leak() {
    let is_other_machine = |line: &&str| {
        let object: serde_json::Value = serde_json::from_str(line.trim_start_matches("- ")).unwrap_or_default();
        object["kind"] == "Machine" && object["metadata"]["name"] != "hook"
    };
    let lines = include_str!("../fixtures/stuck-cluster.yaml").lines().filter(|line| !is_other_machine(line));
    let (sandbox, file) = (Sandbox::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, format!("{}\n", lines.format("\n"))).unwrap();
    let report = |command| Run::of(sandbox.command(&format!("fauxmetal {command} --from")).arg(file.path())).stdout;

    let check = report("check");
    let failed = check.lines().filter_map(|line| line.strip_prefix("FAIL ")?.split(' ').next());
    assert_eq!(failed.collect_vec(), ["stuck-deleting", "unsettled"], "{check}");
    assert!(check.contains("Not judged, since not every Machine is known: "), "{check}");
    let status = report("status");
    assert!(status.contains("1 Deleting, and any that were not gathered"), "{status}");
}
