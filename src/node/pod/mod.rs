//! The pods of a stub. They run no code, but their status goes the way that a real kubelet's does.
//!
//! [`admission`] makes a pod's first write, and [`lifecycle`] all others.

mod address;
pub mod admission;
mod bound;
mod conditions;
mod containers;
mod fit;
pub mod lifecycle;
mod runtime;
mod script;

pub use self::bound::mark_unready;
