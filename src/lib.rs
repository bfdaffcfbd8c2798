//! An OpenShift bare-metal cluster without the metal.
//!
//! [`Cluster`] starts one for an integration test, and [`api`] has the types of its objects.
//!
//! The modules are listed in layers: each imports only from the groups above its own.
//! `docs/architecture.md` shows how data flows through them.

pub mod api;

mod engine;
mod etcd_client;

mod links;
mod volumes;

mod drain;
mod dump;
mod hardware;
mod hypervisor;
mod runtime;

mod autoscaler;
mod etcd;
mod host;
mod machine;
mod machine_config;
mod node;
mod security;
mod service_ca;
mod storage;

mod provider;

mod controllers;

mod audit;
mod explain;

mod server;

mod emulator;

mod cluster;

mod cli;
mod handle;

#[cfg(test)]
mod simulation;

#[doc(hidden)]
pub use cli::main;
pub use {
    api::settings::Pace,
    handle::{Cluster, ClusterBuilder, Error},
};
