//! Works out the ClusterVersion's condition `Upgradeable`, which forbids an upgrade to the next minor version.

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::ConfigMap;
use semver::Version;
use serde_json::json;

use crate::{
    api::{
        ClusterOperator, MachineConfigPool, UPGRADEABLE, UpdateRequest,
        meta::{Meta, ObjectKey},
    },
    controllers::{
        links::release::{self, MACHINE_CONFIG_OPERATOR},
        trimmed::{ADMIN_ACKS, ADMIN_GATES},
    },
    engine::{ObjectId, View},
    model::reason::Remedy,
};

/// A reason why the cluster may not be upgraded. The `reason` and `message` strings are upstream's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Objection {
    pub reason: String,
    pub message: String,
    /// The objects that keep the cluster from being upgraded, such as degraded MachineConfigPools.
    pub culprits: Vec<ObjectId>,
    pub remedy: Option<Remedy>,
}

impl Objection {
    pub fn new(reason: &str, message: impl ToString) -> Self {
        Self { reason: reason.to_owned(), message: message.to_string(), ..Self::default() }
    }
}

/// Sums up everything that forbids a minor upgrade.
pub fn to_minor_upgrade(view: &View, request: &UpdateRequest, is_updating: bool) -> Option<Objection> {
    let in_progress = is_updating.then(|| {
        let message = "An update is already in progress and the details are in the Progressing condition";
        Objection::new("UpdateInProgress", message)
    });
    let all = chain!(to_any_upgrade(request), of_admin_gates(view), of_operators(view), in_progress).collect_vec();
    if all.len() < 2 {
        return all.into_iter().next();
    }
    let message = format!(
        "Cluster should not be upgraded between minor versions for multiple reasons: {}{}",
        all.iter().map(|it| &it.reason).join(","),
        all.iter().map(|it| format!("\n* {}", it.message)).join("")
    );
    Some(Objection {
        culprits: all.iter().flat_map(|it| it.culprits.clone()).collect(),
        remedy: all.into_iter().find_map(|it| it.remedy),
        ..Objection::new("MultipleReasons", message)
    })
}

/// Forbids an upgrade if `spec.overrides` marks a component as unmanaged. This is the only check that forbids patch
/// upgrades as well as minor upgrades.
pub fn to_any_upgrade(request: &UpdateRequest) -> Option<Objection> {
    let message = "Disabling ownership via cluster version overrides prevents upgrades. Please remove overrides before continuing.";
    request.overrides.iter().any(|it| it.unmanaged).then(|| Objection::new("ClusterVersionOverridesSet", message))
}

fn of_admin_gates(view: &View) -> Option<Objection> {
    let [gates, acks] = [ADMIN_GATES, ADMIN_ACKS].map(|(namespace, name)| ObjectKey::new(namespace, name));
    let data = |key| view.among_known(|| view.get::<ConfigMap>(key)).and_then(|map| map.data.as_ref());
    let Version { major, minor, .. } = release::completed(view);
    let is_acknowledged = |gate| data(&acks).and_then(|acks| acks.get(gate)).is_some_and(|answer| answer == "true");
    let open = data(&gates)?.iter().filter(|(gate, _)| gate.starts_with(&format!("ack-{major}.{minor}-")));
    let open = open.filter(|(gate, _)| !is_acknowledged(*gate)).collect_vec();
    let answers: serde_json::Map<_, _> = open.iter().map(|(gate, _)| ((*gate).clone(), json!("true"))).collect();
    (!open.is_empty()).then(|| Objection {
        remedy: Some(Remedy::Patch(ObjectId::keyed::<ConfigMap>(&acks), json!({"data": answers}))),
        ..Objection::new("AdminAckRequired", open.iter().map(|(_, text)| text).sorted().join(" "))
    })
}

fn of_operators(view: &View) -> Option<Objection> {
    let against = view.all::<ClusterOperator>().into_iter().filter_map(|operator| {
        let condition = operator.condition(UPGRADEABLE).filter(|it| it.status == false.into())?;
        let [reason, message] = [&condition.reason, &condition.message].map(|it| it.as_deref().unwrap_or_default());
        Some((operator.short_name(), reason, message))
    });
    let against = against.collect_vec();
    let start = |name| format!("Cluster operator {name} should not be upgraded between minor versions");
    let objection = match against[..] {
        [] => return None,
        [(name, reason, message)] => Objection::new(reason, format!("{}: {message}", start(name))),
        _ => {
            let lines =
                against.iter().map(|(name, reason, message)| format!("\n* {}: {reason}: {message}", start(name)));
            let heading = "Multiple cluster operators should not be upgraded between minor versions:".to_owned();
            Objection::new("ClusterOperatorsNotUpgradeable", chain([heading], lines).join(""))
        }
    };
    let is_about_pools = against.iter().any(|(name, ..)| *name == MACHINE_CONFIG_OPERATOR);
    let pools = if is_about_pools { view.all::<MachineConfigPool>() } else { Vec::new() };
    Some(Objection {
        culprits: pools.into_iter().filter(|it| it.is_degraded()).map(ObjectId::of).collect(),
        ..objection
    })
}
