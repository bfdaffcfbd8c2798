//! Talking to servers: clients, deadlines and waits.
//!
//! No request and no wait lasts for ever.

pub mod client;
pub mod deadline;
pub mod stall;
pub mod wait;
