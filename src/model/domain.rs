//! A VM as planners see it.
//!
//! No API server stores the kind `Domain`. The hypervisor keeps these objects, and the engine caches and writes them
//! like API objects.

use std::net::{Ipv4Addr, SocketAddrV4};

use jiff::Timestamp;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use crate::api::{
    BareMetalHost,
    identity::{Digest, InstanceId},
    keys,
    meta::{Meta, ObjectKey},
};

/// The value of [`keys::BACKEND`] on a VM's host and Node.
pub const LIBVIRT: &str = "libvirt";
pub const DEFAULT_CPUS: u32 = 1;
pub const DEFAULT_MEMORY_MIB: u64 = 768;
/// The least memory that a VM can have. With less, the kubelet and the guest's other programs do not fit.
pub const LEAST_MEMORY_MIB: u64 = 512;
/// The size of the guest image, which is also the minimum size of a VM's disk.
pub const DISK_BYTES: u64 = 16 << 30;
/// The port of a VM's kubelet, which is reached at a loopback address of this machine. It is not the usual 10250, since
/// a kubelet that runs directly on this machine would occupy that port on every address.
const KUBELET_PORT: u16 = 10350;

/// The desired state of a VM. The `Domain`'s name is the ID of its instance, which is one installation of an operating
/// system for a Machine.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "Domain", schema = "disabled")]
#[kube(status = "DomainStatus", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct DomainSpec {
    pub owner: Owner,
    /// The name of the Node that the VM's kubelet registers.
    pub node: String,
    pub provider_id: Option<String>,
    /// The IP address of the BareMetalHost that the VM emulates, if that address is on the cluster's network.
    pub address: Option<Ipv4Addr>,
    pub cpus: u32,
    pub memory_mib: u64,
    pub disk_bytes: u64,
    pub kubelet: KubeletMode,
    /// The last power command, such as a boot or a shutdown. When a planner writes a new one, the hypervisor carries it
    /// out.
    pub order: Option<Order>,
}

/// The host or Machine that a VM exists for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub kind: OwnerKind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OwnerKind {
    BareMetalHost,
    Machine,
}

/// The state of the kubelet in a VM, which Faults can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum KubeletMode {
    Up,
    Down,
    /// The kubelet runs, and its container runtime is stopped.
    Unhealthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub action: PowerAction,
    pub at: Timestamp,
    /// This number grows with each command, so that a repeated action counts as a new command.
    pub serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PowerAction {
    /// Starts a new boot, whether or not the VM is running. The first boot also creates the libvirt domain and disk.
    Boot,
    /// Asks the guest to shut down gracefully, as pressing the power button does.
    ShutDown,
    CutPower,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DomainStatus {
    /// The name and the UUID that the VM has in libvirt.
    pub name: String,
    pub uuid: String,
    /// The VM's number on the cluster's network, from which its MAC address and its pods' addresses follow.
    pub slot: u8,
    pub state: DomainState,
    pub boots: u32,
    pub booted_at: Timestamp,
    /// Why the last power command was not carried out.
    pub failure: Option<String>,
}

/// libvirt's domain states, under upstream's names. `Undefined` is added for a domain that libvirt does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum DomainState {
    #[default]
    Undefined,
    None,
    Running,
    Blocked,
    Paused,
    Shutdown,
    Shutoff,
    Crashed,
    Suspended,
    Unknown,
}

impl DomainState {
    pub fn has_power(self) -> bool {
        !matches!(self, Self::Undefined | Self::Shutoff)
    }
}

impl Owner {
    pub fn new(kind: OwnerKind, object: &impl Meta) -> Self {
        let ObjectKey { namespace, name } = object.key();
        Self { kind, namespace, name, uid: object.id().to_owned() }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

impl DomainSpec {
    /// Returns the spec of a VM of the default size, with no power command yet.
    pub fn new(owner: Owner) -> Self {
        Self {
            node: owner.name.clone(),
            owner,
            provider_id: None,
            address: None,
            cpus: DEFAULT_CPUS,
            memory_mib: DEFAULT_MEMORY_MIB,
            disk_bytes: DISK_BYTES,
            kubelet: KubeletMode::Up,
            order: None,
        }
    }

    pub fn give(&mut self, action: PowerAction, at: Timestamp) {
        self.order = Some(Order { action, at, serial: self.order.map_or(0, |last| last.serial) + 1 });
    }

    /// Returns when the last power command was given, if that command was for `action`.
    pub fn ordered(&self, action: PowerAction) -> Option<Timestamp> {
        self.order.filter(|order| order.action == action).map(|order| order.at)
    }
}

impl Domain {
    pub fn instance(&self) -> InstanceId {
        self.short_name().parse().unwrap_or(InstanceId(Digest(0)))
    }

    pub fn observed(&self) -> DomainStatus {
        self.status.clone().unwrap_or_default()
    }

    pub fn has_power(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.state.has_power())
    }

    /// The gateway of the VM's pods, which is the first address of their range.
    pub fn pod_gateway(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 192, self.observed().slot, 1)
    }

    pub fn address(&self) -> Ipv4Addr {
        self.spec.address.unwrap_or_else(|| self.pod_gateway())
    }

    /// The address at which this machine reaches the VM's kubelet. Each VM has a loopback address of its own, so no
    /// ports need to be allocated.
    pub fn kubelet_endpoint(&self) -> SocketAddrV4 {
        let [a, b, c, ..] = Digest::of(&[&self.observed().uuid, &"kubelet"]).0.to_be_bytes();
        SocketAddrV4::new(Ipv4Addr::new(127, 1 + a % 254, b, c), KUBELET_PORT)
    }
}

impl BareMetalHost {
    /// Whether the host is annotated to run as a VM when it is next provisioned.
    pub(crate) fn asks_for_vm(&self) -> bool {
        self.annotation(keys::BACKEND).is_some_and(|backend| backend.trim().eq_ignore_ascii_case(LIBVIRT))
    }
}
