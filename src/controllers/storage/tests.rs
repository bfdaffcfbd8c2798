//! Tests how the CSI driver makes, grows, attaches and deletes volumes.

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSINode, StorageClass, VolumeAttachment},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{attacher, provisioner, registrar};
use crate::{
    api::{Fault, FaultSpec, FaultTarget, FaultType, TargetKind, keys},
    engine::{Effect, Event, Part, Plan, Snapshot, patched},
    model::{
        Settings,
        storage::{DRIVER, INSTANCE_LABEL},
    },
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const FINALIZER: &str = "external-attacher/csi-fauxmetal-test";
const PROVISIONER_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn object<K: DeserializeOwned>(mut base: Value, change: Value) -> K {
    json_patch::merge(&mut base, &change);
    serde_json::from_value(base).unwrap()
}

fn node(change: Value) -> Node {
    let labels = json!({(keys::BACKEND): "stub", "kubernetes.io/hostname": "n", INSTANCE_LABEL: "abc"});
    let metadata = json!({"name": "n", "uid": "node", "labels": labels});
    object(json!({"metadata": metadata, "status": {"nodeInfo": {"machineID": "abc"}}}), change)
}

fn class(name: &str, change: Value) -> StorageClass {
    object(json!({"metadata": {"name": name}, "provisioner": DRIVER, "reclaimPolicy": "Delete"}), change)
}

/// A cluster from `up --storage`, with the Node `n`.
fn with_storage() -> Snapshot {
    let local = json!({"parameters": {"local": "true"}, "volumeBindingMode": "WaitForFirstConsumer"});
    let mut cluster = Snapshot::default();
    cluster.put(Settings { has_storage: true, ..Settings::default() }.to_config_map());
    cluster.put(class("fauxmetal", json!({}))).put(class("fauxmetal-local", local)).put(node(json!({})));
    cluster
}

/// Builds a claim that the controller manager has annotated for the driver to provision.
fn claim(change: Value) -> PersistentVolumeClaim {
    let annotations = json!({"volume.kubernetes.io/storage-provisioner": DRIVER});
    let pending = json!({
        "metadata": {"namespace": "shop", "name": "data", "uid": "1", "annotations": annotations},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
            "storageClassName": "fauxmetal",
        },
    });
    object(pending, change)
}

fn local_claim(node: &str) -> PersistentVolumeClaim {
    claim(json!({"metadata": {"annotations": {SELECTED_NODE: node}}, "spec": {"storageClassName": "fauxmetal-local"}}))
}

/// Builds the volume that the driver should provision for the PersistentVolumeClaim that the function `claim` builds.
fn volume(change: Value) -> PersistentVolume {
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data", "uid": "1"});
    let provisioned = json!({
        "metadata": {
            "name": "pvc-1",
            "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER},
            "finalizers": [PROVISIONER_FINALIZER],
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": claim,
            "csi": {"driver": DRIVER, "volumeHandle": "pvc-1"},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": "fauxmetal",
        },
    });
    object(provisioned, change)
}

