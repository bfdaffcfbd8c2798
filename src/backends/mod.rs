//! What really runs behind the objects: the containers of bound images, and libvirt's VMs.
//!
//! Each backend appears to the engine as one more kind of object, so planners read and write it like API objects.

pub mod containers;
pub mod vms;
