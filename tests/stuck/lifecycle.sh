# shellcheck shell=bash source=tests/stuck/prelude.sh
# Operators, certificates and an upgrade wait. This stage has a cluster of its own, in which the cures are run afterwards.
source "$(dirname "$0")/prelude.sh"

# Operators. Each has a namespace, a Subscription and a package with the same name.
bundles=$(mktemp -d)
trap 'rm -r "$bundles"' EXIT

# csv METADATA [SPEC]
csv() {
  object operators.coreos.com/v1alpha1 ClusterServiceVersion "$1" \
    "spec: {displayName: Idle, installModes: [{type: OwnNamespace, supported: true}],
      install: {strategy: deployment, spec: {deployments: []}}, ${2:-}}"
}
# bundle PACKAGE VERSION [SPEC]
bundle() {
  local folder=$bundles/$1.v$2
  mkdir -p "$folder/metadata" "$folder/manifests"
  echo "annotations: {operators.operatorframework.io.bundle.package.v1: $1}" >"$folder/metadata/annotations.yaml"
  csv "name: $1.v$2" "version: $2, ${3:-}" >"$folder/manifests/csv.yaml"
}
widgets() {
  object apiextensions.k8s.io/v1 CustomResourceDefinition "name: widgets.example.com" \
    "spec: {group: example.com, scope: Cluster, names: {kind: Widget, plural: widgets},
      versions: [{name: $1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}"
}
subscription() {
  object operators.coreos.com/v1alpha1 Subscription "namespace: $1, name: $1" \
    "spec: {name: $1, source: any, sourceNamespace: openshift-marketplace, ${2:-}}"
}

for name in manual failed busy emptied; do bundle "$name" 1.0.0; done
# This bundle drops the version of a CRD in which the cluster has stored objects.
widgets v2 >"$bundles/failed.v1.0.0/manifests/crd.yaml"
fauxmetal catalog add "$bundles"/* >&2
{
  widgets v1
  for name in unknown manual failed busy emptied demanding; do
    object v1 Namespace "name: $name"
    object operators.coreos.com/v1 OperatorGroup "namespace: $name, name: $name" "spec: {targetNamespaces: [$name]}"
  done
  object v1 Namespace "name: groupless"
  for name in unknown failed busy emptied groupless; do subscription "$name"; done
  subscription manual "installPlanApproval: Manual"
  csv "namespace: demanding, name: demanding" "minKubeVersion: 9.0.0"
} | create
for name in busy emptied; do
  until_true --namespace "$name" "subscription/$name" 'jsonpath={.status.state}=AtLatestKnown'
  until_true --namespace "$name" "csv/$name.v1.0.0" 'jsonpath={.status.phase}=Succeeded'
done
kubectl delete --namespace emptied csv emptied.v1.0.0 >&2

# A plan stays failed even once the cause has gone.
until_true --namespace failed subscription/failed condition=InstallPlanFailed
kubectl delete crd widgets.example.com >&2

merge operatorcondition/busy.v1.0.0 "{spec: {conditions: [{type: Upgradeable, status: 'False', reason: Migrating,
  message: it is migrating its data, lastTransitionTime: '2026-01-01T00:00:00Z'}]}}" --namespace busy
until_true --namespace busy operatorcondition/busy.v1.0.0 condition=Upgradeable=False
bundle busy 2.0.0 "replaces: busy.v1.0.0"
fauxmetal catalog add "$bundles/busy.v2.0.0" >&2
waits Subscription unknown ResolutionFailed
waits Subscription emptied ResolutionFailed
waits Subscription manual Dependency ApprovalRequired
waits Subscription failed Dependency InstallPlanFailed
waits Subscription groupless OperatorGroupUnusable
waits Subscription busy Dependency OperatorNotUpgradeable
waits ClusterServiceVersion demanding RequirementsNotMet

# Certificates. The last of them is sound, and a dump must not say otherwise for lack of its issuer's key.
issuer() {
  object cert-manager.io/v1 Issuer "name: $1" "spec: {$2}"
}
# certificate NAME ISSUER [SPEC]
certificate() {
  object cert-manager.io/v1 Certificate "name: $1" \
    "spec: {secretName: $1, commonName: $1, issuerRef: {name: $2}, privateKey: {algorithm: ECDSA}, ${3:-}}"
}
{
  issuer keyless "ca: {secretName: none}" && certificate unsigned keyless
  certificate orphan none
  issuer own "selfSigned: {}" && certificate root own "isCA: true"
  issuer root "ca: {secretName: root}" && certificate sound root
} | create
until_true certificate/sound condition=Ready
waits Issuer keyless IssuerNotReady
waits Certificate unsigned Dependency IssuerNotReady
waits Certificate orphan IssuerNotReady

# An upgrade. Of its first two operators, one takes an hour, and the other has moved and is degraded.
settings 'delay.operator-update: 1h'
merge clusterversion/version "{spec: {desiredUpdate: {image: 'example.com/release:4.21.99', force: true}}}"
until_true clusteroperator/kube-apiserver condition=Progressing
merge clusteroperator/kube-apiserver "{status: {versions: [{name: operator, version: 4.21.99}], conditions: [
  {type: Degraded, status: 'True', message: a revision is stuck, lastTransitionTime: '2026-01-01T00:00:00Z'}]}}" \
  --subresource status
merge clusterversion/version "{spec: {desiredUpdate: {image: null, force: null, version: 4.21.100}}}"
waits ClusterOperator etcd InProgress
waits ClusterOperator kube-apiserver OperatorUnhealthy
waits ClusterVersion version UpgradeRefused
