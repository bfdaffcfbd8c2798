//! The names of fauxmetal's CSI driver, and what is read from claims and volumes.

use k8s_openapi::{
    api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume, Pod},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::ResourceExt;

use super::{
    identity::Digest,
    meta::{Meta, ObjectKey},
    selector::Selector,
};

pub const DRIVER: &str = "csi.fauxmetal.test";
pub const DEFAULT_CLASS: &str = "fauxmetal";
pub const LOCAL_CLASS: &str = "fauxmetal-local";
/// StorageClass parameter: `true` ties each volume to the Node of its first pod.
pub const LOCAL_PARAMETER: &str = "local";
/// Node label. A host's next tenant has the same name, and not the same disk.
pub const INSTANCE_LABEL: &str = "topology.csi.fauxmetal.test/instance";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// With this taint Kubernetes takes a Node's pods and volumes away without waiting for its kubelet.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute";

/// The claim behind each volume of a pod that has one, by the volume's name.
pub fn claims_of(pod: &Pod) -> impl Iterator<Item = (&str, ObjectKey)> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).filter_map(|volume| {
        let own = volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.short_name(), volume.name));
        let claim = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or(own)?;
        Some((volume.name.as_str(), pod.key().sibling(claim)))
    })
}

/// Whether these access modes keep a volume to one Node.
pub fn is_single_writer(modes: &[String]) -> bool {
    !modes.iter().any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
}

/// Questions about a PersistentVolume.
pub trait VolumeExt {
    /// The CSI driver, and its handle for the volume.
    fn handle(&self) -> Option<(&str, &str)>;
    fn claim(&self) -> Option<ObjectKey>;
    fn phase(&self) -> &str;
    /// None for a volume that any Node can have.
    fn affinity(&self) -> Option<&[NodeSelectorTerm]>;

    /// What a Node's status calls it.
    fn unique_name(&self) -> Option<String> {
        self.handle().map(|(driver, handle)| format!("kubernetes.io/csi/{driver}^{handle}"))
    }

    /// The name of the folder with its data, if it is our driver's. A handle may be any text.
    fn folder(&self) -> Option<String> {
        self.handle()
            .filter(|(driver, _)| *driver == DRIVER)
            .map(|(_, handle)| Digest::of(&[&handle]).uuid().to_string())
    }

    /// An operator that label selectors lack, such as `Gt`, counts as met.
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

    /// The Node that a local volume is on. Drivers name it under a key of their own, or under the hostname's.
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

    fn affinity(&self) -> Option<&[NodeSelectorTerm]> {
        Some(&self.spec.as_ref()?.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms)
    }
}
