# shellcheck shell=bash source=tests/stuck/prelude.sh
# The hardware takes an hour for each step, so work that is under way holds still.
source "$(dirname "$0")/prelude.sh"
find_hosts

# This host has to go off and on again while power changes still take no time.
settings 'delay.boot: 1h, delay.power-poll: 1h'
merge "bmh/${host[booting]}" '{spec: {online: false}}'
until_true "bmh/${host[booting]}" 'jsonpath={.status.poweredOn}=false'
merge "bmh/${host[booting]}" '{spec: {online: true}}'
until_true "bmh/${host[booting]}" 'jsonpath={.status.poweredOn}=true'
waits Machine booting HostBooting

# This is what a BMC records once it has switched its host off, and the host controller has yet to notice.
generation=$(kubectl get bmh "${host[fenced]}" -o jsonpath='{.metadata.generation}')
reset="{\"type\": \"ForceOff\", \"at\": \"$(date -u +%FT%TZ)\", \"during\": \"an earlier boot\", \"generation\": $generation}"
kubectl annotate bmh "${host[fenced]}" "fauxmetal.test/bmc={\"version\": 1, \"reset\": $reset}" >&2
waits BareMetalHost "${host[fenced]}" PowerPoll

settings 'delay.provision: 1h, delay.deprovision: 1h, delay.power: 1h'
{
  machine new
  remediation behind
  fault power-loss master-1
  object autoscaling.openshift.io/v1 ClusterAutoscaler "name: default" "spec: {}"
  object apiregistration.k8s.io/v1 APIService "name: v1.metrics.example.com" \
    "spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
      insecureSkipTLSVerify: true, service: {namespace: shop, name: none}}"
  object v1 Namespace "name: old"
} | create
kubectl delete --wait=false machine/wiped namespace/old >&2
runs_config rebooting older
waits Machine new HostNotProvisioned
waits Machine new HostBusy
waits Machine wiped HostDeprovisioning
waits Machine master-0 EtcdUnhealthy
waits Metal3Remediation behind HostPoweringOff
waits Node "${host[rebooting]}" Rebooting
waits ClusterAutoscaler default ImageNotBound
waits Namespace old ApiUnavailable