fn provisioning(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Plan<provisioner::Wait> {
    let done = Event::normal(claim, "ProvisioningSucceeded", "Successfully provisioned volume pvc-1");
    Plan::of(Effect::create(volume).announcing(done).on_behalf_of(claim))
}

/// An attachment that the attacher has already marked as its own.
fn attachment(change: Value) -> VolumeAttachment {
    let marked = json!({
        "metadata": {"name": "csi-1", "finalizers": [FINALIZER], "annotations": {NODE_ID: "n"}},
        "spec": {"attacher": DRIVER, "nodeName": "n", "source": {"persistentVolumeName": "pvc-1"}},
    });
    object(marked, change)
}

fn fault(type_: FaultType, kind: TargetKind, target: &str) -> Fault {
    Fault::new("trouble", FaultSpec::new(type_, FaultTarget::new(kind, target)))
}

fn plan_claim(cluster: &Snapshot, claim: &PersistentVolumeClaim) -> Plan<provisioner::Wait> {
    provisioner::plan_claim(&cluster.view(NOW), claim)
}

fn plan_attachment(cluster: &Snapshot, attachment: &VolumeAttachment) -> Plan<attacher::Wait> {
    attacher::plan(&cluster.view(NOW), attachment)
}

#[test]
fn a_claim_gets_one_volume_once_the_driver_is_asked() {
    let (mut cluster, asking) = (with_storage(), claim(json!({})));
    assert_eq!(plan_claim(&cluster, &claim(json!({"metadata": {"annotations": null}}))), Plan::idle());
    assert_eq!(plan_claim(&cluster, &asking), provisioning(&volume(json!({})), &asking));
    cluster.put(volume(json!({})));
    assert_eq!(plan_claim(&cluster, &asking), Plan::idle());
}

#[test]
fn without_storage_only_a_claim_that_would_be_the_drivers_waits() {
    let mut cluster = Snapshot::default();
    assert_eq!(plan_claim(&cluster, &claim(json!({}))), Plan::idle());
    cluster.put(Settings::default().to_config_map());
    assert_eq!(plan_claim(&cluster, &claim(json!({}))), Plan::wait(provisioner::Wait::NoStorage));
    assert_eq!(plan_claim(&cluster, &claim(json!({"spec": {"storageClassName": "other"}}))), Plan::idle());
}

#[test]
fn a_local_volume_is_tied_to_the_instance_of_the_selected_node() {
    let same = json!([
        {"key": "kubernetes.io/hostname", "operator": "In", "values": ["n"]},
        {"key": INSTANCE_LABEL, "operator": "In", "values": ["abc"]},
    ]);
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": same}]}});
    let tied = volume(json!({"spec": {"storageClassName": "fauxmetal-local", "nodeAffinity": affinity}}));
    let (mut cluster, placed) = (with_storage(), local_claim("n"));
    assert_eq!(plan_claim(&cluster, &placed), provisioning(&tied, &placed));
    cluster.put(tied);
    assert_eq!(plan_claim(&cluster, &placed), Plan::idle());
}

#[test]
fn the_scheduler_chooses_again_if_the_selected_node_is_gone() {
    let (cluster, placed) = (with_storage(), local_claim("gone"));
    let expected = json!({"metadata": {"annotations": {SELECTED_NODE: null}}});
    let unplaced = patched(&plan_claim(&cluster, &placed), &placed, Part::Main, expected);
    assert_eq!(plan_claim(&cluster, &unplaced), Plan::idle());
}

#[test]
fn a_claim_that_the_driver_cannot_serve_is_told_why() {
    let clone = json!({"dataSourceRef": {"kind": "PersistentVolumeClaim", "name": "other"}});
    let shared = json!({"storageClassName": "fauxmetal-local", "accessModes": ["ReadWriteMany"]});
    for (spec, class, cause) in [
        (json!({"selector": {"matchLabels": {"disk": "fast"}}}), "fauxmetal", "claim Selector is not supported"),
        (clone, "fauxmetal", "the driver has neither snapshots nor clones"),
        (shared, "fauxmetal-local", "a local volume serves only one Node"),
    ] {
        let refused = claim(json!({"spec": spec}));
        let wait = provisioner::Wait::Unsupported { class: class.to_owned(), cause };
        let warning = Event::warning(&refused, "ProvisioningFailed", &wait);
        assert_eq!(plan_claim(&with_storage(), &refused), Plan::wait(wait).reporting(warning));
    }
}

#[test]
fn a_volume_grows_before_its_claim_reports_the_new_size() {
    let bound = claim(json!({
        "spec": {"volumeName": "pvc-1", "resources": {"requests": {"storage": "2Gi"}}},
        "status": {"phase": "Bound", "capacity": {"storage": "1Gi"}},
    }));
    let (mut cluster, small) = (with_storage(), volume(json!({})));
    cluster.put(bound.clone()).put(small.clone());
    let size = json!({"capacity": {"storage": "2Gi"}});
    let grown = patched(&plan_claim(&cluster, &bound), &small, Part::Main, json!({"spec": size}));
    cluster.put(grown);
    let resized = patched(&plan_claim(&cluster, &bound), &bound, Part::Status, json!({"status": size}));
    cluster.put(resized.clone());
    assert_eq!(plan_claim(&cluster, &resized), Plan::idle());
}

#[test]
fn a_released_volume_is_deleted_unless_it_is_retained_foreign_or_attached() {
    let (mut cluster, released) = (with_storage(), volume(json!({"status": {"phase": "Released"}})));
    assert_eq!(provisioner::plan_volume(&cluster.view(NOW), &released).effects, [Effect::delete_unchanged(&released)]);
    for change in [
        json!({"status": {"phase": "Bound"}}),
        json!({"metadata": {"finalizers": null}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
        json!({"metadata": {"annotations": null}}),
        json!({"metadata": {"finalizers": null, "deletionTimestamp": "1970-01-01T00:00:00Z"}}),
    ] {
        let kept: PersistentVolume = object(json!(released), change);
        assert_eq!(provisioner::plan_volume(&cluster.view(NOW), &kept), Plan::idle(), "{kept:?}");
    }
    cluster.put(attachment(json!({})));
    assert_eq!(provisioner::plan_volume(&cluster.view(NOW), &released), Plan::idle());
}

#[test]
fn the_provisioners_finalizer_follows_the_policy_and_outlasts_the_claim() {
    let cluster = with_storage();
    let plan = |volume: &PersistentVolume| provisioner::plan_volume(&cluster.view(NOW), volume);
    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    let deleted = |phase: &str| {
        volume(json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}, "status": {"phase": phase}}))
    };
    let bare = volume(json!({"metadata": {"finalizers": null}, "status": {"phase": "Bound"}}));
    patched(&plan(&bare), &bare, Part::Main, finalizers(json!([PROVISIONER_FINALIZER])));
    assert_eq!(plan(&deleted("Bound")), Plan::idle());
    for free in [deleted("Released"), volume(json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))] {
        let freed = patched(&plan(&free), &free, Part::Main, finalizers(json!([])));
        assert_eq!(plan(&freed), Plan::idle());
    }
}

