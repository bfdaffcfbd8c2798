//! Copies a row for each object out of the cache. It runs no planner, and reads no Secret.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim},
    storage::v1::VolumeAttachment,
};
use serde::Serialize;

use crate::{
    api::{
        BareMetalHost, Fault, FaultType, HostState, Infrastructure, Machine, MachineConfigPool, MachineSet, Phase,
        duration, keys,
        machine_condition::{DELETION_BLOCKED, DELETION_FORCED},
        meta::Meta,
        pool_condition::{DEGRADED, NODE_DEGRADED, RENDER_DEGRADED},
    },
    controllers::{
        hardware,
        links::{self, volumes},
    },
    diagnose::{timeline::Tone, why::SubjectKind},
    engine::{Object, ObjectId, RefusedRequest, View},
    model::{
        node::NodeExt,
        pod::{PodExt, PodPhase},
    },
};

pub struct Snapshot {
    pub cluster: Option<String>,
    pub kinds: Vec<Listing>,
    pub faults: Vec<ActiveFault>,
}

/// Every object of a kind.
pub struct Listing {
    /// The kind to ask `why` about, or `None` if `why` cannot be asked about these rows.
    pub kind: Option<SubjectKind>,
    pub title: &'static str,
    /// The headings of [`Row::cells`].
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub state: String,
    pub tone: Tone,
    pub cells: Vec<String>,
    /// What is wrong, as recorded on the object itself.
    pub note: String,
    /// In the row of a host or a Node, the name of its Machine.
    #[serde(skip)]
    pub machine: Option<String>,
    #[serde(skip)]
    pub deleted_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveFault {
    pub name: String,
    #[serde(rename = "type")]
    pub type_: FaultType,
    pub target: String,
    ends_at: Option<Timestamp>,
    ends_at_boot: bool,
}

impl Snapshot {
    pub fn take(view: &View) -> Self {
        let infrastructure = view.named::<Infrastructure>("cluster").and_then(|it| it.status.as_ref());
        Self {
            cluster: infrastructure.map(|status| status.infrastructure_name.clone()),
            kinds: [
                list(view, SubjectKind::Machine, "Machines", &["Set", "Host", "Node"], |it| machine(view, it)),
                list(view, SubjectKind::Host, "Hosts", &["Power", "Machine"], host),
                list(view, SubjectKind::Node, "Nodes", &["Machine"], |it| node(view, it)),
                list(view, SubjectKind::MachineSet, "MachineSets", &["Desired", "Current", "Ready"], machine_set),
                list(view, SubjectKind::Pool, "Pools", &["Nodes", "Updated", "Ready", "Degraded"], pool),
            ]
            .into_iter()
            .chain(storage(view))
            .chain(refusals(view))
            .collect(),
            faults: view.all::<Fault>().into_iter().filter(|it| !it.is_deleting()).map(fault).collect(),
        }
    }
}

fn list<K: Object>(
    view: &View,
    kind: SubjectKind,
    title: &'static str,
    columns: &'static [&'static str],
    row: impl Fn(&K) -> Row,
) -> Listing {
    let refused: HashMap<_, _> =
        view.all_refusals().into_iter().flat_map(|it| it.objects().map(move |object| (object, it))).collect();
    let row = |object: &K| match refused.get(&ObjectId::of(object)) {
        Some(refused) => row(object).refused(refused),
        None => row(object),
    };
    Listing { kind: Some(kind), title, columns, rows: view.all().into_iter().map(row).collect() }
}

/// The tables of claims and of attachments. Each is left out while it is empty.
fn storage(view: &View) -> impl Iterator<Item = Listing> {
    let claims = list(view, SubjectKind::Claim, "Claims", &["Class", "Attached to"], |it| claim(view, it));
    let attachments = list(view, SubjectKind::Attachment, "Attachments", &["Node", "Volume"], attachment);
    [claims, attachments].into_iter().filter(|listing| !listing.rows.is_empty())
}

fn claim(view: &View, claim: &PersistentVolumeClaim) -> Row {
    let (key, class) = (claim.key(), claim.spec.as_ref().and_then(|spec| spec.storage_class_name.clone()));
    let volume = volumes::volume_of_claim(view, &key);
    let nodes =
        volume.iter().flat_map(|volume| volumes::attachments_of(view, volume)).map(|it| &it.spec.node_name).join(", ");
    let is_awaited = volumes::users_of(view, &key).iter().any(|pod| pod.phase() == PodPhase::Pending);
    let (tone, state) = match volume {
        None => (Tone::Busy, "Pending"),
        Some(_) if is_awaited => (Tone::Busy, "Bound, awaited"),
        Some(_) => (Tone::Fine, "Bound"),
    };
    Row { name: key.to_string(), ..Row::of(claim, tone, state, vec![class.unwrap_or_default(), nodes]) }
}

