//! What `explore` and the proxy tell each other: one disturbance to arm, and the trace of what the pods then did.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::api_request::{ApiRequest, Change, Resource, Role, Verb};

/// The proxy's socket in the cluster's private folder.
pub const SOCKET: &str = "proxy.sock";

/// One thing that the proxy does once, at one request or event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Disturbance {
    pub trigger: Trigger,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Forwards the write, awaits its answer, and kills the container without relaying it. The kubelet restarts the
    /// container as usual, and the proxy leaves its Lease alone.
    Kill,
    /// Answers the write with this HTTP status, 409 or 500, without forwarding it.
    Fail { status: u16 },
    /// Forwards the write, and cuts the request off without relaying its answer.
    LoseAnswer,
    /// Holds the pod's watches of a resource for a while, and then delivers their events in order. The hold begins before
    /// the trigger's own event.
    HoldWatch { resource: Resource, duration: Duration },
    /// Holds the watches likewise, and then ends them with 410 `Expired` in place of their events.
    MissEvents { resource: Resource, duration: Duration },
}

/// Names a write that has an effect, or with [`Verb::Event`] an event of a watch. Only [`Action::HoldWatch`] and
/// [`Action::MissEvents`] fire at an event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trigger {
    /// The role of the pod, which its replicas and successors share.
    pub pod: Role,
    pub verb: Verb,
    pub resource: Resource,
    pub subresource: Option<String>,
    /// The role of the object, or `None` for any object.
    pub object: Option<Role>,
    /// The request's change must [cover](Change::covers) this one.
    pub change: Change,
    /// Which of the trace's [matching](Self::matches) requests fires it, counting from 1.
    pub occurrence: usize,
}

impl Trigger {
    /// Returns the trigger for the first request like this one, or `None` if the request changed nothing.
    pub fn of(request: &ApiRequest) -> Option<Self> {
        Some(Self {
            pod: Role::of(&request.pod),
            verb: request.verb,
            resource: request.target.resource.clone(),
            subresource: request.target.subresource.clone(),
            object: request.target.role(),
            change: request.change.clone()?,
            occurrence: 1,
        })
    }

    pub fn matches(&self, request: &ApiRequest) -> bool {
        self.may_match(request) && request.change.as_ref().is_some_and(|change| change.covers(&self.change))
    }

    /// Whether a request matches as far as can be told before its change is known.
    pub fn may_match(&self, request: &ApiRequest) -> bool {
        let target = &request.target;
        (self.verb, &self.resource, &self.subresource) == (request.verb, &target.resource, &target.subresource)
            && self.pod == Role::of(&request.pod)
            && (self.object.is_none() || self.object == target.role())
    }
}

/// What the bound pods have done since the trace began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    /// The requests, in the order in which they were answered, and the events of watches.
    pub requests: Vec<ApiRequest>,
    /// Each resource that a pod of each role has watched, also by a watch that is older than the trace.
    pub watched: BTreeSet<(Role, Resource)>,
    /// The request or event at which the disturbance fired, if it has. If it failed a write, the change is the one that
    /// the write would have made.
    pub fired: Option<ApiRequest>,
    /// Whether the disturbance is still holding watches.
    pub is_holding: bool,
    /// Whether the trace is full, so that later requests are missing from it.
    pub is_cut_short: bool,
}
