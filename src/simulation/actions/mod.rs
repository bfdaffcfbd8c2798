//! Lists the actions that random test scenarios are made of, with one file for each subject. An action is something
//! that a user does, or that happens to the emulator.
//!
//! An action is plain data and does nothing where it does not apply, so any action can be left out when a failing
//! scenario is shrunk.

mod autoscalers;
pub mod certificates;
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
mod projects;
mod sets;
pub mod upgrades;
mod volumes;

use super::action::ActionGroup;

/// All groups of actions, in the order in which they are set up.
pub static GROUPS: &[ActionGroup] = &[
    pools::GROUP,
    hosts::GROUP,
    sets::GROUP,
    claims::GROUP,
    nodes::GROUP,
    pods::GROUP,
    volumes::GROUP,
    members::GROUP,
    projects::GROUP,
    autoscalers::GROUP,
    upgrades::GROUP,
    certificates::GROUP,
    deletion::GROUP,
    faults::GROUP,
    health::GROUP,
    disruptions::GROUP,
    denials::GROUP,
];
