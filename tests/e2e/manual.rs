//! These tests run the commands of the README and of the manual's first pages, and generate its list of flags.

use std::{
    collections::HashSet,
    process::{Command, Stdio},
    time::Duration,
};

use expect_test::expect_file;
use itertools::Itertools;

use crate::{
    containers::can_run_containers,
    harness::{Run, Running, Sandbox, TestCluster, has_tools},
    messages,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// Returns the text between backticks in one column of a page's tables.
fn code_in_column(page: &str, column: usize) -> impl Iterator<Item = &str> {
    let cells = page.lines().filter_map(move |line| line.strip_prefix('|')?.split('|').nth(column));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2))
}

#[test]
fn the_tutorial_runs_to_its_end() {
    if !can_run_containers() {
        return;
    }
    let (page, sandbox) = (include_str!("../../docs/start/tutorial.md"), Sandbox::new());
    let mut shell = sandbox.command("bash -euo pipefail -c");
    let printed = Run::of(shell.arg(blocks(page, "sh").concat()).current_dir(sandbox.file(""))).success();
    assert_prints_what_it_shows(page, &printed);
}

#[test]
fn the_guide_to_explore_finds_a_bug_and_then_none() {
    if !can_run_containers() || !has_tools("the guide to explore", &["patch"], &[]) {
        return;
    }
    // The part before the first heading is skipped, since its command needs the reader's own operator.
    let (_, page) = include_str!("../../docs/guides/explore.md").split_once("\n## ").unwrap();
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("bash -euo pipefail -c");
    shell.arg(blocks(page, "sh").concat()).current_dir(ROOT).env("TMPDIR", sandbox.file(""));
    assert_prints_what_it_shows(page, &Running::start(&mut shell).finish_within(Duration::from_mins(15)).success());
}

/// Each line of output that the page shows must be printed, in that order. `…` stands for any text.
pub fn assert_prints_what_it_shows(page: &str, printed: &str) {
    let mut lines = printed.lines();
    for shown in blocks(page, "text").into_iter().flat_map(str::lines) {
        let is_it = |line: &str| shown.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some();
        assert!(lines.any(is_it), "{shown:?} is not in its place in\n{printed}");
    }
}

pub fn the_commands_of_the_glossary_and_of_troubleshooting_work(cluster: &TestCluster) {
    let (glossary, troubleshooting) =
        (include_str!("../../docs/start/tutorial.md"), include_str!("../../docs/start/troubleshooting.md"));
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
    let (literals, check) = (messages::in_the_product(), short_help(&["check"]));
    // The names of the rules of `check` are derived by a macro, so no string literal has them. They are read from the
    // help instead, which lists them as the values of `--allow`.
    let rules = check.split_once("--allow").unwrap().1.split_once("[possible values: ").unwrap().1;
    let rules = rules.split_once(']').unwrap().0.split(", ").collect_vec();
    let can_be_printed = |quote: &str| rules.contains(&quote) || literals.iter().any(|literal| literal.contains(quote));

    let quotes = code_in_column(include_str!("../../docs/start/troubleshooting.md"), 0).collect_vec();
    assert!(quotes.len() > 10, "{quotes:?}");
    assert_eq!(quotes.into_iter().filter(|quote| !can_be_printed(quote)).collect_vec(), [""; 0]);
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

/// Returns a command's short help without the examples. It is the same in any terminal and environment.
fn short_help(command: &[&str]) -> String {
    let mut program = Command::new(env!("CARGO_BIN_EXE_fauxmetal"));
    program.args(command).arg("-h").env_clear().env("COLUMNS", "10000").stdin(Stdio::null());
    let output = program.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().split("\nExamples:").next().unwrap().to_owned()
}

/// Removes the `[env: NAME=]` of a flag's help, since the page lists the variables in a table of their own.
fn without_variable(meaning: &str) -> String {
    match meaning.split_once(" [env: ") {
        Some((before, rest)) => format!("{before}{}", rest.split_once(']').unwrap().1),
        None => meaning.to_owned(),
    }
}

/// Renders a command, or all those below it, as Markdown. A flag that is already in `described` is only named.
fn describe(command: &[&str], described: &mut HashSet<String>) -> String {
    let help = short_help(command);
    if let Some((_, list)) = help.split_once("\nCommands:\n") {
        let names = list.lines().map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        return names.map(|name| describe(&[command, &[name]].concat(), described)).collect();
    }

    let (mut entries, mut repeated) = (Vec::new(), Vec::new());
    for line in help.lines().filter(|line| line.starts_with("  ")).map(str::trim) {
        let (flag, meaning) = line.split_once("  ").unwrap_or((line, ""));
        // Every command takes these two.
        if flag.starts_with("--name <") || flag.starts_with("-h,") {
            continue;
        }
        let entry = format!("- `{flag}`: {}\n", without_variable(meaning.trim()));
        if described.insert(entry.clone()) {
            entries.push(entry);
        } else {
            repeated.push(format!("`{}`", flag.split([' ', ',', '[']).next().unwrap()));
        }
    }
    let also = if repeated.is_empty() { String::new() } else { format!(" It takes {} as above.", repeated.join(", ")) };
    let gap = if entries.is_empty() { "" } else { "\n" };
    format!("\n### {}\n\n{}.{also}\n{gap}{}", command.join(" "), help.lines().next().unwrap(), entries.concat())
}

#[test]
fn the_manual_lists_exactly_the_programs_commands_and_flags() {
    const START: &str = "<!-- Generated by UPDATE_EXPECT=1 cargo test --test e2e manual::the_manual -->\n";
    const END: &str = "\n<!-- End -->";
    let file = expect_file![format!("{ROOT}/docs/reference/commands.md")];
    let page = file.data();
    let (before, rest) = page.split_once(START).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    file.assert_eq(&format!("{before}{START}{}{END}{after}", describe(&[], &mut HashSet::new())));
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
    assert_eq!(complete("fauxmetal ex"), "exec explore\n");
    assert_eq!(complete("fauxmetal up --pace i"), "instant\n");
}
