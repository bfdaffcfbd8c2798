//! Decides what is done about one Machine, once remediation is allowed.

use k8s_openapi::api::core::v1::Node;

use super::{policy::Verdict, template::Template};
use crate::{
    api::{
        Machine, MachineHealthCheck, Phase, keys,
        meta::{Meta, ObjectKey},
    },
    controllers::links,
    engine::{Effect, Event, ObjectId, View},
};

const EXTERNAL_BAREMETAL: &str = "external-baremetal";

/// A Machine under a health check.
pub struct CheckedMachine<'a> {
    pub check: &'a MachineHealthCheck,
    pub machine: &'a Machine,
    pub verdict: Verdict,
}

/// The request to send for a Machine, if any, and the event to report about it, if any.
pub type Remediation = (Option<Effect>, Option<Event>);

impl CheckedMachine<'_> {
    pub fn by_template(&self, view: &View, template: &Template) -> Remediation {
        let effect = match self.verdict {
            Verdict::Healthy => template.withdraw(self.machine),
            Verdict::Unhealthy => template.request(self.machine).map(|create| self.after_confirming_node(view, create)),
            Verdict::Pending | Verdict::Excused => None,
        };
        (effect, None)
    }

    /// Remediates for a MachineHealthCheck without a `remediationTemplate`: asks for a power cycle if the check says
    /// so, and otherwise deletes the Machine.
    pub fn directly(&self, view: &View) -> Remediation {
        let Self { check, machine, verdict } = *self;
        if verdict != Verdict::Unhealthy {
            return (None, None);
        }
        let id = self.id();
        let can_power_cycle = check.annotation(keys::REMEDIATION_STRATEGY) == Some(EXTERNAL_BAREMETAL)
            && machine.phase() != Some(Phase::Failed);
        let (write, done, failed) = if can_power_cycle {
            let message = format!("Requesting external remediation of node associated with machine {id}");
            let ask = |machine: &mut Machine| machine.annotate(keys::EXTERNAL_REMEDIATION, "");
            let write = machine.annotation(keys::EXTERNAL_REMEDIATION).is_none().then(|| Effect::patch(machine, ask));
            (write.flatten(), Event::normal(machine, "ExternalAnnotationAdded", message), "ExternalAnnotationFailed")
        } else if machine.controller().is_some() {
            let message = format!("Machine {id} has been remediated by requesting to delete Machine object");
            let write = Effect::delete_unchanged(machine);
            let related = Some(ObjectId::of(check));
            (
                Some(write),
                Event { related, ..Event::normal(machine, "MachineDeleted", message) },
                "MachineDeletionFailed",
            )
        } else {
            let message = format!("Machine {id} has no controller owner, skipping remediation");
            return (None, Some(Event::normal(machine, "SkippedNoController", message)));
        };
        let Some(write) = write else { return (None, None) };
        let failure = view
            .refusal(&write)
            .map(|refusal| Event::warning(machine, failed, format!("Machine {id} remediation failed: {refusal}")));
        (Some(self.after_confirming_node(view, write.announcing(done))), failure)
    }

    pub fn detected_unhealthy(&self) -> Option<Event> {
        (self.verdict == Verdict::Pending).then(|| {
            let message = format!("Machine {} has unhealthy node {}", self.id(), self.node_name());
            Event::normal(self.machine, "DetectedUnhealthy", message)
        })
    }

    /// Returns a live read of the Machine's Node in place of `remedy` if the cache lacks that Node. A missing Node
    /// makes a Machine unhealthy at once, so a stale cache could otherwise get a healthy Machine remediated.
    fn after_confirming_node(&self, view: &View, remedy: Effect) -> Effect {
        let missing = links::node_ref(self.machine).filter(|_| links::node_by_ref(view, self.machine).is_none());
        missing.and_then(|link| view.confirm::<Node>(&ObjectKey::cluster(link.name), link.uid)).unwrap_or(remedy)
    }

    /// Names the Machine as upstream's events do: by its MachineHealthCheck, its own name and its Node.
    fn id(&self) -> String {
        format!("{}/{}/{}", self.check.key(), self.machine.short_name(), self.node_name())
    }

    fn node_name(&self) -> &str {
        links::node_ref(self.machine).map_or("", |link| link.name)
    }
}
