//! Merges the MachineConfigs that a pool selects into one rendered MachineConfig, which becomes the pool's target.
//!
//! A pool's target is set only to a rendered MachineConfig that already exists.

mod error;
mod merge;
mod parse;
pub mod reconcilable;

use itertools::Itertools;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use semver::Version;

use self::reconcilable::Unreconcilable;
pub use self::{error::RenderError, merge::IGNITION_VERSION};
use super::{generated, pool::status, pool_settings};
use crate::{
    api::{
        KubeletConfig, MachineConfig, MachineConfigPool, MachineConfigSpec, WORKER_POOL, identity::Digest, keys,
        meta::Meta, selector::Selector,
    },
    controllers::links::release,
    engine::{Effect, Event, Index, Plan, View},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

const BY_RENDERED: Index<MachineConfig, bool> = Index::new("rendered", |config| vec![config.is_rendered()]);

/// Why a pool's MachineConfigs are not being rendered into a new target config.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("spec.machineConfigSelector is empty, so nothing is rendered")]
    SelectingAll,
    #[error("nothing is rendered until KubeletConfig {name} is accepted{}", failure.iter().map(|it| format!(": {it}")).join(""))]
    KubeletConfig { name: String, failure: Option<String> },
    #[error("{}rendering fails: {error}", error.culprit().map_or(String::new(), |name| format!("at MachineConfig {name}, ")))]
    Failed { error: RenderError },
}

impl Explain for Wait {
    fn explain(&self, pool: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        match self {
            Self::SelectingAll => reason(Code::InvalidSpec).with_remedy(Remedy::Edit(pool.clone())),
            Self::KubeletConfig { name, failure } => {
                let config = ObjectId::named::<KubeletConfig>(name);
                let edit = failure.as_ref().map(|_| Remedy::Edit(config.clone()));
                reason(Code::KubeletConfigPending).naming([config]).with_remedy(edit)
            }
            Self::Failed { error } => {
                let culprit = error.culprit().map(ObjectId::named::<MachineConfig>);
                let edit = Remedy::Edit(culprit.clone().unwrap_or_else(|| pool.clone()));
                reason(Code::RenderFailed).naming(culprit).with_remedy(edit)
            }
        }
    }
}

/// Returns what keeps a pool from being rendered before its MachineConfigs are even read: an empty
/// `machineConfigSelector`, or a KubeletConfig for the pool that has not been accepted.
pub fn obstacle(view: &View, pool: &MachineConfigPool) -> Option<Wait> {
    if pool.spec.machine_config_selector.as_ref().is_some_and(status::is_empty) {
        return Some(Wait::SelectingAll);
    }
    let config = view.all::<KubeletConfig>().into_iter().find(|config| pool_settings::holds_up(config, pool))?;
    Some(Wait::KubeletConfig { name: config.name_any(), failure: config.failure().map(Into::into) })
}

pub fn plan(view: &View, pool: &MachineConfigPool) -> Plan<Wait> {
    if pool.is_deleting() {
        return Plan::idle();
    }
    if let Some(wait) = obstacle(view, pool) {
        let message = "This machineconfigpool is selecting all machineconfigs. A non-empty selector is required.";
        let warning = (wait == Wait::SelectingAll).then(|| Event::warning(pool, "SelectingAll", message));
        return Plan::wait(wait).reporting(warning);
    }
    let fail = |error: RenderError| {
        let report = status::report_render(pool, Some(&error), view.now());
        Plan::wait(Wait::Failed { error }).and(report)
    };
    match next_write(view, pool) {
        Err(error) => fail(error),
        Ok(None) => Plan::of(status::report_render(pool, None, view.now())),
        Ok(Some(write)) => match view.refusal(&write) {
            Some(refusal) => fail(RenderError::Refused(refusal.clone())).and(write),
            None => Plan::of(write),
        },
    }
}

