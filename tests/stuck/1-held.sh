# shellcheck shell=bash source=tests/stuck/prelude.sh
# All controllers run without delays, and something holds each object for good.
source "$(dirname "$0")/prelude.sh"

hold='finalizers: [example.com/hold]'
hook='[{name: backup, owner: storage}]'

# These two hosts are prepared before any Machine may take them.
kubectl label bmh worker-0 for=mute >&2
kubectl label bmh worker-1 for=twin >&2
{
  fault never-joins worker-0
  fault never-joins worker-1
  object admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy "name: denied" \
    "spec: {validations: [{expression: '!(oldObject == null ? object : oldObject).metadata.name.startsWith(\"denied\")'}],
      matchConstraints: {resourceRules: [
        {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]},
        {apiGroups: [''], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [configmaps]},
        {apiGroups: [machine.openshift.io], apiVersions: ['*'], operations: [UPDATE], resources: [machines]}]}}"
  object admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding "name: denied" \
    "spec: {policyName: denied, validationActions: [Deny]}"
  machine_on mute 'for: mute'
  machine_on twin 'for: twin'
} | create
until_true machine/mute machine/twin 'jsonpath={.status.phase}=Provisioned'
object v1 Node "name: worker-1" | create
kubectl delete fault never-joins-worker-1 >&2
waits Machine mute NodeNotRegistered
waits BareMetalHost worker-1 NodeNameTaken

plain=(tight sick evicting stopping pinned hung nodeheld gone paused detached fenced down cut ill pods back dark resting
  cordoned behind lost fips draining jammed greedy unattached sticky wiped booting rebooting polled vanished)
{
  for name in "${plain[@]}"; do machine "$name"; done
  machine drainhook "lifecycleHooks: {preDrain: $hook}"
  machine endhook "lifecycleHooks: {preTerminate: $hook}"
  machine finalized "" "" "$hold"
  machine forced "" "" "annotations: {fauxmetal.test/deletion-deadline: 1s}"
} | create
until_true machines --selector 'case,case notin (mute,twin)' 'jsonpath={.status.phase}=Running'
find_hosts

claim() {
  object v1 PersistentVolumeClaim "name: $1" \
    "spec: {storageClassName: $2, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
}
mounting() {
  echo "volumes: [{name: data, persistentVolumeClaim: {claimName: $1}}]"
}
{
  for name in tight sick draining down ill; do pod "$name" "$name"; done
  for name in tight sick draining; do budget "$name"; done
  pod denied evicting
  pod stopping stopping "annotations: {fauxmetal.test/stop-after: never}" "terminationGracePeriodSeconds: 3600"
  pod pinned pinned "$hold"
  claim local fauxmetal-local && pod local gone "" "$(mounting local)"
  claim sticky fauxmetal && pod sticky sticky "" "$(mounting sticky)"
  claim shared fauxmetal && pod first pods "" "$(mounting shared)"
} | create
until_true pods --all condition=Ready
until_true pdb --all 'jsonpath={.status.currentHealthy}=1'

# Hosts and Nodes.
{
  fault deprovision-hang "${host[hung]}"
  fault deprovision-hang "${host[forced]}"
  fault kubelet-down "${host[down]}"
  fault network-partition "${host[cut]}"
  fault kubelet-unhealthy "${host[ill]}"
  fault power-loss "${host[dark]}"
  fault bmc-unreachable "${host[jammed]}"
  fault attach-error "${host[unattached]}"
  fault detach-hang "${host[sticky]}"
  object metal3.io/v1alpha1 BareMetalHost "name: bare" "spec: {online: false}"
  object metal3.io/v1alpha1 BareMetalHost "name: keyless" \
    "spec: {online: false, bootMACAddress: '02:00:00:00:ff:01', bmc: {address: 'ipmi://keyless.invalid', credentialsName: none}}"
  object v1 Pod "name: sicker, labels: {app: sick}" "spec: {nodeSelector: {rack: none}, containers: [{name: main, image: app}]}"
} | create
kubectl annotate bmh "${host[paused]}" baremetalhost.metal3.io/paused= >&2
kubectl annotate bmh "${host[detached]}" baremetalhost.metal3.io/detached= >&2
kubectl annotate bmh "${host[fenced]}" reboot.metal3.io/fence= >&2
merge "bmh/${host[resting]}" '{spec: {online: false}}'
waits BareMetalHost "${host[paused]}" HostPaused
waits BareMetalHost "${host[detached]}" HostDetached
waits BareMetalHost "${host[fenced]}" HostHeldOff
waits BareMetalHost bare HostUnmanaged
waits BareMetalHost keyless HostError
waits Machine resting Dependency HostPoweredOff
waits Machine cut NetworkPartition FaultInForce
waits Pod down NodeSilent KubeletDown FaultInForce
waits Pod ill KubeletUnhealthy FaultInForce

