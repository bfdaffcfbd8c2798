//! Runs the pods of a stub Node, so that their status changes as it would under a real kubelet.
//!
//! [`admission`] admits a pod, [`lifecycle`] handles it from then on, and [`status`] computes the pod status that both
//! write. A container is simulated as its pod's annotations say (see [`script`]), unless its image is bound to a
//! program. A container with a bound image has a real process: [`sandbox`] asks the container runtime to start the
//! process as soon as the status shows the container as running, and [`processes`] reads back the process's state.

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