/// Returns the next write: first the one that creates the rendered MachineConfig, then the pool's reference to it.
fn next_write(view: &View, pool: &MachineConfigPool) -> Result<Option<Effect>, RenderError> {
    let (inputs, release) = (inputs(view, pool)?, release::rendered(view));
    let spec = merge::all(&inputs, &release)?;
    if let Some(current) = pool.target().and_then(|name| view.named::<MachineConfig>(name)) {
        // A rendered MachineConfig's name contains a hash of its spec. So if the name is unchanged, `current.spec` can
        // differ from `spec` only because someone edited it by hand. Such an edit must always be undone, so it is not
        // checked for changes that cannot be made to a running Node.
        if current.short_name() != name(pool, &spec) {
            reconcilable::check(&current.spec, &spec).map_err(|cause| blame(current, &inputs, &release, cause))?;
        }
    }
    let rendered = rendered(pool, spec, &release);
    let name = rendered.name_any();
    let is_new = view.named::<MachineConfig>(&name).is_none();
    if let Some(write) = generated::ensure_config(view, rendered) {
        let message = format!("{name} successfully generated (release version: {release})");
        let event = is_new.then(|| Event::normal(pool, "RenderedConfigGenerated", message));
        return Ok(Some(event.into_iter().fold(write, Effect::announcing)));
    }
    let source = inputs.iter().map(|input| ObjectReference { uid: None, ..input.object_ref(&()) }).collect();
    Ok(Effect::patch(pool, |pool| (pool.spec.configuration.name, pool.spec.configuration.source) = (name, source)))
}

/// Returns the pool's MachineConfigs in the order of merging. The worker MachineConfigs come first, so that a custom
/// pool's own MachineConfigs override them.
fn inputs<'a>(view: &View<'a>, pool: &MachineConfigPool) -> Result<Vec<&'a MachineConfig>, RenderError> {
    let parse = |field, selector: &Option<_>| {
        selector.as_ref().map(Selector::parse).transpose().map_err(|cause| RenderError::BadSelector(field, cause))
    };
    parse("nodeSelector", &pool.spec.node_selector)?;
    let selector = parse("machineConfigSelector", &pool.spec.machine_config_selector)?.unwrap_or_default();
    let mut inputs = view.find(&BY_RENDERED, &false);
    inputs.retain(|config| !selector.is_empty() && selector.matches(config.labels()));
    inputs.sort_by_key(|config| (config.label(keys::CONFIG_ROLE) != Some(WORKER_POOL), config.short_name()));
    if inputs.is_empty() { Err(RenderError::NoInputs(selector)) } else { Ok(inputs) }
}

/// Blames a change that cannot be made to a running Node on the input MachineConfig that causes it. If no input does,
/// as when the cause is a deleted MachineConfig, the first input is blamed.
fn blame(current: &MachineConfig, inputs: &[&MachineConfig], release: &Version, cause: Unreconcilable) -> RenderError {
    let brings_it = |input: &&&MachineConfig| {
        merge::all(&[input], release).is_ok_and(|alone| {
            reconcilable::check(&MachineConfigSpec::default(), &alone).is_err_and(|found| found == cause)
        })
    };
    let config = inputs.iter().rfind(brings_it).or(inputs.first()).map(|input| input.name_any()).unwrap_or_default();
    RenderError::Unreconcilable { current: current.name_any(), config, cause }
}

/// Names a rendered MachineConfig. Only the content is hashed, so equal content always gets the same suffix.
fn name(pool: &MachineConfigPool, spec: &MachineConfigSpec) -> String {
    format!("rendered-{}-{:032x}", pool.short_name(), Digest::of(&[&serde_json::json!(spec)]).0)
}

/// Whether this is the name of one of a pool's rendered MachineConfigs.
pub fn is_for(name: &str, pool: &MachineConfigPool) -> bool {
    let named = name.strip_prefix("rendered-").and_then(|rest| rest.rsplit_once('-'));
    named.is_some_and(|(named, _)| named == pool.short_name())
}

fn rendered(pool: &MachineConfigPool, spec: MachineConfigSpec, release: &Version) -> MachineConfig {
    let mut config = generated::machine_config(&name(pool, &spec), None, spec);
    config.annotate(keys::RELEASE_VERSION, release);
    if config.spec.os_image_url != merge::os_image(release) {
        config.annotate("machineconfiguration.openshift.io/os-image-url-overridden", true);
    }
    generated::owned_by(config, pool)
}
