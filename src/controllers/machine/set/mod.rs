//! Keeps a MachineSet at its size, and its status counts correct.
//!
//! A set deletes a Machine that is not annotated for deletion only after a live list has confirmed the choice.

mod victims;

use std::{convert::Infallible, time::Duration};

use kube::{Resource, ResourceExt, api::ObjectMeta};

use super::lifecycle::{self, STARTED_AT_ONCE};
use crate::{
    api::{
        MAX_MACHINES, Machine, MachineSet, error_reason,
        identity::Digest,
        keys,
        meta::Meta,
        selector::{Selector, SelectorError},
    },
    controllers::links,
    engine::{Effect, Event, Index, Plan, View},
    model::{
        node::NodeExt,
        object::ObjectId,
        reason::{Code, Explain, Reason},
    },
};

/// A name's prefix is cut to this length, as the API server cuts `generateName`, so that the name fits in a label.
const LONGEST_NAME_PREFIX: usize = 58;

/// Indexes Machines by the UID of their controlling owner. Orphans are under `None`.
const MACHINES_BY_CONTROLLER: Index<Machine, Option<String>> =
    Index::new("controller", |machine| vec![machine.controller().map(|owner| owner.uid.clone())]);

/// Why a set is not brought to its size.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Stalled {
    #[error("empty selector is not valid for MachineSet.")]
    EmptySelector,
    #[error("failed to parse MachineSet label selector: {0}")]
    BadSelector(#[from] SelectorError),
    #[error("`selector` does not match template `labels`")]
    SelectorMissesTemplate,
    #[error("spec.replicas is {0}, and must not be negative")]
    NegativeReplicas(i32),
    #[error("{0} replicas would pass the limit of {MAX_MACHINES} Machines in a cluster")]
    TooManyMachines(usize),
}

impl Explain for Stalled {
    fn explain(&self, _: &ObjectId) -> Reason {
        Reason::new(if matches!(self, Self::TooManyMachines(_)) { Code::LimitReached } else { Code::InvalidSpec }, self)
    }
}

/// A valid set, and the Machines that count towards its size.
pub struct Membership<'a> {
    set: &'a MachineSet,
    selector: Selector,
    wanted: usize,
    /// The selected Machines that are not being deleted, including orphans that the set has yet to adopt.
    pub members: Vec<&'a Machine>,
}

impl<'a> Membership<'a> {
    pub fn of(view: &View<'a>, set: &'a MachineSet) -> Result<Self, Stalled> {
        let selector = Selector::parse(&set.spec.selector)?;
        if selector.is_empty() {
            return Err(Stalled::EmptySelector);
        }
        if !selector.matches(&set.spec.template.metadata.labels) {
            return Err(Stalled::SelectorMissesTemplate);
        }
        let wanted = set.spec.replicas.try_into().or(Err(Stalled::NegativeReplicas(set.spec.replicas)))?;
        let owners = [Some(set.id().to_owned()), None];
        let candidates = owners.iter().flat_map(|owner| view.find(&MACHINES_BY_CONTROLLER, owner));
        let members =
            candidates.filter(|machine| !machine.is_deleting() && selector.matches(machine.labels())).collect();
        Ok(Self { set, selector, wanted, members })
    }

    /// Returns how many Machines to create. If they would exceed the cluster's limit, it fails and no Machine is
    /// created, so that a mistyped size leaves room for the other sets.
    fn shortfall(&self, view: &View) -> Result<usize, Stalled> {
        match self.wanted.saturating_sub(self.members.len()) {
            short if short > 0 && view.total::<Machine>() + short > MAX_MACHINES => {
                Err(Stalled::TooManyMachines(self.wanted))
            }
            short => Ok(short),
        }
    }

    fn plan(&self, view: &View) -> Plan<Stalled> {
        let mut orphans = self.members.iter().filter(|machine| machine.controller().is_none()).peekable();
        // The set is read live before it adopts, because a Machine adopted by a just-deleted set is garbage-collected.
        let versions: Vec<_> = orphans.clone().map(|machine| &machine.metadata.resource_version).collect();
        if let Some(read) = orphans.peek().and_then(|_| view.confirm::<MachineSet>(&self.set.key(), versions)) {
            return Plan::of(read);
        }
        let adopt = |machine: &mut Machine| machine.owner_references_mut().extend(self.owner_reference());
        let adoptions = Plan::from_iter(view.batch(orphans.filter_map(|machine| Effect::patch(*machine, adopt))));
        match self.shortfall(view) {
            Err(limit) => Plan { waiting: Some(limit), ..adoptions },
            Ok(0) => adoptions.and_all(self.shrink(view)),
            Ok(count) => {
                let creations = (0..count).map(|index| Effect::create(&self.new_machine(view, index)));
                adoptions.and_all(view.batch_of(STARTED_AT_ONCE, creations))
            }
        }
    }

