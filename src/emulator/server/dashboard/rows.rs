//! Describes each object as a row of a table.
//!
//! A row's state is what the object's own status says. Whether the object waits, and for what, comes from `why`.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim},
    storage::v1::VolumeAttachment,
};
use serde::Serialize;

use super::filter::{references, terms_of};
use crate::{
    api::{
        BareMetalHost, Fault, FaultType, HostState, Machine, MachineConfigPool, MachineSet, Phase, duration, keys,
        machine_condition::{DELETION_BLOCKED, DELETION_FORCED},
        meta::Meta,
        pool_condition::{DEGRADED, NODE_DEGRADED, RENDER_DEGRADED},
    },
    controllers::{
        hardware,
        links::{self, volumes},
    },
    diagnose::{timeline::Tone, why::Explanation},
    engine::{Object, ObjectId, RefusedRequest, View},
    model::{node::NodeExt, storage::VolumeExt},
};

/// Every object of a kind.
pub struct Listing {
    pub title: &'static str,
    /// The headings of [`Row::cells`].
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(skip)]
    pub object: ObjectId,
    pub name: String,
    pub state: String,
    pub tone: Tone,
    pub cells: Vec<String>,
    /// What the object waits for, or else the error that is recorded on it.
    pub note: String,
    /// Further terms by which the filter finds the row, such as `node/NAME` for a Machine.
    #[serde(skip)]
    pub aliases: Vec<String>,
    #[serde(skip)]
    pub deleted_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveFault {
    name: String,
    #[serde(rename = "type")]
    type_: FaultType,
    target: String,
    ends_at: Option<Timestamp>,
    ends_at_boot: bool,
    /// The hosts, Nodes and Machines that the fault is on, in the `KIND/NAME` form that the filter matches.
    #[serde(skip)]
    victims: Vec<String>,
}

/// Lists the objects of each kind that has a table. The tables of storage are left out while they are empty.
pub fn listings(view: &View, waiting: &[Explanation]) -> Vec<Listing> {
    let always = [
        list(view, "Machines", &["Set", "Host", "Node"], |it| machine(view, it)),
        list(view, "Hosts", &["Power", "Machine"], host),
        list(view, "Nodes", &["Machine"], node),
        list(view, "MachineSets", &["Desired", "Current", "Ready"], machine_set),
        list(view, "Pools", &["Nodes", "Updated", "Ready", "Degraded"], pool),
    ];
    let storage = [
        list(view, "Claims", &["Class", "Attached to"], |it| claim(view, it)),
        list(view, "Attachments", &["Node", "Claim"], |it| attachment(view, it)),
    ];
    let mut listings = always.into_iter().chain(storage.into_iter().filter(|it| !it.rows.is_empty())).collect_vec();
    let waiting: HashMap<_, _> = waiting.iter().map(|why| (&why.subject, why)).collect();
    for row in listings.iter_mut().flat_map(|listing| &mut listing.rows) {
        if let Some(why) = waiting.get(&row.object) {
            row.explain(why);
        }
    }
    listings
}

fn list<K: Object>(
    view: &View,
    title: &'static str,
    columns: &'static [&'static str],
    row: impl Fn(&K) -> Row,
) -> Listing {
    Listing { title, columns, rows: view.all().into_iter().map(row).collect() }
}

/// The table of refused requests, or `None` if there are none. They need their own table, since some are about kinds
/// that the dashboard does not list.
pub fn refusals(view: &View) -> Option<Listing> {
    let row = |refused: &RefusedRequest| {
        let waiter = refused.waiter.as_ref().map(|waiter| format!("{} {}", waiter.kind.name, waiter.key.name));
        let cells = vec![refused.target.kind.name.to_string(), waiter.unwrap_or_default()];
        Row { note: refused.to_string(), ..Row::new(refused.target.clone(), Tone::Held, "refused", cells) }
    };
    let rows: Vec<_> = view.all_refusals().into_iter().map(row).collect();
    (!rows.is_empty()).then_some(Listing { title: "Refused requests", columns: &["Kind", "Holds up"], rows })
}

