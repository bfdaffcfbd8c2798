//! Reasons to wait in a cluster that runs OpenShift's real controllers. They come from the statuses and events that the
//! controllers have written, and from our planners where those follow the same rules. These reasons are also used in
//! place of the planners' answers when a dump of an emulated cluster lacks what the planners read.

use itertools::chain;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Event, Node},
};
use kube::ResourceExt;

use super::{joining, unknown};
use crate::{
    api::{
        BareMetalHost, Condition, HostState, Infrastructure, KubeletConfig, Machine, MachineConfigPool, MachineSet,
        PerformanceProfile, Phase,
        autoscaler::{CLUSTER_AUTOSCALER_NAME, ClusterAutoscaler},
        error_reason, keys,
        meta::Meta,
        pool_condition::{NODE_DEGRADED, RENDER_DEGRADED},
    },
    controllers::{
        autoscaler, drain, links,
        machine::set::Membership,
        machine_config::{
            pool::{members, rollout},
            render,
        },
    },
    engine::{Index, Kind, Lookup, ObjectId, View},
    model::{
        Settings,
        node::NodeExt,
        node_config::NodeConfig,
        reason::{Code, Explain, Reason, Remedy},
    },
};

const OUR_MACHINES: Index<Machine, ()> = Index::new("emulated", |machine| Vec::from_iter(machine.instance().map(drop)));
const OUR_NODES: Index<Node, ()> = Index::new("emulated", |node| Vec::from_iter(node.instance().map(drop)));
const OUR_HOSTS: Index<BareMetalHost, ()> =
    Index::new("emulated", |host| Vec::from_iter(host.annotation(keys::CLAIMED_BY).map(drop)));
const EVENTS_BY_OBJECT: Index<Event, String> =
    Index::new("object", |event| Vec::from_iter(event.involved_object.uid.clone()));

/// Whether any object that was read shows that fauxmetal's controllers run the cluster.
pub fn is_emulated(view: &View) -> bool {
    view.among_known(|| {
        view.get::<ConfigMap>(&Settings::key()).is_some()
            || view.count(&OUR_MACHINES, &()) + view.count(&OUR_NODES, &()) + view.count(&OUR_HOSTS, &()) > 0
    })
}

/// The kinds of object that [`reasons`] can explain.
pub fn kinds() -> [Kind; 8] {
    [
        Kind::of::<Machine>(),
        Kind::of::<MachineSet>(),
        Kind::of::<BareMetalHost>(),
        Kind::of::<Node>(),
        Kind::of::<MachineConfigPool>(),
        Kind::of::<KubeletConfig>(),
        Kind::of::<PerformanceProfile>(),
        Kind::of::<ClusterAutoscaler>(),
    ]
}

/// Returns the reasons that follow from an object's status, annotations and events, and from its related objects.
pub fn reasons(view: &View, ObjectId { kind, key }: &ObjectId) -> Vec<Reason> {
    let found = || match kind {
        _ if kind.is::<Machine>() => Some(Vec::from_iter(machine(view, view.get(key)?))),
        _ if kind.is::<MachineSet>() => Some(Vec::from_iter(machine_set(view, view.get(key)?))),
        _ if kind.is::<BareMetalHost>() => Some(Vec::from_iter(host(view.get(key)?))),
        _ if kind.is::<Node>() => Some(node(view, view.get(key)?)),
        _ if kind.is::<MachineConfigPool>() => Some(pool(view, view.get(key)?)),
        _ if kind.is::<KubeletConfig>() => Some(Vec::from_iter(kubelet_config(view.get(key)?))),
        _ if kind.is::<PerformanceProfile>() => Some(Vec::from_iter(profile(view.get(key)?))),
        _ if kind.is::<ClusterAutoscaler>() => Some(Vec::from_iter(cluster_autoscaler(view, view.get(key)?))),
        _ => None,
    };
    // The view may lack objects, as on a partial dump. `among_known` keeps that from marking these reasons as
    // uncertain. This is safe, since each function above checks for itself whether an object may just be unread before
    // it concludes anything from the object's absence.
    view.among_known(found).unwrap_or_default()
}

