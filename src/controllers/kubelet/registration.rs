//! Registers a stub's Node. Once in each boot, the kubelet creates the Node or reports the new boot on it.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeSpec, NodeSystemInfo, Taint};
use kube::api::ObjectMeta;
use uuid::Uuid;

use super::{conditions, config::Config, heartbeat, kind, resources, state, volumes};
use crate::{
    api::{
        BareMetalHost, FaultType, HardwareDetails, Infrastructure, Machine, MachineConfig, MachineConfigPool, Pools,
        identity::{Digest, InstanceId},
        keys,
        meta::{Meta, ObjectKey},
    },
    controllers::{
        csr,
        descriptor::Authority,
        hardware::{self, faults},
        links::{self, Claim, release},
    },
    engine::{Effect, Event, Plan, View},
    model::{
        cpu_set::CpuSet,
        node::NodeExt,
        node_config::{self, NodeConfig},
        object::ObjectId,
        power::{Boot, Chassis},
        reason::{Code, Explain, Reason},
        settings::Step,
        storage::HOSTNAME_LABEL,
        tuning::Tuning,
    },
};

/// A new host waits this long for the Machine in its `consumerRef` to exist. The host may have been created first, and
/// the Machine decides the Node's role, which is set only once.
const MACHINE_TIMEOUT: Duration = Duration::from_secs(10);
/// The most characters that Kubernetes allows in a label's value.
const LABEL_LENGTH: usize = 63;

/// Why a powered-on host has not registered its Node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error("the host is booting")]
    Booting,
    #[error("Fault {name} ({type_}) keeps the kubelet from registering")]
    Fault { name: String, type_: FaultType },
    #[error("Machine {0}, which decides the Node's role, does not exist")]
    MachineMissing(ObjectKey),
    #[error("Node {0} belongs to another instance")]
    NameTaken(String),
    #[error("Node {0} exists and is not fauxmetal's")]
    ForeignNode(String),
    #[error(
        "the kubelet cannot start: reserved-cpus {reserved} is not a subset of the host's {cpus} CPUs; \
         correct the profile or KubeletConfig, and then replace the Machine"
    )]
    ReservedCpus { reserved: CpuSet, cpus: u32 },
    #[error(transparent)]
    Certificate(csr::Wait),
}

