//! The README's commands, as they stand there.

use std::fs;

use crate::harness::{Run, Sandbox, has_tools};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_readmes_commands_work() {
    let readme = fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let blocks: Vec<_> = readme.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    // Two commands are left out: `tests/run` would run this test again, and `tests/install` covers `cargo install`.
    let script = blocks.concat().replace("cargo run --release --", "fauxmetal");
    let is_run_here =
        |line: &&str| !line.starts_with("tests/run") && !line.starts_with("cargo install --locked --path .");
    let script = Vec::from_iter(script.lines().filter(is_run_here)).join("\n");
    if !has_tools("the README's commands", &["pytest"], &[]) {
        return;
    }

    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("bash -euo pipefail -c");
    shell
        .arg(script)
        .current_dir(ROOT)
        .env("PYTEST_ADDOPTS", "-p no:cacheprovider")
        .env("PYTHONDONTWRITEBYTECODE", "1");
    let printed = Run::of(&mut shell).success();
    for expected in ["machineset.machine.openshift.io/worker scaled", "Deleting", "2 passed"] {
        assert!(printed.contains(expected), "{expected} is not in\n{printed}");
    }
    assert_eq!(sandbox.run("fauxmetal list -o json").json::<serde_json::Value>(), serde_json::json!([]));
}

#[test]
fn bash_completes_commands_and_values() {
    let complete = |line: &str| {
        let script = format!(
            "source <(fauxmetal completions Bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _fauxmetal fauxmetal ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        Run::of(Sandbox::new().command("bash -c").arg(script)).success()
    };
    assert_eq!(complete("fauxmetal ex"), "exec\n");
    assert_eq!(complete("fauxmetal up --pace i"), "instant\n");
}
