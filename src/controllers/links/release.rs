//! Which release of OpenShift the cluster and its Nodes run.

use semver::Version;

use crate::{
    api::{ClusterOperator, ClusterVersion, MachineConfig, VERSION_NAME, keys, meta::Meta},
    engine::{View, Watch},
    model::openshift::OpenShift,
};

pub const MACHINE_CONFIG_OPERATOR: &str = "machine-config";
/// The name of an entry in `status.versions` of the ClusterOperator `machine-config`. The entry holds the release for
/// which the pools' MachineConfigs are rendered. It changes at the start of that operator's update, whereas the
/// operator's own version changes at the end.
pub const RENDERER: &str = "machine-config-controller";

/// Returns the watches that show the release of a cluster created by `fauxmetal up`. Any other cluster is assumed to
/// run the latest supported version, so it needs no watch.
pub fn watches() -> Vec<Watch> {
    vec![Watch::of::<ClusterVersion>(), Watch::of::<ClusterOperator>()]
}

/// The last release to which an upgrade or the installation has brought the cluster.
pub fn completed(view: &View) -> Version {
    let version = view.among_known(|| view.named::<ClusterVersion>(VERSION_NAME));
    version.and_then(ClusterVersion::completed_release).unwrap_or_else(|| OpenShift::default().first_release())
}

/// The release for which the pools' MachineConfigs are rendered.
pub fn rendered(view: &View) -> Version {
    let operator = view.among_known(|| view.named::<ClusterOperator>(MACHINE_CONFIG_OPERATOR));
    let stated = operator.and_then(|it| it.version_of(RENDERER).or(it.own_version()));
    stated.and_then(|text| text.parse().ok()).unwrap_or_else(|| completed(view))
}

/// The release of the rendered MachineConfig with this name.
pub fn of_config(view: &View, name: &str) -> Option<Version> {
    view.named::<MachineConfig>(name)?.annotation(keys::RELEASE_VERSION)?.parse().ok()
}

/// The minor version that a release belongs to.
pub fn minor(release: &Version) -> OpenShift {
    OpenShift::of_release(release).unwrap_or_default()
}
