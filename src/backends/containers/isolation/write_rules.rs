//! Keeps a container's non-root user from writing to files that would belong to root on a real Node.
//!
//! The container's own program is restricted with Landlock, which refuses such a write with the same error as a real
//! Node, `Permission denied`.
//!
//! A command that joins the container later, such as a lifecycle hook, sees root's files on read-only mounts instead.
//! It cannot inherit the program's Landlock rules, and with Landlock rules of its own it could not open `/proc/1/fd`.
//! Hooks often write to the container's log through that path.
//!
//! On a kernel without Landlock, the container's own program gets read-only mounts too.

use std::{
    ffi::CString,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
};
use rustix::{
    fs::{Mode, OFlags, open},
    io::Errno,
    mount::mount_bind_recursive,
    thread::UnshareFlags,
};

use super::{c_string, filesystem::make_read_only};
use crate::backends::containers::namespaces::unshare;

/// The first version of Landlock that can allow a file to move from one folder to another.
const OLDEST: ABI = ABI::V2;
/// The first version of Landlock that can refuse to truncate a file.
const NEWEST: ABI = ABI::V3;

pub struct WriteRules {
    /// The files and folders that the user may write, with all that is below them.
    writable: Vec<CString>,
    /// The mount points of the files that would belong to root on a real Node, and that the user therefore may not
    /// write.
    protected: Vec<CString>,
}

impl WriteRules {
    pub fn new(writable: &[PathBuf], protected: &[PathBuf]) -> io::Result<Self> {
        let c_strings = |paths: &[PathBuf]| paths.iter().map(c_string).collect::<io::Result<_>>();
        Ok(Self { writable: c_strings(writable)?, protected: c_strings(protected)? })
    }

    /// Applies the rules to the calling child, which is about to run the container's own program.
    pub fn apply_to_program(&self) -> io::Result<()> {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = ruleset.handle_access(AccessFs::from_write(OLDEST)).and_then(|ruleset| {
            ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_write(NEWEST))?.create()
        });
        let Ok(mut ruleset) = ruleset else { return self.apply_to_command() };
        for path in self.writable.iter().map(CString::as_c_str).chain([c"/dev", c"/proc"]) {
            // A writable path of the image may no longer exist, if a volume is mounted over a folder above it. Such a
            // path is skipped.
            if let Ok(place) = open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                allow(&mut ruleset, place.as_fd())?;
            }
        }
        // If stdout is a terminal, `/dev/stdout` leads to a file outside the container, which needs its own rule.
        // Adding the rule fails if stdout is a pipe, but a pipe needs no rule.
        let _ = allow(&mut ruleset, rustix::stdio::stdout());
        Ok(ruleset.no_new_privs(false).restrict_self().map(drop).map_err(|_| Errno::PERM)?)
    }

    /// Applies the rules to the calling child by making mounts read-only. The child must have joined the container's
    /// mount namespace. It moves into a copy of that namespace, so that no other process is affected.
    pub fn apply_to_command(&self) -> io::Result<()> {
        unshare(UnshareFlags::NEWNS)?;
        for path in &self.writable {
            match mount_bind_recursive(&**path, &**path) {
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                bound => bound?,
            }
        }
        self.protected.iter().try_for_each(|path| make_read_only(path, false))
    }
}

fn allow(ruleset: &mut RulesetCreated, place: BorrowedFd) -> Result<(), Errno> {
    ruleset.add_rule(PathBeneath::new(place, AccessFs::from_write(NEWEST))).map(drop).map_err(|_| Errno::INVAL)
}