fn attachment(attachment: &VolumeAttachment) -> Row {
    let status = attachment.status.clone().unwrap_or_default();
    let (tone, state) = match status.attached {
        _ if attachment.is_deleting() => (Tone::Leaving, "detaching"),
        true => (Tone::Fine, "attached"),
        false => (Tone::Busy, "attaching"),
    };
    let cells = vec![
        attachment.spec.node_name.clone(),
        attachment.spec.source.persistent_volume_name.clone().unwrap_or_default(),
    ];
    let row = Row::of(attachment, tone, state, cells);
    match status.detach_error.or(status.attach_error) {
        Some(error) => row.flagged(Tone::Failed, "error", error.message.as_deref()),
        None => row,
    }
}

/// Describes a Node's outage: why its kubelet does not report, and the types of the faults on its host.
fn outage(view: &View, node: &Node) -> String {
    let silence =
        hardware::of_node(node).and_then(|hardware| hardware.silence(view, node)).map(|silence| silence.to_string());
    let host = links::host_of_node(view, node);
    let faults =
        host.into_iter().flat_map(|host| hardware::faults::on(view, host)).map(|fault| fault.spec.type_.to_string());
    silence.into_iter().chain(faults.sorted().dedup()).join("; ")
}

/// The table of refused requests, or `None` if there are none. They need their own table, since some are about kinds
/// that the dashboard does not list.
fn refusals(view: &View) -> Option<Listing> {
    let row = |refused: &RefusedRequest| {
        let waiter = refused.waiter.as_ref().map(|waiter| format!("{} {}", waiter.kind.name, waiter.key.name));
        let cells = vec![refused.target.kind.name.to_string(), waiter.unwrap_or_default()];
        let (name, state, note) = (refused.target.key.name.clone(), "refused".to_owned(), refused.to_string());
        Row { name, state, tone: Tone::Held, cells, note, machine: None, deleted_at: None }
    };
    let rows: Vec<_> = view.all_refusals().into_iter().map(row).collect();
    (!rows.is_empty()).then_some(Listing {
        kind: None,
        title: "Refused requests",
        columns: &["Kind", "Holds up"],
        rows,
    })
}

impl Row {
    fn of(object: &impl Meta, tone: Tone, state: impl Into<String>, cells: Vec<String>) -> Self {
        let (name, deleted_at) = (object.short_name().to_owned(), object.deleted_at());
        Self { name, state: state.into(), tone, cells, note: String::new(), machine: None, deleted_at }
    }

    /// Marks the row as held up by a refused request. A note that the row already has is kept.
    fn refused(self, refused: &RefusedRequest) -> Self {
        let tone = self.tone.min(Tone::Held);
        if self.note.is_empty() {
            self.flagged(tone, "refused", Some(&refused.to_string()))
        } else {
            Self { tone, ..self }
        }
    }

    /// Marks the row as needing attention.
    fn flagged(self, tone: Tone, flag: &str, note: Option<&str>) -> Self {
        Self { tone, state: format!("{}, {flag}", self.state), note: note.unwrap_or_default().to_owned(), ..self }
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
    let row = Row::of(machine, Tone::Busy, state, cells.map(Option::unwrap_or_default).into());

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
            Some(node) => row.flagged(Tone::Held, "Node not Ready", Some(&outage(view, node))),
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
    let (status, machine) = (host.status.as_ref(), host.consuming_machine().map(|machine| machine.name));
    let power = if status.is_some_and(|status| status.powered_on) { "on" } else { "off" };
    let cells = vec![power.to_owned(), machine.clone().unwrap_or_default()];
    let row = Row { machine, ..Row::of(host, tone, state, cells) };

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

fn node(view: &View, node: &Node) -> Row {
    let (tone, state) = match (node.is_ready(), node.is_cordoned()) {
        (true, false) => (Tone::Fine, "Ready"),
        (true, true) => (Tone::Leaving, "Ready, cordoned"),
        (false, false) => (Tone::Failed, "NotReady"),
        (false, true) => (Tone::Failed, "NotReady, cordoned"),
    };
    let machine = links::last_machine_of_node(node).map(|machine| machine.name);
    let cells = vec![machine.clone().unwrap_or_default()];
    let note = if node.is_ready() { String::new() } else { outage(view, node) };
    let row = Row { machine, note, ..Row::of(node, tone, state, cells) };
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

fn fault(fault: &Fault) -> ActiveFault {
    let length = fault.spec.duration.as_deref().and_then(|text| duration::parse(text).ok());
    ActiveFault {
        name: fault.short_name().to_owned(),
        type_: fault.spec.type_,
        target: fault.spec.target.to_string(),
        ends_at: fault.since().zip(length).map(|(since, length)| duration::after(since, length)),
        ends_at_boot: fault.spec.ends_at_next_boot(),
    }
}
