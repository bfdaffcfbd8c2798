//! What some tests need from outside this repository, and what happens when it is missing.

use std::{
    cell::Cell,
    env,
    fs::File,
    io::{Write, stderr},
    path::{Path, PathBuf},
    process::Command,
    thread,
};

const SKIPS_FILE: &str = "FAUXMETAL_TEST_SKIPS";
const UPSTREAM_CRDS: &str = "FAUXMETAL_TEST_UPSTREAM_CRDS";
const UPSTREAM_PLURALS: [&str; 14] = [
    "baremetalhosts",
    "clusteroperators",
    "clusterversions",
    "infrastructures",
    "kubeletconfigs",
    "machineconfigpools",
    "machineconfigs",
    "machinehealthchecks",
    "machines",
    "machinesets",
    "metal3remediations",
    "metal3remediationtemplates",
    "performanceprofiles",
    "tuneds",
];

thread_local! {
    static HAS_SKIPPED: Cell<bool> = const { Cell::new(false) };
}

/// Tells the user that the current test leaves `what` out, and why. With `CI=true` it fails the test instead.
///
/// Every test that does less for want of something must call this.
#[track_caller]
pub fn skip(what: &str, because: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "CI may not skip {what}, but {because}");
    HAS_SKIPPED.set(true);
    let notice = format!("\nSKIPPED in {}: {what}, because {because}\n", thread::current().name().unwrap_or("a test"));
    // A test runner throws away what a passing test prints. So `tests/run` passes in a file for these notices, and
    // prints it after the last test.
    match env::var_os(SKIPS_FILE) {
        Some(file) => File::options().append(true).open(file).unwrap().write_all(notice.as_bytes()).unwrap(),
        None => stderr().write_all(notice.as_bytes()).unwrap(),
    }
}

pub fn is_soak() -> bool {
    env::var_os("FAUXMETAL_TEST_SOAK").is_some()
}

/// How often to repeat a test that looks for a rare race: `full` under `FAUXMETAL_TEST_SOAK`, and otherwise a fifth of
/// that.
pub fn rounds(full: usize) -> usize {
    if is_soak() { full } else { full / 5 }
}

pub fn has_skipped() -> bool {
    HAS_SKIPPED.get()
}

/// The folder of upstream's own CRDs, which are not part of this repository. Without it the test is skipped.
#[track_caller]
pub fn upstream_crds() -> Option<PathBuf> {
    let setting = env::var_os(UPSTREAM_CRDS).unwrap_or_else(|| "../shared/upstream-crds".into());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(setting);
    if !folder.is_dir() {
        let because = format!("there is no folder {}; {UPSTREAM_CRDS} names another", folder.display());
        skip("the checks under upstream's CRDs", &because);
        return None;
    }
    // Tests compare the CRDs that they find, so a missing one would go unchecked and unnoticed.
    for plural in UPSTREAM_PLURALS {
        assert!(folder.join(format!("{plural}.yaml")).is_file(), "{} lacks {plural}.yaml", folder.display());
    }
    Some(folder)
}

/// The user's `PATH`, and the folder in which Debian puts fence agents.
pub fn system_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain(["/usr/sbin".into()]).collect()
}

/// Whether these programs and Python modules are installed. If not, `what` is skipped.
#[track_caller]
pub fn has_tools(what: &str, programs: &[&str], modules: &[&str]) -> bool {
    let has_program = |name: &&&str| system_folders().iter().any(|folder| folder.join(name).exists());
    let has_module = |name: &&&str| {
        let import = Command::new("/usr/bin/python3").args(["-c", &format!("import {name}")]).output();
        import.is_ok_and(|output| output.status.success())
    };
    let missing: Vec<_> =
        programs.iter().filter(|it| !has_program(it)).chain(modules.iter().filter(|it| !has_module(it))).collect();
    if !missing.is_empty() {
        skip(what, &format!("{missing:?} are missing; tests/run installs them"));
    }
    missing.is_empty()
}
