//! Defines the test cases (table rows) for operators, certificates and upgrades. They run in one batch with the table
//! `FIRST` in `own_cluster.rs`. That saves time, since each batch has to wait for the retries of its denied writes to
//! reach their longest interval.

use super::{
    fixtures::Fixture::{Applied, Nothing, ProjectWith},
    manifests::{Manifest, PROJECT},
    table::{
        ALL_THAT_WAITS, Row,
        Trigger::{Create, Kubectl},
        row,
    },
};

/// The flags of `up` that the test cases in `ROWS` need. The delay keeps the upgrade from getting as far as any reboot.
pub const FLAGS: &str = concat!(
    "--cert-manager --delay operator-update=1h --catalog '",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/e2e/fixtures/idle-bundle'"
);

const CSV_WAITS: &str = "csv/{name}/{name}";
const SUBSCRIPTION_WAITS: &str = "subscription/{name}/{name}";

/// Each row is a test case that denies one kind of write, and every denial stays in force until all rows have run.
///
/// The rows that install a bundle come last, for two reasons. Their denials apply in all namespaces, so they would
/// disturb later rows. And their denials must be lifted soon, because an `InstallPlan` fails once its writes have been
/// refused for a minute.
#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    // The next rows are the writes of the controller `cert-manager`.
    row(("patch", "issuers/status"), "{name}", Nothing, Create(Applied(ISSUER)), "issuer/openshift-machine-api/{name}", ISSUER.served),
    row(("patch", "clusterissuers/status"), "{name}", Nothing, Create(Applied(CLUSTER_ISSUER)), "clusterissuer/{name}", CLUSTER_ISSUER.served),
    row(("patch", "certificates/status"), "{name}", Applied(ISSUER), Create(Applied(CERTIFICATE)), "certificate/openshift-machine-api/{name}", CERTIFICATE.served),
    // The next rows are the writes of the controllers `kubelet` and `csr`.
    row(("create", "certificatesigningrequests"), "csr-", Nothing, Create(Applied(HOST_WITHOUT_MACHINE)), "host/{name}", HOST_WITHOUT_MACHINE.served),
    // The next rows are the writes of the controller `machine-config`.
    row(("patch", "nodes"), "master-2", Nothing, Kubectl(r#"patch scheduler cluster --type=merge -p '{"spec":{"mastersSchedulable":true}}'"#), "node/master-2", r"node/master-2 '--for=jsonpath={.metadata.annotations.fauxmetal\.test/schedulable}'"),
    // The next rows are the writes of the controller `cluster-version`.
    row(("patch", "featuregates/status"), "cluster", Nothing, Kubectl(r#"patch clusterversion version --type=merge -p '{"spec":{"desiredUpdate":{"image":"example.test/release:4.21.99","force":true}}}'"#), ALL_THAT_WAITS, "featuregate/cluster --for=jsonpath={.status.featureGates[0].version}=4.21.99"),
    row(("patch", "clusterversions/status"), "version", Nothing, Kubectl(r#"patch clusterversion version --type=merge -p '{"spec":{"channel":null}}'"#), "clusterversion", "clusterversion/version --for=condition=RetrievedUpdates=False"),
    // The next rows are the writes of the controller `olm`.
    row(("patch", "catalogsources/status"), "{name}", Nothing, Create(Applied(SOURCE)), ALL_THAT_WAITS, SOURCE.served),
    row(("patch", "operatorgroups/status"), "{name}", Nothing, Create(Applied(PROJECT)), ALL_THAT_WAITS, PROJECT.served),
    row(("patch", "operatorconditions/status"), "{name}", Nothing, Create(Applied(CONDITION)), ALL_THAT_WAITS, CONDITION.served),
    row(("patch", "clusterserviceversions"), "{name}", Applied(PROJECT), Create(Applied(CSV)), CSV_WAITS, CSV.served),
    row(("patch", "clusterserviceversions/status"), "{name}", Applied(PROJECT), Create(Applied(CSV)), CSV_WAITS, CSV.served),
    row(("delete", "clusterserviceversions"), "{name}", ProjectWith(CSV), Create(Applied(NEXT_CSV)), CSV_WAITS, "-n {name} csv/{name} --for=delete"),
    row(("create", "deployments"), "{name}", Applied(PROJECT), Create(Applied(CSV)), CSV_WAITS, CSV.served),
    row(("delete", "deployments"), "{name}", ProjectWith(CSV), Kubectl("-n {name} delete csv {name} --wait=false"), CSV_WAITS, "-n {name} deployment/{name} --for=delete"),
    row(("patch", "subscriptions/status"), "{name}", Applied(PROJECT), Create(Applied(SUBSCRIPTION)), SUBSCRIPTION_WAITS, SUBSCRIPTION.served),
    row(("create", "clusterserviceversions"), "idle.v1.0.0", Applied(PROJECT), Create(Applied(SUBSCRIPTION)), SUBSCRIPTION_WAITS, SUBSCRIPTION.served),
    row(("patch", "installplans/status"), "install-", Applied(PROJECT), Create(Applied(SUBSCRIPTION)), SUBSCRIPTION_WAITS, SUBSCRIPTION.served),
    row(("create", "installplans"), "install-", Applied(PROJECT), Create(Applied(SUBSCRIPTION)), SUBSCRIPTION_WAITS, SUBSCRIPTION.served),
];

const ISSUER: Manifest = Manifest {
    yaml: "
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {name}}
spec: {selfSigned: {}}",
    served: "issuer/{name} --for=condition=Ready",
};

const CLUSTER_ISSUER: Manifest = Manifest {
    yaml: "
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: {name}}
spec: {selfSigned: {}}",
    served: "clusterissuer/{name} --for=condition=Ready",
};

const CERTIFICATE: Manifest = Manifest {
    yaml: "
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {name}}
spec: {secretName: {name}, commonName: {name}, issuerRef: {name: {name}}, privateKey: {algorithm: ECDSA}}",
    served: "certificate/{name} --for=condition=Ready",
};

/// A host without a Machine. Its kubelet makes the only certificate signing request in the cluster.
const HOST_WITHOUT_MACHINE: Manifest = Manifest {
    yaml: "
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: {name}}
spec:
  online: true
  bmc: {address: 'ipmi://192.0.2.1', credentialsName: worker-0-bmc-secret}
  customDeploy: {method: install_coreos}
  userData: {name: worker-user-data-managed}",
    served: "csr --all --for=jsonpath={.spec.signerName}=kubernetes.io/kube-apiserver-client-kubelet",
};

const SOURCE: Manifest = Manifest {
    yaml: "
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: {name}}
spec: {sourceType: grpc}",
    served: "catalogsource/{name} --for=jsonpath={.status.connectionState.lastObservedState}=READY",
};

