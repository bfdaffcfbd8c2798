//! What is done to the cluster, one file for each subject.

mod claims;
mod deletion;
pub mod denials;
pub mod disruptions;
mod faults;
mod health;
mod hosts;
mod members;
mod nodes;
mod pods;
mod pools;
mod sets;
mod volumes;

use super::action::ActionGroup;

/// In the order in which they are set up.
pub static GROUPS: &[ActionGroup] = &[
    pools::GROUP,
    hosts::GROUP,
    sets::GROUP,
    claims::GROUP,
    nodes::GROUP,
    pods::GROUP,
    volumes::GROUP,
    members::GROUP,
    deletion::GROUP,
    faults::GROUP,
    health::GROUP,
    disruptions::GROUP,
    denials::GROUP,
];
