# shellcheck shell=bash
# What the examples share. They expect a new cluster of the default shape in $KUBECONFIG.
set -euo pipefail

client=$(type -P oc || type -P kubectl)

# The real oc, or else kubectl, in the Machine API's namespace unless another is given.
oc() {
  "$client" --namespace openshift-machine-api "$@"
}

step() {
  printf '\n== %s\n' "$1"
}

fail() {
  printf 'FAILED: %s\n' "$1" >&2
  exit 1
}

# expect OUTPUT COMMAND...: the command succeeds and prints exactly this.
expect() {
  local actual
  actual=$("${@:2}")
  [[ $actual == "$1" ]] || fail "'${*:2}' printed '$actual', not '$1'"
}

# refused MESSAGE COMMAND...: the command fails and says this.
refused() {
  local said
  said=$("${@:2}" 2>&1) && fail "'${*:2}' succeeded"
  [[ $said == *"$1"* ]] || fail "'${*:2}' said '$said', not '$1'"
  echo "$said"
}

machine_on() {
  oc get baremetalhost "$1" -o jsonpath='{.spec.consumerRef.name}'
}

# eventually TEXT COMMAND...: within two minutes the command prints this, among other things.
eventually() {
  local said deadline=$((SECONDS + 120))
  until said=$("${@:2}" 2>&1 || true) && [[ $said == *"$1"* ]]; do
    ((SECONDS < deadline)) || fail "'${*:2}' says '$said', not '$1'"
    sleep 0.5
  done
  echo "$said"
}
