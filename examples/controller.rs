//! A small kube-rs controller, and its test against a [`fauxmetal::Cluster`].
//!
//! The controller holds each Machine's drain with a lifecycle hook until it has archived the Node's name.
//!
//! ```sh
//! cargo test --example controller
//! ```

use std::{sync::Arc, time::Duration};

use fauxmetal::api::{Machine, NAMESPACE};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;

const HOOK: &str = "Archive";
const OWNER: &str = "archivist";

#[tokio::main]
async fn main() -> kube::Result<()> {
    run(Client::try_default().await?).await;
    Ok(())
}

async fn run(client: Client) {
    let machines = Api::<Machine>::namespaced(client.clone(), NAMESPACE);
    let retry = |machine: Arc<Machine>, error: &kube::Error, _| {
        eprintln!("{}: {error}", machine.name_any());
        Action::requeue(Duration::from_secs(1))
    };
    let controller = Controller::new(machines, watcher::Config::default());
    controller.run(reconcile, retry, Arc::new(client)).for_each(async |_| ()).await;
}

async fn reconcile(machine: Arc<Machine>, client: Arc<Client>) -> kube::Result<Action> {
    let (name, as_owner) = (machine.name_any(), PatchParams::apply(OWNER).force());
    let hooks = if machine.metadata.deletion_timestamp.is_none() {
        json!([{"name": HOOK, "owner": OWNER}])
    } else {
        let node = machine.node_ref().map_or("", |node| &node.name);
        let archive =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"node": node}});
        let archives = Api::<ConfigMap>::namespaced(Client::clone(&client), NAMESPACE);
        archives.patch(&name, &as_owner, &Patch::Apply(archive)).await?;
        json!([])
    };
    // A server-side apply creates its object if that is missing. With the UID it fails instead, so a Machine that was
    // deleted in the meantime is not created again.
    let ours = json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "Machine",
        "metadata": {"name": name, "uid": machine.uid()},
        "spec": {"lifecycleHooks": {"preDrain": hooks}},
    });
    Api::<Machine>::namespaced(Client::clone(&client), NAMESPACE).patch(&name, &as_owner, &Patch::Apply(ours)).await?;
    Ok(Action::await_change())
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, Result};
    use fauxmetal::{
        Cluster, Pace,
        api::{FaultSpec, FaultTarget, FaultType, TargetKind},
    };
    use kube::runtime::wait::await_condition;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_machine_is_archived_even_when_its_kubelet_is_dead() -> Result<()> {
        let cluster = Cluster::builder().masters(1).workers(1).spare_hosts(1).pace(Pace::Instant).start().await?;
        tokio::spawn(run(cluster.client()));

        let machines = Api::<Machine>::namespaced(cluster.client(), NAMESPACE);
        let worker = machines.list(&Default::default()).await?.items.pop().context("no worker")?.name_any();
        let until = async |holds: fn(Option<&Machine>) -> bool| {
            anyhow::Ok(timeout(Duration::from_mins(2), await_condition(machines.clone(), &worker, holds)).await??)
        };
        until(|machine| machine.is_some_and(|machine| !machine.spec.lifecycle_hooks.pre_drain.is_empty())).await?;

        let target = FaultTarget::new(TargetKind::Machine, &worker);
        let fault = cluster.add_fault(FaultSpec::new(FaultType::KubeletDown, target)).await?;
        machines.delete(&worker, &Default::default()).await?;
        until(|machine| machine.is_none()).await?;

        let archive = Api::<ConfigMap>::namespaced(cluster.client(), NAMESPACE).get(&worker).await?;
        assert_eq!(archive.data.context("no data")?["node"], "worker-0");
        cluster.clear_fault(&fault).await?;
        cluster.check().await?;

        let kubeconfig = cluster.kubeconfig();
        drop(cluster);
        assert!(!kubeconfig.exists());
        Ok(())
    }
}
