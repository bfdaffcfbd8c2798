#!/usr/bin/env bash
# Fencing that lies: a Node is declared out of service while it is only cut off, and `check` finds the two writers.
#
#   fauxmetal exec --storage --allow double-writer -- examples/double-writer.sh
# shellcheck source=examples/prelude.sh
source "$(dirname "$0")/prelude.sh"

step "Start a database"
oc apply -f "$(dirname "$0")/database.yaml"
oc rollout status statefulset db --timeout=2m
node=$(oc get pod db-0 -o jsonpath='{.spec.nodeName}')

step "Cut its host off, and taint the Node without cutting its power"
fauxmetal fault add network-partition "node/$node"
oc wait node "$node" --for=condition=Ready=Unknown --timeout=2m
kubectl taint node "$node" node.kubernetes.io/out-of-service=nodeshutdown:NoExecute

step "Kubernetes believes it, and gives the volume to a second pod"
eventually Running oc get pods --field-selector "metadata.name=db-0,spec.nodeName!=$node"
refused "double-writer" fauxmetal check

step "Clean up"
fauxmetal fault clear --all
kubectl taint node "$node" node.kubernetes.io/out-of-service-
oc delete statefulset/db pvc/data-db-0
