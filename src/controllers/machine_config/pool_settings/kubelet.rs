//! Validates a KubeletConfig, and generates its files.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::{failure::Failure, kind::PoolSettings};
use crate::{
    api::{KubeletConfig, KubeletConfigSpec, KubeletConfiguration, MachineConfigSpec},
    controllers::machine_config::{go, render::IGNITION_VERSION},
    model::{
        ignition,
        tuning::{AUTO_SIZING, KUBELET_CONF, NODE_SIZING_ENV, SYSTEM_RESERVED},
    },
};

const LOGGING_DROPIN: &str = "/etc/systemd/system/kubelet.service.d/20-logging.conf";
/// The platform sets these fields, so a KubeletConfig may not.
const FORBIDDEN: [&str; 7] = [
    "/cgroupDriver",
    "/clusterDNS",
    "/clusterDomain",
    "/featureGates",
    "/staticPodPath",
    "/failSwapOn",
    "/memorySwap/swapBehavior",
];

impl PoolSettings for KubeletConfig {
    const NAME_MARK: &str = "-generated-kubelet";
    const PROGRAM: &str = "kubelet";

    fn pool_selector(&self) -> Option<&LabelSelector> {
        self.spec.machine_config_pool_selector.as_ref()
    }

    fn files(&self) -> Result<MachineConfigSpec, Failure> {
        files(&self.spec)
    }
}

fn files(spec: &KubeletConfigSpec) -> Result<MachineConfigSpec, Failure> {
    if let Some(level) = spec.log_level.filter(|level| !(0..=10).contains(level)) {
        return Err(Failure::LogLevel(level));
    }
    let mut configuration = spec.kubelet_config.as_ref().map(read).transpose()?;
    let reserved = configuration.as_mut().map(take_system_reserved).unwrap_or_default();
    if spec.auto_sizing_reserved == Some(true) && !reserved.is_empty() {
        return Err(Failure::TwoReservations);
    }
    let is_sized = spec.auto_sizing_reserved.is_some() || !reserved.is_empty();
    let logging = |level| format!("[Service]\nEnvironment=\"KUBELET_LOG_LEVEL={level}\"\n");
    let files = [
        configuration.map(|configuration| (KUBELET_CONF, kubelet_conf(&configuration))),
        is_sized.then(|| (NODE_SIZING_ENV, node_sizing(spec.auto_sizing_reserved == Some(true), &reserved))),
        spec.log_level.map(|level| (LOGGING_DROPIN, logging(level))),
    ];
    let config = ignition::build(IGNITION_VERSION, &files.into_iter().flatten().collect_vec(), &[]);
    Ok(MachineConfigSpec { config: Some(config), ..MachineConfigSpec::default() })
}

fn read(json: &Value) -> Result<KubeletConfiguration, Failure> {
    for path in FORBIDDEN {
        if let Some(value) = json.pointer(path).filter(|value| !is_zero(value)) {
            return Err(Failure::Forbidden { field: path.rsplit('/').next().unwrap_or(path), value: go::value(value) });
        }
    }
    serde_path_to_error::deserialize(json).map_err(|error| Failure::Malformed(error.to_string()))
}

/// Whether this is a Go zero value, which upstream cannot tell from an omitted field. `false` does not count: the
/// kubelet's boolean fields are pointers in Go, so an explicit `false` differs from an omitted field.
fn is_zero(value: &Value) -> bool {
    [Value::Null, json!(""), json!(0), json!([]), json!({})].contains(value)
}

/// Removes and returns the `systemReserved` entries that go into the node sizing file instead of the kubelet's config.
fn take_system_reserved(configuration: &mut KubeletConfiguration) -> BTreeMap<String, String> {
    let is_sized = |resource: &String, _: &mut String| SYSTEM_RESERVED.iter().any(|(name, ..)| name == resource);
    configuration.system_reserved.iter_mut().flat_map(|reserved| reserved.extract_if(.., is_sized)).collect()
}

/// Returns the text of the kubelet's configuration file: the defaults, overlaid with what the user has set.
pub fn kubelet_conf(configuration: &KubeletConfiguration) -> String {
    let mut whole = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "clusterDomain": "cluster.local",
        "containerLogMaxSize": "50Mi",
        "kubeAPIBurst": 100,
        "kubeAPIQPS": 50,
        "maxPods": 250,
        "podPidsLimit": 4096,
    });
    let mut set = json!(configuration);
    set.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_zero(value)));
    json_patch::merge(&mut whole, &set);
    format!("{whole:#}\n")
}

pub fn node_sizing(is_automatic: bool, reserved: &BTreeMap<String, String>) -> String {
    let amounts = SYSTEM_RESERVED.map(|(resource, variable, default)| {
        format!("{variable}={}\n", reserved.get(resource).map_or(default, String::as_str).escape_default())
    });
    format!("{AUTO_SIZING}={is_automatic}\n{}", amounts.concat())
}
