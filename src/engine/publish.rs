//! Tells users of the requests that the API server keeps refusing. Each gets a Warning event, and a ConfigMap that
//! exists for as long as the refusal lasts.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ConfigMap;

use super::{effect::Effect, event::Event, plan::Plan, planner::Planner, refused::RefusalRecord, view::View};
use crate::{api::meta::Meta, model::object::ObjectId};

/// Returns the planners that publish refusals. If one of their own requests is refused, that is only logged, since
/// publishing it would take another such request, which would be refused too.
pub(super) fn planners() -> [Planner; 2] {
    [Planner::for_each(publish), Planner::for_each(withdraw)].map(Planner::without_refusal_records)
}

fn publish(view: &View, record: &RefusalRecord) -> Plan<Infallible> {
    let wanted = record.to_config_map();
    let write = match view.get::<ConfigMap>(&record.config_map_key()) {
        Some(stored) => Effect::patch(stored, |stored| stored.data = wanted.data),
        None => Some(Effect::create(&wanted)),
    };
    let (request, reason) = (&record.spec, record.spec.reason());
    let warn = |object: &ObjectId| {
        Some(Event::warning_about(object.clone(), view.uid_of(object)?, reason.code.into(), reason.message.clone()))
    };
    let warnings = request.objects().filter_map(warn);
    warnings.fold(Plan::of(write), Plan::reporting)
}

/// Deletes the ConfigMap of a refusal that has ended. ConfigMaps from an earlier run of the emulator are deleted too,
/// since a refusal that still happens is soon published again.
fn withdraw(view: &View, map: &ConfigMap) -> Plan<Infallible> {
    let has_ended = RefusalRecord::is_published_as(map) && view.named::<RefusalRecord>(map.short_name()).is_none();
    Plan::of((has_ended && !map.is_deleting()).then(|| Effect::delete(map)))
}
