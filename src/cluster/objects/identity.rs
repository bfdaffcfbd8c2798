//! The objects by which tools recognise an OpenShift cluster.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Namespace, Node},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use semver::Version;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::create::{Object, create_if_missing, create_namespace};
use crate::{
    api::{
        BareMetalHost, ClusterOperator, ClusterOperatorStatus, ClusterVersion, ClusterVersionSpec,
        ClusterVersionStatus, Condition, Conditions, Fault, Feature, FeatureGate, FeatureGateStatus, Infrastructure,
        InfrastructureSpec, InfrastructureStatus, KubeletConfig, Machine, MachineConfig, MachineConfigPool,
        MachineHealthCheck, MachineSet, Metal3Remediation, NAMESPACE, PerformanceProfile, Platform, Release,
        ReleaseFeatures, TUNING_NAMESPACE, Tuned, UPGRADEABLE, UpdateHistory, VERSION_NAME,
        autoscaler::{AUTOSCALER, ClusterAutoscaler, MachineAutoscaler},
        identity::Digest,
        meta::{Meta, whole_seconds},
        olm::OLM_OPERATOR,
    },
    cluster::folder::name::ClusterName,
    model::{
        object::untyped_api,
        openshift::{OpenShift, release_image},
        operators::{self, OF_KUBERNETES},
        settings::SETTINGS_NAMESPACE,
        shorthand::named,
    },
};

pub const RELATED_OBJECTS: &str = "relatedObjects";
/// `oc adm upgrade status` counts only the ClusterOperators that have this annotation.
pub const PART_OF_RELEASE: &str = "include.release.openshift.io/self-managed-high-availability";

/// The ClusterOperators of the OpenShift components that are emulated. `openshift-apiserver` is among them because
/// older clients read the cluster's version from it.
pub const OPERATORS: [&str; 5] = ["baremetal", "machine-api", "machine-config", "node-tuning", "openshift-apiserver"];

/// Creates the namespaces of the Machine API and of fauxmetal, and the objects by which tools recognise OpenShift: the
/// ClusterVersion, Infrastructure, FeatureGate and ClusterOperators. Objects that exist are left alone.
pub async fn create_missing(client: &Client, cluster: &ClusterName, api_url: String, release: &Version) -> Result<()> {
    let now = whole_seconds(Timestamp::now());
    tokio::try_join!(
        create_namespace(client, NAMESPACE),
        create_namespace(client, SETTINGS_NAMESPACE),
        create_with_status(client, cluster_version(release, now)),
        create_with_status(client, infrastructure(cluster, api_url)),
        create_with_status(client, feature_gate(release)),
        try_join_all(OPERATORS.map(|name| create_operator(client, name, release))),
    )?;
    Ok(())
}

/// Creates the ClusterOperators that only a cluster from `up` has: those of the Kubernetes control plane, the
/// autoscaler and OLM. Any that exist are left alone.
pub async fn create_own_operators(client: &Client, release: &Version) -> Result<()> {
    let names = OF_KUBERNETES.into_iter().chain([AUTOSCALER, OLM_OPERATOR]);
    try_join_all(names.map(|name| create_operator(client, name, release))).await.map(drop)
}

pub(super) async fn create_operator(client: &Client, name: &str, release: &Version) -> Result<()> {
    create_with_status(client, operator(name, release, whole_seconds(Timestamp::now()))).await
}

/// The last release that the cluster has reached, unless the user has deleted the ClusterVersion.
pub async fn completed_release(client: &Client) -> Result<Option<Version>> {
    let version = Api::<ClusterVersion>::all(client.clone()).get_opt(VERSION_NAME).await;
    Ok(version.context("cannot read the ClusterVersion")?.and_then(|it| it.completed_release()))
}

#[derive(Serialize)]
pub struct RelatedObject {
    group: String,
    resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'static str>,
    /// The object's name. An empty name means all objects of the kind.
    name: &'static str,
}

/// What `oc adm inspect` collects for an operator.
pub fn related_objects(operator: &str) -> Vec<RelatedObject> {
    fn all<K: Object>(namespace: &'static str) -> RelatedObject {
        RelatedObject {
            group: K::group(&()).into(),
            resource: K::plural(&()).into(),
            namespace: Some(namespace),
            name: "",
        }
    }
    let namespace = |name| RelatedObject { namespace: None, name, ..all::<Namespace>("") };
    match operator {
        "machine-api" => vec![
            namespace(NAMESPACE),
            // This namespace holds the ConfigMaps with the emulator's settings and with the requests that the API
            // server keeps refusing.
            namespace(SETTINGS_NAMESPACE),
            all::<Machine>(NAMESPACE),
            all::<MachineSet>(NAMESPACE),
            all::<MachineHealthCheck>(NAMESPACE),
            all::<Metal3Remediation>(NAMESPACE),
            all::<BareMetalHost>(NAMESPACE),
            all::<Node>(""),
            all::<Fault>(""),
        ],
        "baremetal" => vec![namespace(NAMESPACE), all::<BareMetalHost>(NAMESPACE)],
        "machine-config" => {
            vec![all::<MachineConfigPool>(""), all::<MachineConfig>(""), all::<KubeletConfig>(""), all::<Node>("")]
        }
        "node-tuning" => {
            vec![namespace(TUNING_NAMESPACE), all::<PerformanceProfile>(""), all::<Tuned>(TUNING_NAMESPACE)]
        }
        AUTOSCALER => vec![namespace(NAMESPACE), all::<ClusterAutoscaler>(""), all::<MachineAutoscaler>(NAMESPACE)],
        _ => Vec::new(),
    }
}

