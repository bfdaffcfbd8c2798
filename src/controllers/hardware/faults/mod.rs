//! Tracks which hosts or pods each Fault affects, and how long it lasts.
//!
//! This module only finds faults. Each planner that looks up a fault applies the fault's effect itself.

mod lifetime;
mod pods;
mod targets;

pub use self::{
    lifetime::planner,
    pods::{has_lost_quorum, of_api, on_pod},
    targets::{active, naming_node, on, on_claim},
};
