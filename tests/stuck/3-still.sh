# shellcheck shell=bash source=tests/stuck/prelude.sh
# No controller runs, so waits of a moment hold still. What only a VM would cause is written here.
source "$(dirname "$0")/prelude.sh"
find_hosts
kubectl delete apiservice v1.metrics.example.com >&2
fauxmetal up --disable autoscale-to-hosts,autoscaler,bmc,capacity,etcd,fault,host,kubelet,libvirt,machine \
  --disable machine-config,machinehealthcheck,machineset,node-monitor,node-tuning,nodelink,remediation,storage,webhooks >&2
until_true validatingwebhookconfiguration/machine-api mutatingwebhookconfiguration/machine-api delete

ours='finalizers: [machine.machine.openshift.io]'
vm='kind: LibvirtMachineProviderConfig, domainMemory: 2048, domainVcpu: 1'

# refusal NAME VERB TARGET WAITER: the record of a refused request. The policy `denied` keeps the emulator from removing it.
refusal() {
  local waiter="\"apiVersion\": \"machine.openshift.io/v1beta1\", \"kind\": \"Machine\", \"resource\": \"machines\""
  object v1 ConfigMap "namespace: fauxmetal, name: denied-$1, labels: {fauxmetal.test/refusal: '1'}" \
    "data: {refusal.json: '{\"verb\": \"$2\", \"target\": {$3}, \"controller\": \"machine\", \"message\": \"not today\",
      \"waiter\": {$waiter, \"namespace\": \"openshift-machine-api\", \"name\": \"$1\"}, \"since\": \"2026-01-01T00:00:00Z\"}'}"
}
{
  machine choosing "" "" "$ours"
  machine odd "taints: [{key: a, effect: NoExecute, timeAdded: '2001-01-01T00:00:00+99:00'}]"
  machine starting "" "$vm" "$ours"
  machine unstartable "" "$vm" "$ours"
  machine failing "" "$vm" "$ours"
  machine undead "" "$vm" "$ours"
  refusal undead delete '"apiVersion": "fauxmetal.test/v1alpha1", "kind": "Domain", "resource": "domains", "name": "1"'
  refusal pods read '"apiVersion": "v1", "kind": "Node", "resource": "nodes", "name": "unread"'
  fault power-loss "${host[pods]}" "finalizers: [fauxmetal.test/fault]"
  object v1 Node "name: unstartable"
  object v1 Node "name: guest, labels: {fauxmetal.test/backend: libvirt}" \
    "status: {nodeInfo: {machineID: 'a1'}, conditions: [{type: Ready, status: Unknown}]}"
  object v1 Node "name: ghost, labels: {fauxmetal.test/backend: stub}" \
    "status: {nodeInfo: {machineID: 'a2'}, conditions: [{type: Ready, status: Unknown}]}"
  object v1 PersistentVolumeClaim "name: early" \
    "spec: {storageClassName: fauxmetal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
} | kubectl create --validate=false -f - >&2
merge machine/failing '{status: {phase: Provisioning}}' --subresource status
uid=$(kubectl get machine failing -o jsonpath='{.metadata.uid}')
object v1 Event "name: failing" \
  "reason: FailedCreate, message: no memory, involvedObject: {namespace: openshift-machine-api, uid: $uid}" | create
kubectl delete --wait=false machine/undead performanceprofile/tuned >&2
kubectl cordon master-2 >&2
merge machine/master-0 '{spec: {lifecycleHooks: {preDrain: null}}}'
merge machineconfigpool/halted '{spec: {paused: false}}'
settings 'storage: "false"'
waits Machine choosing ChoosingHost
waits Machine odd Unreadable
waits Machine starting InstanceStarting
waits Machine unstartable InstanceFailed
waits Machine failing InstanceFailed
waits Machine undead DomainNotRemoved WriteRefused
waits Machine pods ReadRefused
waits Machine master-0 ControlPlaneGate
waits Node guest LeaseExpired
waits Node ghost InstanceGone
waits Fault "power-loss-${host[pods]}" FaultNotInForce
waits MachineConfigPool halted TargetChanging
waits PerformanceProfile tuned RemovingComponents
waits PersistentVolumeClaim early NoStorage