/// Creates an object and then writes its status. If an earlier run crashed between the two writes, this adds the
/// missing status.
async fn create_with_status<K: Object>(client: &Client, object: K) -> Result<()> {
    let (api, name) = (untyped_api::<K>(client, ""), object.short_name());
    let finish = async {
        if create_if_missing(client, &object).await? || api.get(name).await?.data["status"].is_null() {
            api.patch_status(name, &PatchParams::default(), &Patch::Merge(json!(object))).await?;
        }
        anyhow::Ok(())
    };
    finish.await.with_context(|| format!("cannot set up {} {name}", K::kind(&())))
}

fn cluster_version(version: &Version, now: Timestamp) -> ClusterVersion {
    let release = Release { version: version.to_string(), image: release_image(version), ..Release::default() };
    let installation = UpdateHistory {
        state: UpdateHistory::COMPLETED.into(),
        version: release.version.clone(),
        image: release.image.clone(),
        started_time: Some(Time(now)),
        completion_time: Some(Time(now)),
        ..UpdateHistory::default()
    };
    let status = ClusterVersionStatus {
        version_hash: Digest::of(&[&release.image]).uuid().simple().to_string(),
        desired: release,
        observed_generation: 1,
        available_updates: Some(Vec::new()),
        history: vec![installation],
        conditions: since(
            now,
            [
                Condition::new("Available", true).with_message(format!("Done applying {version}")),
                Condition::new("Failing", false),
                Condition::new("Progressing", false).with_message(format!("Cluster version is {version}")),
            ],
        ),
        ..ClusterVersionStatus::default()
    };
    // Even a cluster of an older version gets the update channel of the newest version, so that `oc adm upgrade` offers
    // the next version without the user having to change the channel.
    let extra = [("channel".to_owned(), json!(OpenShift::default().channel()))].into();
    let spec = ClusterVersionSpec { cluster_id: Uuid::new_v4().to_string(), extra };
    ClusterVersion { metadata: named(VERSION_NAME), spec, status: Some(status) }
}

fn operator(name: &str, release: &Version, now: Timestamp) -> ClusterOperator {
    let as_expected = |type_, holds| Condition::new(type_, holds).with_reason("AsExpected");
    let health = [("Available", true), ("Progressing", false), ("Degraded", false)];
    let health = health.into_iter().map(|(type_, holds)| as_expected(type_, holds));
    let mut status = ClusterOperatorStatus {
        versions: Vec::new(),
        conditions: since(now, health.chain([Condition::new(UPGRADEABLE, true)])),
        extra: [(RELATED_OBJECTS.to_owned(), json!(related_objects(name)))].into(),
    };
    operators::settle(name, &mut status, release, now);
    let mut operator = ClusterOperator { metadata: named(name), status: Some(status), ..ClusterOperator::default() };
    operator.annotate(PART_OF_RELEASE, true);
    operator
}

fn infrastructure(cluster: &ClusterName, api_url: String) -> Infrastructure {
    let platform = Platform { type_: "BareMetal".into(), ..Platform::default() };
    let status = InfrastructureStatus {
        infrastructure_name: cluster.to_string(),
        platform: platform.type_.clone(),
        platform_status: Some(platform.clone()),
        api_server_url: api_url.clone(),
        api_server_internal_uri: api_url,
        control_plane_topology: "HighlyAvailable".into(),
        infrastructure_topology: "HighlyAvailable".into(),
        cpu_partitioning: "None".into(),
        ..InfrastructureStatus::default()
    };
    let spec = InfrastructureSpec { platform_spec: Some(platform), ..InfrastructureSpec::default() };
    Infrastructure { metadata: named("cluster"), spec, status: Some(status) }
}

/// Builds the FeatureGate. Controllers built on OpenShift's libraries do not start until `status.featureGates` has an
/// entry for their own OpenShift version.
fn feature_gate(release: &Version) -> FeatureGate {
    let features = ReleaseFeatures {
        version: release.to_string(),
        enabled: Vec::new(),
        disabled: vec![Feature { name: "MachineAPIMigration".into() }],
    };
    let status = FeatureGateStatus { feature_gates: vec![features], ..FeatureGateStatus::default() };
    FeatureGate { metadata: named("cluster"), status: Some(status), ..FeatureGate::default() }
}

fn since(now: Timestamp, conditions: impl IntoIterator<Item = Condition>) -> Conditions {
    Conditions(conditions.into_iter().map(|condition| Condition { last_transition_time: now, ..condition }).collect())
}
