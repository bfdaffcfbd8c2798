#!/usr/bin/env bash
# An operator deployed as it is shipped, with its RBAC, probes, leader election and webhook. It needs python3.
#
#   fauxmetal exec --image controller=examples/operator/manager.py -- examples/operator/test.sh
# shellcheck source=examples/prelude.sh
source "$(dirname "$0")/../prelude.sh"

operator() {
  oc --namespace hold-operator-system "$@"
}

# hold MACHINE REASON
hold() {
  oc apply -f - <<END
apiVersion: example.com/v1
kind: MachineHold
metadata: {name: backup}
spec: {machine: $1, reason: "$2"}
END
}

step "Deploy the operator"
"$client" apply --kustomize "$(dirname "$0")/config/default"
operator rollout status deployment hold-operator-controller-manager --timeout=2m

step "Its webhook, behind its Service, refuses a hold without a reason"
machine=$(machine_on worker-0)
# The Service's endpoints follow its pods by a moment.
until [[ $(hold "$machine" "" 2>&1) == *"a hold must give its reason"* ]]; do
  ((SECONDS < 150)) || fail "the webhook does not answer"
done

step "Its leader puts a preDrain hook on a Machine that is held"
hold "$machine" "the backup is running"
until log=$(operator logs --selector control-plane=controller-manager) && [[ $log == *"holding $machine"* ]]; do
  [[ $log != *Forbidden* ]] || fail "the operator lacks a permission: $log"
  ((SECONDS < 180)) || fail "the operator does not hold the Machine: $log"
  sleep 0.5
done

step "The hook holds up a scale-down"
oc annotate machine "$machine" machine.openshift.io/delete-machine=yes
oc scale machineset worker --replicas=1
oc wait machine "$machine" --for=condition=DeletionBlocked --timeout=2m
fauxmetal why "$machine" | grep MachineHold

step "Once the hold is gone, the drain evicts a replica of the operator, and the Machine goes"
oc delete machinehold backup
oc wait machine "$machine" --for=delete --timeout=2m
operator rollout status deployment hold-operator-controller-manager --timeout=2m
