//! The commands of the README and of the manual's first pages, as they stand there.

use std::fs;

use itertools::Itertools;
use walkdir::WalkDir;

use crate::{
    containers::can_run_containers,
    harness::{Run, Sandbox, TestCluster, has_tools},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// What stands between backticks in one column of a page's tables.
fn code_in_column(page: &str, column: usize) -> impl Iterator<Item = &str> {
    let cells = page.lines().filter_map(move |line| line.strip_prefix('|')?.split('|').nth(column));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2))
}

/// Each line of output that the page shows must be printed, in that order. `…` stands for any text.
#[test]
fn the_tutorial_runs_to_its_end() {
    if !can_run_containers() {
        return;
    }
    let (page, sandbox) = (include_str!("../../docs/tutorial.md"), Sandbox::new());
    let mut shell = sandbox.command("bash -euo pipefail -c");
    let printed = Run::of(shell.arg(blocks(page, "sh").concat()).current_dir(sandbox.file(""))).success();
    let mut lines = printed.lines();
    for shown in blocks(page, "text").into_iter().flat_map(str::lines) {
        let is_it = |line: &str| shown.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some();
        assert!(lines.any(is_it), "{shown:?} is not in its place in\n{printed}");
    }
}

pub fn the_commands_of_the_glossary_and_of_troubleshooting_work(cluster: &TestCluster) {
    let (glossary, troubleshooting) =
        (include_str!("../../docs/glossary.md"), include_str!("../../docs/troubleshooting.md"));
    if !cluster.has_oc_for("the manual's commands") || !can_run_containers() {
        return;
    }
    let first_steps = blocks(troubleshooting, "sh").into_iter().flat_map(str::lines);
    let commands = first_steps.chain(code_in_column(glossary, 2)).chain(code_in_column(troubleshooting, 2));
    let commands = commands.filter(|code| code.starts_with("fauxmetal ") || code.starts_with("oc ")).collect_vec();
    assert!(commands.len() > 30, "{commands:?}");
    commands.into_iter().for_each(|command| _ = cluster.run(command).success());
}

#[test]
fn troubleshooting_quotes_messages_that_the_program_has() {
    let files = WalkDir::new(format!("{ROOT}/src")).into_iter().map(|entry| entry.unwrap().into_path());
    let source = String::from_iter(files.filter_map(|file| fs::read_to_string(file).ok()));
    let quotes = code_in_column(include_str!("../../docs/troubleshooting.md"), 0).collect_vec();
    assert!(quotes.len() > 10, "{quotes:?}");
    assert_eq!(quotes.into_iter().filter(|quote| !source.contains(quote)).collect_vec(), [""; 0]);
}

#[test]
fn the_readmes_commands_work() {
    let blocks = blocks(include_str!("../../README.md"), "sh");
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
    for expected in
        ["machineset.machine.openshift.io/worker scaled", "waiting  host worker-0 is deprovisioning", "2 passed"]
    {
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