#[test]
fn a_volume_is_held_from_before_it_is_attached_until_it_is_deleted_and_detached() {
    let (mut cluster, marked, new) = (with_storage(), attachment(json!({})), volume(json!({})));
    cluster.put(marked.clone()).put(new.clone());
    let both = json!({"metadata": {"finalizers": [PROVISIONER_FINALIZER, FINALIZER]}});
    let held = patched(&plan_attachment(&cluster, &marked), &new, Part::Main, both);
    let deleted: PersistentVolume =
        object(json!(held), json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}}));
    cluster.put(deleted.clone());
    assert_eq!(attacher::plan_volume(&cluster.view(NOW), &deleted), Plan::idle());
    let error =
        json!({"message": r#"PersistentVolume "pvc-1" is marked for deletion"#, "time": "1970-01-01T00:00:00Z"});
    let failed = json!({"status": {"attached": false, "attachError": error}});
    patched(&plan_attachment(&cluster, &marked), &marked, Part::Status, failed);

    cluster.remove(&marked);
    assert_eq!(attacher::plan_volume(&cluster.view(NOW), &held), Plan::idle());
    let one = json!({"metadata": {"finalizers": [PROVISIONER_FINALIZER]}});
    patched(&attacher::plan_volume(&cluster.view(NOW), &deleted), &deleted, Part::Main, one);
}

#[test]
fn an_attachment_of_the_driver_gets_its_finalizer_before_it_is_attached() {
    let (cluster, new) = (with_storage(), attachment(json!({"metadata": {"finalizers": null, "annotations": null}})));
    let marks = json!({"metadata": {"finalizers": [FINALIZER], "annotations": {NODE_ID: "n"}}});
    let marked = patched(&plan_attachment(&cluster, &new), &new, Part::Main, marks);
    let expected = json!({"status": {"attached": true}});
    let attached = patched(&plan_attachment(&cluster, &marked), &marked, Part::Status, expected);
    assert_eq!(plan_attachment(&cluster, &attached), Plan::idle());
    assert_eq!(plan_attachment(&cluster, &attachment(json!({"spec": {"attacher": "other"}}))), Plan::idle());
}

#[test]
fn attaching_fails_for_as_long_as_a_fault_is_on_the_claim() {
    let (mut cluster, marked) = (with_storage(), attachment(json!({})));
    let trouble = fault(FaultType::AttachError, TargetKind::Claim, "shop/data");
    cluster.put(volume(json!({"metadata": {"finalizers": [FINALIZER]}}))).put(trouble.clone());
    let wait = attacher::Wait::AttachError { node: "n".to_owned(), fault: "trouble".to_owned() };
    let error = json!({"message": wait.to_string(), "time": "1970-01-01T00:00:00Z"});
    let expected = json!({"status": {"attached": false, "attachError": error}});
    let failed = patched(&plan_attachment(&cluster, &marked), &marked, Part::Status, expected);
    let later = Timestamp::from_second(60).unwrap();
    assert_eq!(attacher::plan(&cluster.view(later), &failed), Plan::wait(wait));

    cluster.remove(&trouble);
    let expected = json!({"status": {"attached": true, "attachError": null}});
    let attached = patched(&plan_attachment(&cluster, &failed), &failed, Part::Status, expected);
    assert_eq!(plan_attachment(&cluster, &attached), Plan::idle());
}

#[test]
fn detaching_hangs_for_as_long_as_a_fault_is_on_the_node() {
    let deleted = attachment(json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}}));
    let (mut cluster, trouble) = (with_storage(), fault(FaultType::DetachHang, TargetKind::Node, "n"));
    cluster.put(trouble.clone());
    let wait = attacher::Wait::DetachHang { node: "n".to_owned(), fault: "trouble".to_owned() };
    assert_eq!(plan_attachment(&cluster, &deleted), Plan::wait(wait));

    cluster.remove(&trouble);
    let expected = json!({"metadata": {"finalizers": []}});
    let detached = patched(&plan_attachment(&cluster, &deleted), &deleted, Part::Main, expected);
    assert_eq!(plan_attachment(&cluster, &detached), Plan::idle());
}

