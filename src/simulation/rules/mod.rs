//! Lists the rules, which check the invariants that must hold in the simulated cluster, with one file for each subject.
//!
//! A rule judges from the API objects and their history, and never asks a planner.

mod autoscalers;
mod certificates;
mod claims;
mod deletion;
mod faults;
mod health;
mod hosts;
mod members;
mod nodes;
mod pods;
mod pools;
mod projects;
mod refusals;
mod sets;
mod upgrades;
mod volumes;

use super::rule::RuleSet;

pub static ALL: &[RuleSet] = &[
    pools::RULES,
    hosts::RULES,
    sets::RULES,
    claims::RULES,
    nodes::RULES,
    pods::RULES,
    volumes::RULES,
    members::RULES,
    projects::RULES,
    autoscalers::RULES,
    upgrades::RULES,
    certificates::RULES,
    deletion::RULES,
    faults::RULES,
    health::RULES,
    refusals::RULES,
];
