//! What is recorded of each request that a bound pod (a pod that runs a real program) makes to the API server. The
//! emulator's proxy, through which these requests pass, makes the records.
//!
//! A record names objects and fields, and never holds a field's value, a header or a query. So no Secret's content and
//! no token can get into one.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::{Uuid, fmt::Hyphenated};

use crate::api::meta::ObjectKey;

/// The characters from which Kubernetes generates the random part of a name.
const GENERATED_CHARACTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const GENERATED_LENGTH: usize = 5;
/// The API server cuts a `generateName` to this length.
const LONGEST_PREFIX: usize = 58;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiRequest {
    /// When the request reached the proxy.
    pub at: Timestamp,
    pub pod: ObjectKey,
    /// The name of the pod's service account.
    pub account: String,
    pub verb: Verb,
    pub target: Target,
    /// The HTTP status of the answer, or `None` if nothing answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// What a write did to its object, or what a watch event reported. Finding that out takes further requests, so this
    /// is filled in only in a [`Trace`](super::disturbance::Trace), the detailed recording of requests that `explore`
    /// asks for. In a trace, `None` means that the request changed nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// Whether the proxy has interfered with the request, for example by failing it, because a Fault or `explore` said
    /// so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_disturbed: bool,
}

/// The verb of a request as RBAC names it, or `Event` for an event of a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    /// A stream or a tunnel, as for `exec`, `portforward` and `proxy`.
    Connect,
    /// One event that a watch delivered to the pod. It is not a request, and is recorded only while `explore` is
    /// tracing the pods' requests.
    Event,
}

impl Verb {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Patch | Self::Delete | Self::DeleteCollection)
    }
}

/// A kind of object, as a URL names it. All versions of a kind are one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resource {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The kind's plural name. For a URL that names no kind, such as `/version`, this is the URL's path.
    pub plural: String,
}

impl Resource {
    pub fn new(group: &str, plural: &str) -> Self {
        Self { group: group.to_owned(), plural: plural.to_owned() }
    }

    /// Whether this resource is Events or Leases. Every operator writes those routinely, so such writes say nothing
    /// about its real work.
    pub fn is_bookkeeping(&self) -> bool {
        matches!((&*self.group, &*self.plural), ("" | "events.k8s.io", "events") | ("coordination.k8s.io", "leases"))
    }
}

/// A resource prints as `kubectl get` takes it, such as `machines.machine.openshift.io`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

/// What a request is addressed to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    #[serde(flatten)]
    pub resource: Resource,
    /// The kind's name, such as `Machine`. It is filled in only for writes and watch events, and only while `explore`
    /// is tracing the pods' requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The namespace. It is empty for a cluster-scoped object, and for a list or a watch of all namespaces.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name, or `None` for a collection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The object's `metadata.generateName`. It is filled in for create requests, and also for other writes and watch
    /// events while `explore` is tracing the pods' requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
}

impl Target {
    /// Returns the object's [`Role`], which is its name with the generated parts masked, or `None` for a collection.
    pub fn role(&self) -> Option<Role> {
        let generated = self.generate_name.as_deref().filter(|prefix| !prefix.is_empty());
        match generated.map(|prefix| prefix.get(..LONGEST_PREFIX).unwrap_or(prefix)) {
            Some(prefix) => Some(Role::of(&ObjectKey::new(&self.namespace, format!("{prefix}*")))),
            None => Some(Role::of(&ObjectKey::new(&self.namespace, self.name.as_ref()?))),
        }
    }
}

/// A target prints as `machines/status openshift-machine-api/worker-x7k2p`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", [Some(&self.resource.plural), self.subresource.as_ref()].into_iter().flatten().format("/"))?;
        match self.name.as_ref().or(self.generate_name.as_ref()) {
            Some(name) => write!(f, " {}", ObjectKey::new(&self.namespace, name)),
            None if self.namespace.is_empty() => Ok(()),
            None => write!(f, " in {}", self.namespace),
        }
    }
}

/// An object's `NAMESPACE/NAME` with `*` for each generated part, such as `shop/web-*-*`. Generated names differ from
/// run to run, and this pattern does not, so it identifies the corresponding object in another run. That works too for
/// an object whose name contains another object's generated name. It has nothing to do with RBAC roles.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Role(String);

impl Role {
    pub fn of(key: &ObjectKey) -> Self {
        Self(mask_generated(&key.to_string()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Replaces the UIDs and the generated words of a name with `*`. A word counts as generated if it follows a hyphen, and
/// looks like a random suffix or the hash of a pod template.
pub fn mask_generated(text: &str) -> String {
    // The UIDs go first, since a part of one may look like a generated word.
    let text = mask_uids(text);
    let masked = text.split('-').enumerate().map(|(index, part)| {
        let (word, rest) = part.split_at(part.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(part.len()));
        let is_generated = word.len() >= GENERATED_LENGTH && word.chars().all(|it| GENERATED_CHARACTERS.contains(it));
        if index > 0 && is_generated { format!("*{rest}") } else { part.to_owned() }
    });
    masked.collect_vec().join("-")
}

fn mask_uids(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let uid = rest.get(..Hyphenated::LENGTH).filter(|start| Uuid::try_parse(start).is_ok());
        masked.push(if uid.is_some() { '*' } else { next });
        rest = &rest[uid.map_or(next.len_utf8(), str::len)..];
    }
    masked
}

/// What has happened to an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Created,
    /// The paths of the fields that changed, such as `metadata.finalizers` or `status.conditions[Ready].status`, with
    /// generated names masked. Fields that the API server maintains, such as `resourceVersion`, are left out, and so is
    /// a timestamp that only replaces another timestamp. So the set may be empty, and for a watch event it always is.
    Updated(BTreeSet<String>),
    /// A request has begun the object's deletion or eviction, or an event reports that it is gone.
    Deleted,
}

impl Change {
    /// Whether this is the same sort of change as `other`, and changes at least the fields that `other` changes.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Updated(own), Self::Updated(others)) => own.is_superset(others),
            _ => self == other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_has_no_generated_part() {
        for (name, role) in [
            ("worker-x7k2p", "worker-*"),
            ("shop/web-5d8f7c9b64-x7k2p", "shop/web-*-*"),
            ("test-x7k2p/hold-worker-b4zzq-drain", "test-*/hold-worker-*-drain"),
            ("record-5d8f7c9b-7fd8-4cb7-8c22-706e3892d949", "record-*"),
            ("reboot.metal3.io/é-0b1c9a52-7d0e-4f6a-9c3b-5e8d2f1a4b67", "reboot.metal3.io/é-*"),
            ("worker-0", "worker-0"),
            ("etcd-guard", "etcd-guard"),
            ("https/hold-operator", "https/hold-operator"),
        ] {
            assert_eq!(Role::of(&ObjectKey::parse(name)).to_string(), role);
        }
    }

    #[test]
    fn an_object_has_one_role_before_and_after_it_gets_its_name() {
        for prefix in ["job", "job-"] {
            let asked = Target { generate_name: Some(prefix.into()), ..Target::default() };
            let made = Target { name: Some(format!("{prefix}x7k2p")), ..asked.clone() };
            assert_eq!([asked.role(), made.role()], [(); 2].map(|()| Some(Role(format!("{prefix}*")))));
        }
    }
}