fn awaiting(message: impl ToString) -> Reason {
    Reason::new(Code::AwaitingController, message)
}

/// Explains why OpenShift's real Machine controller ignores a Machine, and so will not even finish its deletion.
pub fn unreconciled(view: &View, machine: &Machine) -> Option<Reason> {
    let reason = |lack: &str| {
        Reason::new(Code::MachineNotReconciled, format!("the Machine controller passes it over, since {lack}"))
    };
    let authority = machine.status.as_ref().and_then(|status| status.extra.get("authoritativeAPI")?.as_str());
    if let Some(other) = authority.filter(|it| !["", "MachineAPI"].contains(it)) {
        Some(reason(&format!("its authoritativeAPI is {other}")))
    } else if machine.label(keys::CLUSTER).is_none_or(str::is_empty) {
        let cluster = view
            .named::<Infrastructure>("cluster")
            .and_then(|it| Some(it.status.as_ref()?.infrastructure_name.clone()));
        let label = cluster.map(|value| Remedy::Label { object: ObjectId::of(machine), key: keys::CLUSTER, value });
        Some(reason(&format!("it lacks the label {}", keys::CLUSTER)).with_remedy(label))
    } else {
        let edit = Remedy::Edit(ObjectId::of(machine));
        machine.spec.provider_spec.value.is_none().then(|| reason("it has no providerSpec").with_remedy(edit))
    }
}

/// The message of an object's latest event with this reason.
pub fn last_event<'a>(view: &View<'a>, object: &impl Meta, reason: &str) -> Option<&'a str> {
    let events = view
        .find(&EVENTS_BY_OBJECT, &object.id().to_owned())
        .into_iter()
        .filter(|it| it.reason.as_deref() == Some(reason));
    events.max_by_key(|it| it.last_timestamp.as_ref().map_or(it.created_at(), |time| time.0))?.message.as_deref()
}

