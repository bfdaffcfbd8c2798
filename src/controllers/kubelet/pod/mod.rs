//! The pods of a stub. Their status goes the way that a real kubelet's does.
//!
//! [`admission`] makes a pod's first write, and [`lifecycle`] all others; [`status`] works out what they write. A container
//! follows its pod's [`script`], unless its image is bound. Then it has a real process, which [`sandbox`] asks the container
//! runtime for as soon as the status calls the container running, and whose fate [`processes`] reads back.

mod address;
pub mod admission;
mod bound;
mod conditions;
mod containers;
mod fit;
pub mod lifecycle;
mod obstacle;
mod outcome;
mod processes;
pub mod sandbox;
mod script;
mod status;

pub use self::bound::mark_unready;
