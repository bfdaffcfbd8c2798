//! Each way in which a user can make a Machine's deletion wait.

use fauxmetal::api::keys;
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DeleteParams};
use serde_json::{Value, json};

use super::{TestCluster, eventually, patch};

#[derive(Clone, Copy, Debug)]
pub enum Hold {
    PreDrainHook,
    PreDrainHookWithoutNode,
    PreTerminateHook,
    Budget,
    BudgetOnDeadNode,
    TwoBudgets,
    RefusedEviction,
    PodFinalizer,
    GracePeriod,
    UnhealthyKubelet,
    PausedHost,
    DetachedHost,
    Fault(&'static str),
    NodeFinalizer,
    MachineFinalizer,
    ForegroundDeletion,
}

pub const HOLDS: [Hold; 19] = {
    use Hold::*;
    [
        PreDrainHook,
        PreDrainHookWithoutNode,
        PreTerminateHook,
        Budget,
        BudgetOnDeadNode,
        TwoBudgets,
        RefusedEviction,
        PodFinalizer,
        GracePeriod,
        UnhealthyKubelet,
        PausedHost,
        DetachedHost,
        Fault("deprovision-hang"),
        Fault("deprovision-error"),
        Fault("bmc-unreachable"),
        Fault("power-off-ignored"),
        NodeFinalizer,
        MachineFinalizer,
        ForegroundDeletion,
    ]
};

const FINALIZER: &str = "example.com/hold";

/// A Machine whose deletion is blocked. The pod, budget or policy that blocks it has the same name.
pub struct Held {
    pub hold: Hold,
    pub name: String,
    pub host: String,
    /// The reason that its condition `DeletionBlocked` should have.
    pub reason: &'static str,
    /// What the message of that condition should contain.
    pub message_part: String,
}

impl Held {
    pub async fn new(cluster: &TestCluster, hold: Hold, name: String) -> Self {
        let host = cluster.lone_machine(&name).await;
        let (machines, hosts, nodes) = (cluster.machines(), cluster.hosts(), cluster.nodes());
        let hook =
            |list: &str| json!({"spec": {"lifecycleHooks": {list: [{"name": "backup", "owner": "the-backup-team"}]}}});
        let annotation = |key: &str| json!({"metadata": {"annotations": {key: ""}}});
        let (pod, budget) = (format!("pod openshift-machine-api/{name}"), format!("openshift-machine-api/{name}"));
        let mut deletion = DeleteParams::default();
        let (reason, message_part) = match hold {
            Hold::PreDrainHook | Hold::PreDrainHookWithoutNode => {
                patch(&machines, &name, hook("preDrain")).await;
                if let Hold::PreDrainHookWithoutNode = hold {
                    nodes.delete(&host, &DeleteParams::default()).await.unwrap();
                }
                ("PreDrainHook", "backup (owner the-backup-team)".to_owned())
            }
            Hold::PreTerminateHook => {
                patch(&machines, &name, hook("preTerminate")).await;
                ("PreTerminateHook", "backup (owner the-backup-team)".to_owned())
            }
            Hold::Budget | Hold::BudgetOnDeadNode | Hold::TwoBudgets => {
                cluster.ready_pod(&name, &host, json!({})).await;
                cluster.budget(&name, &name).await;
                match hold {
                    Hold::BudgetOnDeadNode => {
                        patch(&hosts, &host, json!({"spec": {"online": false}})).await;
                        // Wait until the budget has noticed that the pod is unready. While the budget still counts the
                        // pod as healthy, the API server would allow its eviction.
                        cluster.kubectl(&format!(
                            "wait pdb {name} --for=jsonpath={{.status.currentHealthy}}=0 --timeout=90s"
                        ));
                    }
                    Hold::TwoBudgets => cluster.budget(&format!("{name}-too"), &name).await,
                    _ => {}
                }
                ("DisruptionBudget", budget)
            }
            Hold::RefusedEviction => {
                cluster.ready_pod(&name, &host, json!({})).await;
                refuse_evictions_of(cluster, &name).await;
                ("EvictionRefused", "not today".to_owned())
            }
            Hold::PodFinalizer => {
                cluster.ready_pod(&name, &host, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
                ("PodFinalizer", pod)
            }
            Hold::GracePeriod => {
                let metadata = json!({"annotations": {keys::STOP_AFTER: "never"}});
                let stubborn = json!({"metadata": metadata, "spec": {"terminationGracePeriodSeconds": 3600}});
                cluster.ready_pod(&name, &host, stubborn).await;
                ("PodStopping", pod)
            }
            Hold::UnhealthyKubelet => {
                cluster.ready_pod(&name, &host, json!({})).await;
                cluster.fauxmetal(&format!("fault add kubelet-unhealthy node/{host}"));
                ("PodStopping", pod)
            }
            Hold::PausedHost => {
                patch(&hosts, &host, annotation(keys::PAUSED)).await;
                ("HostPaused", host.clone())
            }
            Hold::DetachedHost => {
                patch(&hosts, &host, annotation(keys::DETACHED)).await;
                ("HostDetached", host.clone())
            }
            Hold::Fault(type_) => {
                ("HostFault", cluster.fauxmetal(&format!("fault add {type_} host/{host}")).trim().to_owned())
            }
            Hold::NodeFinalizer => {
                patch(&nodes, &host, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
                ("NodeFinalizer", FINALIZER.to_owned())
            }
            Hold::MachineFinalizer => {
                patch(&machines, &name, json!({"metadata": {"finalizers": [keys::MACHINE_FINALIZER, FINALIZER]}}))
                    .await;
                ("MachineFinalizer", FINALIZER.to_owned())
            }
            Hold::ForegroundDeletion => {
                let uid = machines.get(&name).await.unwrap().uid();
                let owner = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "name": name, "uid": uid, "blockOwnerDeletion": true});
                let metadata = json!({"name": name, "finalizers": [FINALIZER], "ownerReferences": [owner]});
                cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string());
                deletion = DeleteParams::foreground();
                ("MachineFinalizer", "foregroundDeletion".to_owned())
            }
        };
        machines.delete(&name, &deletion).await.unwrap();
        Self { hold, name, host, reason, message_part }
    }

