//! The autoscaler's command line, as OpenShift 4.21 makes it from a ClusterAutoscaler.

use std::fmt::Display;

use itertools::Itertools;

use crate::api::{
    NAMESPACE,
    autoscaler::{Bounds, ClusterAutoscalerSpec, Switch},
};

const ALWAYS: [&str; 7] = [
    "--logtostderr",
    "--record-duplicated-events",
    "--cloud-provider=clusterapi",
    "--leader-elect-lease-duration=137s",
    "--leader-elect-renew-deadline=107s",
    "--leader-elect-retry-period=26s",
    "--max-bulk-soft-taint-count=0",
];

struct Flags(Vec<String>);

impl Flags {
    /// Adds the flag once for each value, so a field that is absent adds no flag.
    fn add(&mut self, flag: &str, values: impl IntoIterator<Item: Display>) {
        self.0.extend(values.into_iter().map(|value| format!("--{flag}={value}")));
    }
}

pub fn of(spec: &ClusterAutoscalerSpec) -> Vec<String> {
    let is_on = |switch| switch == Switch::Enabled;
    let mut flags = Flags(ALWAYS.map(String::from).into());
    flags.add("namespace", [NAMESPACE]);
    flags.add("v", [spec.log_verbosity.unwrap_or(1)]);
    flags.add("max-graceful-termination-sec", spec.max_pod_grace_period);
    flags.add("max-node-provision-time", &spec.max_node_provision_time);
    flags.add("expendable-pods-priority-cutoff", spec.pod_priority_threshold);
    if let Some(limits) = &spec.resource_limits {
        let bounds = |Bounds { min, max }| format!("{min}:{max}");
        flags.add("max-nodes-total", limits.max_nodes_total);
        flags.add("cores-total", limits.cores.map(bounds));
        flags.add("memory-total", limits.memory.map(bounds));
        flags
            .add("gpu-total", limits.gpus.iter().flatten().map(|gpu| format!("{}:{}:{}", gpu.type_, gpu.min, gpu.max)));
    }
    flags.add("scale-down-enabled", spec.scale_down.iter().map(|down| down.enabled));
    if let Some(down) = spec.scale_down.as_ref().filter(|down| down.enabled) {
        flags.add("scale-down-delay-after-add", &down.delay_after_add);
        flags.add("scale-down-delay-after-delete", &down.delay_after_delete);
        flags.add("scale-down-delay-after-failure", &down.delay_after_failure);
        flags.add("scale-down-unneeded-time", &down.unneeded_time);
        flags.add("scale-down-utilization-threshold", &down.utilization_threshold);
        flags.add("cordon-node-before-terminating", down.cordon_node_before_terminating.map(is_on));
    }
    flags.add("new-pod-scale-up-delay", spec.scale_up.iter().flat_map(|up| &up.new_pod_scale_up_delay));
    flags.add("balance-similar-node-groups", spec.balance_similar_node_groups);
    flags.add("balancing-ignore-label", spec.balancing_ignored_labels.iter().flatten());
    flags.add("ignore-daemonsets-utilization", spec.ignore_daemonsets_utilization);
    flags.add("skip-nodes-with-local-storage", spec.skip_nodes_with_local_storage);
    flags.add("expander", spec.expanders.iter().filter(|list| !list.is_empty()).map(|list| list.iter().join(",")));
    flags.0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_become_flags_and_a_disabled_scale_down_drops_its_own() {
        let spec = json!({
            "resourceLimits": {"memory": {"min": 4, "max": 256}, "gpus": [{"type": "a100", "min": 0, "max": 2}]},
            "scaleDown": {"enabled": false, "unneededTime": "5m"},
            "balancingIgnoredLabels": ["rack", "row"],
            "expanders": ["Priority", "LeastWaste"],
        });
        assert_eq!(
            of(&serde_json::from_value(spec).unwrap())[ALWAYS.len()..].join(" "),
            "--namespace=openshift-machine-api --v=1 --memory-total=4:256 --gpu-total=a100:0:2 --scale-down-enabled=false \
             --balancing-ignore-label=rack --balancing-ignore-label=row --expander=priority,least-waste"
        );
    }
}
