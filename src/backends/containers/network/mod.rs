//! Provides the network for pods that run real programs.
//!
//! Each pod has its own Linux network namespace. A veth pair joins it to a bridge in one more network namespace, which
//! belongs to the whole cluster and has no route to the outside. The emulator stands in for everything that is not
//! another pod: it answers at every [Service's](services) address and as the [name server](dns), and [dials](dial) the
//! real destination itself.
//!
//! This module does not list or watch objects. It computes each of the following as a pure function of the engine's
//! cache:
//!
//! - A Service's [`endpoints`].
//! - The [`route`] of a connection.
//! - The records of the cluster's DNS [`zone`].
//! - The traffic that NetworkPolicies allow ([`policy`]), which determines each pod's [`firewall`].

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
