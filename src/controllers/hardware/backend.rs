//! Defines [`Hardware`], the trait that every kind of server implements, with its commands and responses.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use super::silence::Silence;
use crate::{
    api::{BareMetalHost, HostErrorType, HostState, identity::InstanceId},
    engine::{Effect, View},
    model::power::Chassis,
};

/// A kind of server, such as a stub or a VM.
///
/// An implementation is pure, like a planner. It is given the same [`Command`] on every plan until the command is done,
/// and answers from the view alone. So any state outside the API server must be polled into the cache.
pub trait Hardware {
    /// Returns the server's true power and boot state, which the [`Chassis`] stored on the host may not show yet.
    fn chassis(&self, view: &View, host: &BareMetalHost) -> Chassis;

    /// Fails if the BMC does not answer.
    fn reach_bmc(&self, view: &View, host: &BareMetalHost) -> Result<(), Failure>;

    /// Gives the server a command, and says how far it has got. `since` is when the command was first given.
    fn run(&self, view: &View, host: &BareMetalHost, command: Command, since: Timestamp) -> Response;

    /// Returns the CPUs, memory and disk that inspection reports, unless the host's annotations or hardware details
    /// override them.
    fn default_size(&self) -> Size;

    /// Whether the server runs a real kubelet, in which case no kubelet is simulated for it.
    fn has_real_kubelet(&self) -> bool;

    /// Says why the Node's kubelet has stopped sending heartbeats, or returns `None` if it is reporting.
    fn silence(&self, view: &View, node: &Node) -> Option<Silence>;

    /// Returns the ID of the current boot of a Node's server, or `None` while the server is off or gone. The server
    /// need not have a BareMetalHost.
    fn boot_of(&self, view: &View, node: &Node) -> Option<Uuid>;

    /// Returns the next step of rebooting a Node's server. `since` is when the reboot was first requested.
    fn reboot(&self, view: &View, node: &Node, since: Timestamp) -> Progress;
}

pub struct Size {
    pub cpus: u32,
    pub memory_mib: u64,
    /// The device name of the server's only disk.
    pub disk: &'static str,
    pub disk_bytes: u64,
}

/// Something that a server can be told to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Command {
    #[strum(to_string = "inspection")]
    Inspect,
    /// Installs an operating system on the disk as the instance with this ID, and boots it if the host should be
    /// online.
    #[strum(to_string = "provisioning")]
    Install(InstanceId),
    /// Works like `Install`, but for a host whose operating system is supposed to be on the disk already. On libvirt,
    /// it still creates the VM if the host has none.
    #[strum(to_string = "adoption")]
    Adopt(InstanceId),
    /// Removes the installed instance, and powers off unless the host should be online.
    #[strum(to_string = "deprovisioning")]
    Wipe,
    #[strum(to_string = "power-on")]
    PowerOn,
    #[strum(to_string = "power-off")]
    PowerOff { hard: bool },
    /// Starts a new boot without switching the power off. A server that is off stays off.
    #[strum(to_string = "the reboot")]
    Reboot,
    /// Switches the server off at once, even if its BMC is failing.
    #[strum(to_string = "the power cut")]
    CutPower,
}

/// A backend's answer to a command.
#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// The command is done, and this is the server's new power and boot state. The caller stores it in the host's
    /// status. For a stub, that write is the command's only effect.
    Done(Chassis),
    /// The command is under way, and the caller must send these effects.
    Pending(Vec<Effect>),
    /// The command was accepted, but makes no progress for as long as the named Fault lasts.
    Stalled {
        fault: String,
    },
    Failed(Failure),
}

/// How far a command has got, for callers that do not write the host's status themselves. Unlike a `Response`, its
/// effects include the write that stores the new power and boot state on the host.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The command has been carried out, and its result is stored on the host.
    Done,
    /// The caller must send these effects next. The list is empty while the server is still working.
    UnderWay(Vec<Effect>),
    Stalled {
        fault: String,
    },
    Failed(Failure),
}

impl Response {
    pub fn stored_on(self, host: &BareMetalHost) -> Progress {
        match self {
            Self::Done(chassis) => store(host, chassis).map_or(Progress::Done, |write| Progress::UnderWay(vec![write])),
            Self::Pending(effects) => Progress::UnderWay(effects),
            Self::Stalled { fault } => Progress::Stalled { fault },
            Self::Failed(failure) => Progress::Failed(failure),
        }
    }
}

/// An error as a host's status shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: HostErrorType,
    pub message: String,
    /// The name of the Fault that causes the error, if one does.
    pub fault: Option<String>,
}

impl Failure {
    pub fn new(kind: HostErrorType, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), fault: None }
    }
}

fn store(host: &BareMetalHost, chassis: Chassis) -> Option<Effect> {
    Effect::patch_status(host, |host| {
        if let Some(status) = host.status.as_mut().filter(|status| Chassis::read(status) != chassis) {
            chassis.write(status);
            // An unmanaged host has no BMC to report its power.
            if status.provisioning.state != HostState::Unmanaged {
                status.powered_on = chassis.is_on();
            }
        }
    })
}
