//! The Kubernetes events that planners send, and how each becomes an API object.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::ObjectMeta;

use crate::{
    api::meta::Meta,
    model::object::{Object, ObjectId},
};

/// Something that a planner tells users about an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub about: ObjectId,
    pub uid: String,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// The component that the event names as its source. If this is `None`, the planner's reporter is used.
    pub reporter: Option<&'static str>,
    pub related: Option<ObjectId>,
}

impl Event {
    pub fn normal<K: Object>(about: &K, reason: &'static str, message: impl ToString) -> Self {
        Self { is_warning: false, ..Self::warning(about, reason, message) }
    }

    pub fn warning<K: Object>(about: &K, reason: &'static str, message: impl ToString) -> Self {
        Self::warning_about(ObjectId::of(about), about.id().to_owned(), reason, message.to_string())
    }

    pub(super) fn warning_about(about: ObjectId, uid: String, reason: &'static str, message: String) -> Self {
        Self { about, uid, is_warning: true, reason, message, reporter: None, related: None }
    }

    #[must_use]
    pub fn reported_by(self, reporter: &'static str) -> Self {
        Self { reporter: Some(reporter), ..self }
    }
}

/// An event that is due to be sent.
#[derive(Clone, Debug)]
pub struct OutgoingEvent {
    pub event: Event,
    pub reporter: &'static str,
    pub at: Timestamp,
}

impl OutgoingEvent {
    pub(super) fn new(event: Event, planner_reporter: &'static str, at: Timestamp) -> Self {
        Self { reporter: event.reporter.unwrap_or(planner_reporter), event, at }
    }

    /// Builds the API object. Its name ends in the increasing number `serial`. An event's timestamps have only whole
    /// seconds, so clients order the events of the same second by their names.
    pub(super) fn into_object(self, serial: u128) -> core::Event {
        let Self { event, reporter, at } = self;
        let key = &event.about.key;
        let prefix: String = key.name.chars().take(200).collect();
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        core::Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{serial:x}", prefix.trim_end_matches(['.', '-']))),
                namespace: Some(namespace.to_owned()),
                ..ObjectMeta::default()
            },
            involved_object: core::ObjectReference { uid: Some(event.uid), ..reference(&event.about) },
            related: event.related.as_ref().map(reference),
            type_: Some(if event.is_warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason.to_owned()),
            message: Some(event.message),
            source: Some(core::EventSource { component: Some(reporter.to_owned()), host: None }),
            reporting_component: Some(reporter.to_owned()),
            first_timestamp: Some(at.into()),
            last_timestamp: Some(at.into()),
            count: Some(1),
            ..core::Event::default()
        }
    }
}

fn reference(id: &ObjectId) -> core::ObjectReference {
    core::ObjectReference {
        api_version: Some(id.kind.api_version.to_string()),
        kind: Some(id.kind.name.to_string()),
        namespace: Some(id.key.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        name: Some(id.key.name.clone()),
        ..core::ObjectReference::default()
    }
}
