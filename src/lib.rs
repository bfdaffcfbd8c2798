//! An OpenShift bare-metal cluster without the metal.
//!
//! [`Cluster`] starts one for an integration test, and [`api`] has the types of its objects.
//!
//! `docs/development/architecture.md` says what each module does, and which may import which.

pub mod api;
mod backends;
mod cli;
mod cluster;
mod controllers;
mod diagnose;
mod emulator;
mod engine;
mod handle;
mod model;
#[cfg(test)]
mod simulation;
mod system;

#[doc(hidden)]
pub use cli::main;
pub use {
    handle::{Cluster, ClusterBuilder, Error},
    model::{openshift::OpenShift, settings::Pace},
};
