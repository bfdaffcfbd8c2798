//! Makes the decisions of `fauxmetal explore`, which runs a user's test of an operator many times and injects a failure
//! each time. It decides which failures to inject, when the operator is idle, and whether a run has gone wrong.
//!
//! All decisions are pure functions over what was recorded. `cli::explore` runs the test.
//!
//! These terms are used in both modules:
//!
//! - A *run* is one execution of the user's test, on a cluster that has just been restored to a snapshot.
//!
//! - A *disturbance* is one act of interference, such as failing a write, by the emulator's proxy between the pods and
//!   the API server. It *fires* at the request that its *trigger* describes.
//!
//! - A *trial* runs the test with one disturbance. The *baseline* is what the undisturbed runs have shown.
//!
//! - A *trace* is the proxy's record of the bound pods' requests and watch events in one run.
//!
//! - *Work* is a write that changes something, other than an Event or the renewal of a leader lease. The operator is
//!   *at rest* once it has done no work for a while. A *habit* is a write that it repeats for ever, even undisturbed.
//!
//! - A run's *end state* is its objects once the operator is at rest, and counts of effects such as power-offs.
//!
//! - A *symptom* is one thing that went wrong in a run, such as a panic or a difference from the baseline.
//!
//! - A *role* is a name with `*` for each part that changes from run to run.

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
