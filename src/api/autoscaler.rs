//! `ClusterAutoscaler` and `MachineAutoscaler`, of `autoscaling.openshift.io`, and their operator's rules for them.

use itertools::chain;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{duration, meta::Meta};

/// A ClusterAutoscaler is valid only if it has this name.
pub const CLUSTER_AUTOSCALER_NAME: &str = "default";
/// The name of the autoscaler's program, container, service account and ClusterOperator.
pub const AUTOSCALER: &str = "cluster-autoscaler";
/// The image of the autoscaler's pod. Nothing is scaled until a user binds this image to the real autoscaler's binary.
pub const AUTOSCALER_IMAGE: &str = "fauxmetal.test/cluster-autoscaler";

const GO_DURATION: &str = r"^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$";
const LOOSE_DURATION: &str = r"([0-9]*(\.[0-9]*)?[a-z]+)+";

/// The settings of the cluster-autoscaler. Each becomes one of its flags.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "autoscaling.openshift.io",
    version = "v1",
    kind = "ClusterAutoscaler",
    doc = "Has the cluster-autoscaler deployed. There is one, named `default`.",
    shortname = "ca",
    status = "ClusterAutoscalerStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAutoscalerSpec {
    pub resource_limits: Option<ResourceLimits>,
    pub scale_down: Option<ScaleDown>,
    pub scale_up: Option<ScaleUp>,
    /// How many seconds a pod gets to stop when the autoscaler removes its Node.
    pub max_pod_grace_period: Option<i32>,
    #[schemars(pattern(GO_DURATION))]
    pub max_node_provision_time: Option<String>,
    /// A pending pod whose priority is below this value does not cause a scale-up.
    pub pod_priority_threshold: Option<i32>,
    pub balance_similar_node_groups: Option<bool>,
    pub balancing_ignored_labels: Option<Vec<String>>,
    pub ignore_daemonsets_utilization: Option<bool>,
    pub skip_nodes_with_local_storage: Option<bool>,
    #[schemars(range(min = 0))]
    pub log_verbosity: Option<i32>,
    /// The strategies by which the autoscaler chooses the MachineSet to scale up. Later entries break the ties of
    /// earlier ones.
    #[schemars(length(max = 3), extend("x-kubernetes-list-type" = "set"))]
    pub expanders: Option<Vec<Expander>>,
}

/// The status of a ClusterAutoscaler, which has no fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterAutoscalerStatus {}

