//! Watches for kinds with large objects. Each watch trims its objects, so that the cache keeps only a part of them.
//!
//! The cache holds one form of each object, so every controller that reads such a kind takes its watch from here.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Secret},
};

use crate::{api::meta::Meta, engine::Watch, model::settings::SETTINGS_NAMESPACE};

/// The key under which a ConfigMap holds the certificate of the authority for Services.
pub const BUNDLE_KEY: &str = "service-ca.crt";
/// The name of the network DaemonSet that the tool `kind` installs. Its presence shows that `kind` made the cluster,
/// and its spec holds the pod subnet.
pub const KINDNET: &str = "kindnet";

/// Watches ConfigMaps, and empties the values that no planner reads. All keys are kept, since a pod may wait for a key.
pub fn config_maps() -> Watch {
    Watch::trimmed(|map: &mut ConfigMap| {
        if map.key().namespace != SETTINGS_NAMESPACE {
            map.binary_data.iter_mut().flatten().for_each(|(_, value)| *value = Default::default());
            let unread = map.data.iter_mut().flatten().filter(|(key, _)| *key != BUNDLE_KEY);
            unread.for_each(|(_, value)| *value = String::new());
        }
    })
}

/// Watches Secrets, and empties all values except `username` and `password`, which may be a BMC's credentials. All keys
/// are kept, since a pod may wait for a key.
pub fn secrets() -> Watch {
    Watch::trimmed(|secret: &mut Secret| {
        let entries = secret.data.iter_mut().flatten();
        let unread = entries.filter(|(key, _)| !["username", "password"].contains(&key.as_str()));
        unread.for_each(|(_, value)| *value = Default::default());
    })
}

/// Watches DaemonSets, and drops their status and, except for [`KINDNET`], their spec. Of any other DaemonSet, planners
/// only ask whether it exists.
pub fn daemon_sets() -> Watch {
    Watch::trimmed(|set: &mut DaemonSet| {
        set.status = None;
        if set.short_name() != KINDNET {
            set.spec = None;
        }
    })
}
