//! Reasons to wait in a cluster that runs OpenShift's real controllers. Our planners cannot know what those controllers
//! wait for, so the reasons come from the statuses and events that the controllers have written.

use k8s_openapi::api::core::v1::{ConfigMap, Event, Node};

use crate::{
    api::{
        BareMetalHost, Condition, HostState, Infrastructure, Machine, MachineConfigPool, Phase, keys,
        meta::Meta,
        pool_condition::{NODE_DEGRADED, RENDER_DEGRADED},
    },
    controllers::drain,
    engine::{Index, ObjectId, View},
    model::{
        Settings,
        node::NodeExt,
        node_config::NodeConfig,
        reason::{Code, Explain, Reason, Remedy},
    },
};

const EMULATED: Index<Machine, ()> = Index::new("emulated", |machine| Vec::from_iter(machine.instance().map(drop)));
const EVENTS_BY_OBJECT: Index<Event, String> =
    Index::new("object", |event| Vec::from_iter(event.involved_object.uid.clone()));

pub fn is_emulated(view: &View) -> bool {
    view.get::<ConfigMap>(&Settings::key()).is_some() || view.count(&EMULATED, &()) > 0
}

/// The reasons that an object's own status, annotations and events give.
pub fn reasons(view: &View, ObjectId { kind, key }: &ObjectId) -> Vec<Reason> {
    match kind {
        _ if kind.is::<Machine>() => Vec::from_iter(view.get(key).and_then(|it| machine(view, it))),
        _ if kind.is::<BareMetalHost>() => Vec::from_iter(view.get(key).and_then(host)),
        _ if kind.is::<Node>() => view.get(key).map(|it| node(view, it)).unwrap_or_default(),
        _ if kind.is::<MachineConfigPool>() => view.get(key).map(pool).unwrap_or_default(),
        _ => Vec::new(),
    }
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
    let error = machine.status.as_ref().and_then(|status| status.error_message.as_deref());
    let said = error.or_else(|| last_event(view, machine, "FailedCreate"));
    unreconciled(view, machine).or(match machine.phase() {
        _ if machine.is_deleting() => None,
        Some(Phase::Failed) => {
            let failed =
                Reason::new(Code::MachineFailed, format!("it has failed: {}", said.unwrap_or("no cause is recorded")));
            Some(failed.with_remedy(Remedy::Delete(ObjectId::of(machine))))
        }
        Some(Phase::Provisioning) => {
            Some(Reason::new(Code::InstanceStarting, said.unwrap_or("its instance is being created")))
        }
        Some(Phase::Provisioned) => Some(Reason::new(
            Code::NodeNotRegistered,
            "its Node has not registered; a pending certificate request would explain that",
        )),
        _ => None,
    })
}

fn host(host: &BareMetalHost) -> Option<Reason> {
    let lift = |code, key: &str, message| {
        let remove = Remedy::RemoveAnnotation { object: ObjectId::of(host), key: key.to_owned() };
        host.annotation(key).map(|_| Reason::new(code, message).with_remedy(remove))
    };
    let error = host.masked_error();
    let is_busy = {
        use HostState::*;
        matches!(
            host.state(),
            Registering | Inspecting | Preparing | Provisioning | Deprovisioning | PoweringOffBeforeDelete
        )
    };
    lift(Code::HostPaused, keys::PAUSED, "it is paused")
        .or_else(|| lift(Code::HostDetached, keys::DETACHED, "it is detached"))
        .or_else(|| error.map(|message| Reason::new(Code::HostError, message)))
        .or_else(|| is_busy.then(|| Reason::new(Code::HostBusy, format!("it is {}", host.state()))))
}

fn node(view: &View, node: &Node) -> Vec<Reason> {
    let not_ready = node.condition("Ready").filter(|ready| ready.status != "True").map(|ready| {
        let since = ready.last_transition_time.as_ref().map(|time| time.0);
        let said = ready.message.as_deref().unwrap_or_default().trim_end_matches('.');
        Reason::new(Code::NodeNotReady, format!("Ready is {}: {said}", ready.status)).since(since)
    });
    let config = NodeConfig::of(node);
    let failure = node.annotation(keys::CONFIG_REASON).filter(|it| !it.is_empty() && config.is_degraded());
    let failure = failure.map(|said| Reason::new(Code::NodeUnavailable, format!("its update has failed: {said}")));
    let is_draining = node.is_cordoned() && config.current != config.desired;
    let draining = is_draining.then(|| drain::holdouts(view, node)).into_iter().flatten().map(|holdout| {
        Reason::new(Code::UpdateDraining, format!("its update is draining it: {holdout}"))
            .caused_by(holdout.explain(&ObjectId::of(node)))
    });
    not_ready.into_iter().chain(draining).chain(failure).collect()
}

fn pool(pool: &MachineConfigPool) -> Vec<Reason> {
    let said = |type_| pool.condition(type_).filter(|it| Condition::is_true(it)).and_then(|it| it.message.as_ref());
    let failures = [(RENDER_DEGRADED, Code::RenderFailed), (NODE_DEGRADED, Code::NodeUnavailable)];
    let failures = failures.into_iter().filter_map(|(type_, code)| Some(Reason::new(code, said(type_)?)));
    let resume = Remedy::Patch(ObjectId::of(pool), serde_json::json!({"spec": {"paused": false}}));
    let paused = (pool.spec.paused && !pool.is_updated())
        .then(|| Reason::new(Code::PoolPaused, "it is paused").with_remedy(resume));
    failures.chain(paused).collect()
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
