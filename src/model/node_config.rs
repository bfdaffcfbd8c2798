//! The state of a Node's MachineConfig update, as the Node's annotations record it.

use std::fmt;

use k8s_openapi::api::core::v1::Node;
use uuid::Uuid;

use crate::api::{Infrastructure, keys, meta::Meta};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum ConfigState {
    Done,
    Working,
    Degraded,
    Unreconcilable,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeConfig<'a> {
    pub current: Option<&'a str>,
    pub desired: Option<&'a str>,
    pub state: Option<ConfigState>,
    pub pending: Option<PendingConfig<'a>>,
}

impl<'a> NodeConfig<'a> {
    pub fn of(node: &'a Node) -> Self {
        let read = |key| node.annotation(key).filter(|value| !value.is_empty());
        Self {
            current: read(keys::CURRENT_CONFIG),
            desired: read(keys::DESIRED_CONFIG),
            state: read(keys::CONFIG_STATE).and_then(|state| state.parse().ok()),
            // The pending config counts only if the annotation `POST_CONFIG_ACTION` is not empty, since an update
            // writes the two together. A pending config alone is a leftover, which remediation has copied from a
            // deleted Node to this Node, its replacement.
            pending: read(keys::POST_CONFIG_ACTION).and(read(keys::PENDING_CONFIG)).and_then(PendingConfig::parse),
        }
    }

    /// The name of the rendered MachineConfig that the Node would have after a reboot.
    pub fn on_disk(&self) -> Option<&'a str> {
        self.pending.map(|pending| pending.config).or(self.current)
    }

    pub fn is_settled(&self) -> bool {
        self.current.is_some() && self.current == self.desired && self.state == Some(ConfigState::Done)
    }

    pub fn is_degraded(&self) -> bool {
        matches!(self.state, Some(ConfigState::Degraded | ConfigState::Unreconcilable))
    }

    pub fn is_failing(&self) -> bool {
        self.is_degraded() && self.current != self.desired
    }
}

/// A config that has been written to the Node's disk and takes effect at the next reboot. The boot during which it was
/// written is recorded too. A different boot ID then shows that the reboot has happened, so the Node is rebooted only
/// once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingConfig<'a> {
    pub config: &'a str,
    /// The ID of the boot before the reboot, as the Node reports it.
    pub node_boot: Uuid,
    /// The ID of the same boot, as the host's `Chassis` records it. The two IDs can differ, since a VM's kernel picks
    /// its own boot ID.
    pub host_boot: Uuid,
}

impl<'a> PendingConfig<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let field = |name| text.split(' ').find_map(|word: &'a str| word.strip_prefix(name));
        Some(Self {
            config: field("config=")?,
            node_boot: field("nodeBoot=")?.parse().ok()?,
            host_boot: field("hostBoot=")?.parse().ok()?,
        })
    }
}

impl fmt::Display for PendingConfig<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "config={} nodeBoot={} hostBoot={}", self.config, self.node_boot, self.host_boot)
    }
}

/// Sets the config annotations of a new Node. They say that the Node already runs `config`, so it needs no update.
pub fn join(node: &mut Node, config: &str, infrastructure: Option<&Infrastructure>) {
    node.annotate(keys::DESIRED_CONFIG, config);
    if let Some(status) = infrastructure.and_then(|infrastructure| infrastructure.status.as_ref()) {
        node.annotate(keys::CONTROL_PLANE_TOPOLOGY, &status.control_plane_topology);
    }
    settle(node, config);
}

/// Sets the annotations which say that a Node runs `config` and has no update under way.
pub fn settle(node: &mut Node, config: &str) {
    node.annotate(keys::CURRENT_CONFIG, config);
    node.annotate(keys::CONFIG_STATE, ConfigState::Done);
    node.annotate(keys::CONFIG_REASON, "");
    node.annotate(keys::POST_CONFIG_ACTION, "");
    node.annotate(keys::DESIRED_DRAIN, format!("uncordon-{config}"));
    node.annotate(keys::LAST_APPLIED_DRAIN, format!("uncordon-{config}"));
    node.remove_annotation(keys::PENDING_CONFIG);
}
