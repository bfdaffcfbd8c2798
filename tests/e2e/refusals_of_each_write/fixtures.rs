//! The objects that a test case needs. Each case is a row of a table (see `table.rs`). Each object has the row's name,
//! and a row's Machines can claim only that row's host.

use fauxmetal::api::{KubeletConfig, MachineConfigPool, MachineHealthCheck, PerformanceProfile, Phase, keys};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};

use super::manifests::{Manifest, PROJECT};
use crate::harness::{TestCluster, machine_set, patch, until};

const MACHINE_API: &str = "machine.openshift.io/v1beta1";
const REMEDIATION_API: &str = "infrastructure.cluster.x-k8s.io/v1beta1";

#[derive(Clone, Copy)]
pub enum Fixture {
    Nothing,
    Host,
    /// A set with no Machine.
    Set,
    /// A set with no Machine, and with no host that it could claim.
    BareSet,
    ReadySet,
    Machine,
    /// A Machine with a pod.
    Pod,
    /// A Machine with a pod, whose Node is already cordoned. The next write to that Node is then the annotation that
    /// lists the pods to drain.
    CordonedPod,
    HealthCheck,
    /// A Machine under a health check that has it power-cycled.
    CheckedMachine,
    BriefFault,
    /// A pool with no Node.
    Pool,
    KubeletConfig,
    Profile,
    Applied(Manifest),
    /// A pool, and then these objects.
    PoolWith(Manifest),
    /// A namespace with an OperatorGroup, and then these objects.
    ProjectWith(Manifest),
}

pub struct Objects<'a> {
    pub cluster: &'a TestCluster,
    pub name: String,
    pub host: String,
}

