//! The Kubernetes types that fauxmetal serves, and the keys and names that they use.
//!
//! Only what fauxmetal reads or writes has a field of its own. Everything else is kept in [`Extra`] maps, and the
//! generated schemas keep it too, so an object from a real cluster loses nothing.

pub(crate) mod admission_config;
pub(crate) mod autoscaler;
pub(crate) mod cert_manager;
mod condition;
mod config;
pub(crate) mod console;
pub(crate) mod container_runtime_config;
pub(crate) mod crds;
pub(crate) mod duration;
mod fault;
mod health_check;
mod host;
pub(crate) mod identity;
pub mod keys;
mod kubelet_config;
mod machine;
mod machine_config;
mod machine_set;
pub(crate) mod masked;
pub(crate) mod meta;
pub(crate) mod olm;
pub(crate) mod partial;
mod performance_profile;
mod pool;
mod provider_spec;
mod remediation;
pub(crate) mod route;
mod schemas;
pub(crate) mod security;
pub(crate) mod selector;
mod tuned;

pub use condition::*;
pub use config::*;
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
pub use tuned::*;

// This re-export is for users of the crate. Our own code calls `registry::crds` directly, since `api` may not depend on
// controllers.
pub use crate::controllers::registry::crds;

/// The fields of an object that fauxmetal has no use for, kept as they came.
pub type Extra = std::collections::BTreeMap<String, serde_json::Value>;

/// The namespace whose Machines and MachineSets the Machine API's controllers manage.
pub const NAMESPACE: &str = "openshift-machine-api";

/// The maximum number of hosts in a cluster, and also of Machines.
pub const MAX_MACHINES: usize = 10_000;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The schema of a field that accepts any JSON object, because another component defines its content.
fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Changes the schema of a type whose only field is [`Extra`], so that the API server keeps all fields. With the
/// derived `additionalProperties: true`, it would prune nested fields.
fn keep_all_fields(schema: &mut schemars::Schema) {
    schema.remove("additionalProperties");
    schema.insert("x-kubernetes-preserve-unknown-fields".to_owned(), true.into());
}

/// The name of the cluster that a command acts on if the user names none.
pub(crate) const DEFAULT_CLUSTER_NAME: &str = "fauxmetal";
