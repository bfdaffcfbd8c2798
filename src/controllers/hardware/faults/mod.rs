//! Tracks which hosts each Fault is on, and how long it lasts.
//!
//! This module only finds faults. Each planner that looks up a fault applies the fault's effect itself.

mod lifetime;
mod targets;

pub use self::{
    lifetime::planner,
    targets::{active, naming_node, on, on_claim},
};
