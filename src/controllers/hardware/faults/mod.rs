//! Faults: which hosts each is on, and how long it lasts. What a fault does is up to whoever asks for it.

mod lifetime;
mod targets;

pub use self::{
    lifetime::planner,
    targets::{active, naming_node, on, on_claim},
};