const CONDITION: Manifest = Manifest {
    yaml: "
apiVersion: operators.coreos.com/v2
kind: OperatorCondition
metadata: {name: {name}}
spec:
  conditions: [{type: Upgradeable, status: 'True', reason: Idle, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}]",
    served: "operatorcondition/{name} --for=condition=Upgradeable",
};

/// Its Deployment has no pod, so it is available at once.
const CSV: Manifest = Manifest {
    yaml: "
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {namespace: {name}, name: {name}}
spec:
  displayName: First
  installModes: [{type: OwnNamespace, supported: true}]
  install:
    strategy: deployment
    spec:
      deployments:
      - name: {name}
        spec:
          replicas: 0
          selector: {matchLabels: {app: idle}}
          template: {metadata: {labels: {app: idle}}, spec: {containers: [{name: main, image: app}]}}",
    served: "-n {name} csv/{name} --for=jsonpath={.status.phase}=Succeeded",
};

const NEXT_CSV: Manifest = Manifest {
    yaml: "
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {namespace: {name}, name: next}
spec:
  displayName: Next
  replaces: {name}
  installModes: [{type: OwnNamespace, supported: true}]
  install: {strategy: deployment}",
    served: "-n {name} csv/next --for=jsonpath={.status.phase}=Succeeded",
};

const SUBSCRIPTION: Manifest = Manifest {
    yaml: "
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {namespace: {name}, name: {name}}
spec: {name: idle, source: any, sourceNamespace: openshift-marketplace}",
    served: "-n {name} subscription/{name} --for=jsonpath={.status.state}=AtLatestKnown",
};