impl Row {
    pub fn new(object: ObjectId, tone: Tone, state: impl Into<String>, cells: Vec<String>) -> Self {
        let (name, aliases) = (object.key.name.clone(), references(&object));
        Self { object, name, state: state.into(), tone, cells, note: String::new(), aliases, deleted_at: None }
    }

    fn of(object: &impl Object, tone: Tone, state: impl Into<String>, cells: Vec<String>) -> Self {
        Self { deleted_at: object.deleted_at(), ..Self::new(ObjectId::of(object), tone, state, cells) }
    }

    /// The texts in which the filter searches.
    pub fn terms(&self) -> impl Iterator<Item = String> {
        // The state is also given without its spaces, so that `NotReady` finds "Node not Ready".
        let own = [&self.state, &self.note].into_iter().chain(&self.cells).chain(&self.aliases);
        own.cloned().chain([self.state.replace(' ', "")])
    }

    /// Adds `why`'s explanation of what the object waits for. A row that would look healthy is marked as waiting or as
    /// refused.
    fn explain(&mut self, why: &Explanation) {
        if why.waits().any(|wait| wait.root_cause().code.is_refusal()) && self.tone > Tone::Held {
            (self.tone, self.state) = (Tone::Held, format!("{}, refused", self.state));
        } else if self.tone >= Tone::Fine {
            (self.tone, self.state) = (Tone::Held, format!("{}, waiting", self.state));
        }
        self.note = why.waits().next().map(|wait| wait.message.clone()).unwrap_or_default();
        self.aliases.extend(terms_of(why));
    }

    /// Marks the row as needing attention.
    fn flagged(self, tone: Tone, flag: &str, note: Option<&str>) -> Self {
        Self { tone, state: format!("{}, {flag}", self.state), note: note.unwrap_or_default().to_owned(), ..self }
    }

    fn also_known_as(mut self, objects: impl IntoIterator<Item = ObjectId>) -> Self {
        self.aliases.extend(objects.into_iter().flat_map(|object| references(&object)));
        self
    }
}

fn machine(view: &View, machine: &Machine) -> Row {
    let phase = machine.deleted_at().map(|_| Phase::Deleting).or(machine.phase());
    let node = machine.node_ref().map(|node| node.name.as_str());
    let cells = [
        machine.controller().map(|set| set.name.clone()),
        links::chosen_host(machine).map(|host| host.name),
        node.map(Into::into),
    ];
    let state = phase.map_or("New".to_owned(), |phase| phase.to_string());
    let row = Row::of(machine, Tone::Busy, state, cells.map(Option::unwrap_or_default).into())
        .also_known_as(links::chosen_host(machine).as_ref().map(ObjectId::keyed::<BareMetalHost>))
        .also_known_as(node.map(ObjectId::named::<Node>));

    let holding = |type_| machine.condition(type_).filter(|it| it.is_true()).map(|it| it.message.as_deref());
    let error = machine.status.as_ref().and_then(|status| status.error_message.as_deref());
    match phase {
        Some(Phase::Deleting) => match (holding(DELETION_FORCED), holding(DELETION_BLOCKED)) {
            (Some(overridden), _) => row.flagged(Tone::Failed, "forced", overridden),
            (None, Some(blocker)) => row.flagged(Tone::Held, "blocked", blocker),
            (None, None) => Row { tone: Tone::Leaving, ..row },
        },
        Some(Phase::Failed) => Row { tone: Tone::Failed, note: error.unwrap_or_default().to_owned(), ..row },
        _ if error.is_some() => row.flagged(Tone::Held, "blocked", error),
        Some(Phase::Running) => match links::node_by_ref(view, machine) {
            Some(node) if node.is_ready() => Row { tone: Tone::Fine, ..row },
            Some(_) => row.flagged(Tone::Held, "Node not Ready", None),
            None => row.flagged(Tone::Held, "Node gone", None),
        },
        _ => row,
    }
}

