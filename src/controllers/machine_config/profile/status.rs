//! Works out and writes a PerformanceProfile's conditions.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::{binding::BindingError, components, tuned};
use crate::{
    api::{
        Condition, ConditionStatus, KubeletConfig, MachineConfigPool, PerformanceProfile, TUNING_NAMESPACE,
        TunedProfile,
        meta::{Meta, whole_seconds},
        pool_condition::{NODE_DEGRADED, RENDER_DEGRADED},
    },
    engine::{Effect, Index, View},
};

const FAILED_TUNINGS: Index<TunedProfile, ()> =
    Index::new("failed", |tuning| Vec::from_iter(failure(tuning).map(drop)));

/// Why a profile is Degraded. If several causes hold, the earliest variant is reported. The `Display` text is the
/// condition's message.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Degraded {
    #[error(transparent)]
    Binding(BindingError),
    #[error("{0}")]
    Components(String),
    #[error("{0}")]
    KubeletConfig(String),
    #[error("{message}")]
    Pool { pool: String, message: String },
    #[error("{0}")]
    Tuned(String),
}

impl Degraded {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Binding(BindingError::NoPool(_) | BindingError::SeveralPools(_)) => "GettingMachineConfigPoolFailed",
            Self::Binding(_) => "BadMachineConfigLabels",
            Self::Components(_) => "ComponentCreationFailed",
            Self::KubeletConfig(_) => "KubeletConfig failure",
            Self::Pool { .. } => "MCPDegraded",
            Self::Tuned(_) => "TunedProfileDegraded",
        }
    }
}

/// Returns any failure to apply the profile's generated objects to the pool's Nodes.
pub(super) fn trouble_downstream(
    view: &View,
    profile: &PerformanceProfile,
    pool: &MachineConfigPool,
) -> Option<Degraded> {
    if let Some(message) = view.named::<KubeletConfig>(&components::name(profile)).and_then(KubeletConfig::failure) {
        return Some(Degraded::KubeletConfig(message.to_owned()));
    }
    let subject = format!("Machine config pool {}", pool.short_name());
    let degraded = [NODE_DEGRADED, RENDER_DEGRADED].into_iter().filter_map(|type_| pool.condition(type_));
    let message: String = degraded.filter(|it| it.is_true()).map(|condition| quote(&subject, condition)).collect();
    if !message.is_empty() {
        return Some(Degraded::Pool { pool: pool.short_name().to_owned(), message });
    }
    let failed = view.find(&FAILED_TUNINGS, &()).into_iter().filter_map(|tuning| {
        let node = view.named::<Node>(tuning.short_name()).filter(|node| super::validation::selects(profile, node))?;
        Some(quote(&format!("Tuned {}", node.short_name()), failure(tuning)?))
    });
    failed.reduce(|all, next| all + &next).map(Degraded::Tuned)
}

fn failure(tuning: &TunedProfile) -> Option<&Condition> {
    let conditions = &tuning.status.as_ref()?.conditions;
    conditions.get("Applied").filter(|applied| applied.status == ConditionStatus::False)?;
    conditions.get("Degraded").filter(|degraded| degraded.is_true())
}

fn quote(subject: &str, condition: &Condition) -> String {
    let parts = [("Reason", &condition.reason), ("Message", &condition.message)];
    let said =
        parts.into_iter().filter_map(|(part, text)| Some((part, text.as_ref().filter(|text| !text.is_empty())?)));
    said.map(|(part, text)| format!("{subject} Degraded {part}: {text}.\n")).collect()
}

/// Writes the profile's status. As in upstream, all four conditions get a new time when any of them changes.
pub(super) fn write(profile: &PerformanceProfile, degraded: Option<&Degraded>, now: Timestamp) -> Option<Effect> {
    let last = match degraded {
        Some(degraded) => Condition::new("Degraded", true).with_reason(degraded.reason()).with_message(degraded),
        None => Condition::new("Degraded", false),
    };
    let is_healthy = degraded.is_none();
    let conditions = [
        Condition::new("Available", is_healthy),
        Condition::new("Upgradeable", is_healthy),
        Condition::new("Progressing", false),
        last,
    ];
    let gist = |it: &Condition| (it.type_.clone(), it.status.clone(), it.reason.clone(), it.message.clone());
    let now = whole_seconds(now);
    Effect::patch_status(profile, |after| {
        let status = after.status.get_or_insert_default();
        status.tuned = Some(format!("{TUNING_NAMESPACE}/{}", tuned::name(profile)));
        status.runtime_class = Some(components::name(profile));
        if !status.conditions.iter().map(gist).eq(conditions.iter().map(gist)) {
            let extra = || [("lastHeartbeatTime".to_owned(), now.to_string().into())].into();
            status.conditions =
                conditions.map(|it| Condition { last_transition_time: now, extra: extra(), ..it }).into();
        }
    })
}
