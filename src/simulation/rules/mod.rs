//! What must be true of the cluster, one file for each subject.

mod claims;
mod deletion;
mod faults;
mod health;
mod hosts;
mod members;
mod nodes;
mod pods;
mod pools;
mod refusals;
mod sets;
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
    deletion::RULES,
    faults::RULES,
    health::RULES,
    refusals::RULES,
];
