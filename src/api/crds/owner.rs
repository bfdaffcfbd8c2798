//! Distinguishes a CRD that fauxmetal installed from one that the user has replaced or edited.
//!
//! Each CRD that we install is annotated with a digest of its spec. If a user changes the spec, the digest no longer
//! matches.

use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const DIGEST_ANNOTATION: &str = "fauxmetal.test/spec-digest";

/// The digests of the CRDs that fauxmetal's first release installed. That release did not annotate its CRDs, so only
/// this list identifies them as ours. The list never changes.
const FIRST_RELEASE: &[&str] = &[
    "deb12d618d0e6c3e", // BareMetalHost
    "7f9dad58258f4825", // ClusterOperator
    "3468fbe1dfed3f3d", // ClusterVersion
    "54c8f144f08d7690", // ConsolePlugin
    "d8b2a23f6fb54e2e", // Fault
    "9d33f4b43a958059", // FeatureGate
    "9aea6d867ba21cdc", // Infrastructure
    "3c88aa17c5cd449e", // KubeletConfig
    "f855f1daf78dd9c7", // MachineConfigPool
    "73f52526d0d16504", // MachineConfig
    "c46d3ee8eb77ef80", // MachineHealthCheck
    "34a2d8b34ffab9ce", // Machine
    "539e0c0b29fcb146", // MachineSet
    "e5177a7ebe4eb628", // Metal3Remediation
    "51c9ab9c7b35c3a1", // Metal3RemediationTemplate
    "c91ad9a5c5d8a4d2", // PerformanceProfile
    "600ef13e3cd47e51", // Profile
    "45ed6a5832779758", // Tuned
];

/// Returns the `stored` CRD with the spec of `ours`, or `None` if `stored` is up to date or the user has changed it.
pub fn upgrade(stored: &CustomResourceDefinition, ours: &CustomResourceDefinition) -> Option<CustomResourceDefinition> {
    let (digest, wanted) = (spec_digest(stored), spec_digest(ours));
    let is_as_installed = is_ours(stored);
    let needs_write =
        if digest == wanted { !is_as_installed } else { is_as_installed || FIRST_RELEASE.contains(&&*digest) };
    needs_write.then(|| annotated(CustomResourceDefinition { spec: ours.spec.clone(), ..stored.clone() }))
}

/// Whether a CRD's spec is still as some release of fauxmetal installed it.
pub fn is_ours(stored: &CustomResourceDefinition) -> bool {
    stored.annotations().get(DIGEST_ANNOTATION) == Some(&spec_digest(stored))
}

pub fn annotated(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let digest = spec_digest(&crd);
    crd.annotations_mut().insert(DIGEST_ANNOTATION.to_owned(), digest);
    crd
}

/// Computes a digest of a CRD's spec, which is the same before and after the API server has stored the CRD. Existing
/// clusters hold these digests in annotations, so the way of computing them must not change.
fn spec_digest(crd: &CustomResourceDefinition) -> String {
    let mut spec = crd.spec.clone();
    // These two fields are left out, since the API server fills them in.
    spec.names.list_kind = None;
    spec.conversion.take_if(|conversion| conversion.strategy == "None");
    hex::encode(&Sha256::digest(canonical(json!(spec)).to_string())[..8])
}

/// Sorts the keys of a JSON value, and leaves out the empty lists and strings that the API server drops.
fn canonical(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(_, value)| *value != json!([]) && *value != json!(""));
            kept.sorted_by(|(a, _), (b, _)| a.cmp(b)).map(|(key, value)| (key, canonical(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api;

    fn with_short_name(mut crd: CustomResourceDefinition, name: &str) -> CustomResourceDefinition {
        crd.spec.names.short_names = Some(vec![name.to_owned()]);
        crd
    }

    #[test]
    fn an_earlier_releases_crd_is_upgraded_once_and_keeps_its_labels() {
        let ours = api::crds().remove(0);
        let mut earlier = annotated(with_short_name(ours.clone(), "earlier"));
        earlier.labels_mut().insert("team".into(), "metal".into());
        let upgraded = upgrade(&earlier, &ours).unwrap();
        assert_eq!((&upgraded.spec, upgraded.labels()), (&ours.spec, earlier.labels()));
        assert_eq!(upgrade(&upgraded, &ours), None);
    }

    #[test]
    fn an_edited_or_replaced_crd_is_left_alone() {
        let ours = api::crds().remove(0);
        assert_eq!(upgrade(&with_short_name(annotated(ours.clone()), "edited"), &ours), None);
        assert_eq!(upgrade(&with_short_name(ours.clone(), "replaced"), &ours), None);
    }
}
