//! A VM as planners see it.
//!
//! No API server holds this kind. The hypervisor keeps it, and the engine caches and writes it like any other.

use std::net::{Ipv4Addr, SocketAddrV4};

use jiff::Timestamp;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::{
    BareMetalHost,
    identity::{Digest, InstanceId},
    keys,
    meta::{Meta, ObjectKey},
};

/// The value of [`keys::BACKEND`] on a VM's host and Node.
pub const LIBVIRT: &str = "libvirt";
pub const DEFAULT_CPUS: u32 = 1;
pub const DEFAULT_MEMORY_MIB: u64 = 768;
/// With less, the kubelet and its neighbours do not fit.
pub const LEAST_MEMORY_MIB: u64 = 512;
/// The size of the guest image, and so the least that a volume can have.
pub const DISK_BYTES: u64 = 16 << 30;
/// Not 10250, which a kubelet on this machine would hold on every address.
const KUBELET_PORT: u16 = 10350;

/// What a VM is made of. Its name is its instance's ID.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "Domain", schema = "disabled")]
#[kube(status = "DomainStatus", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct DomainSpec {
    pub owner: Owner,
    /// The name under which its kubelet registers.
    pub node: String,
    pub provider_id: Option<String>,
    /// Its host's address, if that is on the cluster's network.
    pub address: Option<Ipv4Addr>,
    pub cpus: u32,
    pub memory_mib: u64,
    pub disk_bytes: u64,
    pub kubelet: KubeletMode,
    /// The last order. Writing a new one has it carried out.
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

/// What faults make of the guest's kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum KubeletMode {
    Up,
    Down,
    /// Its container runtime is stopped.
    Unhealthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub action: PowerAction,
    pub at: Timestamp,
    /// Tells an order from its repetition.
    pub serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PowerAction {
    /// A new boot, whether or not the VM is running. The first also makes its domain and volume.
    Boot,
    /// Presses the power button.
    ShutDown,
    CutPower,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DomainStatus {
    /// libvirt's name and UUID for it.
    pub name: String,
    pub uuid: String,
    /// Its number on the cluster's network.
    pub slot: u8,
    pub state: DomainState,
    pub boots: u32,
    pub booted_at: Timestamp,
    /// Why the last order was not carried out.
    pub failure: Option<String>,
}

/// libvirt's states by upstream's names, and one for a domain that libvirt does not know.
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
    /// A VM of the default size that has had no order.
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

    /// When the last order was given, if it was this one.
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

    /// The first address of its pods' range, which is their gateway.
    pub fn pod_gateway(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 192, self.observed().slot, 1)
    }

    pub fn address(&self) -> Ipv4Addr {
        self.spec.address.unwrap_or_else(|| self.pod_gateway())
    }

    /// Where this machine reaches its kubelet. Each VM has a loopback address of its own, so no port is handed out.
    pub fn kubelet_endpoint(&self) -> SocketAddrV4 {
        let [a, b, c, ..] = Digest::of(&[&self.observed().uuid, &"kubelet"]).0.to_be_bytes();
        SocketAddrV4::new(Ipv4Addr::new(127, 1 + a % 254, b, c), KUBELET_PORT)
    }
}

impl BareMetalHost {
    /// Whether its next instance is to be a VM.
    pub(crate) fn asks_for_vm(&self) -> bool {
        self.annotation(keys::BACKEND).is_some_and(|backend| backend.trim().eq_ignore_ascii_case(LIBVIRT))
    }
}
