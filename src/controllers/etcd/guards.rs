//! Keeps a guard pod on each master, one for each etcd member. As on OpenShift, a guard pod exists only to protect the
//! quorum. The guard pods' PodDisruptionBudget lets only one of them be evicted at a time, so only one master can be
//! drained at a time.

use std::convert::Infallible;

use k8s_openapi::{
    api::{
        core::v1::{Container, Node, Pod, PodSpec, Toleration},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{ResourceExt, api::ObjectMeta};

use super::roster::{is_emulated, masters};
use crate::{
    api::{
        Machine, keys,
        meta::{Meta, ObjectKey},
    },
    controllers::links,
    engine::{Effect, Event, Plan, View},
    model::{
        etcd::{ETCD_NAMESPACE, GUARD, GUARD_BUDGET, GUARD_IMAGE, GUARD_LABEL, hook},
        node::NodeExt,
        pod::PodExt,
        shorthand::{named_in, string_map},
    },
};

pub fn plan_pod(view: &View, node: &Node) -> Plan<Infallible> {
    if node.label(keys::ROLE_MASTER).is_none() || node.instance().is_none() || !is_emulated(view) {
        return Plan::idle();
    }
    let key = ObjectKey::new(ETCD_NAMESPACE, format!("{GUARD}-{}", node.short_name()));
    let is_released =
        |machine: &Machine| machine.is_deleting() && !machine.spec.lifecycle_hooks.pre_drain.contains(&hook());
    let has_left = links::machine_of_node(view, node).is_some_and(is_released);
    Plan::of(match view.get::<Pod>(&key) {
        None if node.is_cordoned() || node.is_deleting() || has_left => None,
        None => Some(Effect::create(&guard(key, node)).on_behalf_of(node)),
        Some(pod) if pod.is_deleting() => None,
        // The pod is deleted, not evicted: if this etcd member is dead, the guards' PodDisruptionBudget allows no more
        // disruptions, so an eviction would be refused.
        Some(pod) if has_left && node.is_cordoned() => {
            let message = format!("successfully removed the guard pod {} of a master that is being deleted", key.name);
            Some(Effect::delete(pod).announcing(Event::normal(node, "QuorumGuardRemoved", message)))
        }
        Some(pod) => pod.is_finished().then(|| Effect::delete(pod)),
    })
}

fn guard(ObjectKey { namespace, name }: ObjectKey, node: &Node) -> Pod {
    let spec = PodSpec {
        node_name: Some(node.name_any()),
        containers: vec![Container { name: "guard".into(), image: Some(GUARD_IMAGE.into()), ..Container::default() }],
        tolerations: Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]),
        priority_class_name: Some("system-cluster-critical".into()),
        termination_grace_period_seconds: Some(3),
        ..PodSpec::default()
    };
    let metadata = ObjectMeta { labels: Some(string_map(&[GUARD_LABEL])), ..named_in(&namespace, name) };
    Pod { metadata, spec: Some(spec), status: None }
}

pub fn plan_budget(view: &View) -> Plan<Infallible> {
    let budget =
        is_emulated(view).then(|| view.get::<PodDisruptionBudget>(&ObjectKey::new(ETCD_NAMESPACE, GUARD_BUDGET)));
    Plan::of(budget.flatten().and_then(|budget| {
        let needed = i32::try_from(masters(view).len().checked_sub(1)?).ok()?;
        Effect::patch(budget, |budget| {
            let spec = budget.spec.get_or_insert_default();
            (spec.min_available, spec.unhealthy_pod_eviction_policy) = (Some(IntOrString::Int(needed)), None);
        })
    }))
}
