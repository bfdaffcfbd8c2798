#!/usr/bin/env bash
# The Shutdown operator switches a host off, and on again. It needs python3.
#
#   fauxmetal exec --image shutdown=manager.py --apply deploy.yaml -- ./test.sh
set -euo pipefail

host_is_on() {
  kubectl -n openshift-machine-api wait baremetalhost worker-0 --for=jsonpath='{.status.poweredOn}'="$1" --timeout=1m
}

kubectl create -f - <<<'{"apiVersion": "example.com/v1", "kind": "Shutdown", "metadata": {"name": "worker-0"}}'
kubectl wait shutdown worker-0 --for=jsonpath='{.status.phase}'=Off --timeout=1m
host_is_on false

kubectl delete shutdown worker-0 --timeout=1m
host_is_on true
