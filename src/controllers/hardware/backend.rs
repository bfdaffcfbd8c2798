//! What every kind of server can do.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use super::silence::Silence;
use crate::{
    api::{BareMetalHost, HostErrorType, identity::InstanceId, power::Chassis},
    engine::{Effect, View},
};

/// A kind of server.
///
/// It is as pure as a planner. It is given the same [`Command`] on every plan until that is done, and answers from
/// the view alone, so a backend with state outside the API server has that polled into the cache.
pub trait Hardware {
    /// What is physically true now, which the host's stored [`Chassis`] may have yet to show.
    fn chassis(&self, view: &View, host: &BareMetalHost) -> Chassis;

    /// Whether the BMC answers.
    fn reach_bmc(&self, view: &View, host: &BareMetalHost) -> Result<(), Failure>;

    /// How far a command has got that was first given at `since`.
    fn run(&self, view: &View, host: &BareMetalHost, command: Command, since: Timestamp) -> Response;

    /// What inspection finds, unless the host says otherwise.
    fn default_size(&self) -> Size;

    /// Whether the server runs a kubelet of its own, so that none is to be simulated.
    fn has_real_kubelet(&self) -> bool;

    /// Why nothing is heard from the kubelet of a Node on such a server, if nothing is.
    fn silence(&self, view: &View, node: &Node) -> Option<Silence>;

    /// The boot that a Node's server is in; none while it is off or gone. The server need not have a host.
    fn boot_of(&self, view: &View, node: &Node) -> Option<Uuid>;

    /// The next step of rebooting a Node's server, which was first asked for at `since`.
    fn reboot(&self, view: &View, node: &Node, since: Timestamp) -> Progress;
}

pub struct Size {
    pub cpus: u32,
    pub memory_mib: u64,
    /// The device name of its one disk.
    pub disk: &'static str,
    pub disk_bytes: u64,
}

/// Something that a server can be told to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Command {
    #[strum(to_string = "inspection")]
    Inspect,
    /// Writes an instance to the disk, and boots it if the host should be online.
    #[strum(to_string = "provisioning")]
    Install(InstanceId),
    /// As `Install`, for an operating system that is supposed to be there already.
    #[strum(to_string = "adoption")]
    Adopt(InstanceId),
    /// Ends the instance, and powers off unless the host should be online.
    #[strum(to_string = "deprovisioning")]
    Wipe,
    #[strum(to_string = "power-on")]
    PowerOn,
    #[strum(to_string = "power-off")]
    PowerOff { hard: bool },
    /// A new boot with no time off. A server that is off stays off.
    #[strum(to_string = "the reboot")]
    Reboot,
    /// Off at once, whatever the BMC does.
    #[strum(to_string = "the power cut")]
    CutPower,
}

/// A backend's answer to a command.
#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// The caller stores the chassis with its next status write; for a stub, that write is all that happens.
    Done(Chassis),
    /// Under way, once these effects are sent.
    Pending(Vec<Effect>),
    /// Accepted, and getting nowhere for as long as the named Fault lasts.
    Stalled {
        fault: String,
    },
    Failed(Failure),
}

/// How far a command has got, for a caller that has no status write of its own to put the chassis in.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Carried out and stored.
    Done,
    /// These effects come next. There are none while the server takes its time.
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
    /// The Fault that causes it.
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
            status.powered_on = chassis.is_on();
        }
    })
}
