//! The flags of `up` that configure a cluster's programs. They are saved in the cluster's `fauxmetal.json` for later
//! runs.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{binaries::Binaries, go_runtime::MemoryLimit, process::Program};
use crate::system::child;

pub const TOKEN_FILE_FLAG: &str = "--token-auth-file";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    /// Whether `check` fails on warnings too.
    pub strict: bool,
    /// Whether to save time and memory even in ways that a user could notice (`up --lean`).
    pub lean: bool,
    /// Whether the cluster has the CSI driver. It cannot be turned off again, since volumes may depend on it.
    pub storage: bool,
    /// Whether the cluster has cert-manager. It cannot be turned off again, since webhooks may depend on it.
    pub cert_manager: bool,
    pub apiserver_args: Vec<String>,
    pub controller_manager_args: Vec<String>,
    /// The API server's memory limit. No flag sets it: it follows from the number of hosts.
    pub memory_limit: MemoryLimit,
}

/// The flags that were given to one `up` command. A flag that was left out keeps the cluster's current value.
#[derive(Clone, Debug, Default)]
pub struct FlagsChange {
    pub strict: Option<bool>,
    pub lean: Option<bool>,
    pub storage: bool,
    pub cert_manager: bool,
    pub apiserver_args: Option<Vec<String>>,
    pub controller_manager_args: Option<Vec<String>>,
}

impl FlagsChange {
    /// Returns a change that sets the extra arguments of the API server and of the controller manager to those in
    /// `flags`.
    pub fn to_arguments_of(flags: &Flags) -> Self {
        let [apiserver_args, controller_manager_args] =
            [&flags.apiserver_args, &flags.controller_manager_args].map(|it| (!it.is_empty()).then(|| it.clone()));
        Self { apiserver_args, controller_manager_args, ..Self::default() }
    }

    pub fn applied_to(&self, old: &Flags) -> Flags {
        let Self { strict, lean, storage, cert_manager, apiserver_args, controller_manager_args } = self.clone();
        Flags {
            strict: strict.unwrap_or(old.strict),
            lean: lean.unwrap_or(old.lean),
            storage: storage || old.storage,
            cert_manager: cert_manager || old.cert_manager,
            apiserver_args: apiserver_args.unwrap_or_else(|| old.apiserver_args.clone()),
            controller_manager_args: controller_manager_args.unwrap_or_else(|| old.controller_manager_args.clone()),
            memory_limit: old.memory_limit,
        }
    }

    /// Runs each program just to parse its new arguments, so that a mistyped one is refused before anything is stopped.
    pub async fn ensure_understood(&self, binaries: &Binaries) -> Result<()> {
        let changes = [
            (Program::KubeApiserver, &self.apiserver_args),
            (Program::KubeControllerManager, &self.controller_manager_args),
        ];
        for (program, arguments) in changes.into_iter().filter_map(|(program, it)| Some((program, it.as_ref()?))) {
            let output = Command::from(child::tool(binaries.path(&program.to_string())))
                .args(arguments)
                .arg("--version")
                .output()
                .await;
            let output = output.with_context(|| format!("cannot run {program}"))?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            let complaint = complaint.lines().find_map(|line| line.strip_prefix("Error: ")).unwrap_or(complaint.trim());
            ensure!(output.status.success(), "{program} refuses its arguments: {complaint}");
        }
        Ok(())
    }
}

impl Flags {
    /// Whether the user gives the API server a file of tokens.
    pub fn has_token_file(&self) -> bool {
        self.apiserver_args.iter().any(|argument| argument.starts_with(TOKEN_FILE_FLAG))
    }

    /// Returns the programs that must be restarted when the flags change from these to `new`.
    pub fn outdated_by(&self, new: &Self) -> Vec<Program> {
        let is_lean_changed = self.lean != new.lean;
        let of_emulator = |flags: &Self| (flags.lean, flags.cert_manager, flags.has_token_file());
        let changes = [
            (Program::KubeApiserver, is_lean_changed || self.apiserver_args != new.apiserver_args),
            (Program::KubeControllerManager, self.controller_manager_args != new.controller_manager_args),
            (Program::Emulator, of_emulator(self) != of_emulator(new)),
        ];
        changes.into_iter().filter(|(_, has_changed)| *has_changed).map(|(program, _)| program).collect()
    }
}