/// Limits on the whole cluster, masters included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceLimits {
    #[schemars(range(min = 0))]
    pub max_nodes_total: Option<i32>,
    pub cores: Option<Bounds>,
    /// The least and the most memory of all Nodes together, in GiB.
    pub memory: Option<Bounds>,
    pub gpus: Option<Vec<GpuBounds>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bounds {
    #[schemars(range(min = 0))]
    pub min: i32,
    pub max: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuBounds {
    #[serde(rename = "type")]
    #[schemars(length(min = 1))]
    pub type_: String,
    #[schemars(range(min = 0))]
    pub min: i32,
    #[schemars(range(min = 1))]
    pub max: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleDown {
    pub enabled: bool,
    #[schemars(pattern(LOOSE_DURATION))]
    pub delay_after_add: Option<String>,
    #[schemars(pattern(LOOSE_DURATION))]
    pub delay_after_delete: Option<String>,
    #[schemars(pattern(LOOSE_DURATION))]
    pub delay_after_failure: Option<String>,
    #[schemars(pattern(LOOSE_DURATION))]
    pub unneeded_time: Option<String>,
    /// A Node may be removed if its pods request less than this fraction of its resources, such as `0.5`.
    #[schemars(pattern("(0.[0-9]+)"))]
    pub utilization_threshold: Option<String>,
    pub cordon_node_before_terminating: Option<Switch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleUp {
    #[schemars(pattern(LOOSE_DURATION))]
    pub new_pod_scale_up_delay: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Switch {
    Enabled,
    Disabled,
}

/// A strategy for choosing the MachineSet to scale up. The autoscaler's `--expander` flag gets it in kebab case, such
/// as `least-waste`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Expander {
    LeastWaste,
    Priority,
    Random,
}

/// The minimum and maximum number of replicas to which the autoscaler may scale one MachineSet.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "autoscaling.openshift.io",
    version = "v1beta1",
    kind = "MachineAutoscaler",
    doc = "Lets the cluster-autoscaler scale a MachineSet.",
    namespaced,
    shortname = "ma",
    status = "MachineAutoscalerStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Ref Kind", type_ = "string", json_path = ".spec.scaleTargetRef.kind"),
    printcolumn(name = "Ref Name", type_ = "string", json_path = ".spec.scaleTargetRef.name"),
    printcolumn(name = "Min", type_ = "integer", json_path = ".spec.minReplicas"),
    printcolumn(name = "Max", type_ = "integer", json_path = ".spec.maxReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct MachineAutoscalerSpec {
    #[schemars(range(min = 0))]
    pub min_replicas: i32,
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
    pub scale_target_ref: ScaleTarget,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineAutoscalerStatus {
    /// The MachineSet that was last annotated with this MachineAutoscaler's limits.
    pub last_target_ref: Option<ScaleTarget>,
}

/// A MachineSet in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleTarget {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
}

impl ClusterAutoscaler {
    /// Returns what is wrong with this ClusterAutoscaler, in the words of upstream's messages.
    pub fn complaints(&self) -> Vec<String> {
        let name = self.short_name();
        let wrong_name = (name != CLUSTER_AUTOSCALER_NAME)
            .then(|| format!("Name {name:?} is invalid, only {CLUSTER_AUTOSCALER_NAME:?} is allowed"));
        let of_limits = self.spec.resource_limits.iter().flat_map(ResourceLimits::complaints);
        let of_scale_down = self.spec.scale_down.iter().flat_map(ScaleDown::complaints);
        let new_pod_delay = self.spec.scale_up.as_ref().and_then(|up| up.new_pod_scale_up_delay.as_deref());
        let of_scale_up = bad_duration("ScaleUp.NewPodScaleUpDelay", new_pod_delay);
        chain!(wrong_name, of_limits, of_scale_down, of_scale_up).collect()
    }
}

impl ResourceLimits {
    fn complaints(&self) -> impl Iterator<Item = String> {
        let total = self.max_nodes_total.filter(|total| *total < 0);
        let total = total.map(|_| "ResourceLimits.MaxNodesTotal must be greater than 0".to_owned());
        let gpus = self.gpus.iter().flatten();
        let named = chain!(
            self.cores.map(|cores| ("Cores".to_owned(), cores)),
            self.memory.map(|memory| ("Memory".to_owned(), memory)),
            gpus.map(|gpu| (format!("GPUS.{}", gpu.type_), Bounds { min: gpu.min, max: gpu.max })),
        );
        total.into_iter().chain(named.flat_map(|(name, Bounds { min, max })| {
            let negative = (min < 0 || max < 0).then_some("Min and Max must be greater than zero");
            let backwards = (max < min).then_some("Max must be greater than or equal to Min");
            chain(negative, backwards).map(move |complaint| format!("ResourceLimits.{name}: {complaint}"))
        }))
    }
}

impl ScaleDown {
    fn complaints(&self) -> impl Iterator<Item = String> {
        let delays = [
            ("ScaleDown.DelayAfterAdd", &self.delay_after_add),
            ("ScaleDown.DelayAfterDelete", &self.delay_after_delete),
            ("ScaleDown.DelayAfterFailure", &self.delay_after_failure),
            ("ScaleDown.UnneededTime", &self.unneeded_time),
        ];
        let is_share = |text: &&String| text.parse::<f64>().is_ok_and(|share| share > 0.0 && share < 1.0);
        let threshold = self.utilization_threshold.as_ref().filter(|text| !is_share(text));
        let threshold = threshold.map(|_| "ScaleDown.UtilizationThreshold must be a value between 0 and 1.".to_owned());
        delays.into_iter().filter_map(|(field, text)| bad_duration(field, text.as_deref())).chain(threshold)
    }
}

fn bad_duration(field: &str, text: Option<&str>) -> Option<String> {
    match text? {
        negative if negative.starts_with('-') => Some(format!("{field}: cannot use a negative time")),
        text => duration::parse(text).err().map(|error| format!("{field}: {error}")),
    }
}

impl MachineAutoscaler {
    /// Returns what is wrong with this MachineAutoscaler, in the words of upstream's messages.
    pub fn complaints(&self) -> Vec<String> {
        let MachineAutoscalerSpec { min_replicas: min, max_replicas: max, .. } = self.spec;
        let negative = (min < 0 || max < 0).then_some("min and max replicas must be greater than 0");
        let backwards = (max < min).then_some("max replicas must be greater than or equal to min");
        chain(negative, backwards).map(String::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mistake_in_a_cluster_autoscaler_is_named() {
        let spec = json!({
            "resourceLimits": {"cores": {"min": 8, "max": 4}, "gpus": [{"type": "a100", "min": -1, "max": 1}]},
            "scaleDown": {"enabled": true, "unneededTime": "-5m", "delayAfterAdd": "10s", "utilizationThreshold": "0.0"},
        });
        assert_eq!(
            ClusterAutoscaler::new("other", serde_json::from_value(spec).unwrap()).complaints(),
            [
                r#"Name "other" is invalid, only "default" is allowed"#,
                "ResourceLimits.Cores: Max must be greater than or equal to Min",
                "ResourceLimits.GPUS.a100: Min and Max must be greater than zero",
                "ScaleDown.UnneededTime: cannot use a negative time",
                "ScaleDown.UtilizationThreshold must be a value between 0 and 1.",
            ]
        );
    }
}