#[test]
fn the_driver_is_registered_on_a_stub_and_passes_to_the_next_node_of_its_name() {
    let owners = |uid: &str| json!([{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": uid}]);
    let registry: CSINode = object(
        json!({"metadata": {"name": "n", "ownerReferences": owners("node")}}),
        json!({"spec": {"drivers": [{"name": DRIVER, "nodeID": "n", "topologyKeys": [INSTANCE_LABEL]}]}}),
    );
    let (mut cluster, stub) = (with_storage(), node(json!({})));
    let vm = node(json!({"metadata": {"labels": {(keys::BACKEND): "libvirt"}}}));
    assert_eq!(registrar::plan(&cluster.view(NOW), &vm), Plan::idle());
    assert_eq!(registrar::plan(&Snapshot::default().view(NOW), &stub), Plan::idle());
    assert_eq!(registrar::plan(&cluster.view(NOW), &stub).effects, [Effect::create(&registry).on_behalf_of(&stub)]);

    cluster.put(registry.clone());
    let next = node(json!({"metadata": {"uid": "next"}}));
    let expected = json!({"metadata": {"ownerReferences": owners("next")}});
    let passed = patched(&registrar::plan(&cluster.view(NOW), &next), &registry, Part::Main, expected);
    cluster.put(passed);
    assert_eq!(registrar::plan(&cluster.view(NOW), &next), Plan::idle());
}
