//! State that the controllers keep in a Machine's conditions, and in the annotations of hosts and Nodes.
//!
//! Each piece of state has a type here, and no other code reads or writes its stored form. More state is kept in the
//! same way by [`Chassis`](super::power::Chassis), [`BmcState`](super::bmc::BmcState) and
//! [`NodeConfig`](super::node_config::NodeConfig).

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde::{Deserialize, Serialize};

use super::reason::{Code, Reason};
use crate::api::{
    Condition, Machine,
    machine_condition::{DELETION_BLOCKED, DELETION_FORCED, DRAINED, NODE_LINKED},
    meta::Meta,
};

/// How a Machine's drain ended, as stored in the Machine's condition `Drained`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drained {
    /// Whether the drain finished or was skipped. It is `None` if another controller wrote the condition with an
    /// unknown message, and the drain then still counts as done.
    pub outcome: Option<DrainOutcome>,
    pub at: Timestamp,
}

/// Whether a drain finished or was skipped. Each variant prints as the message of the condition `Drained`. Upstream
/// leaves that condition's `reason` empty, so only these exact messages tell the two outcomes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum DrainOutcome {
    #[strum(to_string = "Drain finished successfully")]
    Finished,
    #[strum(to_string = "Node drain skipped")]
    Skipped,
}

impl Drained {
    pub fn of(machine: &Machine) -> Option<Self> {
        let condition = machine.condition(DRAINED).filter(|condition| condition.is_true())?;
        let outcome = condition.message.as_deref().and_then(|message| message.parse().ok());
        Some(Self { outcome, at: condition.last_transition_time })
    }
}

impl DrainOutcome {
    pub fn condition(self) -> Condition {
        Condition::new(DRAINED, true).with_message(self)
    }
}

/// The pods that a drain found on its Node, in the Node's annotation `fauxmetal.test/drain-list`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainList {
    pub at: Timestamp,
    /// The pods' UIDs. Names would not do, since a StatefulSet gives a replacement pod the same name as the evicted
    /// pod.
    pub pods: BTreeSet<String>,
}

/// Why a Node is drained. A pod list that was made for one purpose is not reused for another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DrainPurpose {
    Deletion,
    /// An update to the rendered MachineConfig of this name.
    Update(String),
}

#[derive(Serialize, Deserialize)]
struct StoredDrainList {
    version: u32,
    /// The UID of the Node that the list was made for. It is checked because remediation copies a deleted Node's
    /// annotations to the Node that replaces it.
    node: String,
    purpose: DrainPurpose,
    #[serde(flatten)]
    list: DrainList,
}

impl DrainList {
    const KEY: &str = "fauxmetal.test/drain-list";
    const VERSION: u32 = 1;

    /// Reads the list of pods to drain from the Node's annotation. A list that belongs to another drain or cannot be
    /// decoded counts as absent. That is safe, since the drain then just lists the Node's pods again.
    pub fn of(node: &Node, purpose: &DrainPurpose) -> Option<Self> {
        let stored: StoredDrainList = serde_json::from_str(node.annotation(Self::KEY)?).ok()?;
        (stored.version == Self::VERSION && stored.node == node.id() && stored.purpose == *purpose)
            .then_some(stored.list)
    }

    pub fn write(self, node: &mut Node, purpose: &DrainPurpose) {
        let stored = StoredDrainList {
            version: Self::VERSION,
            node: node.id().to_owned(),
            purpose: purpose.clone(),
            list: self,
        };
        node.annotate(Self::KEY, serde_json::to_string(&stored).expect("its keys are strings"));
    }

    pub fn remove(node: &mut Node) {
        node.remove_annotation(Self::KEY);
    }
}

/// The stages of a deletion, in their order. Their names are stored, so a variant is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::EnumIter)]
pub enum Stage {
    PreDrainHooks,
    Cordon,
    Drain,
    PreTerminateHooks,
    Instance,
    Node,
    Finalizers,
}

/// The deletion stages that were forced after the deadline. They are listed in the `reason` of the Machine's condition
/// `DeletionForced`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forced {
    pub stages: Vec<Stage>,
    /// The condition's message, which is only for people to read.
    pub message: Option<String>,
}

impl Forced {
    pub fn of(machine: &Machine) -> Self {
        let Some(condition) = machine.condition(DELETION_FORCED) else { return Self::default() };
        let names = condition.reason.iter().flat_map(|names| names.split(','));
        Self { stages: names.filter_map(|name| name.parse().ok()).collect(), message: condition.message.clone() }
    }

    /// Returns the condition with `stage` added to the stages that were forced.
    pub fn condition_with(&self, stage: Stage, blocker: impl fmt::Display) -> Condition {
        let message = match &self.message {
            Some(earlier) => format!("{earlier}; {blocker}"),
            None => format!("Overridden at the deadline: {blocker}"),
        };
        let stages = self.stages.iter().chain([&stage]).join(",");
        Condition::new(DELETION_FORCED, true).with_reason(stages).with_message(message).warning()
    }
}

/// What blocks a Machine's deletion, as stored in the condition `DeletionBlocked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub code: Code,
    pub since: Timestamp,
}

