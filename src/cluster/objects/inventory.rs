//! The Machines and hosts of a new cluster, as the installer would have left them.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Secret, Taint};
use kube::{Client, ResourceExt};

use super::{
    create::{CONCURRENCY, create},
    hosts::{self, HostTemplate, Role},
};
use crate::{
    api::{
        BareMetalHost, BareMetalMachineProviderSpec, Machine, MachineSet, MachineSetSpec, MachineSpec, MachineTemplate,
        NAMESPACE, Phase, ProviderSpec, TemplateMeta, keys, meta::Meta,
    },
    cluster::{
        connection::wait::{self, Readiness},
        folder::{
            name::ClusterName,
            shape::{Backend, Shape},
        },
    },
    model::{
        Settings,
        node::NodeExt,
        shorthand::{named_in, selecting, string_map},
    },
};

pub async fn create_hosts_and_masters(
    client: &Client,
    cluster: &ClusterName,
    shape: Shape,
    settings: &Settings,
) -> Result<()> {
    let template = HostTemplate { is_spare: true, backend: shape.backend, bmc: shape.bmc, ..HostTemplate::default() };
    let ports = template.ipmi_ports(client).await?;
    let masters = stream::iter(0..shape.masters).map(Ok).try_for_each_concurrent(CONCURRENCY, async |number| {
        let (machine, host) = master(cluster, number.into(), settings)?;
        hosts::create_with_secret(client, host, ports.as_ref()).await?;
        create(client, &machine).await.map(drop)
    });
    // The masters' hosts are created first, so that the workers' hosts can avoid the IPMI ports that are then in use.
    tokio::try_join!(create_user_data(client), masters)?;
    hosts::add(client, &template, shape.worker_hosts(), settings).await.map(drop)
}

/// Creates the worker set, and waits until every Machine is Running. The emulator must be running.
pub async fn bring_up_machines(client: &Client, cluster: &ClusterName, shape: Shape) -> Result<()> {
    // A Machine claims the first available host. So the MachineSet is created only once all hosts are available, which
    // ensures that its Machines get the first hosts and not whichever became available soonest.
    let names: Vec<_> = (0..shape.worker_hosts()).map(|number| format!("{}-{number}", Role::Worker)).collect();
    hosts::until_available(client, &names, &Settings::default()).await?;
    create(client, &worker_set(cluster, shape.workers)?).await?;

    let running = |machine: &Machine| match machine.phase() {
        Some(Phase::Running) => Readiness::Done,
        Some(phase) => Readiness::Pending(phase.to_string()),
        None => Readiness::Pending("not yet seen by the emulator".to_owned()),
    };
    // VMs get a longer timeout, since without KVM they boot slowly, especially on a busy machine.
    let stall_timeout = if shape.backend == Backend::Stub { wait::STALL_TIMEOUT } else { 3 * wait::STALL_TIMEOUT };
    wait::until_all(client, NAMESPACE, "the Machines are Running", shape.machines(), stall_timeout, running).await?;
    if shape.backend == Backend::Stub {
        return Ok(());
    }
    // For VMs, this also waits until each Node is Ready and has the worker role label. A real kubelet registers its
    // Node before it is Ready. The emulator adds the label only after it has given the Node the address at which the
    // API server reaches that kubelet.
    let ready = |node: &Node| match node.label(keys::ROLE_WORKER) {
        Some(_) if node.is_ready() => Readiness::Done,
        _ if node.is_vm() => Readiness::Pending("not Ready".to_owned()),
        _ => Readiness::Irrelevant,
    };
    wait::until_all(client, "", "the VMs are Ready", shape.workers.into(), stall_timeout, ready).await
}

/// The Secrets that Machines name in their providerSpec.
pub async fn create_user_data(client: &Client) -> Result<()> {
    create(client, &user_data(Role::Master)).await?;
    create(client, &user_data(Role::Worker)).await.map(drop)
}

fn user_data_name(role: Role) -> String {
    format!("{role}-user-data-managed")
}

fn user_data(role: Role) -> Secret {
    let data = [("userData", r#"{"ignition":{"version":"3.2.0"}}"#), ("disableTemplating", "true")];
    Secret {
        metadata: named_in(NAMESPACE, user_data_name(role)),
        string_data: Some(string_map(&data)),
        ..Secret::default()
    }
}

/// A master's Machine, and the host that the installer provisioned for it.
fn master(cluster: &ClusterName, number: u32, settings: &Settings) -> Result<(Machine, BareMetalHost)> {
    let mut host = HostTemplate::default().host(Role::Master, number, settings);
    let spec = MachineSpec {
        metadata: labelled(string_map(&[(keys::ROLE_MASTER, ""), (keys::ROLE_CONTROL_PLANE, "")])),
        taints: vec![Taint { key: keys::ROLE_MASTER.into(), effect: "NoSchedule".into(), ..Taint::default() }],
        ..machine_spec(Role::Master)?
    };
    let mut machine = Machine { metadata: named_in(NAMESPACE, host.name_any()), spec, status: None };
    *machine.labels_mut() = machine_labels(cluster, Role::Master);

    host.labels_mut().insert("installer.openshift.io/role".into(), "control-plane".into());
    host.spec.online = true;
    host.spec.externally_provisioned = true;
    host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&machine.key()));
    Ok((machine, host))
}

fn worker_set(cluster: &ClusterName, replicas: u16) -> Result<MachineSet> {
    let name = Role::Worker.to_string();
    let selector = string_map(&[(keys::CLUSTER, cluster.as_str()), (keys::MACHINE_SET, &name)]);
    let labels = machine_labels(cluster, Role::Worker);
    let spec = MachineSetSpec {
        replicas: replicas.into(),
        template: MachineTemplate {
            metadata: labelled(labels.clone().into_iter().chain(selector.clone()).collect()),
            spec: machine_spec(Role::Worker)?,
        },
        selector: selecting(selector),
        ..MachineSetSpec::default()
    };
    let mut set = MachineSet { metadata: named_in(NAMESPACE, name), spec, status: None };
    *set.labels_mut() = labels;
    Ok(set)
}

fn machine_spec(role: Role) -> Result<MachineSpec> {
    let value = serde_json::to_value(BareMetalMachineProviderSpec::install_coreos(&user_data_name(role)))?;
    Ok(MachineSpec { provider_spec: ProviderSpec { value: Some(value) }, ..MachineSpec::default() })
}

fn machine_labels(cluster: &ClusterName, role: Role) -> BTreeMap<String, String> {
    let role = role.to_string();
    string_map(&[(keys::CLUSTER, cluster.as_str()), (keys::MACHINE_ROLE, &role), (keys::MACHINE_TYPE, &role)])
}

fn labelled(labels: BTreeMap<String, String>) -> TemplateMeta {
    TemplateMeta { labels, ..TemplateMeta::default() }
}
