//! The "floor" is the least time that a round trip (scaling a set up and back to zero) could take. To measure it, a
//! plain client sends 24 writes per Machine, of the same kinds and sizes as the emulator's, to the same control plane.
//! The client decides nothing and watches nothing.

use std::{fmt::Debug, time::Instant};

use fauxmetal::api::{BareMetalHost, Machine, NAMESPACE, keys};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, Config, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    harness::TestCluster,
    round_trip::{scale, until_quiet},
};

/// The number of concurrent requests, which is the same as the emulator's limit.
const CONCURRENCY: usize = 16;

pub struct Floor {
    machine: Machine,
    node: Node,
    /// A client with the emulator's credentials.
    client: Client,
}

impl Floor {
    /// Copies a Machine and a Node that the emulator has made, as templates for the objects to write.
    pub async fn modelled_on(cluster: &TestCluster) -> Self {
        scale(cluster, "worker", 1).await;
        let machine = cluster.members("worker").await.remove(0);
        let node = cluster.nodes().get(&machine.node_ref().unwrap().name).await.unwrap();
        scale(cluster, "worker", 0).await;

        let kubeconfig =
            Kubeconfig::read_from(cluster.home().join("clusters/fauxmetal/pki/emulator.kubeconfig")).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.proxy_url = None;
        Self { machine, node, client: Client::try_from(config).unwrap() }
    }

    /// Returns the seconds that it takes to create and delete `size` Machines, with the emulator stopped.
    pub async fn run(&self, cluster: &TestCluster, size: usize) -> f64 {
        cluster.kill("emulator").await;
        // Opens the client's connections before the clock starts, since the emulator's are already open when it is
        // timed.
        stream::iter(0..CONCURRENCY)
            .for_each_concurrent(None, async |_| _ = self.client.apiserver_version().await)
            .await;
        let start = Instant::now();
        stream::iter(0..size).for_each_concurrent(CONCURRENCY, |number| self.bring_up(number)).await;
        stream::iter(0..size).for_each_concurrent(CONCURRENCY, |number| self.take_down(number)).await;
        let seconds = start.elapsed().as_secs_f64();
        cluster.restart();
        until_quiet(cluster).await;
        seconds
    }

    /// Sends 14 writes like those with which the emulator provisions one Machine, its host and its Node.
    async fn bring_up(&self, number: usize) {
        let name = format!("floor-{number}");
        let named = |model: &ObjectMeta| ObjectMeta {
            name: Some(name.clone()),
            labels: model.labels.clone(),
            ..ObjectMeta::default()
        };
        let mut machine = Machine::new(&name, self.machine.spec.clone());
        machine.metadata = named(&self.machine.metadata);
        machine.finalizers_mut().push(keys::MACHINE_FINALIZER.to_owned());
        self.machines().create(&create(), &machine).await.unwrap();
        let status = Patch::Merge(json!({"status": self.machine.status}));
        self.machines().patch_status(&name, &change(), &status).await.unwrap();
        touch(&self.hosts(), &format!("worker-{number}"), 1, 3).await;
        touch(&self.machines(), &name, 2, 4).await;
        let node = Node { metadata: named(&self.node.metadata), ..self.node.clone() };
        self.nodes().create(&create(), &node).await.unwrap();
        touch(&self.nodes(), &name, 1, 0).await;
    }

    /// Sends 10 writes like those with which the emulator deletes one Machine and its Node, and releases its host.
    async fn take_down(&self, number: usize) {
        let name = format!("floor-{number}");
        self.machines().delete(&name, &DeleteParams::default()).await.unwrap();
        touch(&self.machines(), &name, 0, 2).await;
        touch(&self.nodes(), &name, 1, 0).await;
        touch(&self.hosts(), &format!("worker-{number}"), 2, 2).await;
        self.nodes().delete(&name, &DeleteParams::default()).await.unwrap();
        patch(&self.machines(), &name, json!({"metadata": {"finalizers": null}})).await;
    }

    fn machines(&self) -> Api<Machine> {
        Api::namespaced(self.client.clone(), NAMESPACE)
    }

    fn hosts(&self) -> Api<BareMetalHost> {
        Api::namespaced(self.client.clone(), NAMESPACE)
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }
}

/// The emulator's field manager. The admission webhooks are not called for writes with the emulator's user and field
/// manager, so using both keeps the cost of webhooks out of this measurement too.
const FIELD_MANAGER: &str = "fauxmetal";

fn create() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

fn change() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER)
}

async fn patch<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, name: &str, difference: Value) {
    api.patch(name, &change(), &Patch::Merge(difference)).await.unwrap();
}

/// Patches an object `main` times and its status `status` times. Each patch writes a new timestamp, since the API
/// server does not store a patch that changes nothing.
async fn touch<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, name: &str, main: usize, status: usize) {
    for _ in 0..main {
        patch(api, name, json!({"metadata": {"annotations": {"floor": jiff::Timestamp::now()}}})).await;
    }
    for _ in 0..status {
        let status = Patch::Merge(json!({"status": {"lastUpdated": jiff::Timestamp::now()}}));
        api.patch_status(name, &change(), &status).await.unwrap();
    }
}
