//! `fauxmetal completions`: prints a shell's completion script.

use anyhow::Result;
use clap_complete::Shell;

use super::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(all: &clap::Command, args: Args) -> Result<()> {
    // Every shell's generator would offer hidden subcommands too, so those are taken out.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("fauxmetal").version(env!("CARGO_PKG_VERSION"));
    command = command.args(all.get_arguments()).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "fauxmetal", &mut script);
    output::write(&script)
}
