//! Finds the controller of a real cluster that should be doing some work, and is not running.

use itertools::Itertools;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod},
};

use super::{pods, unknown};
use crate::{
    api::{
        BareMetalHost, ClusterOperator, HostState, KubeletConfig, MachineConfigPool, NAMESPACE, PerformanceProfile,
        TUNING_NAMESPACE,
        meta::{Meta, ObjectKey},
    },
    engine::{Index, ObjectId, View},
    model::{
        pod::PodExt,
        reason::{Code, Reason, Remedy},
    },
};

const CONFIG_NAMESPACE: &str = "openshift-machine-config-operator";

/// The Deployment or DaemonSet that runs some of upstream's controllers.
#[derive(Clone, Copy, Hash)]
pub struct Workload {
    namespace: &'static str,
    name: &'static str,
}

pub const MACHINE_API: Workload = Workload { namespace: NAMESPACE, name: "machine-api-controllers" };
/// The Deployment that runs Ironic, which provisions hosts. In older releases of OpenShift, it runs the host controller
/// too.
const METAL3: Workload = Workload { namespace: NAMESPACE, name: "metal3" };
const HOST_CONTROLLER: Workload = Workload { namespace: NAMESPACE, name: "metal3-baremetal-operator" };
const APPROVER: Workload = Workload { namespace: "openshift-cluster-machine-approver", name: "machine-approver" };
const ETCD: Workload = Workload { namespace: "openshift-etcd-operator", name: "etcd-operator" };
const TUNING: Workload = Workload { namespace: TUNING_NAMESPACE, name: "cluster-node-tuning-operator" };
const CONFIG_CONTROLLER: Workload = Workload { namespace: CONFIG_NAMESPACE, name: "machine-config-controller" };
/// The DaemonSet from which a new Node fetches its Ignition config.
const CONFIG_SERVER: Workload = Workload { namespace: CONFIG_NAMESPACE, name: "machine-config-server" };
const CONFIG_DAEMON: Workload = Workload { namespace: CONFIG_NAMESPACE, name: "machine-config-daemon" };
const AUTOSCALER_OPERATOR: Workload = Workload { namespace: NAMESPACE, name: "cluster-autoscaler-operator" };

/// Finds a workload's unfinished pods by the workload's name, either on any Node (`None`) or on a given Node. A pod is
/// indexed under both names that its workload could have: the pod's name up to its last hyphen, as for a DaemonSet, and
/// up to the hyphen before that, as for a Deployment. Names are used because, unlike labels, they are the same in every
/// release of OpenShift.
const PODS_BY_WORKLOAD: Index<Pod, (ObjectKey, Option<String>)> = Index::new("upstream's workload", |pod| {
    let stems = pod.short_name().rmatch_indices('-').take(2).map(|(end, _)| &pod.short_name()[..end]);
    let workloads = stems.filter(|_| !pod.is_finished()).map(|stem| pod.key().sibling(stem));
    workloads.cartesian_product([None, pod.node_name().map(str::to_owned)]).unique().collect()
});
const UNPREPARED_HOSTS: Index<BareMetalHost, ()> = Index::new("unprepared", |host| {
    use HostState::*;
    let is_coming = matches!(host.state(), New | Registering | Inspecting | Preparing | Deprovisioning);
    Vec::from_iter((is_coming && host.spec.consumer_ref.is_none()).then_some(()))
});

