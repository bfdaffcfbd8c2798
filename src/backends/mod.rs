//! The backends that run real workloads on this machine: containers whose images are bound, and libvirt's VMs.
//!
//! Each backend appears to the engine as one more kind of object, so planners read and write it like API objects.

pub mod containers;
pub mod vms;
