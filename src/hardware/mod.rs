//! What stands beneath a host or a Node: power, a disk and boots.
//!
//! Planners get a [`Hardware`] here and ask it. Only this module knows which kinds of server there are.

mod backend;
pub mod bmc;
pub mod faults;
pub mod libvirt;
mod select;
mod silence;
mod stub;

pub use self::{
    backend::{Command, Failure, Hardware, Progress, Response, Size},
    select::{cut_power, of_host, of_node},
    silence::Silence,
};
use crate::engine::Planner;

pub fn planners() -> Vec<Planner> {
    vec![bmc::planner(), faults::planner(), libvirt::upkeep::planner(), libvirt::cloud_provider::planner()]
}