/// Finds a controller that is not running, and so causes a wait with this `code`. `object` is what the wait is about.
pub fn behind(view: &View, code: Code, object: &ObjectId) -> Option<Reason> {
    let kind = &object.kind;
    let workloads: &[Workload] = match code {
        Code::AwaitingController if kind.is::<BareMetalHost>() => &[METAL3, HOST_CONTROLLER],
        Code::AwaitingController if kind.is::<MachineConfigPool>() || kind.is::<KubeletConfig>() => {
            &[CONFIG_CONTROLLER]
        }
        Code::AwaitingController if kind.is::<Node>() => &[CONFIG_DAEMON, CONFIG_CONTROLLER],
        Code::AwaitingController if kind.is::<PerformanceProfile>() => &[TUNING],
        Code::AwaitingController if kind.is::<ClusterOperator>() => &[ETCD],
        Code::AwaitingController if kind.api_version.starts_with("autoscaling.") => &[AUTOSCALER_OPERATOR],
        Code::AwaitingController | Code::InstanceStarting => &[MACHINE_API],
        Code::NoHost if view.among_known(|| view.count(&UNPREPARED_HOSTS, &())) == 0 => &[MACHINE_API],
        Code::NoHost | Code::HostBusy | Code::HostDeprovisioning | Code::HostPoweringOff => &[METAL3, HOST_CONTROLLER],
        Code::NodeNotRegistered => &[CONFIG_SERVER, APPROVER],
        Code::CertificatePending => &[APPROVER],
        Code::UpdateDraining | Code::KubeletConfigPending => &[CONFIG_CONTROLLER],
        _ => &[],
    };
    let node_of = |workload: &Workload| Some(&*object.key.name).filter(|_| workload.name == CONFIG_DAEMON.name);
    let (down, unknown) = view.trace(|| workloads.iter().find_map(|it| outage(view, *it, node_of(it))));
    // If the controller's pods were not read, the user is asked to gather them, but only for the code
    // `AwaitingController`. Any other wait has a likelier cause than a stopped controller.
    down.or_else(|| (code == Code::AwaitingController && !unknown.is_empty()).then(|| unknown::missing(view, &unknown)))
}

/// Explains why a workload has no ready pod, in the cluster or on one Node. Returns `None` if it has one, or if
/// nothing is known of the workload.
pub fn outage(view: &View, workload: Workload, node: Option<&str>) -> Option<Reason> {
    (*view.once((workload, node), || find_outage(view, workload, node))).clone()
}

fn find_outage(view: &View, Workload { namespace, name }: Workload, node: Option<&str>) -> Option<Reason> {
    let key = ObjectKey::new(namespace, name);
    let down = |detail: String| Reason::new(Code::ControllerDown, format!("{name} is not running: {detail}"));
    let (members, unknown) =
        view.trace(|| view.find_in(namespace, &PODS_BY_WORKLOAD, &(key.clone(), node.map(str::to_owned))));
    if members.iter().any(|pod| pod.is_ready() && !pod.is_deleting()) {
        return None;
    }
    if let Some(pod) = members.into_iter().max_by_key(|pod| (!pod.is_deleting(), pod.created_at())) {
        let pod = pods::pod(view, pod);
        let reason = down(format!("pod {} {}", pod.subject.key, pod.state)).naming([pod.subject.clone()]);
        let reason = unknown::qualified(view, reason.since(pod.since), &unknown);
        return Some(reason.rooted_in(pod.into_waits().into_iter().next()));
    }
    view.rest_on(unknown);
    let deployment = view.among_known(|| view.get::<Deployment>(&key))?;
    let id = ObjectId::of(deployment);
    if deployment.spec.as_ref()?.replicas == Some(0) {
        let scale = Remedy::Scale { workload: id.clone(), replicas: 1 };
        return Some(down(format!("Deployment {key} is scaled to 0")).naming([id]).with_remedy(scale));
    }
    let status = deployment.status.as_ref().filter(|status| status.available_replicas.unwrap_or_default() == 0)?;
    let refusal = status.conditions.iter().flatten().find(|it| it.type_ == "ReplicaFailure" && it.status == "True");
    let refusal = refusal.and_then(|it| it.message.as_ref()).map(|message| Reason::new(Code::PodsRefused, message));
    Some(down(format!("Deployment {key} has no available pod")).naming([id]).rooted_in(refusal))
}
