//! Reads all of a cluster's objects from its API server, so that a test can compare the cluster at two times, such as
//! when a snapshot is saved and after it is restored.

use std::collections::BTreeMap;

use futures::future::join_all;
use itertools::Itertools;
use kube::{
    Api, Discovery, ResourceExt,
    api::{DynamicObject, ListParams},
    discovery::verbs,
};
use serde_json::{Value, json};

use super::TestCluster;

/// The kinds that are not compared. Events and Leases change all the time. ComponentStatuses and Projects are not
/// stored, but computed for each request. The controller manager of Kubernetes 1.33 gives a ServiceCIDR's condition a
/// new time whenever it starts.
const PASSING_KINDS: [&str; 5] = ["Event", "Lease", "ComponentStatus", "Project", "ServiceCIDR"];

/// The objects by `KIND NAMESPACE/NAME`. A restore changes resourceVersions, so those are left out, including the ones
/// that a host's status records for its Secret.
#[derive(Clone)]
pub struct State(pub BTreeMap<String, Value>);

impl State {
    pub async fn of(cluster: &TestCluster) -> Self {
        // The Project API is left out, and so are the objects that register it. It is served only while the emulator
        // runs, and each run of the emulator registers it anew.
        let discovery = Discovery::new(cluster.client.clone()).exclude(&["project.openshift.io"]).run().await.unwrap();
        let kinds = discovery.groups().flat_map(|group| group.resources_by_stability());
        let kinds =
            kinds.filter(|(kind, can)| can.supports_operation(verbs::LIST) && !PASSING_KINDS.contains(&&*kind.kind));
        let lists = kinds.map(|(kind, _)| async move {
            let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &kind);
            let objects = api.list(&ListParams::default()).await.unwrap().into_iter().map(|mut object| {
                object.metadata.resource_version = None;
                for credentials in ["/status/goodCredentials", "/status/triedCredentials"] {
                    object.data.pointer_mut(&format!("{credentials}/credentialsVersion")).map(Value::take);
                }
                (
                    format!("{} {}/{}", kind.kind, object.namespace().unwrap_or_default(), object.name_any()),
                    json!(object),
                )
            });
            objects.collect_vec()
        });
        let is_registration =
            |name: &str| name.contains("/fauxmetal:projects-") || name.ends_with("/v1.project.openshift.io");
        Self(join_all(lists).await.into_iter().flatten().filter(|(name, _)| !is_registration(name)).collect())
    }

    /// Names each object that is new, gone or changed, and says how.
    pub fn differences(&self, now: &Self) -> Vec<String> {
        let names = self.0.keys().merge(now.0.keys()).dedup();
        let differences = names.filter_map(|name| match (self.0.get(name), now.0.get(name)) {
            (Some(old), Some(new)) => (old != new).then(|| format!("{name}: {}", json_patch::diff(old, new))),
            (old, _) => Some(format!("{name} is {}", if old.is_some() { "gone" } else { "new" })),
        });
        differences.collect()
    }

    pub async fn assert_is_that_of(&self, cluster: &TestCluster) {
        let differences = self.differences(&Self::of(cluster).await);
        assert!(differences.is_empty(), "the cluster is not as it was:\n{}", differences.join("\n"));
    }
}

impl TestCluster {
    /// Saves a snapshot, and gives the state that it holds.
    pub async fn save(&self, snapshot: &str) -> State {
        self.fauxmetal(&format!("snapshot save {snapshot}"));
        State::of(self).await
    }

    #[track_caller]
    pub fn restore(&self, snapshot: &str) {
        self.fauxmetal(&format!("snapshot restore {snapshot}"));
    }

    /// Ends a scenario: runs `check` on what it did, and restores the snapshot for the next scenario.
    #[track_caller]
    pub fn check_and_restore(&self, snapshot: &str) {
        self.fauxmetal("check");
        self.restore(snapshot);
    }

    /// Waits until the controller manager and the scheduler work, by having them start a pod, which is then deleted.
    pub async fn until_controllers_work(&self) {
        let probe = json!({"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": "probe"}, "spec": {
            "template": {"metadata": {"labels": {"app": "probe"}}, "spec": {"containers": [{"name": "main", "image": "app"}]}},
        }});
        self.apply(&probe.to_string());
        self.kubectl("wait rc probe --for=jsonpath={.status.readyReplicas}=1 --timeout=90s");
        self.kubectl("delete rc probe --cascade=foreground");
    }
}
