//! The etcd keys under which the API server stores the objects that a snapshot treats specially.

use std::time::Duration;

use anyhow::Result;

use crate::{
    cluster::{control_plane::commands::ETCD_SOCKET, local::Cluster},
    emulator::server::projects::registration,
    system::etcd::{Etcd, KeyRange},
};

const ROOT: &str = "/registry/";
pub const API_SERVICES: &str = "/registry/apiregistration.k8s.io/apiservices/";
pub const BINDINGS: &str = "/registry/configmaps/fauxmetal/images";
pub const CRDS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";
pub const EVENTS: &str = "/registry/events/";
pub const IP_ADDRESSES: &str = "/registry/ipaddresses/";
pub const LEASES: &str = "/registry/leases/";
pub const NAMESPACES: &str = "/registry/namespaces/";
pub const NODE_LEASES: &str = "/registry/leases/kube-node-lease/";
pub const SECRETS: &str = "/registry/secrets/";

/// How long the API server keeps an Event.
pub const EVENT_LIFE: Duration = Duration::from_hours(1);

/// The prefixes of the keys that the API server and the emulator keep in etcd only while they run, such as the API
/// server's leases. These keys are not saved, and a restore does not change them.
const SIGNS_OF_LIFE: [&str; 4] = [
    "/registry/leases/kube-system/apiserver-",
    "/registry/masterleases/",
    registration::API_SERVICE_KEY,
    registration::OWNER_KEYS,
];

pub fn everything() -> KeyRange {
    beginning_with(ROOT)
}

pub fn left_out() -> [KeyRange; SIGNS_OF_LIFE.len()] {
    SIGNS_OF_LIFE.map(beginning_with)
}

pub fn is_saved(key: &str) -> bool {
    key.starts_with(ROOT) && !SIGNS_OF_LIFE.iter().any(|start| key.starts_with(start))
}

/// Whether this key is written even in an idle cluster, so that a write to it is no sign of unfinished work. That is
/// true of Leases, Events and the keys that a snapshot does not save.
pub fn is_background(key: &str) -> bool {
    !is_saved(key) || key.starts_with(LEASES) || key.starts_with(EVENTS)
}

fn beginning_with(start: &str) -> KeyRange {
    start.to_owned()..format!("{start}{}", char::MAX)
}

impl Cluster {
    pub(super) fn etcd(&self) -> Result<Etcd> {
        Etcd::at(&self.folder, ETCD_SOCKET)
    }
}
