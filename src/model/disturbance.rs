//! The messages between the command `explore` and the proxy through which bound pods (pods that run a real program)
//! reach the API server. `explore` sends one disturbance, such as failing a certain write, for the proxy to apply. It
//! gets back a trace, which is a record of the pods' requests.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::api_request::{ApiRequest, Change, Resource, Role, Verb};

/// The proxy's socket in the cluster's private folder.
pub const SOCKET: &str = "proxy.sock";

/// A single act of interference by the proxy. It *fires* once, at the request or watch event that the trigger
/// describes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Disturbance {
    pub trigger: Trigger,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Forwards the write, awaits the answer, and kills the container without relaying that answer. The kubelet
    /// restarts the container as usual. If the container held a Lease for leader election, the proxy leaves that Lease
    /// as it is.
    Kill,
    /// Answers the write with this HTTP status, 409 or 500, without forwarding it.
    Fail { status: u16 },
    /// Forwards the write, and cuts the request off without relaying its answer.
    LoseAnswer,
    /// Holds back the events of the pod's watches of a resource for `duration`, and then delivers them in order. The
    /// event that the triggering write causes is held back too.
    HoldWatch { resource: Resource, duration: Duration },
    /// Holds back the events as `HoldWatch` does, but then drops them, and ends the watches with 410 `Expired`.
    MissEvents { resource: Resource, duration: Duration },
}

/// Describes the request at which the proxy interferes, for example by failing it. That is a write that changes
/// something or, with [`Verb::Event`], an event of a watch. Only [`Action::HoldWatch`] and [`Action::MissEvents`] can
/// begin at an event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trigger {
    /// The name of the pod that makes the request, with its generated parts masked (see [`Role`]). So the pod's
    /// replicas and replacements match too.
    pub pod: Role,
    pub verb: Verb,
    pub resource: Resource,
    pub subresource: Option<String>,
    /// The name of the request's object, with its generated parts masked, or `None` to match any object.
    pub object: Option<Role>,
    /// The request must make the same sort of change as this one, to at least the same fields. See [`Change::covers`].
    pub change: Change,
    /// At which of the [matching](Self::matches) requests the proxy interferes. The first one after the proxy began
    /// recording is number 1.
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

    /// Whether a request matches in everything but its change, which is not known until the request has been answered.
    pub fn may_match(&self, request: &ApiRequest) -> bool {
        let target = &request.target;
        (self.verb, &self.resource, &self.subresource) == (request.verb, &target.resource, &target.subresource)
            && self.pod == Role::of(&request.pod)
            && (self.object.is_none() || self.object == target.role())
    }
}

/// The proxy's recording of the API requests of the pods that really run. It begins when `explore` asks for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    /// The requests, in the order in which they were answered, and the events of watches.
    pub requests: Vec<ApiRequest>,
    /// Each resource that a pod has watched, paired with the pod's [`Role`], which is its name with `*` for each
    /// generated part. Watches that were opened before the trace began count too.
    pub watched: BTreeSet<(Role, Resource)>,
    /// The request or watch event at which the proxy has interfered as `explore` asked, or `None` if it has not yet. If
    /// the proxy failed a write, the request's `change` is the change that the write would have made.
    pub fired: Option<ApiRequest>,
    /// Whether the proxy is still holding back watch events, for an [`Action::HoldWatch`] or an [`Action::MissEvents`].
    pub is_holding: bool,
    /// Whether the trace is full, so that later requests are missing from it.
    pub is_cut_short: bool,
}