/// Extracts the namespace of the first pod that is named in an error message from OpenShift's real drain.
pub fn namespace_in(message: &str) -> Option<&str> {
    let after = [r#"" -n ""#, r#"" in namespace ""#].into_iter().find_map(|mark| message.split_once(mark))?.1;
    Some(after.split_once('"')?.0)
}

fn machine(view: &View, machine: &Machine) -> Option<Reason> {
    let status = machine.status.as_ref();
    let error = status.and_then(|status| status.error_message.as_deref());
    let lacks_host = status.and_then(|it| it.error_reason.as_deref()) == Some(error_reason::INSUFFICIENT_RESOURCES);
    let (said, unknown) = view.trace(|| error.or_else(|| last_event(view, machine, "FailedCreate")));
    let reason = |code, message: &str| unknown::qualified(view, Reason::new(code, message), &unknown);
    unreconciled(view, machine).or(match machine.phase() {
        _ if machine.is_deleting() => None,
        None => Some(awaiting("the Machine controller has yet to give it a phase")),
        Some(Phase::Failed) => {
            let message = said.map_or("it has failed".to_owned(), |said| format!("it has failed: {said}"));
            Some(reason(Code::MachineFailed, &message).with_remedy(Remedy::Delete(ObjectId::of(machine))))
        }
        Some(Phase::Provisioning) if lacks_host => Some(reason(Code::NoHost, said.unwrap_or("it has no host"))),
        Some(Phase::Provisioning) => {
            Some(reason(Code::InstanceStarting, said.unwrap_or("its instance is being created")))
        }
        Some(Phase::Provisioned) if machine.node_ref().is_none() => Some(joining::of_machine(view, machine)),
        _ => None,
    })
}

fn machine_set(view: &View, set: &MachineSet) -> Option<Reason> {
    let count = view.known(|| Membership::of(view, set)).ok()?.ok()?.members.len();
    let is_off = !set.is_deleting() && usize::try_from(set.spec.replicas).is_ok_and(|wanted| wanted != count);
    is_off.then(|| awaiting(format!("its controller has yet to scale it from {count} to {}", set.spec.replicas)))
}

fn host(host: &BareMetalHost) -> Option<Reason> {
    let lift = |code, key: &str, message| {
        let remove = Remedy::RemoveAnnotation { object: ObjectId::of(host), key: key.to_owned() };
        host.annotation(key).map(|_| Reason::new(code, message).with_remedy(remove))
    };
    let is_on = host.status.as_ref().is_some_and(|status| status.powered_on);
    let hold = host.annotations().keys().find(|key| key.split_once('/').is_some_and(|(of, _)| of == keys::REBOOT));
    let by_state = || {
        use HostState::*;
        match host.state() {
            New => Some(awaiting("the host controller has yet to register it")),
            Unmanaged if host.spec.consumer_ref.is_none() => {
                Some(Reason::new(Code::HostUnmanaged, "it is unmanaged, for want of BMC details"))
            }
            state
            @ (Registering | Inspecting | Preparing | Provisioning | Deprovisioning | PoweringOffBeforeDelete) => {
                Some(Reason::new(Code::HostBusy, format!("it is {state}")))
            }
            Provisioned | ExternallyProvisioned if !is_on => match hold {
                Some(key) => Some(Reason::new(Code::HostHeldOff, format!("the annotation {key} holds it powered off"))),
                None => host.spec.online.then(|| Reason::new(Code::HostBusy, "it has yet to be powered on")),
            },
            _ => None,
        }
    };
    lift(Code::HostPaused, keys::PAUSED, "it is paused")
        .or_else(|| lift(Code::HostDetached, keys::DETACHED, "it is detached"))
        .or_else(|| host.masked_error().map(|message| Reason::new(Code::HostError, message)))
        .or_else(by_state)
}

fn node(view: &View, node: &Node) -> Vec<Reason> {
    let not_ready = node.condition("Ready").filter(|ready| ready.status != "True").map(|ready| {
        let since = ready.last_transition_time.as_ref().map(|time| time.0);
        let said = ready.message.as_deref().unwrap_or_default().trim_end_matches('.');
        let host = links::last_host_of_node(node).and_then(|key| view.get::<BareMetalHost>(&key));
        // Only a provisioned host is reported as powered off. An unmanaged host's BMC is never asked about the power,
        // so that host's status always says that it is off.
        let is_off = host.is_some_and(|host| {
            matches!(host.state(), HostState::Provisioned | HostState::ExternallyProvisioned)
                && host.status.as_ref().is_some_and(|status| !status.powered_on)
        });
        let cause = is_off.then(|| Reason::new(Code::HostPoweredOff, "its host is powered off"));
        Reason::new(Code::NodeNotReady, format!("Ready is {}: {said}", ready.status))
            .since(since)
            .rooted_in(cause.or_else(|| joining::client_request(view, node)))
    });
    let config = NodeConfig::of(node);
    let failure = node.annotation(keys::CONFIG_REASON).filter(|it| !it.is_empty() && config.is_degraded());
    let failure = failure.map(|said| Reason::new(Code::NodeUnavailable, format!("its update has failed: {said}")));
    let update = match config.desired.filter(|desired| config.current != Some(*desired)) {
        _ if is_draining(node) => draining(view, node),
        Some(desired) if failure.is_none() && not_ready.is_none() => {
            vec![awaiting(format!("its update to {desired} is not finished"))]
        }
        _ => Vec::new(),
    };
    chain!(not_ready, update, failure, joining::serving_request(view, node)).collect()
}

/// Whether an update is draining the Node. Before OpenShift 4.11 no annotation said so, and only the cordon shows it.
fn is_draining(node: &Node) -> bool {
    let config = NodeConfig::of(node);
    match node.annotation(keys::DESIRED_DRAIN) {
        Some(asked) => asked.starts_with("drain-") && node.annotation(keys::LAST_APPLIED_DRAIN) != Some(asked),
        None => node.is_cordoned() && config.current != config.desired,
    }
}

fn draining(view: &View, node: &Node) -> Vec<Reason> {
    let (holdouts, unknown) = view.trace(|| drain::holdouts(view, node));
    if holdouts.is_empty() {
        return vec![unknown::qualified(
            view,
            Reason::new(Code::UpdateDraining, "its update is draining it"),
            &unknown,
        )];
    }
    let reason = |holdout: &drain::Holdout| {
        Reason::new(Code::UpdateDraining, format!("its update is draining it: {holdout}"))
            .caused_by(holdout.explain(&ObjectId::of(node)))
    };
    holdouts.iter().map(reason).collect()
}

fn pool(view: &View, pool: &MachineConfigPool) -> Vec<Reason> {
    let id = ObjectId::of(pool);
    let said = |type_| pool.condition(type_).filter(|it| Condition::is_true(it)).and_then(|it| it.message.as_ref());
    let failures = [(RENDER_DEGRADED, Code::RenderFailed), (NODE_DEGRADED, Code::NodeUnavailable)];
    let failures = failures.into_iter().filter_map(|(type_, code)| Some(Reason::new(code, said(type_)?)));
    // `render::obstacle` finds only what blocks rendering before the MachineConfigs are merged. The merge itself is not
    // tried here, since our merge could fail on a MachineConfig that upstream accepts. If upstream's merge fails, the
    // pool's condition `RenderDegraded` says so, and is already in `failures`.
    let unrendered = render::obstacle(view, pool).map(|wait| wait.explain(&id));
    let is_paused = pool.spec.paused && !pool.is_updated();
    let held = match is_paused {
        true => Some(rollout::Wait::Paused),
        false => view.known(|| rollout::wait_under_upstream(view, pool)).ok().flatten(),
    };
    let waits: Vec<_> = chain!(failures, unrendered, held.map(|wait| wait.explain(&id))).collect();
    let is_idle = || view.known(|| members(view, pool).iter().all(|it| !it.is_unavailable())).unwrap_or(false);
    if waits.is_empty() && !pool.is_updated() && is_idle() {
        return vec![awaiting("its controller has yet to update it")];
    }
    waits
}

fn kubelet_config(config: &KubeletConfig) -> Option<Reason> {
    let edit = Remedy::Edit(ObjectId::of(config));
    match config.failure() {
        Some(said) => Some(Reason::new(Code::KubeletConfigFailed, said).with_remedy(edit)),
        None => config.verdict().is_none().then(|| awaiting("its controller has yet to accept it")),
    }
}

fn profile(profile: &PerformanceProfile) -> Option<Reason> {
    match profile.condition("Degraded") {
        None => Some(awaiting("its controller has yet to accept it")),
        Some(degraded) => {
            let said = degraded.message.as_deref().unwrap_or("it is Degraded");
            degraded.is_true().then(|| Reason::new(Code::ProfileDegraded, said))
        }
    }
}

fn cluster_autoscaler(view: &View, autoscaler: &ClusterAutoscaler) -> Option<Reason> {
    let is_undeployed = matches!(view.lookup::<Deployment>(&autoscaler::deployment_key()), Lookup::Absent);
    (is_undeployed && autoscaler.short_name() == CLUSTER_AUTOSCALER_NAME && !autoscaler.is_deleting())
        .then(|| awaiting("its operator has yet to deploy it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_of_upstreams_drain_errors_name_the_namespace() {
        for message in [
            r#"Node drain requeued: [error when evicting pods/"db-0" -n "shop": global timeout reached: 20s]"#,
            r#"error when waiting for pod "db-0" in namespace "shop" to terminate: context deadline exceeded"#,
        ] {
            assert_eq!(namespace_in(message), Some("shop"));
        }
        assert_eq!(namespace_in("drain not permitted: requeue in: 20s"), None);
    }
}
