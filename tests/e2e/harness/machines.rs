//! Short ways to make Machines and to wait for them.

use std::{fmt::Debug, path::Path};

use anyhow::ensure;
use fauxmetal::api::{Condition, HostState, Machine, Phase, keys};
use k8s_openapi::api::{
    core::v1::{Pod, ServiceAccount},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{TestCluster, eventually, gone, until};

/// A MachineSet as a real bare-metal cluster has it, for `apply`.
pub fn machine_set(name: &str, replicas: u32) -> Value {
    let labels = json!({keys::CLUSTER: "fauxmetal", keys::MACHINE_SET: name});
    let provider_spec = json!({
        "apiVersion": "baremetal.cluster.k8s.io/v1alpha1",
        "kind": "BareMetalMachineProviderSpec",
        "metadata": {"creationTimestamp": null},
        "customDeploy": {"method": "install_coreos"},
        "hostSelector": {},
        "image": {"checksum": "", "url": ""},
        "userData": {"name": "worker-user-data-managed"},
    });
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"lifecycleHooks": {}, "metadata": {}, "providerSpec": {"value": provider_spec}},
            },
        },
    })
}

/// Sends a merge patch.
pub async fn patch<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, name: &str, change: Value) {
    api.patch(name, &PatchParams::default(), &Patch::Merge(change)).await.unwrap();
}

/// One of a Machine's conditions, or a blank one.
pub fn condition(machine: &Machine, type_: &str) -> Condition {
    machine.condition(type_).cloned().unwrap_or_default()
}

impl TestCluster {
    /// Returns the Machines that are labelled as members of the MachineSet `set`, sorted by name.
    pub async fn members(&self, set: &str) -> Vec<Machine> {
        let of_set = ListParams::default().labels(&format!("{}={set}", keys::MACHINE_SET));
        self.machines().list(&of_set).await.unwrap().items
    }

    /// Waits until a set has just this many Machines, all Running, and gives them.
    pub async fn until_running(&self, set: &str, count: usize) -> Vec<Machine> {
        eventually(&format!("set {set} has {count} Running Machines and no other"), async || {
            let members = self.members(set).await;
            let phases: Vec<_> = members.iter().map(|machine| (machine.name_any(), machine.phase())).collect();
            let is_running = |machine: &Machine| {
                machine.phase() == Some(Phase::Running) && machine.metadata.deletion_timestamp.is_none()
            };
            ensure!(members.len() == count && members.iter().all(is_running), "it has {phases:?}");
            Ok(members)
        })
        .await
    }

    pub async fn scale(&self, set: &str, replicas: usize) -> Vec<Machine> {
        self.kubectl(&format!("scale machineset {set} --replicas={replicas}"));
        self.until_running(set, replicas).await
    }

    /// Makes a Machine that belongs to no set, and waits until it is Running. Gives the name of its
    /// host, which is that of its Node too.
    pub async fn lone_machine(&self, name: &str) -> String {
        let mut machine = machine_set(name, 1)["spec"]["template"].take();
        machine["apiVersion"] = json!("machine.openshift.io/v1beta1");
        machine["kind"] = json!("Machine");
        machine["metadata"]["name"] = json!(name);
        self.machines().patch(name, &PatchParams::apply("test").force(), &Patch::Apply(machine)).await.unwrap();
        let running =
            until(&self.machines(), name, "is Running", |machine| machine.phase() == Some(Phase::Running)).await;
        running.node_ref().unwrap().name.clone()
    }

    /// Binds a pod, labelled `app=NAME`, to a Node, and waits until it is ready. `change` is merged in first.
    pub async fn ready_pod(&self, name: &str, node: &str, change: Value) {
        until(&self.api::<ServiceAccount>(), "default", "exists", |_| true).await;
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "app"}]});
        let mut pod = json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec});
        json_patch::merge(&mut pod, &change);
        self.api::<Pod>().create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
        until(&self.api::<Pod>(), name, "runs", |pod| json!(pod.status)["containerStatuses"][0]["ready"] == true).await;
    }

    /// Creates a PodDisruptionBudget that needs one pod labelled `app=APP`.
    pub async fn budget(&self, name: &str, app: &str) {
        let budget =
            json!({"metadata": {"name": name}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}});
        let budgets = self.api::<PodDisruptionBudget>();
        budgets.create(&PostParams::default(), &serde_json::from_value(budget).unwrap()).await.unwrap();
        until(&budgets, name, "has counted its pod", |budget| json!(budget.status)["currentHealthy"] == 1).await;
    }

    /// Waits until a Machine's deletion is blocked for this reason, and gives the message.
    pub async fn until_blocked(&self, machine: &str, reason: &str) -> String {
        let is_blocked = |machine: &Machine| condition(machine, "DeletionBlocked").reason.as_deref() == Some(reason);
        let blocked = until(&self.machines(), machine, &format!("is blocked by {reason}"), is_blocked).await;
        condition(&blocked, "DeletionBlocked").message.unwrap()
    }

    /// Waits until a Machine is gone, and asserts that its Node went first.
    pub async fn until_removed(&self, machine: &str, node: &str) {
        gone(&self.machines(), machine).await;
        assert!(self.nodes().get_opt(node).await.unwrap().is_none(), "Node {node} outlived Machine {machine}");
    }

    pub async fn until_free(&self, host: &str) {
        until(&self.hosts(), host, "is available, off and unclaimed", |host| {
            let is_off = host.status.as_ref().is_some_and(|status| !status.powered_on);
            host.state() == HostState::Available && is_off && host.spec.consumer_ref.is_none()
        })
        .await;
    }

    /// Waits for an event about the object with this name, and gives the messages of all with that reason.
    pub async fn until_event(&self, name: &str, reason: &str) -> Vec<String> {
        eventually(&format!("{name} has an event {reason}"), async || {
            let messages = self.event_messages(name, reason).await;
            ensure!(!messages.is_empty(), "it has none");
            Ok(messages)
        })
        .await
    }

    pub async fn event_messages(&self, name: &str, reason: &str) -> Vec<String> {
        let about = ListParams::default().fields(&format!("involvedObject.name={name},reason={reason}"));
        let events = self.all::<k8s_openapi::api::core::v1::Event>().list(&about).await.unwrap();
        events.into_iter().filter_map(|event| event.message).collect()
    }

    /// Runs a script of `examples/`, and asserts that it succeeds.
    #[track_caller]
    pub fn example(&self, name: &str) -> String {
        self.run(&format!("'{}/examples/{name}'", env!("CARGO_MANIFEST_DIR"))).success()
    }

    /// Puts upstream's CRDs in place of those of ours that have the same names.
    pub fn replace_crds(&self, folder: &Path) {
        let ours = self.kubectl("get crds -o name");
        for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if ours.contains(&format!("/{}.", file.file_stem().unwrap().display())) {
                self.kubectl(&format!("replace -f '{}'", file.display()));
            }
        }
    }

    /// Replaces the CRDs, and waits until the API server uses upstream's. The cluster must have the set `worker`.
    pub async fn use_upstream_crds(&self, folder: &Path) {
        self.replace_crds(folder);
        eventually("upstream's schema is in force", async || {
            let change = r#"{"spec":{"selector":{"matchLabels":{"a":"b"}}}}"#;
            let run = self.run(&format!("kubectl patch machineset worker --dry-run=server --type=merge -p '{change}'"));
            ensure!(run.code == Some(0) || run.stderr.contains("admission webhook"), "{}", run.stderr);
            Ok(())
        })
        .await;
    }
}