impl Blocked {
    pub fn of(machine: &Machine) -> Option<Self> {
        let condition = machine.condition(DELETION_BLOCKED)?;
        Some(Self { code: condition.reason.as_deref()?.parse().ok()?, since: condition.last_transition_time })
    }

    pub fn condition(reason: &Reason) -> Condition {
        Condition::new(DELETION_BLOCKED, true).with_reason(reason.code).with_message(&reason.message).warning()
    }
}

/// A copy of a Machine's nodeRef, in the Machine's condition `NodeLinked`. Upstream's CRD lets anyone clear the
/// nodeRef, and the controller then restores it from this copy, even if the Node is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeLink<'a> {
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> NodeLink<'a> {
    pub fn of(machine: &'a Machine) -> Option<Self> {
        let text = machine.condition(NODE_LINKED)?.message.as_deref()?;
        let words = text.split(' ').collect_vec();
        match words[..] {
            [name, uid] => Some(Self { name: name.strip_prefix("node=")?, uid: uid.strip_prefix("uid=")? }),
            // fauxmetal 0.1.0 stored the message in this form.
            ["Node", name, "has", "UID", uid] => Some(Self { name, uid }),
            _ => None,
        }
    }

    pub fn condition(self) -> Condition {
        Condition::new(NODE_LINKED, true).with_message(format!("node={} uid={}", self.name, self.uid))
    }
}

/// The Machine that claimed a host, in the host's annotation [`CLAIMED_BY`](crate::api::keys::CLAIMED_BY).
///
/// A `consumerRef` has no UID, and may be written before its Machine exists. The UID here distinguishes a claim whose
/// Machine was deleted from a claim whose Machine has yet to be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claimant<'a> {
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> Claimant<'a> {
    pub fn from_machine(machine: &'a Machine) -> Self {
        Self { name: machine.short_name(), uid: machine.id() }
    }

    pub fn parse(annotation: &'a str) -> Option<Self> {
        annotation.split_once('/').map(|(name, uid)| Self { name, uid })
    }
}

impl fmt::Display for Claimant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine_with(condition: Condition) -> Machine {
        let mut machine = Machine::default();
        machine.status.get_or_insert_default().conditions.put(condition);
        machine
    }

    #[test]
    fn each_piece_reads_back_as_written() {
        for outcome in [DrainOutcome::Finished, DrainOutcome::Skipped] {
            assert_eq!(Drained::of(&machine_with(outcome.condition())).unwrap().outcome, Some(outcome));
        }
        let link = NodeLink { name: "worker-0", uid: "u" };
        assert_eq!(NodeLink::of(&machine_with(link.condition())), Some(link));

        let once = machine_with(Forced::default().condition_with(Stage::Drain, "a, b"));
        let twice = Forced::of(&machine_with(Forced::of(&once).condition_with(Stage::Node, "c")));
        assert_eq!(twice.stages, [Stage::Drain, Stage::Node]);
        assert_eq!(twice.message.unwrap(), "Overridden at the deadline: a, b; c");

        let blocked = machine_with(Blocked::condition(&Reason::new(Code::HostPaused, "any words")));
        assert_eq!(Blocked::of(&blocked).unwrap().code, Code::HostPaused);
    }

    #[test]
    fn a_drain_list_counts_only_for_its_own_node_purpose_and_version() {
        const STORED: &str =
            r#"{"version":1,"node":"u","purpose":{"update":"new"},"at":"1970-01-01T00:00:00Z","pods":["a"]}"#;
        let (list, purpose) =
            (DrainList { at: Timestamp::UNIX_EPOCH, pods: ["a".into()].into() }, DrainPurpose::Update("new".into()));
        let mut node = Node::default();
        node.metadata.uid = Some("u".into());
        list.clone().write(&mut node, &purpose);
        assert_eq!((node.annotation(DrainList::KEY), DrainList::of(&node, &purpose)), (Some(STORED), Some(list)));

        for (part, other) in [(":1,", ":2,"), (r#""u""#, r#""v""#), ("new", "newer"), ("]}", "")] {
            node.annotate(DrainList::KEY, STORED.replace(part, other));
            assert_eq!(DrainList::of(&node, &purpose), None, "with {other}");
        }
    }

    #[test]
    fn the_forms_of_the_first_release_are_read() {
        let linked = machine_with(Condition::new("NodeLinked", true).with_message("Node worker-0 has UID u"));
        assert_eq!(NodeLink::of(&linked), Some(NodeLink { name: "worker-0", uid: "u" }));

        let skipped = machine_with(Condition::new("Drained", true).with_message("Node drain skipped"));
        assert_eq!(Drained::of(&skipped).unwrap().outcome, Some(DrainOutcome::Skipped));

        let all = "PreDrainHooks,Cordon,Drain,PreTerminateHooks,Instance,Node,Finalizers";
        let forced = machine_with(Condition::new("DeletionForced", true).with_reason(all));
        assert_eq!(Forced::of(&forced).stages, <Stage as strum::IntoEnumIterator>::iter().collect_vec());

        assert_eq!(Claimant::parse("worker-a/u"), Some(Claimant { name: "worker-a", uid: "u" }));
    }
}
