#!/usr/bin/env bash
# A dead Node keeps its volume until it is declared out of service. Then the volume moves, with its data.
#
#   fauxmetal exec --storage --image example.com/db=/bin/sh -- examples/volume-failover.sh
# shellcheck source=examples/prelude.sh
source "$(dirname "$0")/prelude.sh"

step "Start a database"
oc apply -f "$(dirname "$0")/database.yaml"
eventually "written on" oc logs db-0
node=$(oc get pod db-0 -o jsonpath='{.spec.nodeName}')

step "Its host loses power. Even with the pod deleted by force, the volume stays where it is"
fauxmetal fault add power-loss "node/$node"
oc wait node "$node" --for=condition=Ready=Unknown --timeout=2m
oc delete pod db-0 --force --wait=false
eventually "Node $node is not Ready" fauxmetal why pod/openshift-machine-api/db-0
expect "$node" oc get volumeattachments -o jsonpath='{..nodeName}'

step "The host is off, so it is safe to declare it out of service"
kubectl taint node "$node" node.kubernetes.io/out-of-service=nodeshutdown:NoExecute
eventually "written on $node"$'\n'"written on " oc logs db-0

step "Clean up"
fauxmetal fault clear --all
kubectl taint node "$node" node.kubernetes.io/out-of-service-
oc delete statefulset/db pvc/data-db-0
