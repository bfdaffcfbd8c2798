//! What a run leaves for the person who has to find out why it failed: [`Artifacts`] in a folder, and a [`Summary`] for
//! the screen.
//!
//! Both work on any cluster from `up`, even if its start was cut short or some of its programs have died. Whatever
//! cannot be read gives a warning, and the rest is still gathered, because evidence matters most when the cluster is
//! broken.

mod artifacts;
mod container_logs;
mod idle_images;
mod objects;
mod redaction;
mod summary;

pub use self::{artifacts::Artifacts, summary::Summary};
