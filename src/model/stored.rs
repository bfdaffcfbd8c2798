//! State that the controllers keep in a Machine's conditions and in a host's annotations.
//!
//! Each piece has a type here, and nothing else reads or writes its stored form. [`Chassis`](super::power::Chassis),
//! [`BmcState`](super::bmc::BmcState) and [`NodeConfig`](super::node_config::NodeConfig) do the same for theirs.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;

use super::{
    condition::Condition,
    machine::{
        Machine,
        machine_condition::{DELETION_BLOCKED, DELETION_FORCED, DRAINED, NODE_LINKED},
    },
    meta::Meta,
    reason::{Code, Reason},
};

/// How a Machine's drain ended, in the condition `Drained`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drained {
    /// None for a condition in another controller's words, which is taken on trust.
    pub outcome: Option<DrainOutcome>,
    pub at: Timestamp,
}

/// Upstream's condition has no reason, and tells the two apart by these exact messages.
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

/// What the deadline has overridden, in the condition `DeletionForced`. Its reason lists the stages.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forced {
    pub stages: Vec<Stage>,
    /// For people.
    pub message: Option<String>,
}

impl Forced {
    pub fn of(machine: &Machine) -> Self {
        let Some(condition) = machine.condition(DELETION_FORCED) else { return Self::default() };
        let names = condition.reason.iter().flat_map(|names| names.split(','));
        Self { stages: names.filter_map(|name| name.parse().ok()).collect(), message: condition.message.clone() }
    }

    /// The condition once `stage` is forced too.
    pub fn condition_with(&self, stage: Stage, blocker: impl fmt::Display) -> Condition {
        let message = match &self.message {
            Some(earlier) => format!("{earlier}; {blocker}"),
            None => format!("Overridden at the deadline: {blocker}"),
        };
        let stages = self.stages.iter().chain([&stage]).join(",");
        Condition::new(DELETION_FORCED, true).with_reason(stages).with_message(message).warning()
    }
}

/// What holds a deletion, in the condition `DeletionBlocked`.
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

/// A copy of the nodeRef, in the condition `NodeLinked`. Upstream's CRD lets anyone clear the nodeRef,
/// and the copy brings it back even when the Node is gone.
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
            // Version 0.1.0 stored this form.
            ["Node", name, "has", "UID", uid] => Some(Self { name, uid }),
            _ => None,
        }
    }

    pub fn condition(self) -> Condition {
        Condition::new(NODE_LINKED, true).with_message(format!("node={} uid={}", self.name, self.uid))
    }
}

/// The Machine that claimed a host, in the host's annotation [`CLAIMED_BY`](super::keys::CLAIMED_BY).
///
/// A `consumerRef` has no UID, and may be written before its Machine exists. The UID here tells a claim that
/// has outlived its Machine from one that waits for it.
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
