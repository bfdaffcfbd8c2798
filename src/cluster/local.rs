//! One cluster on this machine. `lifecycle`, `bindings`, `bundle` and `vms` add the methods that work on it.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use strum::VariantArray;

use super::{
    connection::client,
    control_plane::{
        pki,
        process::{Process, Program},
    },
    folder::{lock::FolderLock, name::ClusterName, paths, record::ClusterRecord},
};

/// A handle to a cluster, which may or may not exist. All of the cluster is in one private folder.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: ClusterName,
    pub folder: PathBuf,
    pub is_embedded: bool,
    pub is_throwaway: bool,
}

impl Cluster {
    /// Makes `up` run the emulator as a task on this thread's `LocalSet`, and start the other processes so that the
    /// kernel kills them when this thread ends.
    pub fn embedded(self) -> Self {
        Self { is_embedded: true, ..self }
    }

    /// Marks the cluster as one that is removed when its command ends, so that etcd need not sync its writes to the
    /// disk.
    pub fn throwaway(self) -> Self {
        Self { is_throwaway: true, ..self }
    }

    pub fn name(&self) -> &ClusterName {
        &self.name
    }

    pub fn exists(&self) -> bool {
        self.folder.join(paths::RECORD_FILE).is_file()
    }

    pub fn ensure_exists(&self) -> Result<()> {
        ensure!(self.exists(), "there is no cluster {}; create it with `{}`", self.name, self.command_line("up"));
        Ok(())
    }

    pub fn record(&self) -> Result<ClusterRecord> {
        self.ensure_exists()?;
        ClusterRecord::load(&self.folder).with_context(|| {
            format!("cannot read cluster {} (to start afresh: `{}`)", self.name, self.command_line("down"))
        })
    }

    /// The user's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join(pki::USER_KUBECONFIG)
    }

    /// The file that the emulator appends its journal to.
    pub fn journal(&self) -> PathBuf {
        self.folder.join(paths::JOURNAL_FILE)
    }

    /// The file in which the emulator logs the API requests of bound pods, whose containers really run.
    pub fn requests(&self) -> PathBuf {
        self.folder.join(paths::REQUESTS_FILE)
    }

    pub fn process(&self, program: Program) -> Process {
        Process::new(&self.folder, program)
    }

    /// Starts one of the cluster's programs. If the emulator runs inside this process (see `embedded`), the program
    /// ends with the calling thread.
    pub fn start(&self, program: Program, command: Command) -> Result<()> {
        let process = self.process(program);
        if self.is_embedded { process.start_tied(command) } else { process.start(command) }
    }

    pub fn processes(&self) -> impl Iterator<Item = Process> {
        Program::VARIANTS.iter().map(|program| self.process(*program))
    }

    pub fn ensure_running(&self, program: Program) -> Result<()> {
        self.ensure_exists()?;
        ensure!(
            self.process(program).is_running(),
            "the {program} of cluster {} is not running; start it with `{}`",
            self.name,
            self.command_line("up")
        );
        Ok(())
    }

    /// Whether the API server and its etcd are running.
    pub fn has_api_server(&self) -> bool {
        [Program::KubeApiserver, Program::Etcd].iter().all(|program| self.process(*program).is_running())
    }

    /// Returns a client that uses the emulator's kubeconfig, since the user may have changed their own.
    pub async fn client(&self) -> Result<Client> {
        self.ensure_running(Program::KubeApiserver)?;
        self.ensure_running(Program::Etcd)?;
        client::connect(&self.folder.join(pki::EMULATOR_KUBECONFIG)).await
    }

    /// Creates a folder with links to this program and to the cluster's kubectl, and returns it for use in `PATH`.
    pub async fn link_tools(&self) -> Result<PathBuf> {
        let folder = self.folder.join("bin");
        if folder.is_dir() {
            return Ok(folder);
        }
        let kubectl = self.record()?.binaries().await?.path("kubectl");
        let link = || {
            fs::create_dir(&folder)?;
            symlink(kubectl, folder.join("kubectl"))?;
            symlink(env::current_exe()?, folder.join("fauxmetal"))
        };
        link().with_context(|| format!("cannot fill {}", folder.display()))?;
        Ok(folder)
    }

    /// Returns the command-line arguments that select this cluster. The default cluster needs none.
    pub fn flags(&self) -> Vec<&str> {
        match self.name.as_str() {
            ClusterName::DEFAULT => Vec::new(),
            name => vec!["--name", name],
        }
    }

    /// What the user would type to run `subcommand` on this cluster.
    pub fn command_line(&self, subcommand: &str) -> String {
        [vec!["fauxmetal"], self.flags(), vec![subcommand]].concat().join(" ")
    }

    /// Takes the lock that a command needs to start or end the cluster's programs.
    pub async fn lock(&self) -> Result<FolderLock> {
        let notice = format!("Waiting for another fauxmetal command, which is working on cluster {}", self.name);
        let lock = FolderLock::acquire(&self.folder, &notice).await?;
        match self.process(Program::Emulator).embedder() {
            Some(pid) if !self.is_embedded => {
                bail!("cluster {} belongs to a `fauxmetal::Cluster` in process {pid}, and ends with that", self.name)
            }
            _ => Ok(lock),
        }
    }
}
