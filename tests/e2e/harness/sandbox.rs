//! A temporary `FAUXMETAL_HOME`, and the programs that tests run in it.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use tempfile::TempDir;

use super::{
    Run,
    prerequisites::{skip, system_folders},
};

/// The program under test: the one that was built with the tests, unless the user names another.
static FAUXMETAL: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("FAUXMETAL_TEST_PROGRAM") {
    Some(program) => fs::canonicalize(program).expect("FAUXMETAL_TEST_PROGRAM names no file"),
    None => env!("CARGO_BIN_EXE_fauxmetal").into(),
});

/// The user's own cache, so that the control plane is fetched only once.
static CACHE: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("FAUXMETAL_CACHE") {
    Some(folder) => folder.into(),
    None => Xdg::new().unwrap().cache_dir().join("fauxmetal"),
});

static CONTROL_PLANE: LazyLock<PathBuf> =
    LazyLock::new(|| Run::of(Command::new(&*FAUXMETAL).arg("fetch")).success().trim_end().into());

/// A home for the test's cluster, which is removed when the test ends, even if the test is killed.
pub struct Sandbox {
    root: TempDir,
    path: OsString,
    guards: Vec<Child>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::with_program(&FAUXMETAL)
    }

    /// Makes a temporary home in which the command `fauxmetal` runs the given program, such as an earlier release.
    pub fn with_program(fauxmetal: &Path) -> Self {
        let root = TempDir::with_prefix("fauxmetal-e2e-").unwrap();
        let path = search_path(&root.path().join("bin"), fauxmetal);
        let mut sandbox = Self { root, path, guards: Vec::new() };
        sandbox.guard("fauxmetal");
        sandbox
    }

    /// Has the cluster of this name removed when the test ends. `new` does so for the default name.
    pub fn guard(&mut self, name: &str) {
        let mut down = self.command(&format!("fauxmetal down --name {name} --when-stdin-closes"));
        down.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // This `fauxmetal down` process gets a process group of its own, so that it survives a Ctrl-C that ends the
        // tests and can still clean up.
        self.guards.push(down.process_group(0).spawn().unwrap());
    }

    /// A place for the test's own files.
    pub fn file(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.file("home")
    }

    /// The folder that holds the real control plane.
    pub fn control_plane() -> &'static Path {
        &CONTROL_PLANE
    }

    /// A command line, quoted as in a shell. `fauxmetal`, `oc` and `kubectl` are on its `PATH`.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in {line}"));
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env("PATH", &self.path)
            .env("FAUXMETAL_HOME", self.home())
            .env_remove("FAUXMETAL_NAME")
            .env("KUBECONFIG", self.file("kubeconfig"))
            .env("KUBECACHEDIR", self.file("kube-cache"));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    /// Whether `oc` is the real one, and not kubectl. If not, `what` is skipped.
    #[track_caller]
    pub fn has_oc_for(&self, what: &str) -> bool {
        let is_real = !self.file("bin/oc").exists();
        if !is_real {
            skip(what, "oc is missing; tests/run installs it");
        }
        is_real
    }

    /// The processes whose working directory is in the test's `FAUXMETAL_HOME`.
    pub fn processes(&self) -> Vec<PathBuf> {
        let home = self.root.path().canonicalize().unwrap().join("home");
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        all.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&home))).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for guard in &mut self.guards {
            // Each guard is a `fauxmetal down` that removes its cluster once its stdin closes, and `wait` closes that
            // stdin.
            let _ = guard.wait();
        }
    }
}

fn search_path(bin: &Path, fauxmetal: &Path) -> OsString {
    let mut folders = vec![bin.to_owned(), CACHE.join("test-tools/bin")];
    folders.extend(system_folders());

    fs::create_dir(bin).unwrap();
    symlink(fauxmetal, bin.join("fauxmetal")).unwrap();
    symlink(CONTROL_PLANE.join("kubectl"), bin.join("kubectl")).unwrap();
    if !folders.iter().any(|folder| folder.join("oc").exists()) {
        skip("the real oc", "it is missing, so kubectl is used; tests/run installs it");
        symlink(CONTROL_PLANE.join("kubectl"), bin.join("oc")).unwrap();
    }
    env::join_paths(folders).unwrap()
}