impl Objects<'_> {
    pub fn fill_in(&self, text: &str) -> String {
        text.replace("{name}", &self.name).replace("{host}", &self.host)
    }

    pub fn wait(&self, arguments: &str) {
        self.cluster.kubectl(&format!("wait {} --timeout=90s", self.fill_in(arguments)));
    }

    /// Creates a fixture with all that it needs, and waits until the emulator has done its part.
    pub async fn set_up(&self, fixture: Fixture) {
        let Self { cluster, name, host } = self;
        let needs: &[Fixture] = match fixture {
            Fixture::Set | Fixture::ReadySet | Fixture::Machine => &[Fixture::Host],
            Fixture::Pod => &[Fixture::Machine],
            Fixture::CordonedPod => &[Fixture::Pod],
            Fixture::CheckedMachine => &[Fixture::Machine, Fixture::HealthCheck],
            Fixture::KubeletConfig | Fixture::Profile | Fixture::PoolWith(_) => &[Fixture::Pool],
            Fixture::ProjectWith(_) => &[Fixture::Applied(PROJECT)],
            _ => &[],
        };
        for need in needs {
            Box::pin(self.set_up(*need)).await;
        }
        self.create(fixture).await;
        match fixture {
            Fixture::ReadySet => _ = cluster.until_running(name, 1).await,
            Fixture::Machine => {
                _ = until(&cluster.machines(), name, "runs", |it| it.phase() == Some(Phase::Running)).await
            }
            Fixture::Pod => cluster.ready_pod(name, host, json!({})).await,
            Fixture::HealthCheck => {
                _ = until(&cluster.api(), name, "has counted", |it: &MachineHealthCheck| it.status.is_some()).await
            }
            Fixture::Pool => {
                _ = until(&cluster.all(), name, "is rendered", |it: &MachineConfigPool| it.target().is_some()).await
            }
            Fixture::KubeletConfig => {
                _ = until(&cluster.all(), name, "is judged", |it: &KubeletConfig| it.status.is_some()).await
            }
            Fixture::Profile => {
                _ = until(&cluster.all(), name, "is judged", |it: &PerformanceProfile| it.status.is_some()).await
            }
            Fixture::Applied(manifest) | Fixture::PoolWith(manifest) | Fixture::ProjectWith(manifest) => {
                self.wait(manifest.served)
            }
            _ => {}
        }
    }

    pub async fn create(&self, fixture: Fixture) {
        const CONFIG_API: &str = "machineconfiguration.openshift.io/v1";
        let Self { cluster, name, host } = self;
        let (own, role) = (json!({keys::MACHINE_SET: name}), json!({format!("node-role.kubernetes.io/{name}"): ""}));
        let mut set = machine_set(name, matches!(fixture, Fixture::ReadySet).into())["spec"].take();
        set["template"]["spec"]["providerSpec"]["value"]["hostSelector"] = json!({"matchLabels": own});
        let (api_version, kind, spec) = match fixture {
            Fixture::Nothing | Fixture::Pod | Fixture::CheckedMachine => return,
            Fixture::CordonedPod => {
                return patch(&cluster.nodes(), host, json!({"spec": {"unschedulable": true}})).await;
            }
            Fixture::Applied(manifest) | Fixture::PoolWith(manifest) | Fixture::ProjectWith(manifest) => {
                return cluster.apply(&self.fill_in(manifest.yaml));
            }
            Fixture::Host => return patch(&cluster.hosts(), host, json!({"metadata": {"labels": own}})).await,
            Fixture::Set | Fixture::BareSet | Fixture::ReadySet => (MACHINE_API, "MachineSet", set),
            Fixture::Machine => (MACHINE_API, "Machine", set["template"]["spec"].take()),
            Fixture::HealthCheck => {
                let (kind, strategy) =
                    ("Metal3RemediationTemplate", json!({"type": "Reboot", "retryLimit": 1, "timeout": "1h"}));
                self.post(REMEDIATION_API, kind, json!({"template": {"spec": {"strategy": strategy}}})).await;
                let template = json!({"apiVersion": REMEDIATION_API, "kind": kind, "name": name});
                let lost = json!([{"type": "Ready", "status": "Unknown", "timeout": "1h"}]);
                let spec = json!({"selector": {"matchLabels": own}, "unhealthyConditions": lost, "remediationTemplate": template});
                (MACHINE_API, "MachineHealthCheck", spec)
            }
            Fixture::BriefFault => {
                let target = json!({"kind": "BareMetalHost", "name": host});
                (
                    "fauxmetal.test/v1alpha1",
                    "Fault",
                    json!({"type": "never-joins", "target": target, "duration": "1ms"}),
                )
            }
            Fixture::Pool => {
                let roles = json!([{"key": keys::CONFIG_ROLE, "operator": "In", "values": ["worker", name]}]);
                let spec = json!({"nodeSelector": {"matchLabels": role}, "machineConfigSelector": {"matchExpressions": roles}});
                (CONFIG_API, "MachineConfigPool", spec)
            }
            Fixture::KubeletConfig => {
                let spec = json!({"machineConfigPoolSelector": {"matchLabels": own}, "kubeletConfig": {"maxPods": 99}});
                (CONFIG_API, "KubeletConfig", spec)
            }
            Fixture::Profile => {
                let spec = json!({"cpu": {"reserved": "0-3", "isolated": "4-15"}, "nodeSelector": role});
                ("performance.openshift.io/v2", "PerformanceProfile", spec)
            }
        };
        self.post(api_version, kind, spec).await;
    }

    async fn post(&self, api_version: &str, kind: &str, spec: Value) {
        let (group, version) = api_version.split_once('/').unwrap();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let is_namespaced = [MACHINE_API, REMEDIATION_API].contains(&api_version);
        let client = self.cluster.client.clone();
        let api: Api<DynamicObject> = if is_namespaced {
            Api::default_namespaced_with(client, &resource)
        } else {
            Api::all_with(client, &resource)
        };
        let mut object = DynamicObject::new(&self.name, &resource).data(json!({"spec": spec}));
        object.metadata.labels = Some([(keys::MACHINE_SET.to_owned(), self.name.clone())].into());
        api.create(&PostParams::default(), &object).await.unwrap();
    }
}