impl Explain for Wait {
    fn explain(&self, host: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        match self {
            Self::Certificate(wait) => wait.explain(host),
            Self::Booting => reason(Code::HostBooting),
            Self::Fault { name, .. } => reason(Code::HostFault).blaming_fault(name),
            Self::MachineMissing(key) => reason(Code::MachineMissing).naming([ObjectId::keyed::<Machine>(key)]),
            Self::ReservedCpus { .. } => reason(Code::KubeletMisconfigured),
            Self::NameTaken(name) | Self::ForeignNode(name) => {
                reason(Code::NodeNameTaken).naming([ObjectId::named::<Node>(name)])
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Role {
    Master,
    Worker,
}

/// A kubelet that has just started.
struct Start<'a> {
    host: &'a BareMetalHost,
    hardware: &'a HardwareDetails,
    instance: InstanceId,
    boot: Uuid,
    is_healthy: bool,
    config: Config,
    now: Timestamp,
}

/// Registers the Node of a host that has booted. `authority` is `Some` while the controller `csr` runs. A new kubelet
/// must then get its client certificate before it registers.
pub fn plan(view: &View, host: &BareMetalHost, config: Config, authority: Option<&dyn Authority>) -> Plan<Wait> {
    let chassis = Chassis::of(host);
    let (Some(instance), Some(Boot { id: boot, registered: false })) = (chassis.instance, chassis.boot) else {
        return Plan::idle();
    };
    if !view.has_elapsed(chassis.since, view.settings().delay(Step::Boot, host.id())) {
        return Plan::wait(Wait::Booting);
    }
    if let Some(wait) =
        held_by(view, host, FaultType::KubeletDown).or_else(|| held_by(view, host, FaultType::NetworkPartition))
    {
        return Plan::wait(wait);
    }
    if hardware::of_host(view, host).has_real_kubelet() {
        return Plan::wait(held_by(view, host, FaultType::NeverJoins).unwrap_or(Wait::Booting));
    }
    let uninspected = HardwareDetails::default();
    let hardware = host.status.as_ref().and_then(|status| status.hardware.as_ref()).unwrap_or(&uninspected);
    let is_healthy = state::is_healthy(view, host);
    let start = Start { host, hardware, instance, boot, is_healthy, config, now: view.now() };

    let name = host.short_name();
    let Some(node) = view.named::<Node>(name) else {
        return create(view, &start, authority.filter(|_| chassis.is_new));
    };
    match node.instance() {
        None => Plan::wait(Wait::ForeignNode(name.to_owned())),
        Some(other) if other != instance => Plan::wait(Wait::NameTaken(name.to_owned())),
        Some(_) if node.boot_id() != Some(boot) => {
            if let Some(wait) = start.misconfiguration(view, node) {
                return Plan::wait(wait);
            }
            let event = Event::warning(node, "Rebooted", format!("Node {name} has been rebooted, boot id: {boot}"));
            Plan::of(Effect::patch_status(node, |node| start.report(view, node)).map(|write| write.announcing(event)))
        }
        Some(_) => Plan::of(Effect::patch_status(host, |host| {
            Chassis { boot: Some(Boot { id: boot, registered: true }), is_new: false, ..chassis }
                .write(host.status.get_or_insert_default());
        })),
    }
}

fn create(view: &View, start: &Start, authority: Option<&dyn Authority>) -> Plan<Wait> {
    if let Some(wait) = held_by(view, start.host, FaultType::NeverJoins) {
        return Plan::wait(wait);
    }
    let mut node = match role(view, start.host) {
        Ok(role) => start.node(view, role),
        Err(wait) => return Plan::wait(wait),
    };
    if let Some(wait) = start.misconfiguration(view, &node) {
        return Plan::wait(wait);
    }
    if let Some(authority) = authority {
        let joining = csr::client_certificate(view, start.host, start.instance, authority);
        if !joining.is_done() {
            return joining.map_wait(Wait::Certificate);
        }
        if csr::objection(view, start.host) == Some(csr::Objection::NoMachine) {
            node.annotate(keys::AWAITS_SERVING_CERTIFICATE, true);
        }
    }
    Plan::of(Effect::create(&node))
}

fn held_by(view: &View, host: &BareMetalHost, type_: FaultType) -> Option<Wait> {
    faults::active(view, host, type_).map(|fault| Wait::Fault { name: fault.short_name().to_owned(), type_ })
}

fn role(view: &View, host: &BareMetalHost) -> Result<Role, Wait> {
    let Some(key) = host.consuming_machine() else {
        // The host's role is read from the name of its `spec.userData` Secret, because OpenShift's installer names that
        // Secret after the role, as in `master-user-data`.
        let is_master =
            host.spec.user_data.iter().flat_map(|secret| &secret.name).any(|name| name.starts_with("master-user-data"));
        return Ok(if is_master { Role::Master } else { Role::Worker });
    };
    match links::machine_of_host(view, host) {
        Some(machine) if machine.label(keys::MACHINE_ROLE) == Some("master") => Ok(Role::Master),
        None if !view.has_elapsed(host.created_at(), MACHINE_TIMEOUT) => Err(Wait::MachineMissing(key)),
        _ => Ok(Role::Worker),
    }
}

pub fn tuning(view: &View, node: &Node) -> Tuning {
    let config = NodeConfig::of(node).on_disk().and_then(|name| view.named::<MachineConfig>(name));
    config.map(|config| Tuning::of(&config.spec)).unwrap_or_default()
}

impl Start<'_> {
    /// Builds the complete Node, so that no further write is needed to finish it.
    fn node(&self, view: &View, role: Role) -> Node {
        let taints = [(keys::ROLE_MASTER, matches!(role, Role::Master)), (keys::STUB_TAINT, self.config.taint)];
        let taints = taints.into_iter().filter(|(_, applies)| *applies).map(|(key, _)| Taint {
            key: key.to_owned(),
            effect: "NoSchedule".to_owned(),
            ..Taint::default()
        });
        let mut node = Node {
            metadata: ObjectMeta {
                name: Some(self.host.short_name().to_owned()),
                labels: Some(self.labels(role)),
                ..ObjectMeta::default()
            },
            spec: Some(NodeSpec {
                provider_id: Some(self.host.provider_id()),
                taints: Some(taints.collect_vec()).filter(|taints| !taints.is_empty()),
                pod_cidr: kind::pod_cidr(view),
                ..NodeSpec::default()
            }),
            status: None,
        };
        // The Machine may be deleted before it is linked to the Node. This annotation then shows which Machine left the
        // Node behind.
        if let Some(claim) = Claim::on(self.host).filter(|claim| claim.uid.is_some()) {
            node.annotate(keys::NODE_MACHINE, claim.machine);
        }
        let pools = Pools::new(view.all::<MachineConfigPool>());
        if let Some(config) = pools.owner(&node).and_then(MachineConfigPool::config_for_new_nodes) {
            node_config::join(&mut node, config, view.named::<Infrastructure>("cluster"));
        }
        self.report(view, &mut node);
        volumes::announce(view, &mut node);
        node
    }

    fn labels(&self, role: Role) -> BTreeMap<String, String> {
        let hostname: String = self.host.short_name().chars().take(LABEL_LENGTH).collect();
        let common = [
            (HOSTNAME_LABEL, hostname.trim_end_matches(['.', '-'])),
            ("kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", self.host.architecture()),
            // The controller manager would otherwise add these two beta labels, at the cost of a write.
            ("beta.kubernetes.io/os", "linux"),
            ("beta.kubernetes.io/arch", self.host.architecture()),
            ("node.openshift.io/os_id", "rhel"),
            (keys::BACKEND, "stub"),
        ];
        let roles: &[&str] = match role {
            Role::Master => &[keys::ROLE_MASTER, keys::ROLE_CONTROL_PLANE],
            Role::Worker => &[keys::ROLE_WORKER],
        };
        let labels = common.into_iter().chain(roles.iter().map(|role| (*role, "")));
        labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// Returns the configuration error that would make a real kubelet exit, if there is one.
    fn misconfiguration(&self, view: &View, node: &Node) -> Option<Wait> {
        let tuning = tuning(view, node);
        let (reserved, cpus) = (tuning.kubelet.reserved_system_cpus?.parse::<CpuSet>().ok()?, self.hardware.cpu.count);
        reserved.0.last().is_some_and(|last| *last >= cpus).then_some(Wait::ReservedCpus { reserved, cpus })
    }

    /// Writes the fields of the Node's status that stay the same until the next boot.
    fn report(&self, view: &View, node: &mut Node) {
        let tuning = tuning(view, node);
        let on_disk = NodeConfig::of(node).on_disk().and_then(|name| release::of_config(view, name));
        let openshift = release::minor(&on_disk.unwrap_or_else(|| release::completed(view)));
        let status = node.status.get_or_insert_default();
        resources::report(status, self.hardware, &tuning);
        status.addresses = Some(self.addresses(view));
        status.node_info = Some(NodeSystemInfo {
            machine_id: self.instance.to_string(),
            boot_id: self.boot.to_string(),
            system_uuid: Digest::of(&[&self.host.id(), &"system"]).uuid().to_string(),
            architecture: self.host.architecture().to_owned(),
            operating_system: "linux".to_owned(),
            os_image: "Red Hat Enterprise Linux CoreOS (fauxmetal stub)".to_owned(),
            kernel_version: format!(
                "{}.{}{}",
                openshift.kernel(),
                self.host.machine_architecture(),
                tuning.kernel.suffix()
            ),
            container_runtime_version: format!("cri-o://{}", openshift.kubernetes()),
            kubelet_version: format!("v{}", openshift.kubernetes()),
            ..NodeSystemInfo::default()
        });
        heartbeat::advertise(status, self.config.endpoint);
        conditions::reset(node, self.is_healthy, self.now);
    }

    fn addresses(&self, view: &View) -> Vec<NodeAddress> {
        let ip = self.hardware.nics.iter().find_map(|nic| nic.ip.parse::<IpAddr>().ok());
        let ip = ip.filter(|_| !kind::is_kind(view)).map(|ip| ("InternalIP", ip.to_string()));
        let addresses = ip.into_iter().chain([("Hostname", self.host.short_name().to_owned())]);
        addresses.map(|(type_, address)| NodeAddress { type_: type_.to_owned(), address }).collect()
    }
}
