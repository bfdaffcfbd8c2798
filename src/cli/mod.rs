//! The command line, which parses arguments and prints results. Each command has its own file or folder.
//!
//! Stdout carries only a command's result, so that scripts can use it. Progress and errors go to stderr.

mod catalog;
mod chaos;
mod check;
mod completions;
mod crds;
mod disable;
mod down;
mod exec;
mod explore;
mod fault;
mod fetch;
mod help;
mod host;
mod image;
mod install;
mod kubeconfig;
mod kubectl;
mod list;
mod logs;
mod output;
mod run;
mod signals;
mod snapshot;
mod status;
mod stop;
mod target;
mod timeline;
mod up;
mod why;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};

use crate::cluster::{ClusterName, Home, connection::client};

/// An OpenShift bare-metal cluster without the metal.
#[derive(Debug, Parser)]
#[command(name = "fauxmetal", version, after_help = "Start with `fauxmetal up`. Each command's --help has examples.")]
struct Cli {
    /// The cluster to work on
    #[arg(long, global = true, env = "FAUXMETAL_NAME", default_value = ClusterName::DEFAULT, display_order = 100)]
    name: ClusterName,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Create the cluster, or start whichever of its processes is not running
    Up(up::Args),
    /// Stop the processes and keep the data
    Stop,
    /// Remove the processes, the VMs and the data
    Down(down::Args),
    /// List the clusters
    List(list::Args),
    /// Show processes, URLs, counts, and whatever is waiting
    Status(status::Args),
    /// Print the path of the cluster's kubeconfig
    Kubeconfig,
    /// Run kubectl against the cluster
    Kubectl(kubectl::Args),
    /// Work with hosts
    #[command(subcommand)]
    Host(host::Command),
    /// Inject, list and clear faults
    Fault(fault::Args),
    /// Save the cluster's state, and bring it back in a moment
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Say what an object is waiting for, and what would release it
    Why(why::Args),
    /// Wait for work in flight, then judge the cluster's history and present state
    Check(check::Args),
    /// Show what happened, in order, with durations
    Timeline(timeline::Args),
    /// Run a command against a throw-away cluster, then check the cluster and remove it
    Exec(exec::Args),
    /// Clean up after an `exec` that was killed
    #[command(hide = true)]
    ExecCleanup(exec::cleanup::Args),
    /// Run a test many times while disturbing its operator, to find the bugs that it misses
    Explore(explore::Args),
    /// Scale, delete and inject faults at random, then check the cluster
    Chaos(chaos::Args),
    /// Have containers on stubs really run, or build and load images for VMs
    #[command(subcommand)]
    Image(image::Command),
    /// Install or upgrade an operator from its OLM bundle
    Install(install::Args),
    /// Remove an operator with its Subscription
    Uninstall(install::UninstallArgs),
    /// Offer OLM bundles to Subscriptions
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Print the log of one of the cluster's processes, or a VM's serial console
    Logs(logs::Args),
    /// Print the CustomResourceDefinitions as YAML
    Crds,
    /// Run the emulator alone, in the foreground, against a cluster that has the CRDs
    Run(run::Args),
    /// Print the script that completes commands and flags in a shell
    Completions(completions::Args),
    /// Fill the cache with the control plane, and print its folder
    #[command(hide = true)]
    Fetch(fetch::Args),
}

/// Runs the program.
pub fn main() -> ExitCode {
    let matches = help::with_examples(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_named = matches.value_source("name") == Some(ValueSource::CommandLine);
    client::choose_crypto_provider();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime");
    match runtime.and_then(|runtime| runtime.block_on(dispatch(cli, is_named))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => output::report(&error),
    }
}

/// Runs the command. `is_named` says that the name came from `--name`, and not from the environment or the default.
async fn dispatch(Cli { name, command }: Cli, is_named: bool) -> Result<()> {
    let cluster = || anyhow::Ok(Home::from_env()?.cluster(name.clone()));
    match command {
        Command::Up(args) => up::run(&cluster()?, args).await,
        Command::Stop => stop::run(&cluster()?).await,
        Command::Down(args) => down::run(&cluster()?, args).await,
        Command::List(args) => list::run(&Home::from_env()?, args),
        Command::Status(args) => status::run(name, args).await,
        Command::Kubeconfig => kubeconfig::run(&cluster()?),
        Command::Kubectl(args) => kubectl::run(&cluster()?, args).await,
        Command::Host(command) => host::run(name, command).await,
        Command::Fault(args) => fault::run(name, args).await,
        Command::Snapshot(command) => snapshot::run(&cluster()?, command).await,
        Command::Why(args) => why::run(name, args).await,
        Command::Check(args) => check::run(name, args).await,
        Command::Timeline(args) => timeline::run(name, args),
        Command::Exec(args) => exec::run(is_named.then_some(name), args).await,
        Command::ExecCleanup(args) => exec::cleanup::run(&cluster()?, args).await,
        Command::Explore(args) => explore::run(is_named.then_some(name), args).await,
        Command::Chaos(args) => chaos::run(&cluster()?, is_named, args).await,
        Command::Image(command) => image::run(name, command).await,
        Command::Install(args) => install::run(&cluster()?, args).await,
        Command::Uninstall(args) => install::uninstall(&cluster()?, args).await,
        Command::Catalog(command) => catalog::run(&cluster()?, command).await,
        Command::Logs(args) => logs::run(&cluster()?, args).await,
        Command::Crds => crds::run(),
        Command::Run(args) => run::run(name, args).await,
        Command::Completions(args) => completions::run(&Cli::command(), args),
        Command::Fetch(args) => fetch::run(args).await,
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
