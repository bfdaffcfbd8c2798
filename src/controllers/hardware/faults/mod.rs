//! Tracks which hosts each Fault is on, and how long it lasts.
//!
//! Nothing here carries out a fault's effect. That is left to the planner that looks the fault up.

mod lifetime;
mod targets;

pub use self::{
    lifetime::planner,
    targets::{active, naming_node, on, on_claim},
};
