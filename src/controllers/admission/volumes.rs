//! The plugins that change or judge a new pod's volumes.

use k8s_openapi::api::{
    core::v1::{ConfigMapProjection, KeyToPath, Namespace, Pod, VolumeProjection},
    storage::v1::CSIDriver,
};

use crate::{
    api::meta::Meta,
    controllers::{security::Level, service_ca::BUNDLE_NAME, trimmed::BUNDLE_KEY},
    engine::View,
};

const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";
/// The `expirationSeconds` of the service account token that Kubernetes mounts in a pod by default. This unusual value
/// tells the default token volume from a user's own.
const TOKEN_SECONDS: i64 = 3607;
const ENFORCED_LEVEL: &str = "pod-security.kubernetes.io/enforce";
/// This CSIDriver label gives the Pod Security level that a namespace needs in order to use the driver's inline
/// volumes.
const DRIVER_LEVEL: &str = "security.openshift.io/csi-ephemeral-volume-profile";

/// Adds the service CA's certificate to the volume of the service account's token, as OpenShift's plugin ServiceAccount
/// does. If no controller publishes the certificate's ConfigMap, the projection is marked optional, so that the pod
/// does not wait for ever.
pub fn project_service_ca(pod: &mut Pod, is_published: bool) {
    let volumes = pod.spec.iter_mut().flat_map(|spec| spec.volumes.iter_mut().flatten());
    let named = volumes.filter(|volume| volume.name.starts_with(TOKEN_VOLUME_PREFIX));
    for sources in named.filter_map(|volume| volume.projected.as_mut()?.sources.as_mut()) {
        // Kubernetes' default token volume has three sources. Any other volume is the user's own, or has the
        // certificate already.
        let [VolumeProjection { service_account_token: Some(token), .. }, _, _] = &sources[..] else { continue };
        if token.expiration_seconds == Some(TOKEN_SECONDS) {
            let item = KeyToPath { key: BUNDLE_KEY.to_owned(), path: BUNDLE_KEY.to_owned(), mode: None };
            let optional = (!is_published).then_some(true);
            let map = ConfigMapProjection { name: BUNDLE_NAME.to_owned(), items: Some(vec![item]), optional };
            sources.push(VolumeProjection { config_map: Some(map), ..VolumeProjection::default() });
        }
    }
}

/// Sets a pod's `fsGroupChangePolicy` and `seLinuxChangePolicy` from its namespace's labels, unless the pod sets them
/// itself, as OpenShift's plugin PerformantSecurityPolicy does.
pub fn fill_in_change_policies(namespace: &Namespace, pod: &mut Pod) {
    let policy = |label, valid: [&str; 2]| namespace.label(label).filter(|it| valid.contains(it)).map(String::from);
    let of_groups = policy("storage.openshift.io/fsgroup-change-policy", ["OnRootMismatch", "Always"]);
    let of_labels = policy("storage.openshift.io/selinux-change-policy", ["MountOption", "Recursive"]);
    let context = pod.spec.get_or_insert_default().security_context.get_or_insert_default();
    context.fs_group_change_policy = context.fs_group_change_policy.take().or(of_groups);
    context.se_linux_change_policy = context.se_linux_change_policy.take().or(of_labels);
}

/// Refuses an inline CSI volume whose driver needs a higher Pod Security level than the namespace enforces, as the
/// plugin CSIInlineVolumeSecurity does. A driver without a label needs `privileged`, and a namespace without a label
/// counts as `restricted`.
pub fn check_inline(view: &View, namespace: &Namespace, pod: &Pod) -> Result<(), String> {
    let enforced = namespace.label(ENFORCED_LEVEL).and_then(|it| it.parse().ok()).unwrap_or(Level::Restricted);
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    for driver in volumes.filter_map(|volume| Some(&volume.csi.as_ref()?.driver)) {
        let needed = match view.named::<CSIDriver>(driver).and_then(|driver| driver.label(DRIVER_LEVEL)) {
            Some(level) => {
                level.parse::<Level>().map_err(|_| format!("invalid label {DRIVER_LEVEL} for CSIDriver {driver}"))?
            }
            None => Level::Privileged,
        };
        if enforced < needed {
            return Err(format!(
                "{} uses an inline volume provided by CSIDriver {driver} and namespace {} has a pod security enforce \
                 level that is lower than {needed}",
                pod.short_name(),
                namespace.short_name()
            ));
        }
    }
    Ok(())
}
