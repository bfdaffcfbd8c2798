//! The actions that `chaos` takes, and the equivalent shell command for each.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Client,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    api::{
        FaultSpec, FaultTarget, FaultType, Machine, MachineConfig, MachineConfigSpec, MachineSet, NAMESPACE,
        TargetKind, WORKER_POOL, duration, keys, meta::Meta,
    },
    cluster::objects::{create::unless_gone, faults},
    model::{object::untyped_api, shorthand::string_map, text::shell_word},
};

const CONFIG: &str = "50-chaos";
/// The longest that a host's power stays cut while its Node is deleted. `chaos` normally restores the power at once, so
/// this limit matters only if `chaos` is interrupted first.
const LONGEST_FENCE: Duration = Duration::from_mins(1);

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
    /// Deletes a Node while its host's power is cut. With the power on, the Node's pods would keep running while
    /// Kubernetes starts their replacements on other Nodes. The Node registers again when the host next boots.
    DeleteNode(String),
    Inject {
        type_: FaultType,
        target: FaultTarget,
        duration: Duration,
    },
    /// Gives the workers a kernel argument with this value, so that each worker is drained and rebooted.
    Reconfigure(u8),
    Unconfigure,
    ClearFaults,
    Pause(Duration),
}

impl Action {
    /// Returns the shell command that is equivalent to this action. Only a Node's name needs shell quoting, since it
    /// comes from a Machine's `status.nodeRef`, which may hold any text. The other names are objects' own names, which
    /// the API server has validated.
    pub fn command_line(&self, fauxmetal: &str) -> String {
        let kubectl = format!("{fauxmetal} kubectl -- -n {NAMESPACE}");
        match self {
            Self::Scale { set, replicas } => format!("{kubectl} scale machineset {set} --replicas={replicas}"),
            Self::Mark { machine, key } => format!("{kubectl} annotate machine {machine} {key}=yes --overwrite"),
            Self::DeleteMachine(name) => format!("{kubectl} delete machine {name} --wait=false --ignore-not-found"),
            Self::DeleteNode(name) => {
                let add = Self::Inject { type_: FaultType::PowerLoss, target: node(name), duration: LONGEST_FENCE };
                let (add, name) = (add.command_line(fauxmetal), shell_word(name));
                let delete = format!("{kubectl} delete node {name} --wait=false --ignore-not-found");
                format!(r#"fence=$({add}) && {delete} && {fauxmetal} fault clear "$fence""#)
            }
            Self::Inject { type_, target, duration } => {
                let (target, duration) = (target.to_string(), duration::format(*duration));
                format!("{fauxmetal} fault add {type_} {} --for {duration}", shell_word(&target))
            }
            Self::Reconfigure(value) => {
                format!("echo '{}' | {kubectl} apply --server-side --force-conflicts -f -", config(*value))
            }
            Self::Unconfigure => format!("{kubectl} delete machineconfig {CONFIG} --ignore-not-found"),
            Self::ClearFaults => format!("{fauxmetal} fault clear --all"),
            Self::Pause(length) => format!("sleep {}", length.as_secs_f64()),
        }
    }

    /// Takes the action. It is not an error if its object has been deleted since `chaos` chose it.
    pub async fn perform(self, client: &Client) -> Result<()> {
        let machines = untyped_api::<Machine>(client, NAMESPACE);
        let configs = untyped_api::<MachineConfig>(client, "");
        let (patch, delete) = (PatchParams::default(), DeleteParams::default());
        match self {
            Self::Scale { set, replicas } => {
                let sets = untyped_api::<MachineSet>(client, NAMESPACE);
                let scaled = json!({"spec": {"replicas": replicas}});
                unless_gone(sets.patch_scale(&set, &patch, &Patch::Merge(scaled)).await)?;
            }
            Self::Mark { machine, key } => {
                let marked = json!({"metadata": {"annotations": {key: "yes"}}});
                unless_gone(machines.patch(&machine, &patch, &Patch::Merge(marked)).await)?;
            }
            Self::DeleteMachine(name) => unless_gone(machines.delete(&name, &delete).await)?,
            Self::DeleteNode(name) => {
                let fence = inject(client, FaultType::PowerLoss, node(&name), LONGEST_FENCE).await?;
                let deleted = untyped_api::<Node>(client, "").delete(&name, &delete).await;
                let mut ending = faults::read(client).await?;
                ending.retain(|fault| fault.short_name() == fence);
                faults::end(client, &ending).await?;
                unless_gone(deleted)?;
            }
            Self::Inject { type_, target, duration } => _ = inject(client, type_, target, duration).await?,
            Self::Reconfigure(value) => {
                let apply = PatchParams::apply("fauxmetal-chaos").force();
                unless_gone(configs.patch(CONFIG, &apply, &Patch::Apply(config(value))).await)?;
            }
            Self::Unconfigure => unless_gone(configs.delete(CONFIG, &delete).await)?,
            Self::ClearFaults => faults::end(client, &faults::read(client).await?).await?,
            Self::Pause(length) => tokio::time::sleep(length).await,
        }
        Ok(())
    }
}

fn node(name: &str) -> FaultTarget {
    FaultTarget::new(TargetKind::Node, name)
}

async fn inject(client: &Client, type_: FaultType, target: FaultTarget, length: Duration) -> Result<String> {
    faults::inject(client, FaultSpec { duration: Some(duration::format(length)), ..FaultSpec::new(type_, target) })
        .await
}

fn config(value: u8) -> serde_json::Value {
    let spec = MachineConfigSpec { kernel_arguments: vec![format!("chaos={value}")], ..MachineConfigSpec::default() };
    let mut config = MachineConfig::new(CONFIG, spec);
    config.metadata.labels = Some(string_map(&[(keys::CONFIG_ROLE, WORKER_POOL)]));
    json!(config)
}
