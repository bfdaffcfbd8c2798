//! Tests the validation and the status of PerformanceProfiles, and the objects that they generate.

use itertools::Itertools;

use super::*;
use crate::{
    api::{KernelType, TunedProfile},
    controllers::machine_config::profile::validation,
    model::tuning::Tuning,
};

/// A valid profile for the pool `cnf`, with a change.
fn profile(change: Value) -> PerformanceProfile {
    let mut spec = json!({"cpu": {"reserved": "0,1", "isolated": "2-12"}, "nodeSelector": {role_key("cnf"): ""}});
    json_patch::merge(&mut spec, &change);
    serde_json::from_value(json!({"metadata": {"name": "p"}, "spec": spec})).unwrap()
}

fn with_profile(change: Value) -> World {
    let mut world = World::new();
    world.custom_pool("cnf");
    world.put(profile(change));
    world.settle();
    world
}

fn findings(world: &World, change: Value) -> Vec<String> {
    let findings = validation::in_cluster(&profile(change), &world.view().all(), &world.view().all());
    findings.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_found(world: &World, change: Value, path: &str, detail: &str) {
    let found = findings(world, change);
    let is_it = |finding: &String| finding.starts_with(&format!("spec.{path}: ")) && finding.ends_with(detail);
    assert!(found.iter().any(is_it), "{detail:?} at {path} is not among {found:#?}");
}

fn pages(default: Option<&str>, pages: Value) -> Value {
    json!({"hugepages": {"defaultHugepagesSize": default, "pages": pages}})
}

#[test]
fn each_fault_of_a_field_is_found() {
    let mut world = World::new();
    world.node("n", &["cnf"]);
    assert_eq!(findings(&world, json!({})), [""; 0]);
    let two = json!({"a/b": "", "c/d": ""});
    let device = |device| json!({"net": {"devices": [device]}});
    let found = |change, path, detail| assert_found(&world, change, path, detail);

    found(json!({"cpu": {"reserved": ""}}), "cpu.reserved", r#"Invalid value: "": reserved CPUs can not be empty"#);
    found(json!({"cpu": {"isolated": ""}}), "cpu.isolated", "isolated CPUs can not be empty");
    found(json!({"cpu": {"isolated": "x"}}), "cpu", r#"Internal error: strconv.Atoi: parsing "x": invalid syntax"#);
    found(json!({"cpu": {"reserved": "0-3"}}), "cpu", "Forbidden: reserved and isolated cpus overlap: [2 3]");
    found(json!({"cpu": {"reserved": "0-3"}}), "cpu", "Forbidden: isolated and reserved cpus overlap: [2 3]");
    found(json!({"cpu": {"offlined": "12"}}), "cpu", "isolated and offlined cpus overlap: [12]");

    found(json!({"nodeSelector": two}), "nodeSelector", "you should provide ony 1 NodeSelector");
    found(json!({"machineConfigLabel": two}), "machineConfigLabel", "you should provide only 1 MachineConfigLabel");
    found(json!({"machineConfigPoolSelector": two}), "machineConfigPoolSelector", "only 1 MachineConfigPoolSelector");
    let mut plain_key = json!({"nodeSelector": {role_key("cnf"): null, "cnf": ""}, "machineConfigLabel": {"a": "b"}});
    found(plain_key.clone(), "nodeSelector", "invalid NodeSelector label key that can't be split into domain/role");
    plain_key["machineConfigPoolSelector"] = json!({"a": "b"});
    assert_eq!(findings(&world, plain_key), [""; 0]);

    const DEFAULT_SIZE: &str = "hugepages.defaultHugepagesSize";
    let (page, placed) = (json!({"size": "2M"}), json!({"size": "2M", "node": 1}));
    let required = "Required value: defaultHugepagesSize must be specified when hugepages are configured";
    found(pages(None, json!([page])), DEFAULT_SIZE, required);
    let compatible = "The compatible default huge page sizes for the selected kernel page size 4k are: [2M 1G]";
    found(pages(Some("4M"), json!([])), DEFAULT_SIZE, compatible);
    let compatible = "The compatible huge page sizes for the selected kernel page size 4k are: [2M 1G]";
    found(pages(Some("1G"), json!([{"size": "32M"}])), "hugepages.pages", compatible);
    let twice = r#"the page with the size "2M" and without the specified NUMA node, has duplication"#;
    found(pages(Some("1G"), json!([page, page])), "hugepages.pages", twice);
    found(pages(Some("1G"), json!([placed, placed])), "hugepages.pages", "with specified NUMA node 1, has duplication");

    found(json!({"kernelPageSize": "64k"}), "kernelPageSize", "KernelPageSize should be equal to one of: 4k");
    found(json!({"numa": {"topologyPolicy": "x"}}), "numa.topologyPolicy", "unrecognized value for topologyPolicy");
    let at_odds = json!({"realTimeKernel": {"enabled": true}, "workloadHints": {"realTime": false}});
    found(at_odds, "workloadHints.realTime", "but realtime workload hint is explicitly disable");
    let both = json!({"workloadHints": {"highPowerConsumption": true, "perPodPowerManagement": true}});
    found(both, "workloadHints.HighPowerConsumption", "and PerPodPowerManagement can not be both enabled");
    found(json!({"workloadHints": {"mixedCpus": true}}), "workloadHints.MixedCpus", "no shared CPUs were specified");

    found(device(json!({"interfaceName": ""})), "net.devices", "device name cannot be empty");
    found(device(json!({"deviceID": "0x1"})), "net.devices", "without specifying the device vendor ID.");
    found(device(json!({"vendorID": "0x12345"})), "net.devices", "0x and 1 to 4 hexadecimal digits");
    found(json!({"hardwareTuning": {"isolatedCpuFreq": 1}}), "hardwareTuning", "cpu frequency must be declared");
    let zero = json!({"hardwareTuning": {"isolatedCpuFreq": 1, "reservedCpuFreq": 0}});
    found(zero, "hardwareTuning.reservedCpuFreq", "can not be equal to 0");
}

#[test]
fn a_profile_is_held_against_other_profiles_and_its_nodes() {
    let mut world = World::new();
    let sized = |size| pages(Some("2M"), json!([{"size": size}]));
    assert_eq!(findings(&world, sized("16G")), [""; 0]);

    world.node("a", &["cnf"]);
    let architecture = |name| json!({"status": {"nodeInfo": {"architecture": name}}});
    let id = |node: &str| InstanceId(Digest::of(&[&node]));
    world.patch::<Node>("a", architecture(""));
    assert_found(&world, json!({}), "nodeSelector", &format!("Failed to detect architecture for node {}", id("a")));

    world.patch::<Node>("a", architecture("arm64"));
    assert_found(&world, sized("16G"), "hugepages.pages", "4k are: [64k 2M 32M 1G]");
    let mut large = json!({"kernelPageSize": "64k", "realTimeKernel": {"enabled": true}});
    json_patch::merge(&mut large, &sized("1G"));
    assert_found(&world, large.clone(), "hugepages.pages", "64k are: [2M 512M 16G]");
    assert_found(&world, large, "kernelPageSize", "64k pages are not supported on ARM64 with a real-time kernel yet");

    world.node("b", &["cnf"]);
    world.patch::<Node>("b", json!({"status": {"capacity": {"cpu": "4"}}}));
    for difference in ["architecture amd64 but was expecting arm64", "CPU capacity 4 but was expecting 16"] {
        assert_found(&world, json!({}), "nodeSelector", &format!("Node {} has {difference}", id("b")));
    }
    world.put(PerformanceProfile::new("other", profile(json!({})).spec));
    assert_found(&world, json!({}), "nodeSelector", r#"the same node selector as the performance profile "other""#);
}

/// Returns `reason: message` if the profile is Degraded.
fn degraded(world: &mut World) -> Option<String> {
    world.settle();
    let status = world.get::<PerformanceProfile>("p").status.unwrap();
    assert_eq!(status.runtime_class.unwrap(), "performance-p");
    assert_eq!(status.tuned.unwrap(), "openshift-cluster-node-tuning-operator/openshift-node-performance-p");
    let last = &status.conditions[3];
    let is_healthy = !last.is_true();
    assert_eq!(
        status.conditions.iter().map(|condition| (condition.type_.as_str(), condition.is_true())).collect_vec(),
        [("Available", is_healthy), ("Upgradeable", is_healthy), ("Progressing", false), ("Degraded", !is_healthy)]
    );
    Some(format!("{}: {}", last.reason.as_ref()?, last.message.as_ref()?))
}

#[test]
fn a_profile_that_finds_no_way_to_its_pool_says_why() {
    let pool_with = |patch: Value| {
        let mut world = with_profile(json!({}));
        world.patch::<MachineConfigPool>("cnf", patch);
        degraded(&mut world).unwrap()
    };
    assert_eq!(
        pool_with(json!({"spec": {"nodeSelector": null}})),
        r#"GettingMachineConfigPoolFailed: failed to find MCP with the node selector that matches labels "node-role.kubernetes.io/cnf=""#
    );
    assert_eq!(
        pool_with(json!({"spec": {"machineConfigSelector": null}})),
        r#"BadMachineConfigLabels: the MachineConfigPool "cnf" machineConfigSelector is nil"#
    );
    assert_eq!(
        pool_with(json!({"metadata": {"labels": null}})),
        r#"BadMachineConfigLabels: the MachineConfigPool "cnf" does not have any labels that can be used to bind it together with KubeletConfing"#
    );
    assert_eq!(
        pool_with(json!({"spec": {"machineConfigSelector": {"matchExpressions": null, "matchLabels": {"a": "b"}}}})),
        r#"BadMachineConfigLabels: the machine config labels map[machineconfiguration.openshift.io/role:cnf] generated from the profile.spec.nodeSelector map[node-role.kubernetes.io/cnf:] do not match the MachineConfigPool "cnf" machineConfigSelector "a=b""#
    );

    let mut world = with_profile(json!({"machineConfigLabel": {"a": "b"}}));
    assert_eq!(
        degraded(&mut world).unwrap(),
        r#"BadMachineConfigLabels: the machine config labels map[a:b] provided via profile.spec.machineConfigLabel do not match the MachineConfigPool "cnf" machineConfigSelector "machineconfiguration.openshift.io/role in (cnf,worker)""#
    );
    assert_eq!(world.find::<MachineConfig>("50-performance-p"), None);
    world.put(MachineConfigPool::new("twin", world.pool("cnf").spec));
    assert_eq!(
        degraded(&mut world).unwrap(),
        r#"GettingMachineConfigPoolFailed: more than one MCP found that matches performance profile node selector "node-role.kubernetes.io/cnf=""#
    );
}

#[test]
fn trouble_further_on_shows_in_the_profile_and_clears_by_itself() {
    let mut world = with_profile(json!({"cpu": {"isolated": "3-2"}}));
    let broken = r#"ComponentCreationFailed: spec.cpu: Internal error: invalid range "3-2" (3 > 2)"#;
    assert_eq!(degraded(&mut world).unwrap(), broken);

    let start = |json: Value| json!({"metadata": {"annotations": {keys::PROFILE_KUBELET_CONFIG: json}}, "spec": {"cpu": {"isolated": "2"}}});
    world.patch::<PerformanceProfile>("p", start(json!(r#"{"clusterDomain": "x"}"#)));
    assert_eq!(
        degraded(&mut world).unwrap(),
        "KubeletConfig failure: Error: KubeletConfiguration: clusterDomain is not allowed to be set, but contains: x"
    );
    world.patch::<PerformanceProfile>("p", start(json!(null)));
    assert_eq!(degraded(&mut world), None);

    world.config("50-broken", "cnf", json!({"kernelType": "x"}));
    assert_eq!(
        degraded(&mut world).unwrap(),
        "MCPDegraded: Machine config pool cnf Degraded Message: Failed to render configuration for pool cnf: \
         could not generate rendered MachineConfig: kernelType=x is invalid.\n"
    );
    world.remove::<MachineConfig>("50-broken");

    let condition = |type_, status| json!({"type": type_, "status": status, "reason": "R", "message": "M", "lastTransitionTime": NOW});
    let status = json!({"conditions": [condition("Applied", "False"), condition("Degraded", "True")]});
    world.add::<TunedProfile>(json!({"metadata": {"name": "n"}, "spec": {}, "status": status}));
    world.node("n", &["worker"]);
    assert_eq!(degraded(&mut world), None);
    world.set_role("n", "cnf", true);
    assert_eq!(
        degraded(&mut world).unwrap(),
        "TunedProfileDegraded: Tuned n Degraded Reason: R.\nTuned n Degraded Message: M.\n"
    );
}

#[test]
fn a_profile_reaches_the_rendered_config() {
    let mut change =
        pages(Some("1G"), json!([{"size": "2M", "count": 8, "node": 0}, {"size": "2M", "count": 4, "node": 1}]));
    let more = json!({"cpu": {"offlined": "15"}, "realTimeKernel": {"enabled": true}, "numa": {"topologyPolicy": "restricted"}});
    json_patch::merge(&mut change, &more);
    let world = with_profile(change);
    let tuning = Tuning::of(&world.rendered("cnf"));
    assert_eq!((tuning.kernel, tuning.offline_cpus.to_string()), (KernelType::Realtime, "15".into()));
    assert_eq!((tuning.huge_pages, tuning.kubelet.reserved_system_cpus), ([(2048, 12)].into(), Some("0-1".into())));
    assert_eq!(tuning.kubelet.extra["reservedMemory"], json!([{"numaNode": 0, "limits": {"memory": "1100Mi"}}]));
    assert_eq!(world.get::<Tuned>("openshift-node-performance-p").spec.profile.len(), 5);
    assert_eq!(world.find::<MachineConfig>("50-nto-cnf"), None, "the pool has no Nodes");
}

#[test]
fn generated_objects_are_put_back_unless_paused_and_go_with_the_profile() {
    let mut world = with_profile(json!({}));
    let generated = world.get::<MachineConfig>("50-performance-p");
    for (paused, is_put_back) in [("true", false), ("false", true)] {
        world.patch::<PerformanceProfile>("p", json!({"metadata": {"annotations": {keys::PAUSE_PROFILE: paused}}}));
        world.patch::<MachineConfig>("50-performance-p", json!({"spec": {"kernelArguments": ["mine"]}}));
        world.remove::<RuntimeClass>("performance-p");
        world.settle();
        assert_eq!(world.get::<MachineConfig>("50-performance-p") == generated, is_put_back);
        assert_eq!(world.find::<RuntimeClass>("performance-p").is_some(), is_put_back);
    }
    world.delete::<PerformanceProfile>("p");
    world.settle();
    assert_eq!(world.find::<PerformanceProfile>("p"), None);
    assert_eq!((world.view().all::<Tuned>().len(), world.view().all::<RuntimeClass>().len()), (0, 0));
    assert_eq!(world.rendered("cnf"), world.rendered("worker"));
}
