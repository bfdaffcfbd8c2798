//! Defines the built-in pools and their MachineConfigs, which have upstream's names and paths but little content.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::{generated, pool_settings::kubelet, render};
use crate::{
    api::{
        KubeletConfiguration, MASTER_POOL, MachineConfig, MachineConfigPool, MachineConfigPoolSpec, MachineConfigSpec,
        keys,
    },
    model::{
        ignition,
        shorthand::{selecting, string_map},
        tuning::{KUBELET_CONF, NODE_SIZING_ENV},
    },
};

pub const REGISTRIES_CONF: &str = "/etc/containers/registries.conf";

pub fn pool(name: &str) -> MachineConfigPool {
    let selector = |key: &str, value: &str| Some(selecting(string_map(&[(key, value)])));
    let spec = MachineConfigPoolSpec {
        node_selector: selector(&format!("node-role.kubernetes.io/{name}"), ""),
        machine_config_selector: selector(keys::CONFIG_ROLE, name),
        ..MachineConfigPoolSpec::default()
    };
    let labels = [
        Some("machineconfiguration.openshift.io/mco-built-in".to_owned()),
        Some(format!("pools.operator.machineconfiguration.openshift.io/{name}")),
        (name == MASTER_POOL).then(|| keys::REQUIRED_FOR_UPGRADE.to_owned()),
    ];
    let mut pool = MachineConfigPool::new(name, spec);
    pool.labels_mut().extend(labels.into_iter().flatten().map(|key| (key, String::new())));
    pool
}

pub fn configs(pool: &str) -> Vec<MachineConfig> {
    let with = |file: (&str, String), units: &[(String, String)]| MachineConfigSpec {
        config: Some(ignition::build(render::IGNITION_VERSION, &[file], units)),
        ..MachineConfigSpec::default()
    };
    let kubelet_conf = || (KUBELET_CONF, kubelet::kubelet_conf(&KubeletConfiguration::default()));
    let service = format!("[Service]\nExecStart=/usr/bin/kubelet --config={KUBELET_CONF}\n");
    let runtime = "[crio.runtime]\ndefault_runtime = \"crun\"\n";
    let registries = "unqualified-search-registries = []\n";
    let cgroups = ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\""].map(str::to_owned).into();
    let specs = [
        ("00", "", with((NODE_SIZING_ENV, kubelet::node_sizing(false, &BTreeMap::new())), &[])),
        ("01", "-container-runtime", with(("/etc/crio/crio.conf.d/00-default", runtime.into()), &[])),
        ("01", "-kubelet", with(kubelet_conf(), &[("kubelet.service".into(), service)])),
        ("97", "-generated-kubelet", MachineConfigSpec { kernel_arguments: cgroups, ..with(kubelet_conf(), &[]) }),
        ("98", "-generated-kubelet", with(kubelet_conf(), &[])),
        ("99", "-generated-registries", with((REGISTRIES_CONF, registries.into()), &[])),
    ];
    specs.map(|(rank, part, spec)| generated::machine_config(&format!("{rank}-{pool}{part}"), Some(pool), spec)).into()
}
