//! The things that `chaos` does, and the commands that do the same.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    api::{
        FaultSpec, FaultTarget, FaultType, Machine, MachineConfig, MachineSet, NAMESPACE, WORKER_POOL, duration, keys,
    },
    cluster::objects::faults,
};

const CONFIG: &str = "50-chaos";

#[derive(Debug)]
pub enum Action {
    Scale {
        set: String,
        replicas: u32,
    },
    Mark {
        machine: String,
        key: &'static str,
    },
    DeleteMachine(String),
    DeleteNode(String),
    Inject {
        type_: FaultType,
        target: FaultTarget,
        duration: Duration,
    },
    /// Gives the workers a kernel argument with this value, which takes a drain and a reboot of each.
    Reconfigure(u8),
    Unconfigure,
    ClearFaults,
    Pause(Duration),
}

impl Action {
    /// The API server allows nothing in these names that a shell would need quoted.
    pub fn command_line(&self, fauxmetal: &str) -> String {
        let kubectl = format!("{fauxmetal} kubectl -- -n {NAMESPACE}");
        match self {
            Self::Scale { set, replicas } => format!("{kubectl} scale machineset {set} --replicas={replicas}"),
            Self::Mark { machine, key } => format!("{kubectl} annotate machine {machine} {key}=yes --overwrite"),
            Self::DeleteMachine(name) => format!("{kubectl} delete machine {name} --wait=false --ignore-not-found"),
            Self::DeleteNode(name) => format!("{kubectl} delete node {name} --wait=false --ignore-not-found"),
            Self::Inject { type_, target, duration } => {
                format!("{fauxmetal} fault add {type_} {target} --for {}", duration::format(*duration))
            }
            Self::Reconfigure(value) => {
                format!("echo '{}' | {kubectl} apply --server-side --force-conflicts -f -", config(*value))
            }
            Self::Unconfigure => format!("{kubectl} delete machineconfig {CONFIG} --ignore-not-found"),
            Self::ClearFaults => format!("{fauxmetal} fault clear --all"),
            Self::Pause(length) => format!("sleep {}", length.as_secs_f64()),
        }
    }

    pub async fn perform(self, client: &Client) -> Result<()> {
        let machines = Api::<Machine>::namespaced(client.clone(), NAMESPACE);
        let configs = Api::<MachineConfig>::all(client.clone());
        let (patch, delete) = (PatchParams::default(), DeleteParams::default());
        match self {
            Self::Scale { set, replicas } => {
                let sets = Api::<MachineSet>::namespaced(client.clone(), NAMESPACE);
                unless_gone(
                    sets.patch_scale(&set, &patch, &Patch::Merge(json!({"spec": {"replicas": replicas}}))).await,
                )
            }
            Self::Mark { machine, key } => {
                let marked = json!({"metadata": {"annotations": {key: "yes"}}});
                unless_gone(machines.patch(&machine, &patch, &Patch::Merge(marked)).await)
            }
            Self::DeleteMachine(name) => unless_gone(machines.delete(&name, &delete).await),
            Self::DeleteNode(name) => unless_gone(Api::<Node>::all(client.clone()).delete(&name, &delete).await),
            Self::Inject { type_, target, duration } => {
                let spec = FaultSpec { duration: Some(duration::format(duration)), ..FaultSpec::new(type_, target) };
                faults::inject(client, spec).await.map(drop)
            }
            Self::Reconfigure(value) => {
                let apply = PatchParams::apply("fauxmetal-chaos").force();
                unless_gone(configs.patch(CONFIG, &apply, &Patch::Apply(config(value))).await)
            }
            Self::Unconfigure => unless_gone(configs.delete(CONFIG, &delete).await),
            Self::ClearFaults => faults::end(client, &faults::read(client).await?).await,
            Self::Pause(length) => {
                tokio::time::sleep(length).await;
                Ok(())
            }
        }
    }
}

fn config(value: u8) -> serde_json::Value {
    json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": CONFIG, "labels": {keys::CONFIG_ROLE: WORKER_POOL}},
        "spec": {"kernelArguments": [format!("chaos={value}")]},
    })
}

/// The object may have gone since `chaos` chose it, which is no error.
fn unless_gone<T>(result: kube::Result<T>) -> Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
