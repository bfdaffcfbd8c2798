//! The Kubernetes types that fauxmetal serves, and the keys and names that they use.
//!
//! Only what fauxmetal reads or writes has a field of its own. Everything else rides along in
//! [`Extra`] maps, and the generated schemas keep it, so an object from a real cluster loses nothing.

pub(crate) mod autoscaler;
pub(crate) mod bmc;
mod condition;
mod config;
mod console;
pub(crate) mod container_runtime_config;
pub(crate) mod cpu_set;
pub(crate) mod crds;
pub(crate) mod domain;
pub(crate) mod duration;
pub(crate) mod etcd;
mod fault;
mod health_check;
mod host;
pub(crate) mod identity;
pub(crate) mod ignition;
pub(crate) mod image;
pub mod keys;
mod kubelet_config;
mod machine;
mod machine_config;
mod machine_set;
pub(crate) mod meta;
pub(crate) mod network;
pub(crate) mod node;
pub(crate) mod node_config;
pub(crate) mod object;
mod performance_profile;
pub(crate) mod pod;
mod pool;
pub(crate) mod power;
mod provider_spec;
pub(crate) mod quantity;
pub(crate) mod reason;
pub(crate) mod reference;
mod remediation;
pub(crate) mod sandbox;
pub(crate) mod security;
pub(crate) mod selector;
pub(crate) mod settings;
pub(crate) mod storage;
pub(crate) mod stored;
mod tuned;
pub(crate) mod tuning;

pub use condition::*;
pub use config::*;
pub use crds::crds;
pub use fault::*;
pub use health_check::*;
pub use host::*;
pub use kubelet_config::*;
pub use machine::*;
pub use machine_config::*;
pub use machine_set::*;
pub use performance_profile::*;
pub use pool::*;
pub use provider_spec::*;
pub use remediation::*;
pub(crate) use settings::Settings;
pub use tuned::*;

/// The fields of an object that fauxmetal has no use for, kept as they came.
pub type Extra = std::collections::BTreeMap<String, serde_json::Value>;

/// The namespace that the Machine API serves.
pub const NAMESPACE: &str = "openshift-machine-api";

/// The OpenShift release that goes with our Kubernetes.
pub(crate) const OPENSHIFT_VERSION: &str = "4.21.0";

/// The most hosts that a cluster holds, and the most Machines.
pub const MAX_MACHINES: usize = 10_000;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The schema of a field whose content belongs to someone else.
fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// For a type with nothing but [`Extra`]. Its derived `additionalProperties: true` would prune nested fields.
fn keep_all_fields(schema: &mut schemars::Schema) {
    schema.remove("additionalProperties");
    schema.insert("x-kubernetes-preserve-unknown-fields".to_owned(), true.into());
}

/// The cluster that a command means if it names none.
pub(crate) const DEFAULT_CLUSTER_NAME: &str = "fauxmetal";
