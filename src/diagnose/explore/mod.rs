//! The decisions of `explore`: which trials to run, when an operator is at rest, and whether a run has gone wrong.
//!
//! All of them are pure functions over what was recorded. `cli::explore` does the running.

mod baseline;
mod comparison;
mod effects;
mod end;
#[cfg(test)]
mod fixtures;
mod report;
mod rest;
mod roles;
mod symptom;
mod trial;

pub use self::{
    baseline::{Baseline, UndisturbedRun},
    comparison::Ignored,
    end::End,
    report::{Finding, Outcome, Report, Times},
    rest::{Strike, habits, is_work, last_activity},
    symptom::{Symptom, panic_in, recurring},
    trial::{PodChoice, Trial, describe},
};
