//! Remediates by a power cycle: fences the host, deletes its Node, powers it on, and restores the Node's metadata. A
//! Node is never deleted before its host is off.
//!
//! A power cycle is requested by a Machine's annotation ([`by_annotation`]) or by a Metal3Remediation ([`by_object`]).
//! Both take the steps of [`cycle`], and [`release`] powers the host on once neither wants it off.

mod backup;
mod by_annotation;
mod by_object;
mod cycle;
mod release;
mod wait;
pub mod webhooks;

use crate::engine::Planner;

pub fn planners() -> [Planner; 3] {
    [Planner::for_each(by_annotation::plan), Planner::for_each(by_object::plan), Planner::single(release::plan)]
}

#[cfg(test)]
mod tests;
