//! Turns a process into a container, without root: its namespaces, its filesystem and its privileges.
//!
//! A rootless container runs as the one real user, who owns all of its files. So file permissions and group membership
//! cannot work as on a real Node, and are imitated by [`write_rules`] and [`system_calls`].
//!
//! Most of this runs in a child between fork and exec. Each type therefore prepares its paths beforehand, and its
//! methods for the child only make system calls.

pub mod filesystem;
pub mod machine_root;
pub mod pod_namespaces;
pub mod privileges;
pub mod spawn;
pub mod system_calls;
pub mod write_rules;

use std::{
    ffi::{CString, OsStr},
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
};

use tokio::io::{Interest, unix::AsyncFd};

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| io::Error::other("a path of the container holds a NUL byte"))
}

/// Registers a file descriptor with tokio, so that a task can wait until it is readable.
#[expect(unsafe_code, reason = "tokio cannot know that the descriptor stays open")]
fn watch_for_reading(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and keeps its number for as long as it exists.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}
