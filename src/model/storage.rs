//! Defines the names that fauxmetal's CSI driver uses, such as its StorageClasses and labels, and helpers that find a
//! pod's PersistentVolumeClaims and read a PersistentVolume's fields.

use k8s_openapi::{
    api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume, Pod},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::ResourceExt;

use crate::api::{
    identity::Digest,
    meta::{Meta, ObjectKey},
    selector::Selector,
};

pub const DRIVER: &str = "csi.fauxmetal.test";
pub const DEFAULT_CLASS: &str = "fauxmetal";
pub const LOCAL_CLASS: &str = "fauxmetal-local";
/// The StorageClass parameter that, if `true`, ties each volume to the Node of its first pod.
pub const LOCAL_PARAMETER: &str = "local";
/// The Node label that holds the ID of the Node's instance, which changes each time that the host is provisioned. Local
/// volumes select this label and not the Node's name, since a reprovisioned host gets a Node with the same name but
/// without the data.
pub const INSTANCE_LABEL: &str = "topology.csi.fauxmetal.test/instance";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// With this taint Kubernetes takes a Node's pods and volumes away without waiting for its kubelet.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute";

/// Returns the volume name and the PersistentVolumeClaim of each of the pod's volumes that uses a claim.
pub fn claims_of(pod: &Pod) -> impl Iterator<Item = (&str, ObjectKey)> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).filter_map(|volume| {
        let own = volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.short_name(), volume.name));
        let claim = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or(own)?;
        Some((volume.name.as_str(), pod.key().sibling(claim)))
    })
}

/// Whether these access modes allow a volume on only one Node at a time.
pub fn is_single_writer(modes: &[String]) -> bool {
    !modes.iter().any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
}

/// Accessors and predicates for a PersistentVolume.
pub trait VolumeExt {
    /// The CSI driver, and its handle for the volume.
    fn handle(&self) -> Option<(&str, &str)>;
    fn claim(&self) -> Option<ObjectKey>;
    fn phase(&self) -> &str;
    /// Whether the volume's reclaim policy is `Delete`.
    fn is_deleted_on_release(&self) -> bool;
    /// The terms of the volume's node affinity, or `None` if any Node can use the volume.
    fn affinity(&self) -> Option<&[NodeSelectorTerm]>;

    /// The name that the volume has in a Node's status.
    fn unique_name(&self) -> Option<String> {
        self.handle().map(|(driver, handle)| format!("kubernetes.io/csi/{driver}^{handle}"))
    }

    /// The name of the folder with a CSI volume's data. It is a hash, since the volume's handle may be any text and so
    /// may not be a valid file name.
    fn folder(&self) -> Option<String> {
        let (driver, handle) = self.handle()?;
        let identity = if driver == DRIVER { Digest::of(&[&handle]) } else { Digest::of(&[&"csi", &driver, &handle]) };
        Some(identity.uuid().to_string())
    }

    /// Whether a Node meets the volume's affinity. A term with an operator that label selectors lack, such as `Gt`,
    /// counts as met.
    fn is_reachable_from(&self, node: &Node) -> bool {
        let is_met = |term: &NodeSelectorTerm| {
            let requirements = term.match_expressions.iter().flatten().cloned();
            let requirements = requirements.map(|NodeSelectorRequirement { key, operator, values }| {
                LabelSelectorRequirement { key, operator, values }
            });
            let selector = LabelSelector { match_expressions: Some(requirements.collect()), match_labels: None };
            Selector::parse(&selector).map_or(true, |selector| selector.matches(node.labels()))
        };
        self.affinity().is_none_or(|terms| terms.iter().any(is_met))
    }

    /// The name of the Node that a local volume is on, read from the volume's node affinity. Drivers put the name under
    /// the hostname label or under a label of their own.
    fn home(&self) -> Option<&str> {
        let [term] = self.affinity()? else { return None };
        let names_a_node = |it: &&NodeSelectorRequirement| it.key.ends_with("/hostname") || it.key.ends_with("/node");
        let requirement =
            term.match_expressions.iter().flatten().find(names_a_node).filter(|it| it.operator == "In")?;
        requirement.values.as_ref()?.first().map(String::as_str)
    }
}

impl VolumeExt for PersistentVolume {
    fn handle(&self) -> Option<(&str, &str)> {
        self.spec.as_ref()?.csi.as_ref().map(|csi| (csi.driver.as_str(), csi.volume_handle.as_str()))
    }

    fn claim(&self) -> Option<ObjectKey> {
        let claim = self.spec.as_ref()?.claim_ref.as_ref()?;
        Some(ObjectKey::new(claim.namespace.as_ref()?, claim.name.as_ref()?))
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
    }

    fn is_deleted_on_release(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete"))
    }

    fn affinity(&self) -> Option<&[NodeSelectorTerm]> {
        Some(&self.spec.as_ref()?.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms)
    }
}
