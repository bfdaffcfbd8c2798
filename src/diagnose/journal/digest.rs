//! Defines the digests. A digest holds the few facts about an object that the rules and the timeline need.
//!
//! Digests are stored in the journal. So a field must keep its name and meaning, and a new field needs a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        core::v1::{self as core, ObjectReference},
        storage::v1::VolumeAttachment,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::container::{self, Container};
use crate::{
    api::{
        self, Conditions, HostState, NAMESPACE, Phase, keys, machine_condition,
        meta::{Meta, ObjectKey},
    },
    engine::{RawObject, Watch},
    model::{
        etcd::{ETCD_OPERATOR, NO_QUORUM},
        pod::RestartPolicy,
        power::{Chassis, POWERED},
        storage::is_single_writer,
        stored::Claimant,
    },
};

const AUTOSCALER_MAX_SIZE: &str = keys::AUTOSCALER_LIMITS[1];
const MIRROR_POD: &str = "kubernetes.io/config.mirror";

pub trait Digest: Clone + PartialEq + Serialize {
    const KIND: &str;

    fn watch() -> Watch;

    /// Returns `None` for an object that is of no interest, or cannot be read.
    fn of(object: &RawObject) -> Option<Self>;
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a digest, the struct that summarizes an object for the journal. Its fields are left out of the journal
/// while they have their default.
macro_rules! digest {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)*
        }
    };
}

digest!(Machine {
    phase: Option<Phase>,
    /// The UID of the controlling owner.
    owner: Option<String>,
    labels: BTreeMap<String, String>,
    /// Whether it has a delete annotation.
    marked: bool,
    deleted_at: Option<Timestamp>,
    /// Whether it has the Machine controller's finalizer.
    finalizer: bool,
    /// Its host, as `namespace/name`.
    host: Option<String>,
    instance: Option<String>,
    node: Option<String>,
    drain_excluded: bool,
    drained: bool,
    blocked: Option<String>,
    /// The code of the reason that blocks the deletion. `blocked` has the same reason's message.
    blocked_by: Option<String>,
    forced: Option<String>,
    error: Option<String>,
});

digest!(MachineSet { replicas: i64, selector: LabelSelector, autoscaled: bool, deleting: bool });

digest!(Host {
    state: HostState,
    /// The Machine that `consumerRef` names, as `namespace/name`.
    consumer: Option<String>,
    /// The UID of the Machine in `consumer`, if the host's annotation `fauxmetal.test/claimed-by` gives it.
    consumer_uid: Option<String>,
    /// Whether the spec asks for an operating system.
    image: bool,
    online: bool,
    /// Whether the host has power. Where the true state is not known, this is what the BMC last reported.
    powered: bool,
    instance: Option<String>,
    /// An ID that changes with each boot.
    boot: Option<String>,
    quarantined: bool,
    deleting: bool,
    error: Option<String>,
});

digest!(Node {
    /// The status of the condition `Ready`.
    ready: Option<String>,
    cordoned: bool,
    /// Its Machine, as `namespace/name`.
    machine: Option<String>,
    instance: Option<String>,
    deleting: bool,
    finalizers: Vec<String>,
    /// The rendered MachineConfig that the Node should have.
    config: Option<String>,
    updating: bool,
});

digest!(Pod {
    /// The name of the pod's service account. It is needed because a container's exit is not counted as a crash if a
    /// Fault on that account caused it. It is set only if `containers` is not empty.
    account: Option<String>,
    node: String,
    running: bool,
    finished: bool,
    terminating: bool,
    /// Whether the pod is a mirror pod or belongs to a DaemonSet. A drain does not evict such pods.
    pinned: bool,
    /// The restarts of all its containers together.
    restarts: u32,
    /// The names of its PersistentVolumeClaims.
    claims: Vec<String>,
    /// The containers that may run a real process. Containers that are known to be only simulated are left out.
    containers: Vec<Container>,
    /// The images of the containers whose ID begins with `cri-o://`. On a stub Node, such an ID marks a container that
    /// is only simulated, so its image ran no code.
    cri_o_images: Vec<String>,
});

