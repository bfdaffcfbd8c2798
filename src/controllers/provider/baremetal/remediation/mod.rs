//! Remediation by a power cycle: fence the host, delete its Node, power on, and restore the Node's metadata.
//!
//! A Machine's annotation asks for one ([`by_annotation`]), or a Metal3Remediation does ([`by_object`]).
//! Both take the steps of [`cycle`], and [`release`] powers the host on once neither wants it off.

mod backup;
mod by_annotation;
mod by_object;
mod cycle;
mod release;
mod wait;

use crate::engine::Planner;

const CONTROLLER: &str = "remediation";

pub fn planners() -> [Planner; 3] {
    [
        Planner::for_each(CONTROLLER, by_annotation::plan),
        Planner::for_each(CONTROLLER, by_object::plan),
        Planner::single(CONTROLLER, release::plan),
    ]
}

#[cfg(test)]
mod tests;