fn host(host: &BareMetalHost) -> Row {
    let tone = match host.state() {
        HostState::Provisioned | HostState::ExternallyProvisioned => Tone::Fine,
        HostState::Available | HostState::Unmanaged => Tone::Idle,
        HostState::Deprovisioning | HostState::PoweringOffBeforeDelete | HostState::Deleting => Tone::Leaving,
        _ => Tone::Busy,
    };
    let state = if host.state() == HostState::New { "new".to_owned() } else { host.state().to_string() };
    let (status, machine) = (host.status.as_ref(), host.consuming_machine());
    let power = if status.is_some_and(|status| status.powered_on) { "on" } else { "off" };
    let cells = vec![power.to_owned(), machine.iter().map(|it| &it.name).join("")];
    let row = Row::of(host, tone, state, cells).also_known_as(machine.as_ref().map(ObjectId::keyed::<Machine>));

    if let Some(cause) = host.annotation(keys::QUARANTINED) {
        row.flagged(Tone::Failed, "quarantined", Some(cause))
    } else if let Some(error) = host.masked_error() {
        row.flagged(Tone::Failed, "error", Some(&error))
    } else if host.annotation(keys::PAUSED).is_some() {
        row.flagged(Tone::Held, "paused", None)
    } else if host.annotation(keys::DETACHED).is_some() {
        row.flagged(Tone::Held, "detached", None)
    } else {
        row
    }
}

fn node(node: &Node) -> Row {
    let (tone, state) = match (node.is_ready(), node.is_cordoned()) {
        (true, false) => (Tone::Fine, "Ready"),
        (true, true) => (Tone::Leaving, "Ready, cordoned"),
        (false, false) => (Tone::Failed, "NotReady"),
        (false, true) => (Tone::Failed, "NotReady, cordoned"),
    };
    let machine = links::last_machine_of_node(node);
    let cells = vec![machine.iter().map(|it| &it.name).join("")];
    let row = Row::of(node, tone, state, cells).also_known_as(machine.as_ref().map(ObjectId::keyed::<Machine>));
    if node.is_deleting() { row.flagged(Tone::Held, "terminating", None) } else { row }
}

fn machine_set(set: &MachineSet) -> Row {
    let (desired, status) = (set.spec.replicas, set.status.as_ref());
    let (current, ready) = status.map_or((0, 0), |status| (status.replicas, status.ready_replicas));
    let error = status.and_then(|status| status.error_message.clone());
    let (tone, state) = match error {
        Some(_) => (Tone::Failed, "error"),
        None if set.is_deleting() => (Tone::Leaving, "deleting"),
        None if current != desired => (Tone::Busy, "scaling"),
        None if ready != desired => (Tone::Busy, "not all ready"),
        None => (Tone::Fine, "ready"),
    };
    let cells = [desired, current, ready].map(|count| count.to_string()).into();
    Row { note: error.unwrap_or_default(), ..Row::of(set, tone, state, cells) }
}

fn pool(pool: &MachineConfigPool) -> Row {
    let failures = [RENDER_DEGRADED, NODE_DEGRADED, DEGRADED].into_iter().filter_map(|type_| pool.condition(type_));
    let failure = failures.filter(|it| it.is_true()).map(|it| it.message.clone().unwrap_or_default()).next();
    let (tone, state) = match failure {
        Some(_) => (Tone::Failed, "degraded"),
        None if pool.is_updated() => (Tone::Fine, "updated"),
        None if pool.spec.paused => (Tone::Held, "paused"),
        None => (Tone::Busy, "updating"),
    };
    let counts = pool
        .status
        .as_ref()
        .map(|it| [it.machine_count, it.updated_machine_count, it.ready_machine_count, it.degraded_machine_count]);
    let cells = counts.unwrap_or_default().map(|count| count.unwrap_or_default().to_string()).into();
    Row { note: failure.unwrap_or_default(), ..Row::of(pool, tone, state, cells) }
}

