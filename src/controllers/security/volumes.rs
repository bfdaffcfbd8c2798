//! Decides whether an SCC allows a pod's volume.

use k8s_openapi::api::core::v1::{DownwardAPIVolumeFile, Volume, VolumeProjection};
use serde_json::json;

use crate::api::security::Words;

/// The ConfigMaps that are projected beside a service account's token, each with its one file.
const BESIDE_TOKEN: [(&str, &str); 2] =
    [("kube-root-ca.crt", "ca.crt"), ("openshift-service-ca.crt", "service-ca.crt")];

/// Returns a volume's type as an SCC names it. For most types that is the name of the volume's source field, such as
/// `hostPath`.
pub fn type_of(volume: &Volume) -> String {
    let fields = json!(volume);
    let field = fields.as_object().into_iter().flat_map(|fields| fields.keys()).find(|key| *key != "name");
    match field.map_or("", String::as_str) {
        "cephfs" => "cephFS",
        "storageos" => "storageOS",
        "vsphereVolume" => "vsphere",
        same => same,
    }
    .to_owned()
}

/// Whether a volume has one of these types. The projected volume of a service account's token also counts as the type
/// `secret`, since Kubernetes once mounted the token from a Secret.
pub fn is_among(types: &Words, volume: &Volume) -> bool {
    let is_token = volume.projected.as_ref().is_some_and(|it| it.sources.iter().flatten().all(belongs_to_token));
    types.allows(&type_of(volume)) || is_token && types.has("secret")
}

fn belongs_to_token(source: &VolumeProjection) -> bool {
    let is_namespace = |file: &DownwardAPIVolumeFile| {
        file.path == "namespace" && file.field_ref.as_ref().is_some_and(|it| it.field_path == "metadata.namespace")
    };
    match source {
        VolumeProjection { service_account_token: Some(token), .. } => {
            token.path == "token" && token.audience.as_deref().unwrap_or_default().is_empty()
        }
        VolumeProjection { config_map: Some(map), .. } => match map.items.as_deref() {
            Some([item]) => item.key == item.path && BESIDE_TOKEN.contains(&(map.name.as_str(), item.key.as_str())),
            _ => false,
        },
        VolumeProjection { downward_api: Some(downward), .. } => downward.items.iter().flatten().all(is_namespace),
        _ => false,
    }
}