# Deletions.
merge "node/${host[nodeheld]}" "{metadata: {$hold}}"
kubectl delete --wait=false machines drainhook endhook tight sick evicting stopping pinned hung nodeheld finalized forced master-0 >&2
waits Machine drainhook PreDrainHook
waits Machine endhook PreTerminateHook
waits Machine tight DisruptionBudget BudgetTooTight
waits Machine sick PodUnhealthy Unschedulable
waits Machine evicting EvictionRefused
waits Machine stopping PodStopping
waits Machine pinned PodFinalizer
waits Machine hung HostFault
waits Machine nodeheld NodeFinalizer
waits Machine finalized MachineFinalizer
waits Machine master-0 EtcdMemberNeeded
waits BareMetalHost "${host[forced]}" HostQuarantined

# Volumes.
kubectl delete pods local sticky >&2
kubectl delete node "${host[gone]}" >&2
{
  pod orphan pods "" "$(mounting none)"
  claim classless none
  claim unattached fauxmetal && pod unattached unattached "" "$(mounting unattached)"
  pod second vanished "" "$(mounting shared)"
} | create
waits Machine gone NodeGone
waits Pod orphan ClaimMissing
waits Pod unattached VolumeAttaching AttachFailed
waits Pod second VolumeAttachedElsewhere
waits PersistentVolumeClaim classless ClaimUnbound
waits PersistentVolumeClaim local VolumeStranded
waits PersistentVolumeClaim sticky VolumeDetaching

# Other Machines, health checks and autoscalers.
check() {
  object machine.openshift.io/v1beta1 MachineHealthCheck "name: $1, ${4:-}" \
    "spec: {selector: {matchLabels: {case: $2}}, unhealthyConditions: [{type: Ready, status: Unknown, timeout: 1s}], $3}"
}
autoscaler() {
  object autoscaling.openshift.io/v1beta1 MachineAutoscaler "name: $1" \
    "spec: {minReplicas: 0, maxReplicas: 1, scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: $1}}"
}
{
  machine_on hostless 'for: nobody'
  machine denied
  machine failed "providerID: 'baremetalhost:///openshift-machine-api/none/6f1a2b3c-0000-4000-8000-000000000000'"
  machine cloudy "providerID: 'aws:///i-1'"
  machine stray "" "" "namespace: default"
  check resting none "" "annotations: {cluster.x-k8s.io/paused: ''}"
  check strict down "maxUnhealthy: 0"
  check blank cut "remediationTemplate: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3RemediationTemplate, name: none}"
  remediation back
  remediation dark
  object infrastructure.cluster.x-k8s.io/v1beta1 Metal3Remediation "name: ownerless" "spec: {strategy: {type: Reboot}}"
  autoscaler none
  autoscaler worker
} | create
kubectl scale machineset worker --replicas 100000 >&2
waits Machine hostless NoHost
waits Machine denied WriteRefused
waits Machine failed MachineFailed
waits Machine cloudy InstanceUnknown
waits Machine stray NamespaceNotServed
waits MachineSet worker LimitReached
waits MachineHealthCheck resting HealthCheckPaused
waits MachineHealthCheck strict TooManyUnhealthy
waits MachineHealthCheck blank TemplateUnusable
waits Metal3Remediation back AwaitingHealthCheck
waits Metal3Remediation dark HostPoweringOn
waits Metal3Remediation ownerless MachineMissing
waits MachineAutoscaler none ScaleTargetUnusable
waits MachineAutoscaler worker NoClusterAutoscaler

# Pools.
kubelet_config() {
  object machineconfiguration.openshift.io/v1 KubeletConfig "name: $1" \
    "spec: {machineConfigPoolSelector: {matchLabels: {$role: $1}}, $2}"
}
profile() {
  object performance.openshift.io/v2 PerformanceProfile "name: $1" \
    "spec: {cpu: {isolated: 2-3, reserved: 0-1}, nodeSelector: {node-role.kubernetes.io/$1: ''}}"
}
{
  pool halted "paused: true"
  pool full
  pool greedy && kubelet_config greedy "kubeletConfig: {reservedSystemCPUs: 100-101}"
  pool loud && kubelet_config loud "kubeletConfig: {clusterDomain: example.com}"
  pool broken && config broken "config: {ignition: {version: 9.9.9}}"
  pool tuned && profile tuned
  pool masterful
  profile poolless
  config fips "fips: true"
  config older "kernelArguments: [older]"
} | create
kubectl cordon "${host[cordoned]}" >&2
kubectl label node "${host[polled]}" node-role.kubernetes.io/halted= >&2
kubectl label node "${host[cordoned]}" "${host[behind]}" node-role.kubernetes.io/full= >&2
kubectl label node "${host[greedy]}" node-role.kubernetes.io/greedy= >&2
kubectl label node master-2 node-role.kubernetes.io/masterful= >&2
runs_config lost none
runs_config fips fips
runs_config draining older
runs_config jammed older
waits MachineConfigPool halted PoolPaused
waits MachineConfigPool full MaxUnavailable
waits MachineConfigPool full NodeUnavailable
waits MachineConfigPool loud KubeletConfigPending
waits MachineConfigPool broken RenderFailed
waits MachineConfigPool masterful NotInPool
waits KubeletConfig loud KubeletConfigFailed
waits PerformanceProfile poolless ProfileDegraded
waits BareMetalHost "${host[greedy]}" KubeletMisconfigured
waits Node "${host[lost]}" ConfigMissing
waits Node "${host[fips]}" ConfigUnreconcilable
waits Node "${host[draining]}" UpdateDraining BudgetTooTight
waits Node "${host[jammed]}" RebootFailed

