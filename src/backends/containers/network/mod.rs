//! The network of the pods that really run.
//!
//! Each pod has a namespace of its own, joined by a veth pair to a bridge in the cluster's namespace. No route leads
//! out of there. The emulator stands in for everything that is not another pod: it answers at every
//! [Service's](services) address and as the [name server](dns), and [dials](dial) the real destination itself.

mod bmcs;
mod bridge;
mod dial;
mod dns;
mod interface;
mod services;
mod topology;

pub use self::{
    dial::{Connection, Dialled},
    interface::Interface,
    topology::{Endpoints, Network},
};
