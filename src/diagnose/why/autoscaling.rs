//! Explains why autoscaling does not happen. A set waits for its MachineAutoscaler, which waits for the
//! ClusterAutoscaler. An unschedulable pod waits for the ClusterAutoscaler too.

use super::{explanation::Explanation, reasons, workloads::deployment_waits};
use crate::{
    api::{
        MachineSet,
        autoscaler::{CLUSTER_AUTOSCALER_NAME, ClusterAutoscaler, MachineAutoscaler, MachineAutoscalerSpec},
    },
    controllers::autoscaler,
    engine::{ObjectId, View},
    model::reason::Code,
};

pub fn cluster_autoscaler(view: &View, autoscaler: &ClusterAutoscaler) -> Explanation {
    let id = ObjectId::of(autoscaler);
    let (waits, unknown) = view.trace(|| {
        let of_pods = view.get(&autoscaler::deployment_key()).map(|it| deployment_waits(view, it));
        [reasons::exhaustive(view, &id), of_pods.unwrap_or_default()].concat()
    });
    if waits.is_empty() {
        view.rest_on(unknown);
    }
    let mut explanation = Explanation::new(id, if waits.is_empty() { "is running" } else { "is not scaling" });
    explanation.add_waits(waits);
    explanation
}

pub fn machine_autoscaler(view: &View, autoscaler: &MachineAutoscaler) -> Explanation {
    let MachineAutoscalerSpec { min_replicas: min, max_replicas: max, scale_target_ref: target } = &autoscaler.spec;
    let id = ObjectId::of(autoscaler);
    let mut explanation = Explanation::new(id.clone(), format!("allows {} from {min} to {max} Machines", target.name));
    explanation.add_waits(reasons::of(view, &id));
    with_cluster_autoscaler(view, explanation)
}

/// Adds the reasons for which the set's MachineAutoscaler waits, if the set has a MachineAutoscaler.
pub fn of_set(view: &View, set: &MachineSet, mut explanation: Explanation) -> Explanation {
    if let Some(owner) = view.among_known(|| autoscaler::owner_of(view, set)) {
        explanation.add_waits_of(&ObjectId::of(owner), machine_autoscaler(view, owner).into_waits());
    }
    explanation
}

/// Adds the reasons for which the ClusterAutoscaler waits, if the explained pod, or a pod of the explained workload, is
/// unschedulable.
pub fn of_pod(view: &View, explanation: Explanation) -> Explanation {
    let has_no_room = explanation.waits().any(|wait| wait.root_cause().code == Code::Unschedulable);
    if has_no_room { with_cluster_autoscaler(view, explanation) } else { explanation }
}

fn with_cluster_autoscaler(view: &View, mut explanation: Explanation) -> Explanation {
    if let Some(autoscaler) = view.among_known(|| Some(cluster_autoscaler(view, view.named(CLUSTER_AUTOSCALER_NAME)?)))
    {
        explanation.add_waits_of(&autoscaler.subject.clone(), autoscaler.into_waits());
    }
    explanation
}