    /// Asserts that the condition `DeletionBlocked`, an event and `why` all name what blocks the deletion. Returns the
    /// command that unblocks it.
    pub async fn release(&self, cluster: &TestCluster) -> String {
        let Self { hold, name, reason, message_part, .. } = self;
        let message = cluster.until_blocked(name, reason).await;
        assert!(message.contains(message_part), "{hold:?}: {message}");
        cluster.until_event(name, "DeletionBlocked").await;
        let why: Value = cluster.run(&format!("fauxmetal why {name} -o json")).json();
        assert!(why["reason"] == *reason && why["steps"].to_string().contains(message_part), "{hold:?}: {why:#}");
        let offered = why["release"].as_str();
        match hold {
            Hold::RefusedEviction => format!("kubectl delete validatingadmissionpolicybinding {name}"),
            _ => offered.unwrap_or_else(|| panic!("{hold:?}: {why:#}")).to_owned(),
        }
    }
}

async fn refuse_evictions_of(cluster: &TestCluster, pod: &str) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"], "resourceNames": [pod]});
    cluster.add_policy(pod, rule, json!({"expression": "false", "message": "not today"}));
    eventually("the policy is in force", async || {
        let trial = kube::api::EvictParams {
            post_options: kube::api::PostParams { dry_run: true, field_manager: None },
            delete_options: None,
        };
        anyhow::ensure!(cluster.api::<Pod>().evict(pod, &trial).await.is_err(), "the eviction would pass");
        Ok(())
    })
    .await;
}