    /// Deletes the surplus Machines. A user annotates a Machine for deletion and then lowers `spec.replicas`, but the
    /// two changes arrive on different watches, in either order. So a Machine without the annotation is deleted only
    /// after the Machines have been listed from the API server since the replicas changed.
    fn shrink(&self, view: &View) -> Vec<Effect> {
        let surplus = self.members.len() - self.wanted;
        if surplus == 0 {
            return Vec::new();
        }
        let mut victims = victims::in_order(&self.members, self.set.spec.delete_policy.unwrap_or_default());
        victims.truncate(surplus);
        if victims.iter().any(|machine| !machine.is_marked_for_deletion())
            && let Some(list) = view.confirm_all::<Machine>(&self.set.key().namespace, self.set.metadata.generation)
        {
            return vec![list];
        }
        view.batch(victims.into_iter().map(Effect::delete_unchanged))
    }

    fn new_machine(&self, view: &View, index: usize) -> Machine {
        let template = &self.set.spec.template;
        let generate_name = format!("{}-", self.set.short_name());
        let prefix: String = generate_name.chars().take(LONGEST_NAME_PREFIX).collect();
        // The time is part of the hash, so that a replacement never has the name of the Machine that it replaces.
        let suffix = Digest::of(&[&view.settings().seed, &self.set.id(), &view.now(), &index]).name_suffix();
        let metadata = ObjectMeta {
            name: Some(prefix + &suffix),
            generate_name: Some(generate_name),
            namespace: self.set.namespace(),
            labels: Some(template.metadata.labels.clone()),
            annotations: Some(template.metadata.annotations.clone()),
            owner_references: Some(Vec::from_iter(self.owner_reference())),
            ..ObjectMeta::default()
        };
        let mut machine = Machine { metadata, spec: template.spec.clone(), status: None };
        // The cluster ID label is added here, because the emulator's own writes skip the webhook that would add it.
        lifecycle::default_cluster_label(view, &mut machine);
        // If the cluster ID label stops the set's selector from matching the Machine, the label is removed again.
        // Otherwise the set would never count its new Machines, and would create more for ever.
        if !self.selector.matches(machine.labels()) {
            machine.labels_mut().clone_from(&template.metadata.labels);
        }
        if lifecycle::validate(&machine).is_ok() {
            machine.add_finalizer(keys::MACHINE_FINALIZER);
        }
        machine
    }

    fn owner_reference(&self) -> Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference> {
        let mut owner = self.set.controller_owner_ref(&())?;
        owner.block_owner_deletion = Some(true);
        Some(owner)
    }
}

/// Adopts, creates and deletes Machines. A set that is being deleted is left to garbage collection.
pub fn scale(view: &View, set: &MachineSet) -> Plan<Stalled> {
    if set.is_deleting() {
        return Plan::idle();
    }
    let plan = Membership::of(view, set).map_or_else(Plan::wait, |membership| membership.plan(view));
    let refusal = || plan.effects.iter().find_map(|effect| view.refusal(effect));
    let error = plan
        .waiting
        .as_ref()
        .map(Stalled::to_string)
        .or_else(|| Some(format!("the API server refused: {}", refusal()?)));
    plan.reporting(error.map(|error| Event::warning(set, "ReconcileError", error)))
}

/// Counts the set's Machines, and writes the counts into its status.
pub fn count(view: &View, set: &MachineSet) -> Plan<Infallible> {
    let Some(membership) = Membership::of(view, set).ok().filter(|_| !set.is_deleting()) else { return Plan::idle() };
    let template_labels = &set.spec.template.metadata.labels;
    let is_fully_labeled =
        |machine: &Machine| template_labels.iter().all(|(key, value)| machine.label(key) == Some(value));
    let nodes = membership
        .members
        .iter()
        .filter(|machine| machine.node_ref().is_some())
        .filter_map(|machine| links::node_of_machine(view, machine));
    let ready: Vec<_> = nodes.filter(|node| node.is_ready()).filter_map(|node| node.condition("Ready")).collect();
    let settling = Duration::from_secs(set.spec.min_ready_seconds.try_into().unwrap_or_default());
    let available = ready.iter().filter(|ready| {
        settling.is_zero()
            || ready.last_transition_time.as_ref().is_some_and(|since| view.has_elapsed(since.0, settling))
    });
    let as_count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);

    Plan::of(Effect::patch_status(set, |after| {
        let status = after.status.get_or_insert_default();
        status.replicas = as_count(membership.members.len());
        status.fully_labeled_replicas =
            as_count(membership.members.iter().filter(|member| is_fully_labeled(member)).count());
        status.ready_replicas = as_count(ready.len());
        status.available_replicas = as_count(available.count());
        status.observed_generation = set.metadata.generation.unwrap_or_default();
        status.label_selector = membership.selector.to_string();
        status.error_message = membership.shortfall(view).err().map(|limit| limit.to_string());
        status.error_reason = status.error_message.as_ref().map(|_| error_reason::INVALID_CONFIGURATION.to_owned());
    }))
}
