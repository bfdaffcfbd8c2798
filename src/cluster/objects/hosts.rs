//! Creates hosts, each with its BMC Secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};
use uuid::Uuid;

use super::{
    create::{CONCURRENCY, create},
    ipmi_ports::IpmiPorts,
};
use crate::{
    api::{BareMetalHost, BareMetalHostSpec, Bmc, HostState, MAX_MACHINES, NAMESPACE, keys, meta::Meta},
    cluster::{
        connection::wait::{self, Readiness},
        folder::shape::{Backend, BmcProtocol},
    },
    model::{
        Settings,
        bmc::{IPMI_ADDRESS, SERVES_IPMI},
        settings::Step,
        shorthand::{named_in, string_map},
    },
};

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Role {
    Master,
    Worker,
}

/// What new hosts have in common.
#[derive(Clone, Debug, Default)]
pub struct HostTemplate {
    pub labels: BTreeMap<String, String>,
    pub cpus: Option<u32>,
    pub memory_mib: Option<u32>,
    pub backend: Backend,
    pub bmc: BmcProtocol,
    /// Whether the hosts are spares, which are claimed only when none of the user's own hosts is free.
    pub is_spare: bool,
}

impl HostTemplate {
    pub(super) fn host(&self, role: Role, number: u32, settings: &Settings) -> BareMetalHost {
        let name = format!("{role}-{number}");
        let endpoint = settings.bmc_endpoint.as_deref().unwrap_or("127.0.0.1");
        let [a, b, c, d] = number.to_be_bytes();
        let spec = BareMetalHostSpec {
            bmc: Bmc {
                address: format!("redfish-virtualmedia://{endpoint}/redfish/v1/Systems/{name}"),
                credentials_name: format!("{name}-bmc-secret"),
                disable_certificate_verification: true,
            },
            // A first byte of `02` means that the MAC address is locally administered, so it is no vendor's.
            boot_mac_address: Some(format!("02:{:02x}:{a:02x}:{b:02x}:{c:02x}:{d:02x}", role as u8)),
            ..BareMetalHostSpec::default()
        };
        let mut host = BareMetalHost { metadata: named_in(NAMESPACE, name), spec, status: None };
        host.labels_mut().clone_from(&self.labels);
        for (key, value) in [(keys::HOST_CPUS, self.cpus), (keys::HOST_MEMORY_MIB, self.memory_mib)] {
            if let Some(value) = value {
                host.annotate(key, value);
            }
        }
        if self.backend != Backend::Stub {
            host.annotate(keys::BACKEND, self.backend);
        }
        if self.is_spare {
            host.annotate(keys::SPARE, "");
        }
        host
    }

    /// Returns the UDP ports that are free for the new hosts' BMCs, or `None` if those BMCs do not use IPMI.
    pub(super) async fn ipmi_ports(&self, client: &Client) -> Result<Option<IpmiPorts>> {
        if self.bmc == BmcProtocol::Ipmi { IpmiPorts::unused_in(client).await.map(Some) } else { Ok(None) }
    }
}

/// Adds `count` hosts named `worker-N`, numbered after the highest existing one, and returns their names in order.
pub async fn add(client: &Client, template: &HostTemplate, count: usize, settings: &Settings) -> Result<Vec<String>> {
    let hosts = Api::<BareMetalHost>::namespaced(client.clone(), NAMESPACE);
    let existing = hosts.list_metadata(&ListParams::default()).await.context("cannot list the hosts")?.items;
    ensure!(
        existing.len() + count <= MAX_MACHINES,
        "a cluster holds at most {MAX_MACHINES} hosts, and this one has {} already",
        existing.len()
    );
    let numbers = existing.iter().filter_map(|host| host.short_name().strip_prefix("worker-")?.parse::<u16>().ok());
    let first = numbers.max().map_or(0, |last| u32::from(last) + 1);

    // A dry run comes first, so that a bad label is refused before any Secret has been created.
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match hosts.create(&dry_run, &template.host(Role::Worker, first, settings)).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        other => drop(other.context("the cluster refuses such a host")?),
    }

    let (next, ports) = (AtomicU32::new(first), template.ipmi_ports(client).await?);
    let add_one = async |_| loop {
        // Another command may be adding hosts too, so a name that is taken is skipped.
        let number = next.fetch_add(1, Ordering::Relaxed);
        let host = template.host(Role::Worker, number, settings);
        let name = host.name_any();
        if create_with_secret(client, host, ports.as_ref()).await? {
            return anyhow::Ok((number, name));
        }
    };
    let added: BTreeMap<_, _> = stream::iter(0..count).map(add_one).buffer_unordered(CONCURRENCY).try_collect().await?;
    Ok(added.into_values().collect())
}

/// Creates a host and its Secret, and returns whether the name was free. The Secret comes first, or the host would
/// report that its Secret is missing.
pub(super) async fn create_with_secret(
    client: &Client,
    mut host: BareMetalHost,
    ports: Option<&IpmiPorts>,
) -> Result<bool> {
    let mut password = Uuid::new_v4().simple().to_string();
    if let Some(ports) = ports {
        host.annotate(SERVES_IPMI, "");
        host.spec.bmc.address = format!("{IPMI_ADDRESS}{}", ports.take()?);
        // An IPMI password has at most 20 bytes.
        password.truncate(20);
    }
    let secret = Secret {
        metadata: named_in(NAMESPACE, &host.spec.bmc.credentials_name),
        string_data: Some(string_map(&[("username", "admin"), ("password", &password)])),
        ..Secret::default()
    };
    Ok(create(client, &secret).await? && create(client, &host).await?)
}

/// Waits until each of these hosts is available. Later states count too, since a waiting Machine may claim a host as
/// soon as it is available.
pub async fn until_available(client: &Client, names: &[String], settings: &Settings) -> Result<()> {
    let names: BTreeSet<_> = names.iter().map(String::as_str).collect();
    let judge = |host: &BareMetalHost| match host.state() {
        _ if !names.contains(host.short_name()) => Readiness::Irrelevant,
        HostState::Available | HostState::Provisioning | HostState::Provisioned | HostState::Deprovisioning => {
            Readiness::Done
        }
        HostState::New => Readiness::Pending("not yet seen by the emulator".to_owned()),
        state => Readiness::Pending(state.to_string()),
    };
    let stall_timeout = wait::STALL_TIMEOUT + 2 * (settings.delay(Step::Inspect, "") + settings.delay(Step::Power, ""));
    wait::until_all(client, NAMESPACE, "the hosts are available", names.len(), stall_timeout, judge).await
}
