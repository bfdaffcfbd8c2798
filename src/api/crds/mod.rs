//! The lists of our custom resources.

mod closed;
pub(crate) mod owner;
mod schema;
mod stored;

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use super::{
    BareMetalHost, ClusterOperator, ClusterVersion, Fault, FeatureGate, Infrastructure, KubeletConfig, Machine,
    MachineConfig, MachineConfigPool, MachineHealthCheck, MachineSet, Metal3Remediation, Metal3RemediationTemplate,
    PerformanceProfile, Tuned, TunedProfile,
    autoscaler::{ClusterAutoscaler, MachineAutoscaler},
    console,
    container_runtime_config::ContainerRuntimeConfig,
    remediation,
};

/// The CustomResourceDefinitions that the emulator needs in any cluster.
pub fn crds() -> Vec<CustomResourceDefinition> {
    static CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(derive_crds);
    CRDS.clone()
}

fn derive_crds() -> Vec<CustomResourceDefinition> {
    let derived = [
        Machine::crd(),
        MachineSet::crd(),
        MachineHealthCheck::crd(),
        remediation::with_older_version(Metal3Remediation::crd()),
        remediation::with_older_version(Metal3RemediationTemplate::crd()),
        BareMetalHost::crd(),
        Fault::crd(),
        MachineConfigPool::crd(),
        MachineConfig::crd(),
        KubeletConfig::crd(),
        PerformanceProfile::crd(),
        Tuned::crd(),
        TunedProfile::crd(),
        ClusterVersion::crd(),
        ClusterOperator::crd(),
        Infrastructure::crd(),
        FeatureGate::crd(),
        console::ConsolePlugin::crd(),
    ];
    derived.map(closed::with_closed_spec).into()
}

/// The CRDs that are installed only in a cluster that `up` has created. A user's own CRD for the same kind replaces
/// ours.
pub(crate) fn own_cluster_crds() -> Vec<CustomResourceDefinition> {
    [vec![ClusterAutoscaler::crd(), MachineAutoscaler::crd(), ContainerRuntimeConfig::crd()], stored::stored_kinds()]
        .concat()
}
