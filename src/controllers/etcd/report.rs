//! Reports etcd's members where OpenShift shows them: in the ClusterOperator and in the ConfigMap of endpoints.

use std::{collections::BTreeMap, convert::Infallible};

use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;

use super::roster::Roster;
use crate::{
    api::{ClusterOperator, Condition, meta::ObjectKey},
    engine::{Effect, Plan, View},
    model::etcd::{ETCD_NAMESPACE, ETCD_OPERATOR, NO_QUORUM},
};

pub fn plan_operator(view: &View) -> Plan<Infallible> {
    let Some(roster) = Roster::of(view) else { return Plan::idle() };
    let (unhealthy, voters) = (roster.unhealthy(), roster.voters().count());
    let state = match unhealthy.iter().map(|name| format!(", {name} is unhealthy")).join("") {
        none if none.is_empty() => format!("{voters} members are available"),
        some => format!("{} of {voters} members are available{some}", voters - unhealthy.len()),
    };
    let available = Condition::new("Available", roster.has_quorum())
        .with_reason(if roster.has_quorum() { "AsExpected" } else { NO_QUORUM })
        .with_message(format!("EtcdMembersAvailable: {state}"));
    let degraded = match unhealthy.is_empty() {
        true => Condition::new("Degraded", false).with_reason("AsExpected"),
        false => Condition::new("Degraded", true)
            .with_reason("EtcdMembers_UnhealthyMembers")
            .with_message(format!("EtcdMembersDegraded: {state}")),
    };
    Plan::of(view.named::<ClusterOperator>(ETCD_OPERATOR).and_then(|operator| {
        Effect::patch_status(operator, |operator| {
            let conditions = &mut operator.status.get_or_insert_default().conditions;
            [available, degraded].into_iter().for_each(|condition| conditions.set_keeping_time(condition, view.now()));
        })
    }))
}

pub fn plan_endpoints(view: &View) -> Plan<Infallible> {
    let Some(Roster { membership, .. }) = Roster::of(view) else { return Plan::idle() };
    let endpoints: BTreeMap<_, _> = membership.voters().map(|it| (it.instance.clone(), it.address.clone())).collect();
    let key = ObjectKey::new(ETCD_NAMESPACE, "etcd-endpoints");
    Plan::of(match view.get::<ConfigMap>(&key) {
        // The cache holds only this ConfigMap's keys. Comparing them is enough, since a member's address never changes.
        Some(map) if map.data.iter().flat_map(BTreeMap::keys).eq(endpoints.keys()) => None,
        Some(map) => Effect::patch(map, |map| map.data = Some(endpoints)),
        None => {
            let mut map = ConfigMap { data: Some(endpoints), ..ConfigMap::default() };
            (map.metadata.namespace, map.metadata.name) = (Some(key.namespace), Some(key.name));
            Some(Effect::create(&map))
        }
    })
}
