//! A copy of the operator in `examples/shutdown`, either correct ("sound") or with one flaw planted, for `explore` to
//! work on.

use std::{path::PathBuf, process::Command};

use super::{Run, Sandbox};

const CLUSTER: &str =
    "--image shutdown=manager.py --apply deploy.yaml --masters 1 --workers 1 --spare-hosts 0 --pace instant";

pub struct ShutdownOperator {
    pub sandbox: Sandbox,
}

impl ShutdownOperator {
    /// For each flaw that can be planted, the ID of a trial that finds it. A trial is a run of the operator's test in
    /// which `explore` injects one failure. An ID is the same on every cluster, and begins with the flaw's name.
    pub const TRIALS: [&str; 5] = ["kill-143c05", "fail-25041f", "lose-4c5ffd", "stale-b5458a", "miss-9c4b38"];

    pub fn trial_for(flaw: &str) -> &'static str {
        Self::TRIALS.into_iter().find(|id| id.starts_with(flaw)).unwrap()
    }

    pub fn sound() -> Self {
        let (sandbox, example) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shutdown"));
        Run::of(sandbox.command("cp -r").arg(example).arg(sandbox.file("shutdown"))).success();
        Self { sandbox }
    }

    pub fn with_flaw(flaw: &str) -> Self {
        let operator = Self::sound();
        Run::of(&mut operator.command(&format!("patch --fuzz 0 --input flaws/{flaw}.patch"))).success();
        operator
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.sandbox.file("shutdown").join(name)
    }

    /// The command line of a `fauxmetal` command, such as `exec`, that sets the operator up and runs its test.
    pub fn under(&self, command: &str) -> Command {
        let (command, flags) = command.split_once(' ').unwrap_or((command, ""));
        self.command(&format!("fauxmetal {command} {CLUSTER} {flags} -- ./test.sh"))
    }

    pub fn explore(&self, flags: &str) -> Run {
        Run::of(&mut self.under(&format!("explore --settle 5s -o json {flags}")))
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        command.current_dir(self.file(""));
        command
    }
}
