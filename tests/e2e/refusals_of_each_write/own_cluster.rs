//! The test cases (table rows) for the controllers that do not run in every cluster. They need a cluster that `up`
//! created, or one whose API server can call the emulator's webhooks.
//!
//! There are two tables because some objects are singletons, whose creation and update cannot both be denied at the
//! same time.

use super::{
    fixtures::Fixture::{Applied, BareSet, Nothing, Pool, PoolWith},
    manifests::*,
    table::{
        ALL_THAT_WAITS, Row,
        Trigger::{self, Create, Kubectl},
        row,
    },
};

const CLAIM_WAITS: &str = "pvc/openshift-machine-api/{name}";
const GROW_CLAIM: Trigger = Kubectl(r#"patch pvc {name} -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'"#);
const CLAIM_HAS_GROWN: &str = "pvc/{name} --for=jsonpath={.status.capacity.storage}=2Gi";

#[rustfmt::skip]
pub const FIRST: &[Row] = &[
    // The next rows are the writes of the controller `etcd`.
    row(("patch", "configmaps"), "etcd-members", Nothing, Create(Applied(FOURTH_MASTER)), "{name}", FOURTH_MASTER.served),
    row(("create", "configmaps"), "etcd-endpoints", Nothing, Kubectl("-n openshift-etcd delete configmap etcd-endpoints"), ALL_THAT_WAITS, "-n openshift-etcd configmap/etcd-endpoints --for=create"),
    // The next rows are the writes of the controller `security`.
    row(("patch", "namespaces"), "{name}", Nothing, Create(Applied(NAMESPACE)), ALL_THAT_WAITS, r"namespace/{name} '--for=jsonpath={.metadata.annotations.openshift\.io/sa\.scc\.uid-range}'"),
    row(("patch", "namespaces"), "{name}", Applied(NAMESPACE), Kubectl("label namespace {name} pod-security.kubernetes.io/warn-"), ALL_THAT_WAITS, NAMESPACE.served),
    // The next rows are the writes of the controller `service-ca`.
    row(("create", "secrets"), "{name}", Nothing, Create(Applied(SERVICE)), ALL_THAT_WAITS, SERVICE.served),
    row(("patch", "services"), "{name}", Nothing, Create(Applied(SERVICE)), ALL_THAT_WAITS, r"service/{name} '--for=jsonpath={.metadata.annotations.service\.beta\.openshift\.io/serving-cert-signed-by}'"),
    row(("patch", "secrets"), "{name}", Applied(SERVICE), Kubectl("annotate secret {name} service.beta.openshift.io/expiry=never --overwrite"), ALL_THAT_WAITS, SERVICE.served),
    row(("create", "configmaps"), "openshift-service-ca.crt", Nothing, Kubectl("delete configmap openshift-service-ca.crt"), ALL_THAT_WAITS, "configmap/openshift-service-ca.crt --for=create"),
    row(("patch", "configmaps"), "{name}", Nothing, Create(Applied(INJECTED_MAP)), ALL_THAT_WAITS, INJECTED_MAP.served),
    row(("patch", "validatingwebhookconfigurations"), "{name}", Nothing, Create(Applied(VALIDATING_WEBHOOK)), ALL_THAT_WAITS, VALIDATING_WEBHOOK.served),
    row(("patch", "mutatingwebhookconfigurations"), "{name}", Nothing, Create(Applied(MUTATING_WEBHOOK)), ALL_THAT_WAITS, MUTATING_WEBHOOK.served),
    row(("patch", "customresourcedefinitions"), "widgets.{name}.example.test", Nothing, Create(Applied(CRD)), ALL_THAT_WAITS, CRD.served),
    // The next rows are the writes of the controller `autoscaler`.
    row(("create", "deployments"), "cluster-autoscaler-default", Nothing, Create(Applied(CLUSTER_AUTOSCALER)), "clusterautoscaler/default", CLUSTER_AUTOSCALER.served),
    row(("patch", "machineautoscalers"), "{name}", BareSet, Create(Applied(MACHINE_AUTOSCALER)), "machineautoscaler/{name}", MACHINE_AUTOSCALER.served),
    row(("patch", "machineautoscalers/status"), "{name}", BareSet, Create(Applied(MACHINE_AUTOSCALER)), "machineautoscaler/{name}", MACHINE_AUTOSCALER.served),
    row(("patch", "machinesets"), "{name}", BareSet, Create(Applied(MACHINE_AUTOSCALER)), "machineautoscaler/{name}", MACHINE_AUTOSCALER.served),
    row(("patch", "clusteroperators/status"), "cluster-autoscaler", Nothing, Kubectl(r#"patch co cluster-autoscaler --subresource=status --type=merge -p '{"status":{"conditions":[]}}'"#), ALL_THAT_WAITS, "co/cluster-autoscaler --for=condition=Degraded=False"),
    // The next rows are the writes of the controller `machine-config`.
    row(("patch", "containerruntimeconfigs"), "{name}", Pool, Create(Applied(RUNTIME_CONFIG)), "ctrcfg/{name}", RUNTIME_CONFIG.served),
    row(("patch", "containerruntimeconfigs/status"), "{name}", Pool, Create(Applied(RUNTIME_CONFIG)), "ctrcfg/{name}", RUNTIME_CONFIG.served),
    row(("create", "machineconfigs"), "99-{name}-", Pool, Create(Applied(RUNTIME_CONFIG)), "ctrcfg/{name}", RUNTIME_CONFIG.served),
    row(("patch", "machineconfigs"), "99-{name}-", PoolWith(RUNTIME_CONFIG), Kubectl(r#"patch ctrcfg {name} --type=merge -p '{"spec":{"containerRuntimeConfig":{"logLevel":"info"}}}'"#), "ctrcfg/{name}", RUNTIME_CONFIG.served),
    row(("delete", "machineconfigs"), "99-{name}-", PoolWith(RUNTIME_CONFIG), Kubectl("delete ctrcfg {name} --wait=false"), "ctrcfg/{name}", "ctrcfg/{name} --for=delete"),
];

/// The row of the APIService comes last, since API discovery reports errors once that object exists.
#[rustfmt::skip]
pub const SECOND: &[Row] = &[
    // The next rows are the writes of the controller `autoscaler`.
    row(("patch", "deployments"), "cluster-autoscaler-default", Applied(CLUSTER_AUTOSCALER), Kubectl("set image deployment/cluster-autoscaler-default *=other"), "clusterautoscaler/default", "deployment/cluster-autoscaler-default --for=jsonpath={.spec.template.spec.containers[0].image}=fauxmetal.test/cluster-autoscaler"),
    // The next rows are the writes of the controller `storage`.
    row(("create", "persistentvolumes"), "pvc-", Nothing, Create(Applied(CLAIM)), CLAIM_WAITS, CLAIM.served),
    row(("patch", "persistentvolumes"), "{name}", Applied(VOLUME), GROW_CLAIM, CLAIM_WAITS, CLAIM_HAS_GROWN),
    row(("patch", "persistentvolumes"), "{name}", Applied(VOLUME), Create(Applied(ATTACHMENT)), "volumeattachment/{name}", ATTACHMENT.served),
    row(("delete", "persistentvolumes"), "{name}", Applied(VOLUME), Kubectl("delete pvc {name}"), ALL_THAT_WAITS, "pv/{name} --for=delete"),
    row(("patch", "persistentvolumeclaims"), "{name}", Nothing, Create(Applied(CLAIM_FOR_A_LOST_NODE)), CLAIM_WAITS, CLAIM.served),
    row(("patch", "persistentvolumeclaims/status"), "{name}", Applied(VOLUME), GROW_CLAIM, CLAIM_WAITS, CLAIM_HAS_GROWN),
    row(("patch", "volumeattachments"), "{name}", Nothing, Create(Applied(ATTACHMENT)), "volumeattachment/{name}", ATTACHMENT.served),
    row(("patch", "volumeattachments/status"), "{name}", Nothing, Create(Applied(ATTACHMENT)), "volumeattachment/{name}", ATTACHMENT.served),
    row(("create", "csinodes"), "master-1", Nothing, Kubectl("delete csinode master-1"), "node/master-1", "csinode/master-1 --for=create"),
    row(("patch", "csinodes"), "master-2", Nothing, Kubectl(r#"patch csinode master-2 --type=merge -p '{"metadata":{"ownerReferences":null}}'"#), "node/master-2", "csinode/master-2 --for=jsonpath={.metadata.ownerReferences}"),
    // The next rows are the writes of the controller `reclaim`.
    row(("patch", "persistentvolumes"), "{name}", Applied(HELD_VOLUME), Kubectl("delete pv {name} --wait=false"), ALL_THAT_WAITS, "pv/{name} --for=delete"),
    // The next rows are the writes of the controller `etcd`.
    row(("patch", "machines"), "master-0", Nothing, Kubectl(r#"patch machine master-0 --type=merge -p '{"spec":{"lifecycleHooks":{"preDrain":[]}}}'"#), "master-0", "machine/master-0 --for=jsonpath={.spec.lifecycleHooks.preDrain[0].name}=EtcdQuorumOperator"),
    row(("create", "pods"), "etcd-guard-master-0", Nothing, Kubectl("-n openshift-etcd delete pod etcd-guard-master-0"), "node/master-0", "-n openshift-etcd pod/etcd-guard-master-0 --for=create"),
    row(("delete", "pods"), "etcd-guard-master-1", Nothing, Kubectl(r#"-n openshift-etcd patch pod etcd-guard-master-1 --subresource=status -p '{"status":{"phase":"Failed"}}'"#), "node/master-1", "-n openshift-etcd pod/etcd-guard-master-1 --for=jsonpath={.status.phase}=Running"),
    row(("patch", "poddisruptionbudgets"), "etcd-guard-pdb", Nothing, Kubectl(r#"-n openshift-etcd patch pdb etcd-guard-pdb -p '{"spec":{"minAvailable":0}}'"#), ALL_THAT_WAITS, "-n openshift-etcd pdb/etcd-guard-pdb --for=jsonpath={.spec.minAvailable}=3"),
    row(("patch", "configmaps"), "etcd-endpoints", Nothing, Kubectl(r#"-n openshift-etcd patch configmap etcd-endpoints -p '{"data":null}'"#), ALL_THAT_WAITS, "-n openshift-etcd configmap/etcd-endpoints --for=jsonpath={.data}"),
    row(("patch", "clusteroperators/status"), "etcd", Nothing, Kubectl(r#"patch co etcd --subresource=status --type=merge -p '{"status":{"conditions":[]}}'"#), ALL_THAT_WAITS, "co/etcd --for=condition=Available"),
    // The next rows are the writes of the controller `webhooks`.
    row(("create", "validatingwebhookconfigurations"), "machine-api", Nothing, Kubectl("delete validatingwebhookconfiguration machine-api"), ALL_THAT_WAITS, "validatingwebhookconfiguration/machine-api --for=create"),
    row(("create", "mutatingwebhookconfigurations"), "machine-api", Nothing, Kubectl("delete mutatingwebhookconfiguration machine-api"), ALL_THAT_WAITS, "mutatingwebhookconfiguration/machine-api --for=create"),
    row(("patch", "validatingwebhookconfigurations"), "machine-api-metal3-remediation", Nothing, Kubectl(r#"patch validatingwebhookconfiguration machine-api-metal3-remediation -p '{"webhooks":null}'"#), ALL_THAT_WAITS, "validatingwebhookconfiguration/machine-api-metal3-remediation --for=jsonpath={.webhooks}"),
    row(("patch", "mutatingwebhookconfigurations"), "machine-api-metal3-remediation", Nothing, Kubectl(r#"patch mutatingwebhookconfiguration machine-api-metal3-remediation -p '{"webhooks":null}'"#), ALL_THAT_WAITS, "mutatingwebhookconfiguration/machine-api-metal3-remediation --for=jsonpath={.webhooks}"),
    row(("delete", "validatingwebhookconfigurations"), "{name}", Applied(VALIDATING_WEBHOOK), Kubectl("label validatingwebhookconfiguration {name} app.kubernetes.io/managed-by=fauxmetal"), ALL_THAT_WAITS, "validatingwebhookconfiguration/{name} --for=delete"),
    row(("delete", "mutatingwebhookconfigurations"), "{name}", Applied(MUTATING_WEBHOOK), Kubectl("label mutatingwebhookconfiguration {name} app.kubernetes.io/managed-by=fauxmetal"), ALL_THAT_WAITS, "mutatingwebhookconfiguration/{name} --for=delete"),
    // The next rows are the writes of the controller `service-ca`.
    row(("patch", "apiservices"), "v1.{name}.example.test", Nothing, Create(Applied(API_SERVICE)), ALL_THAT_WAITS, API_SERVICE.served),
];