# Containers. A real crash loop never holds still, so these pods are on no Node, and their status is written here.
reporting() {
  merge "pod/$1" "{status: {phase: Running, podIP: 10.128.9.9, containerStatuses: [{name: main, image: app, imageID: '', restartCount: 3, $2}]}}" \
    --subresource status
}
crashed() {
  echo "ready: false, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, $1}}"
}
{
  for name in crashing hungry humble ended isolated; do
    object v1 Pod "name: $name, labels: {app: $name}" "spec: {schedulerName: none, securityContext: {runAsUser: 1000},
      containers: [{name: main, image: app, resources: {limits: {memory: 1Mi}}}]}"
  done
  object v1 Pod "name: secretive" "spec: {nodeName: ${host[pods]}, containers: [{name: main, image: app, envFrom: [{secretRef: {name: none}}]}]}"
  pod slow pods "annotations: {fauxmetal.test/ready-after: 1h}"
  object networking.k8s.io/v1 NetworkPolicy "name: isolated" \
    "spec: {podSelector: {matchLabels: {app: isolated}}, policyTypes: [Egress], egress: [{ports: [{port: 80}]}]}"
} | create
reporting crashing "$(crashed 'message: no database')"
reporting hungry "$(crashed 'reason: OOMKilled')"
reporting humble "$(crashed 'message: permission denied')"
reporting ended "ready: false, state: {terminated: {exitCode: 1, message: no database}}"
reporting isolated "ready: true, state: {running: {}}, containerID: 'fauxmetal://000000000000000100'"
waits Pod crashing ContainerCrashing
waits Pod hungry MemoryLimit
waits Pod humble OrdinaryUser
waits Pod ended ContainerFailed
waits Pod isolated CutOffByPolicy
waits Pod secretive ContainerWaiting
waits Pod slow ContainerNotReady

# Workloads and namespaces.
{
  for name in shop full ranged judged held guarded; do object v1 Namespace "name: $name"; done
  object v1 ResourceQuota "namespace: full, name: none" "spec: {hard: {pods: '0'}}"
  object v1 LimitRange "namespace: ranged, name: small" "spec: {limits: [{type: Pod, max: {cpu: '1'}}]}"
  object admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration "name: judge" \
    "webhooks: [{name: judge.example.com, sideEffects: None, admissionReviewVersions: [v1],
      clientConfig: {service: {namespace: shop, name: none}},
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: judged}},
      rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}]}]"
  object v1 Secret "namespace: shop, name: taken"
  object v1 Service "namespace: shop, name: web, annotations: {service.beta.openshift.io/serving-cert-secret-name: taken}" \
    "spec: {ports: [{port: 443}]}"
  object v1 ConfigMap "namespace: held, name: held, $hold"
  object v1 ConfigMap "namespace: guarded, name: denied"
  workload Deployment shop root "securityContext: {runAsUser: 0}"
  workload Deployment shop crowd "nodeSelector: {rack: none}" "replicas: 11"
  workload StatefulSet shop nameless "serviceAccountName: none"
  workload Job shop suspended "" "suspend: true"
  workload Job shop foreign "" "managedBy: example.com/none"
  workload Job shop late "schedulerName: none" "activeDeadlineSeconds: 1"
} | create
kubectl delete --wait=false namespaces held guarded >&2
until_true --namespace full quota/none 'jsonpath={.status.used.pods}=0'
{
  workload DaemonSet full agent "nodeSelector: {kubernetes.io/hostname: ${host[pods]}}"
  workload Deployment ranged unlimited
  workload Deployment judged accused
} | create
waits Deployment root PodsRefused NoScc
waits Deployment crowd More
waits Deployment unlimited OutsideLimitRange
waits Deployment accused WebhookUnreachable
waits StatefulSet nameless AccountMissing
waits DaemonSet agent OverQuota
waits Job suspended WorkloadPaused
waits Job foreign PodsMissing
waits Job late JobFailed
waits Service web InvalidSpec
waits Namespace held Finalizer
waits Namespace guarded ContentRemains
