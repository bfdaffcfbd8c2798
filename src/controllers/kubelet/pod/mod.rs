//! Runs the pods of a stub Node, so that their status changes as it would under a real kubelet.
//!
//! [`admission`] admits a pod, and [`lifecycle`] takes it from there; [`status`] works out what they write. A
//! container follows its pod's [`script`], unless its image is bound to a program. Then it has a real process:
//! [`sandbox`] asks the container runtime for it as soon as the status calls the container running, and [`processes`]
//! reads back what became of it.

mod address;
pub mod admission;
mod bound;
mod conditions;
mod containers;
mod ephemeral;
mod events;
mod fit;
pub mod lifecycle;
mod obstacle;
mod outcome;
mod processes;
pub mod sandbox;
mod script;
mod status;

pub use self::{bound::mark_unready, processes::has_real_container};
