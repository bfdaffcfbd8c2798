//! The network of the pods that really run.
//!
//! Each pod has a namespace of its own, joined by a veth pair to a bridge in the cluster's namespace. No route leads
//! out of the cluster's namespace. The emulator stands in for everything that is not another pod: it answers at every
//! [Service's](services) address and as the [name server](dns), and [dials](dial) the real destination itself.
//!
//! Nothing here lists or watches. Each decision is a pure function of the engine's cache: a Service's [`endpoints`],
//! the [`route`] of a connection, the records of the [`zone`], and what [`policy`] allows, from which each pod's
//! [`firewall`] follows.

mod bmcs;
mod bridge;
mod dial;
mod dns;
mod endpoints;
pub mod firewall;
mod interface;
mod nft;
pub mod party;
pub mod policy;
mod route;
mod services;
mod topology;
mod zone;

pub use self::{
    dial::{Connection, Dialled},
    interface::Interface,
    topology::{Endpoints, Network, watches},
};

#[cfg(test)]
mod tests;
