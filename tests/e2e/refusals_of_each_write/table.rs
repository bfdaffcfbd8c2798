//! Each kind of write that the emulator makes, and a way to bring it about.
//!
//! In a row, `{name}` stands for the name of the row's own objects, and `{host}` for its host and Node.

use self::Trigger::{Create, Kubectl};
use super::{
    fixtures::Fixture::{self, *},
    manifests::NEW_HOST,
};
use crate::harness::Write;

#[derive(Clone, Copy)]
pub struct Row {
    pub write: Write,
    /// The name of the object whose write is denied. A name that ends in `-` is a prefix.
    pub target: &'static str,
    /// What exists before the denial.
    pub given: Fixture,
    pub trigger: Trigger,
    /// The object that waits for the denied write, as an argument of `why`.
    pub waiter: &'static str,
    /// The arguments of the `kubectl wait` that ends once the write has been made.
    pub healed: &'static str,
}

#[derive(Clone, Copy)]
pub enum Trigger {
    Create(Fixture),
    Kubectl(&'static str),
}

/// The `waiter` of a row whose object `why` cannot be asked about by name. `why` then runs without an argument, and
/// lists everything that waits.
pub const ALL_THAT_WAITS: &str = "";

pub const fn row(
    write: Write,
    target: &'static str,
    given: Fixture,
    trigger: Trigger,
    waiter: &'static str,
    healed: &'static str,
) -> Row {
    Row { write, target, given, trigger, waiter, healed }
}

const DELETE_MACHINE: Trigger = Kubectl("delete machine {name} --wait=false");
const DELETE_NODE: Trigger = Kubectl("delete node {host}");
const DELETE_PROFILE: Trigger = Kubectl("delete performanceprofile {name} --wait=false");

const SET_IS_READY: &str = "machineset/{name} --for=jsonpath={.status.readyReplicas}=1";
const MACHINE_RUNS: &str = "machine/{name} --for=jsonpath={.status.phase}=Running";
const MACHINE_IS_GONE: &str = "machine/{name} --for=delete";
const FAULT_IS_GONE: &str = "fault/{name} --for=delete";
const NODE_IS_BACK: &str = "node/{host} --for=create";
const POOL_IS_UPDATED: &str = "mcp/{name} --for=condition=Updated";
const CONFIG_IS_ACCEPTED: &str = "kubeletconfig/{name} --for=jsonpath={.status.conditions[-1].type}=Success";
const PROFILE_IS_AVAILABLE: &str = "performanceprofile/{name} --for=condition=Available";
const PROFILE_IS_GONE: &str = "performanceprofile/{name} --for=delete";

#[rustfmt::skip]
pub const OF_MACHINES: &[Row] = &[
    row(("create", "machines"), "{name}-", Set, Kubectl("scale machineset {name} --replicas=1"), "machineset/{name}", SET_IS_READY),
    row(("patch", "machines"), "{name}", Host, Create(Machine), "{name}", MACHINE_RUNS),
    row(("patch", "machines/status"), "{name}", Host, Create(Machine), "{name}", MACHINE_RUNS),
    row(("delete", "machines"), "{name}-", ReadySet, Kubectl("scale machineset {name} --replicas=0"), "machineset/{name}", "node/{host} --for=delete"),
    row(("patch", "machinesets"), "{name}", Host, Create(Set), "machineset/{name}", "machineset/{name} --for=jsonpath={.metadata.annotations.machine\\\\.openshift\\\\.io/vCPU}"),
    row(("patch", "machinesets/status"), "{name}", Set, Kubectl("scale machineset {name} --replicas=1"), "machineset/{name}", SET_IS_READY),
    row(("patch", "baremetalhosts"), "{host}", Machine, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("patch", "baremetalhosts/status"), "{host}", Machine, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("patch", "secrets"), "{host}-bmc-secret", Machine, Kubectl("label secret {host}-bmc-secret environment.metal3.io-"), "host/{host}", "secret/{host}-bmc-secret --for=jsonpath={.metadata.labels}"),
    row(("create", "hardwaredata"), "{name}", Nothing, Create(Applied(NEW_HOST)), "host/{name}", NEW_HOST.served),
    row(("patch", "hardwaredata"), "{name}", Applied(NEW_HOST), Kubectl(r#"patch hd {name} --type=merge -p '{"metadata":{"finalizers":null}}'"#), "host/{name}", "hd/{name} --for=jsonpath={.metadata.finalizers}"),
    row(("create", "nodes"), "{host}", Host, Create(Machine), "{name}", MACHINE_RUNS),
    row(("patch", "nodes"), "{host}", Machine, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("patch", "nodes/status"), "{host}", Machine, Kubectl("annotate bmh {host} reboot.metal3.io/off="), "node/{host}", "node/{host} --for=condition=Ready=Unknown"),
    row(("delete", "nodes"), "{host}", Machine, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("create", "leases"), "{host}", Host, Create(Machine), "node/{host}", "-n kube-node-lease lease/{host} --for=create"),
    row(("patch", "leases"), "{host}", Machine, Kubectl(r#"-n kube-node-lease patch lease {host} -p '{"spec":{"renewTime":null}}'"#), "node/{host}", "-n kube-node-lease lease/{host} --for=jsonpath={.spec.renewTime}"),
    row(("create", "pods/eviction"), "{name}", Pod, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("patch", "nodes"), "{host}", CordonedPod, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("patch", "pods/status"), "{name}", Pod, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("delete", "pods"), "{name}", Pod, DELETE_MACHINE, "{name}", MACHINE_IS_GONE),
    row(("patch", "faults"), "{name}", Nothing, Create(BriefFault), "fault/{name}", FAULT_IS_GONE),
    row(("patch", "faults/status"), "{name}", Nothing, Create(BriefFault), "fault/{name}", FAULT_IS_GONE),
    row(("delete", "faults"), "{name}", Nothing, Create(BriefFault), "fault/{name}", FAULT_IS_GONE),
    row(("patch", "machinehealthchecks/status"), "{name}", Nothing, Create(HealthCheck), "healthcheck/{name}", "mhc/{name} --for=condition=RemediationAllowed"),
    row(("create", "metal3remediations"), "{name}", CheckedMachine, DELETE_NODE, "healthcheck/{name}", NODE_IS_BACK),
    row(("patch", "metal3remediations"), "{name}", CheckedMachine, DELETE_NODE, "remediation/{name}", NODE_IS_BACK),
    row(("patch", "metal3remediations/status"), "{name}", CheckedMachine, DELETE_NODE, "remediation/{name}", NODE_IS_BACK),
    row(("delete", "metal3remediations"), "{name}", CheckedMachine, DELETE_NODE, "healthcheck/{name}", "metal3remediation/{name} --for=delete"),
];

/// The test cases for pools of Nodes. The first row must stay first, since it needs its pool to be the only
/// degraded one.
#[rustfmt::skip]
pub const OF_POOLS: &[Row] = &[
    row(("patch", "clusteroperators/status"), "machine-config", Pool, Kubectl(r#"patch mcp {name} --type=merge -p '{"spec":{"machineConfigSelector":{"matchLabels":{"a":"b"}}}}'"#), "pool/{name}", "co/machine-config --for=condition=Upgradeable=False"),
    row(("create", "machineconfigs"), "rendered-{name}-", Nothing, Create(Pool), "pool/{name}", POOL_IS_UPDATED),
    row(("patch", "machineconfigpools"), "{name}", Nothing, Create(Pool), "pool/{name}", POOL_IS_UPDATED),
    row(("patch", "machineconfigpools/status"), "{name}", Nothing, Create(Pool), "pool/{name}", POOL_IS_UPDATED),
    row(("patch", "machineconfigs"), "99-{name}-", KubeletConfig, Kubectl(r#"patch kubeletconfig {name} --type=merge -p '{"spec":{"logLevel":3}}'"#), "kubeletconfig/{name}", CONFIG_IS_ACCEPTED),
    row(("delete", "machineconfigs"), "99-{name}-", KubeletConfig, Kubectl("delete kubeletconfig {name} --wait=false"), "kubeletconfig/{name}", "kubeletconfig/{name} --for=delete"),
    row(("patch", "kubeletconfigs"), "{name}", Pool, Create(KubeletConfig), "kubeletconfig/{name}", CONFIG_IS_ACCEPTED),
    row(("patch", "kubeletconfigs/status"), "{name}", Pool, Create(KubeletConfig), "kubeletconfig/{name}", CONFIG_IS_ACCEPTED),
    row(("patch", "performanceprofiles"), "{name}", Pool, Create(Profile), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("patch", "performanceprofiles/status"), "{name}", Pool, Create(Profile), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("create", "kubeletconfigs"), "performance-{name}", Pool, Create(Profile), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("create", "tuneds"), "openshift-node-performance-{name}", Pool, Create(Profile), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("create", "runtimeclasses"), "performance-{name}", Pool, Create(Profile), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("patch", "tuneds/status"), "openshift-node-performance-{name}", Pool, Create(Profile), "profile/{name}", "-n openshift-cluster-node-tuning-operator tuned/openshift-node-performance-{name} --for=condition=Valid"),
    row(("patch", "tuneds"), "openshift-node-performance-{name}", Profile, Kubectl(r#"-n openshift-cluster-node-tuning-operator patch tuned openshift-node-performance-{name} --type=merge -p '{"spec":{"recommend":[]}}'"#), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("patch", "runtimeclasses"), "performance-{name}", Profile, Kubectl(r#"patch runtimeclass performance-{name} -p '{"scheduling":null}'"#), "profile/{name}", PROFILE_IS_AVAILABLE),
    row(("delete", "kubeletconfigs"), "performance-{name}", Profile, DELETE_PROFILE, "profile/{name}", PROFILE_IS_GONE),
    row(("delete", "tuneds"), "openshift-node-performance-{name}", Profile, DELETE_PROFILE, "profile/{name}", PROFILE_IS_GONE),
    row(("delete", "runtimeclasses"), "performance-{name}", Profile, DELETE_PROFILE, "profile/{name}", PROFILE_IS_GONE),
];
