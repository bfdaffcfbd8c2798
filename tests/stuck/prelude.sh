# shellcheck shell=bash
# What the stages of `tests/e2e/one_answer.rs` share. A stage leaves many objects stuck side by side, on top of those of
# the earlier stages, and names each one with `waits`.
set -euo pipefail

# waits KIND NAME CODE...: the object has a wait that passes through these codes, the last of which is its root cause.
waits() {
  echo "waits $*"
}

# Creates the objects that the other functions have written to its input.
create() {
  kubectl create -f - >&2
}

# object API_VERSION KIND METADATA [FIELDS]
object() {
  printf -- '---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n' "$1" "$2" "$3" "${4:-}"
}

# merge OBJECT PATCH [FLAG...]: the dashes keep kubectl from taking the patch for JSON.
merge() {
  kubectl patch "$1" --type merge --patch="--- $2" "${@:3}" >&2
}

# until_true OBJECT... CONDITION
until_true() {
  kubectl wait --timeout 90s "${@:1:$#-1}" --for "${!#}" >&2
}

# machine NAME [SPEC [PROVIDER_SPEC [METADATA]]]: it is selected by the label `case`.
machine() {
  local bare_metal="kind: BareMetalMachineProviderSpec, customDeploy: {method: install_coreos}, hostSelector: {}"
  object machine.openshift.io/v1beta1 Machine \
    "name: $1, labels: {case: $1, machine.openshift.io/cluster-api-cluster: fauxmetal}, ${4:-}" \
    "spec: {providerSpec: {value: {${3:-$bare_metal}}}, ${2:-}}"
}

# machine_on NAME HOST_LABEL: a Machine that takes only a host with that label.
machine_on() {
  machine "$1" "" "kind: BareMetalMachineProviderSpec, customDeploy: {method: install_coreos}, hostSelector: {matchLabels: {$2}}"
}

# Fills `host`, which gives the name of each Machine's host. That is its Node's name too.
declare -A host
find_hosts() {
  local machine name
  while read -r name machine; do
    [[ -z $machine ]] || host[$machine]=$name
  done < <(kubectl get bmh -o jsonpath='{range .items[*]}{.metadata.name} {.spec.consumerRef.name}{"\n"}{end}')
}

# pod NAME MACHINE [METADATA [SPEC]]: it runs on that Machine's Node, and is labelled `app: MACHINE`.
pod() {
  object v1 Pod "name: $1, labels: {app: $2}, ${3:-}" \
    "spec: {nodeSelector: {kubernetes.io/hostname: ${host[$2]:-nowhere}}, containers: [{name: main, image: app}], ${4:-}}"
}

# budget NAME: it needs one pod with the label `app: NAME`.
budget() {
  object policy/v1 PodDisruptionBudget "name: $1" "spec: {minAvailable: 1, selector: {matchLabels: {app: $1}}}"
}

# fault TYPE HOST [METADATA]
fault() {
  object fauxmetal.test/v1alpha1 Fault "name: $1-$2, ${3:-}" "spec: {type: $1, target: {kind: BareMetalHost, name: $2}}"
}

role=machineconfiguration.openshift.io/role

# pool NAME [SPEC]: it has the Nodes with the role NAME.
pool() {
  object machineconfiguration.openshift.io/v1 MachineConfigPool "name: $1, labels: {$role: $1}" \
    "spec: {nodeSelector: {matchLabels: {node-role.kubernetes.io/$1: ''}},
      machineConfigSelector: {matchExpressions: [{key: $role, operator: In, values: [worker, $1]}]}, ${2:-}}"
}

# config NAME SPEC: a MachineConfig for the pool NAME, if there is one.
config() {
  object machineconfiguration.openshift.io/v1 MachineConfig "name: $1, labels: {$role: $1}" "spec: {$2}"
}

# runs_config MACHINE CONFIG: its Node claims to run this config, and so has to be updated to its pool's.
runs_config() {
  kubectl annotate --overwrite node "${host[$1]}" "machineconfiguration.openshift.io/currentConfig=$2" >&2
}

# remediation MACHINE
remediation() {
  local uid
  uid=$(kubectl get machine "$1" -o jsonpath='{.metadata.uid}')
  object infrastructure.cluster.x-k8s.io/v1beta1 Metal3Remediation \
    "name: $1, ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: $1, uid: $uid}]" \
    "spec: {strategy: {type: Reboot, retryLimit: 1, timeout: 1h}}"
}

# workload KIND NAMESPACE NAME [POD_SPEC [SPEC]]
workload() {
  local labels="{app: $3}" containers="containers: [{name: main, image: app}]"
  if [[ $1 == Job ]]; then
    object batch/v1 Job "namespace: $2, name: $3" \
      "spec: {template: {spec: {restartPolicy: Never, $containers, ${4:-}}}, ${5:-}}"
  else
    object apps/v1 "$1" "namespace: $2, name: $3" \
      "spec: {selector: {matchLabels: $labels}, template: {metadata: {labels: $labels}, spec: {$containers, ${4:-}}}, ${5:-}}"
  fi
}

# settings DATA
settings() {
  merge configmap/settings "{data: {$1}}" --namespace fauxmetal
}
