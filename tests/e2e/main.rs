//! End-to-end tests: the built program, a real control plane and the real `oc`.
//!
//! `tests/run` installs what they need. After that, `cargo test --test e2e FILTER` works too.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod harness;

mod accidents;
mod admission;
mod admission_plugins;
mod artifacts;
mod autoscaler;
mod bundles;
mod cert_manager;
mod chaos;
mod check;
mod cluster_version;
mod compatibility;
mod containers;
mod corpus;
mod csr;
mod damage;
mod dashboard;
mod deadlines;
mod download;
mod drain;
mod dump;
mod etcd;
mod examples;
mod exec;
mod existing_cluster;
mod faults;
mod handle;
mod health;
mod holds;
mod host;
mod host_errors;
mod kubelet;
mod lean;
#[cfg(feature = "libvirt")]
mod libvirt;
mod lifecycle;
mod machine_sets;
mod machines;
mod manual;
mod messages;
mod metrics;
mod odd_objects;
mod olm;
mod one_answer;
mod openshifts_refusals;
mod operators;
mod other_users;
mod pods;
mod pools;
mod power_cut;
mod profiles;
mod projects;
mod reaching;
mod redfish;
mod refusals;
mod refusals_of_each_write;
mod root_causes;
mod scale_down;
mod schemas;
mod snapshots;
mod stored_kinds;
mod text;
mod under_upstreams_crds;
mod upgrade;
mod upstream_specs;
mod volumes;
mod why;
mod workloads;
mod writes;