digest!(Claim { phase: String, volume: Option<String>, single_writer: bool, deleting: bool });

digest!(Attachment { volume: String, node: String, attached: bool, deleting: bool, error: Option<String> });

digest!(Etcd {
    /// The etcd operator's message about etcd's members, while a member is unhealthy.
    degraded: Option<String>,
    quorum_lost: bool,
});

digest!(Fault { effect: String, target: String, in_force: bool });

/// An object with only the fields that its summary in the journal needs. It is much cheaper to decode than the whole
/// object.
#[derive(Deserialize)]
struct PartialObject<Spec, Status> {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
    owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<Timestamp>,
}

impl Metadata {
    fn annotation(&self, key: &str) -> Option<String> {
        self.annotations.get(key).filter(|value| !value.is_empty()).cloned()
    }

    fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

/// Declares the parts of a spec or a status that are needed to summarize an object for the journal.
macro_rules! part {
    ($name:ident { $($field:ident: $type:ty),* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name { $($field: $type),* }
    };
}

part!(Nothing {});

fn read_partly<Spec, Status>(object: &RawObject) -> Option<PartialObject<Spec, Status>>
where
    Spec: Default + DeserializeOwned,
    Status: Default + DeserializeOwned,
{
    object.decode().ok()
}

impl Digest for Machine {
    const KIND: &str = "Machine";

    fn watch() -> Watch {
        Watch::of::<api::Machine>().within(NAMESPACE)
    }

    fn of(object: &RawObject) -> Option<Self> {
        part!(Status { phase: Option<Phase>, node_ref: ObjectReference, conditions: Vec<Condition>, error_message: Option<String> });
        let PartialObject { metadata, status, .. } = read_partly::<Nothing, Status>(object)?;
        let holding = |type_| status.conditions.iter().find(|it| it.r#type == type_ && it.status == "True");
        let message = |type_| holding(type_).map(|condition| condition.message.clone());
        Some(Self {
            phase: status.phase,
            owner: metadata.controller().map(|owner| owner.uid.clone()),
            marked: keys::DELETE_MACHINE.iter().any(|key| metadata.annotation(key).is_some()),
            deleted_at: metadata.deletion_timestamp,
            finalizer: metadata.finalizers.iter().any(|held| held == keys::MACHINE_FINALIZER),
            host: metadata.annotation(keys::HOST),
            instance: metadata.annotation(keys::INSTANCE),
            drain_excluded: metadata.annotations.contains_key(keys::EXCLUDE_NODE_DRAINING),
            drained: message(machine_condition::DRAINED).is_some(),
            blocked: message(machine_condition::DELETION_BLOCKED),
            blocked_by: holding(machine_condition::DELETION_BLOCKED).map(|condition| condition.reason.clone()),
            forced: message(machine_condition::DELETION_FORCED),
            node: status.node_ref.name.filter(|name| !name.is_empty()),
            error: status.error_message,
            labels: metadata.labels,
        })
    }
}

impl Digest for MachineSet {
    const KIND: &str = "MachineSet";

    fn watch() -> Watch {
        Watch::of::<api::MachineSet>().within(NAMESPACE)
    }

    fn of(object: &RawObject) -> Option<Self> {
        part!(Spec { replicas: Option<i64>, selector: LabelSelector });
        let PartialObject { metadata, spec, .. } = read_partly::<Spec, Nothing>(object)?;
        let max_size = metadata.annotation(AUTOSCALER_MAX_SIZE).and_then(|size| size.parse::<u32>().ok());
        Some(Self {
            replicas: spec.replicas.unwrap_or(1),
            selector: spec.selector,
            autoscaled: max_size.is_some_and(|size| size > 0),
            deleting: metadata.deletion_timestamp.is_some(),
        })
    }
}

impl Digest for Host {
    const KIND: &str = "BareMetalHost";

    fn watch() -> Watch {
        Watch::of::<api::BareMetalHost>()
    }

    fn of(object: &RawObject) -> Option<Self> {
        part!(Image { url: String });
        part!(Spec { online: bool, consumer_ref: ObjectReference, image: Image, custom_deploy: Option<Nothing> });
        part!(Provisioning { state: HostState });
        part!(Status { provisioning: Provisioning, powered_on: bool, error_message: String, conditions: Conditions });
        let PartialObject { metadata, spec, status } = read_partly::<Spec, Status>(object)?;

        let ObjectReference { kind, api_version, namespace, name, .. } = spec.consumer_ref;
        let is_machine = kind.as_deref() == Some(Machine::KIND)
            && api_version.is_some_and(|version| version.starts_with("machine.openshift.io/"));
        let consumer = namespace.zip(name).filter(|_| is_machine).map(|(space, name)| ObjectKey::new(space, name));
        let stamp = metadata.annotations.get(keys::CLAIMED_BY).and_then(|stamp| Claimant::parse(stamp));
        let stamp = stamp.filter(|stamp| consumer.as_ref().is_some_and(|machine| machine.name == stamp.name));
        let knows_power = status.conditions.get(POWERED).is_some();
        let chassis = Chassis::read(&api::BareMetalHostStatus { conditions: status.conditions, ..Default::default() });
        Some(Self {
            state: status.provisioning.state,
            consumer_uid: stamp.map(|stamp| stamp.uid.to_owned()),
            consumer: consumer.map(|machine| machine.to_string()),
            image: !spec.image.url.is_empty() || spec.custom_deploy.is_some(),
            online: spec.online,
            powered: if knows_power { chassis.is_on() } else { status.powered_on },
            instance: chassis.instance.map(|instance| instance.to_string()),
            boot: chassis.boot.map(|boot| boot.id.to_string()),
            quarantined: metadata.annotations.contains_key(keys::QUARANTINED),
            deleting: metadata.deletion_timestamp.is_some(),
            error: Some(status.error_message).filter(|message| !message.is_empty()),
        })
    }
}

impl Digest for Node {
    const KIND: &str = "Node";

    fn watch() -> Watch {
        Watch::of::<core::Node>()
    }

    fn of(object: &RawObject) -> Option<Self> {
        #[derive(Default, Deserialize)]
        struct Info {
            #[serde(rename = "machineID")]
            machine_id: Option<String>,
        }
        part!(Spec { unschedulable: bool });
        part!(Status { conditions: Vec<Condition>, node_info: Info });
        let PartialObject { metadata, spec, status } = read_partly::<Spec, Status>(object)?;
        Some(Self {
            ready: status.conditions.into_iter().find(|it| it.r#type == "Ready").map(|ready| ready.status),
            cordoned: spec.unschedulable,
            config: metadata.annotation(keys::DESIRED_CONFIG),
            updating: metadata.annotation(keys::DESIRED_CONFIG) != metadata.annotation(keys::CURRENT_CONFIG),
            machine: metadata.annotation(keys::NODE_MACHINE),
            instance: status.node_info.machine_id.filter(|_| metadata.labels.contains_key(keys::BACKEND)),
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers,
        })
    }
}

impl Digest for Pod {
    const KIND: &str = "Pod";

    fn watch() -> Watch {
        Watch::of::<core::Pod>()
    }

    /// A pod is recorded only once it is bound to a Node.
    fn of(object: &RawObject) -> Option<Self> {
        part!(ClaimSource { claim_name: String });
        part!(Volume { name: String, persistent_volume_claim: Option<ClaimSource>, ephemeral: Option<Nothing> });
        let claim_of = |Volume { name, persistent_volume_claim: source, ephemeral }| {
            source.map(|it| it.claim_name).or(ephemeral.map(|_| format!("{}-{name}", object.short_name())))
        };
        part!(Init { name: String, restart_policy: String });
        part!(Spec { node_name: Option<String>, volumes: Vec<Volume>, restart_policy: String, init_containers: Vec<Init>, service_account_name: Option<String> });
        part!(Status { phase: String, init_container_statuses: Vec<container::Status>, container_statuses: Vec<container::Status> });
        let PartialObject { metadata, spec, status } = read_partly::<Spec, Status>(object)?;
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let of_pod: RestartPolicy = spec.restart_policy.parse().unwrap_or_default();
        let policy = |name: &str| match spec.init_containers.iter().find(|init| init.name == name) {
            Some(sidecar) if let Ok(own) = sidecar.restart_policy.parse() => own,
            Some(_) if of_pod == RestartPolicy::Always => RestartPolicy::OnFailure,
            _ => of_pod,
        };
        let is_scripted =
            |it: &Container| it.runtime == container::CRI_O && metadata.annotations.contains_key(keys::RUN_FOR);
        let digests = containers.clone().filter_map(|status| Container::of(status, policy(&status.name)));
        let digests = Vec::from_iter(digests.filter(|container| !is_scripted(container)));
        Some(Self {
            account: spec.service_account_name.filter(|_| !digests.is_empty()),
            containers: digests,
            cri_o_images: containers.clone().filter_map(container::Status::image_under_cri_o).collect(),
            restarts: containers.fold(0, |sum, container| container.restart_count.saturating_add(sum)),
            node: spec.node_name?,
            claims: spec.volumes.into_iter().filter_map(claim_of).collect(),
            running: status.phase == "Running",
            finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            terminating: metadata.deletion_timestamp.is_some(),
            pinned: metadata.annotations.contains_key(MIRROR_POD)
                || metadata.controller().is_some_and(|owner| owner.kind == "DaemonSet"),
        })
    }
}

impl Digest for Fault {
    const KIND: &str = "Fault";

    fn watch() -> Watch {
        Watch::of::<api::Fault>()
    }

    fn of(object: &RawObject) -> Option<Self> {
        let fault: api::Fault = object.decode().ok()?;
        let (effect, target) = (fault.spec.type_.to_string(), fault.spec.target.to_string());
        Some(Self { effect, target, in_force: fault.is_in_force() })
    }
}

impl Digest for Claim {
    const KIND: &str = "PersistentVolumeClaim";

    fn watch() -> Watch {
        Watch::of::<core::PersistentVolumeClaim>()
    }

    fn of(object: &RawObject) -> Option<Self> {
        part!(Spec { volume_name: Option<String> });
        part!(Status { phase: String, access_modes: Vec<String> });
        let PartialObject { metadata, spec, status } = read_partly::<Spec, Status>(object)?;
        Some(Self {
            phase: status.phase,
            volume: spec.volume_name,
            single_writer: !status.access_modes.is_empty() && is_single_writer(&status.access_modes),
            deleting: metadata.deletion_timestamp.is_some(),
        })
    }
}

impl Digest for Attachment {
    const KIND: &str = "VolumeAttachment";

    fn watch() -> Watch {
        Watch::of::<VolumeAttachment>()
    }

    fn of(object: &RawObject) -> Option<Self> {
        let VolumeAttachment { metadata, spec, status } = object.decode().ok()?;
        let status = status.unwrap_or_default();
        Some(Self {
            volume: spec.source.persistent_volume_name?,
            node: spec.node_name,
            attached: status.attached,
            deleting: metadata.deletion_timestamp.is_some(),
            error: status.detach_error.or(status.attach_error).and_then(|error| error.message),
        })
    }
}

impl Digest for Etcd {
    const KIND: &str = "ClusterOperator";

    fn watch() -> Watch {
        Watch::of::<api::ClusterOperator>()
    }

    fn of(object: &RawObject) -> Option<Self> {
        part!(Status { conditions: Conditions });
        let conditions =
            read_partly::<Nothing, Status>(object).filter(|_| object.short_name() == ETCD_OPERATOR)?.status.conditions;
        Some(Self {
            degraded: conditions.get("Degraded").filter(|it| it.is_true()).and_then(|it| it.message.clone()),
            quorum_lost: conditions
                .get("Available")
                .and_then(|it| it.reason.as_ref())
                .is_some_and(|it| it.contains(NO_QUORUM)),
        })
    }
}