fn claim(view: &View, claim: &PersistentVolumeClaim) -> Row {
    let (key, class) = (claim.key(), claim.spec.as_ref().and_then(|spec| spec.storage_class_name.clone()));
    let volume = volumes::volume_of_claim(view, &key);
    let attachments = volume.iter().flat_map(|volume| volumes::attachments_of(view, volume));
    let attached = attachments.filter(|it| it.status.as_ref().is_some_and(|status| status.attached));
    let nodes = attached.map(|it| it.spec.node_name.as_str()).collect_vec();
    let (tone, state) = if volume.is_some() { (Tone::Fine, "Bound") } else { (Tone::Busy, "Pending") };
    let row = Row::of(claim, tone, state, vec![class.unwrap_or_default(), nodes.join(", ")]);
    Row { name: key.to_string(), ..row.also_known_as(nodes.into_iter().map(ObjectId::named::<Node>)) }
}

fn attachment(view: &View, attachment: &VolumeAttachment) -> Row {
    let status = attachment.status.clone().unwrap_or_default();
    let (tone, state) = match status.attached {
        _ if attachment.is_deleting() => (Tone::Leaving, "detaching"),
        true => (Tone::Fine, "attached"),
        false => (Tone::Busy, "attaching"),
    };
    let (node, claim) =
        (&attachment.spec.node_name, volumes::volume_of_attachment(view, attachment).and_then(VolumeExt::claim));
    let mut row = Row::of(attachment, tone, state, vec![node.clone(), claim.iter().join("")])
        .also_known_as([ObjectId::named::<Node>(node)])
        .also_known_as(claim.as_ref().map(ObjectId::keyed::<PersistentVolumeClaim>));
    // A `VolumeAttachment`'s name is a hash of 64 digits, so it is shortened.
    row.name = format!("{:.12}", row.name);
    row.aliases.extend(attachment.spec.source.persistent_volume_name.clone());
    match status.detach_error.or(status.attach_error) {
        Some(error) => row.flagged(Tone::Failed, "error", error.message.as_deref()),
        None => row,
    }
}

pub fn faults(view: &View) -> Vec<ActiveFault> {
    let mut victims = HashMap::<_, Vec<_>>::new();
    for host in view.all::<BareMetalHost>() {
        for fault in hardware::faults::on(view, host) {
            let machine = host.consuming_machine().map(|machine| ObjectId::keyed::<Machine>(&machine));
            let objects = [ObjectId::of(host), ObjectId::named::<Node>(host.short_name())].into_iter().chain(machine);
            victims.entry(fault.short_name()).or_default().extend(objects.flat_map(|object| references(&object)));
        }
    }
    let active = view.all::<Fault>().into_iter().filter(|fault| !fault.is_deleting());
    active.map(|fault| ActiveFault::new(fault, victims.remove(fault.short_name()).unwrap_or_default())).collect()
}

impl ActiveFault {
    fn new(fault: &Fault, victims: Vec<String>) -> Self {
        let length = fault.spec.duration.as_deref().and_then(|text| duration::parse(text).ok());
        Self {
            name: fault.short_name().to_owned(),
            type_: fault.spec.type_,
            target: fault.spec.target.to_string(),
            ends_at: fault.since().zip(length).map(|(since, length)| duration::after(since, length)),
            ends_at_boot: fault.spec.ends_at_next_boot(),
            victims,
        }
    }

    /// The texts in which the filter searches.
    pub fn terms(&self) -> impl Iterator<Item = String> {
        let own = [format!("fault/{}", self.name), self.type_.to_string(), self.target.clone()];
        own.into_iter().chain(self.victims.iter().cloned())
    }
}
