//! The kind `ProgramSwitch`, with which a planner asks during an upgrade that the real control plane be restarted with
//! the Kubernetes binaries of the new OpenShift version.
//!
//! No API server stores the kind `ProgramSwitch`. Creating an object asks for the switch, and its status gives the
//! result. A switch to the version that already runs does nothing, so it can be asked for again after a crash.

use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::openshift::OpenShift;

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "ProgramSwitch", schema = "disabled")]
#[kube(status = "SwitchStatus", derive = "PartialEq")]
pub struct ProgramSwitchSpec {
    pub to: OpenShift,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SwitchStatus {
    pub is_done: bool,
    /// Why the last try has failed. The switch is tried again until it is done.
    pub failure: Option<String>,
}
