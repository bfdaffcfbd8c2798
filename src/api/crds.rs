//! The list of our custom resources.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use super::{
    BareMetalHost, ClusterOperator, ClusterVersion, Fault, FeatureGate, Infrastructure, KubeletConfig, Machine,
    MachineConfig, MachineConfigPool, MachineHealthCheck, MachineSet, Metal3Remediation, Metal3RemediationTemplate,
    PerformanceProfile, Tuned, TunedProfile, console, remediation,
};

/// Every CustomResourceDefinition that fauxmetal installs.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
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
    ]
}
