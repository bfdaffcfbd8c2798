//! The examples at the end of each `--help`.

use clap::{Command, builder::Styles};
use itertools::Itertools;

/// The examples of all commands. A command's help shows those that begin with its name.
const EXAMPLES: &[&str] = &[
    "up",
    "up --name big --workers 100 --pace instant",
    "up --delay provision=30s --deletion-deadline 1m",
    "up --apply config/crd/bases",
    "up --apiserver-arg=--v=4",
    "stop",
    "down --name big",
    "list -o json",
    "status",
    "status --kubeconfig ~/.kube/config -o json",
    "kubeconfig --name big",
    "kubectl -- -n openshift-machine-api get machines",
    "host add --count 3 --label rack=7",
    "host add --cpus 64 --memory 256Gi",
    "fault add kubelet-down node/worker-0",
    "fault add deprovision-hang machineset/worker --for 90s",
    "fault list",
    "fault clear --all",
    "snapshot save clean",
    "snapshot save clean --output clean.snapshot",
    "snapshot restore clean",
    "snapshot list",
    "snapshot delete clean",
    "why",
    "why worker-x7k2p",
    "why --from must-gather.tar.gz",
    "why pool/worker --kubeconfig ~/.kube/config",
    "why deploy/web -n shop",
    "check",
    "check --allow forced-deletion --junit check.xml",
    "timeline worker-x7k2p",
    "timeline --html timeline.html",
    "timeline --from artifacts.zip",
    "exec -- make e2e",
    "exec --pace instant --artifacts out -- pytest",
    "exec --image controller=bin/manager -- make deploy e2e",
    "explore --install bundle --image controller=bin/manager -- make e2e",
    "explore --image controller=bin/manager --setup ./deploy.sh --budget 1h --jobs 4 -- pytest",
    "chaos --seed 7 --duration 2m",
    "image bind controller bin/manager",
    "image bind quay.io/acme/operator operator.tar",
    "image bind quay.io/acme/operator:v1.2",
    "image unbind controller",
    "image list -o json",
    "image build",
    "image load app.tar",
    "install bundle --image quay.io/acme/operator=bin/manager",
    "install quay.io/acme/operator-bundle:v1.2 --namespace acme",
    "uninstall acme-operator",
    "catalog add bundle",
    "catalog add quay.io/acme/operator-bundle:v1.2 quay.io/acme/operator-bundle:v1.3",
    "catalog list -o json",
    "catalog remove acme-operator.v1.2.0",
    "logs -f emulator",
    "crds",
    "run --kubeconfig ~/.kube/kind-config",
    "completions bash",
];

pub fn with_examples(root: Command) -> Command {
    root.mut_subcommands(|command| add_examples(command, ""))
}

fn add_examples(command: Command, parent: &str) -> Command {
    let path = format!("{parent}{} ", command.get_name());
    let examples = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&path));
    let lines = examples.map(|example| format!("\n  fauxmetal {example}")).join("");
    let header = *Styles::default().get_header();
    let command = command.mut_subcommands(|command| add_examples(command, &path));
    if lines.is_empty() { command } else { command.after_help(format!("{header}Examples:{header:#}{lines}")) }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::{super::Cli, *};

    #[test]
    fn every_command_has_examples_and_they_parse() {
        let root = with_examples(Cli::command());
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            for command in command.get_subcommands().chain([command]) {
                assert!(command.get_after_help().is_some(), "{command} has no example");
            }
        }
        for example in EXAMPLES {
            let parsed = root.clone().try_get_matches_from(["fauxmetal"].into_iter().chain(example.split(' ')));
            assert!(parsed.is_ok(), "{example}: {parsed:?}");
        }
    }
}
