//! What the user has chosen for the control plane's programs. A cluster remembers it.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{binaries::Binaries, process::Program};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    /// Whether to refuse and hold what OpenShift would.
    pub strict: bool,
    /// Whether to save time and memory also where a user could notice.
    pub lean: bool,
    /// Whether it has the CSI driver. That stays, since volumes may depend on it.
    pub storage: bool,
    pub apiserver_args: Vec<String>,
    pub controller_manager_args: Vec<String>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default)]
pub struct FlagsChange {
    pub strict: Option<bool>,
    pub lean: Option<bool>,
    pub storage: bool,
    pub apiserver_args: Option<Vec<String>>,
    pub controller_manager_args: Option<Vec<String>>,
}

impl FlagsChange {
    pub(super) fn applied_to(&self, old: &Flags) -> Flags {
        let Self { strict, lean, storage, apiserver_args, controller_manager_args } = self.clone();
        Flags {
            strict: strict.unwrap_or(old.strict),
            lean: lean.unwrap_or(old.lean),
            storage: storage || old.storage,
            apiserver_args: apiserver_args.unwrap_or_else(|| old.apiserver_args.clone()),
            controller_manager_args: controller_manager_args.unwrap_or_else(|| old.controller_manager_args.clone()),
        }
    }

    /// Has each program read its new arguments, so that a mistyped one is refused before anything is stopped.
    pub(super) async fn ensure_understood(&self, binaries: &Binaries) -> Result<()> {
        let changes = [
            (Program::KubeApiserver, &self.apiserver_args),
            (Program::KubeControllerManager, &self.controller_manager_args),
        ];
        for (program, arguments) in changes.into_iter().filter_map(|(program, it)| Some((program, it.as_ref()?))) {
            let output =
                Command::new(binaries.path(&program.to_string())).args(arguments).arg("--version").output().await;
            let output = output.with_context(|| format!("cannot run {program}"))?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            let complaint = complaint.lines().find_map(|line| line.strip_prefix("Error: ")).unwrap_or(complaint.trim());
            ensure!(output.status.success(), "{program} refuses its arguments: {complaint}");
        }
        Ok(())
    }
}

impl Flags {
    /// The programs that must start again to go from these flags to `new`.
    pub(super) fn outdated_by(&self, new: &Self) -> Vec<Program> {
        let changes = [
            (Program::Emulator, self.strict != new.strict),
            (Program::KubeControllerManager, self.controller_manager_args != new.controller_manager_args),
            (Program::KubeApiserver, self.strict != new.strict || self.apiserver_args != new.apiserver_args),
        ];
        let changes = changes.into_iter().filter(|(_, has_changed)| *has_changed || self.lean != new.lean);
        changes.map(|(program, _)| program).collect()
    }
}
