//! What must be true of the cluster, one file for each subject.

mod claims;
mod deletion;
mod faults;
mod health;
mod hosts;
mod nodes;
mod pods;
mod pools;
mod refusals;
mod sets;

use super::rule::RuleSet;

pub static ALL: &[RuleSet] = &[
    pools::RULES,
    hosts::RULES,
    sets::RULES,
    claims::RULES,
    nodes::RULES,
    pods::RULES,
    deletion::RULES,
    faults::RULES,
    health::RULES,
    refusals::RULES,
];
