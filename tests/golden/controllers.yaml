# Generated from the controllers' descriptors by UPDATE_EXPECT=1 cargo test --lib controllers::tests

in any cluster:
  planning:
  - autoscale-to-hosts
  - bmc
  - capacity
  - fault
  - fauxmetal
  - host
  - kubelet
  - libvirt
  - machine
  - machine-config
  - machinehealthcheck
  - machineset
  - node-monitor
  - node-tuning
  - nodelink
  - remediation
  watches:
  - BareMetalHost
  - CSIDriver
  - ClusterOperator
  - ConfigMap (trimmed)
  - DaemonSet (trimmed)
  - Fault
  - Infrastructure
  - KubeletConfig
  - Lease in kube-node-lease
  - Machine in openshift-machine-api
  - MachineConfig
  - MachineConfigPool
  - MachineHealthCheck in openshift-machine-api
  - MachineSet in openshift-machine-api
  - Metal3Remediation in openshift-machine-api
  - Node
  - PerformanceProfile
  - PersistentVolume
  - PersistentVolumeClaim
  - Pod
  - PodDisruptionBudget
  - Profile in openshift-cluster-node-tuning-operator
  - RuntimeClass
  - Secret (trimmed)
  - Tuned in openshift-cluster-node-tuning-operator
  crds:
  - baremetalhosts.metal3.io
  - clusteroperators.config.openshift.io
  - clusterversions.config.openshift.io
  - consoleplugins.console.openshift.io
  - faults.fauxmetal.test
  - featuregates.config.openshift.io
  - infrastructures.config.openshift.io
  - kubeletconfigs.machineconfiguration.openshift.io
  - machineconfigpools.machineconfiguration.openshift.io
  - machineconfigs.machineconfiguration.openshift.io
  - machinehealthchecks.machine.openshift.io
  - machines.machine.openshift.io
  - machinesets.machine.openshift.io
  - metal3remediations.infrastructure.cluster.x-k8s.io
  - metal3remediationtemplates.infrastructure.cluster.x-k8s.io
  - performanceprofiles.performance.openshift.io
  - profiles.tuned.openshift.io
  - tuneds.tuned.openshift.io
  webhooks:
  - baremetalhost.metal3.io
  - default.machine.machine.openshift.io
  - default.machineset.machine.openshift.io
  - default.metal3remediationtemplate.infrastructure.cluster.x-k8s.io
  - validation.machine.machine.openshift.io
  - validation.machineset.machine.openshift.io
  - validation.metal3remediation.infrastructure.cluster.x-k8s.io
  - validation.metal3remediationtemplate.infrastructure.cluster.x-k8s.io
  - vwb.performance.openshift.io
  writes:
    autoscale-to-hosts:
    - patch machinesets
    bmc:
    - patch baremetalhosts
    - patch baremetalhosts/status
    capacity:
    - patch machinesets
    fault:
    - delete faults
    - patch faults
    - patch faults/status
    fauxmetal:
    - create configmaps
    - delete configmaps
    - patch configmaps
    host:
    - patch baremetalhosts
    - patch baremetalhosts/status
    - patch secrets
    kubelet:
    - create leases
    - create nodes
    - delete pods
    - patch baremetalhosts/status
    - patch leases
    - patch nodes
    - patch nodes/status
    - patch pods/status
    machine:
    - create pods/eviction
    - delete nodes
    - delete pods
    - patch baremetalhosts
    - patch baremetalhosts/status
    - patch machines
    - patch machines/status
    - patch nodes
    machine-config:
    - create machineconfigs
    - create pods/eviction
    - delete machineconfigs
    - patch baremetalhosts/status
    - patch clusteroperators/status
    - patch kubeletconfigs
    - patch kubeletconfigs/status
    - patch machineconfigpools
    - patch machineconfigpools/status
    - patch machineconfigs
    - patch nodes
    machinehealthcheck:
    - create metal3remediations
    - delete machines
    - delete metal3remediations
    - patch machinehealthchecks/status
    - patch machines
    machineset:
    - create machines
    - delete machines
    - patch machines
    - patch machinesets/status
    node-monitor:
    - patch nodes/status
    - patch pods/status
    node-tuning:
    - create kubeletconfigs
    - create machineconfigs
    - create runtimeclasses
    - create tuneds
    - delete kubeletconfigs
    - delete machineconfigs
    - delete runtimeclasses
    - delete tuneds
    - patch kubeletconfigs
    - patch machineconfigs
    - patch performanceprofiles
    - patch performanceprofiles/status
    - patch runtimeclasses
    - patch tuneds
    - patch tuneds/status
    nodelink:
    - patch machines/status
    - patch nodes
    remediation:
    - delete machines
    - delete nodes
    - delete pods
    - patch baremetalhosts
    - patch machines
    - patch metal3remediations
    - patch metal3remediations/status
    - patch nodes

with callbacks also:
  planning: []
  watches:
  - MutatingWebhookConfiguration
  - ValidatingWebhookConfiguration
  crds: []
  webhooks: []
  writes:
    webhooks:
    - create mutatingwebhookconfigurations
    - create validatingwebhookconfigurations
    - delete mutatingwebhookconfigurations
    - delete validatingwebhookconfigurations
    - patch mutatingwebhookconfigurations
    - patch validatingwebhookconfigurations

from up also:
  planning:
  - autoscaler
  - etcd
  - reclaim
  - security
  - service-ca
  - storage
  watches:
  - APIService
  - CSINode
  - ClusterAutoscaler
  - ClusterRole
  - ClusterRoleBinding
  - ContainerRuntimeConfig
  - CustomResourceDefinition
  - Deployment in openshift-machine-api
  - EndpointSlice
  - Ingress
  - MachineAutoscaler in openshift-machine-api
  - Namespace
  - Network
  - NetworkPolicy
  - Role
  - RoleBinding
  - Scheduler
  - SecurityContextConstraints
  - Service
  - ServiceAccount
  - StorageClass
  - VolumeAttachment
  crds:
  - apiservers.config.openshift.io
  - clusterautoscalers.autoscaling.openshift.io
  - consoles.config.openshift.io
  - containerruntimeconfigs.machineconfiguration.openshift.io
  - dnses.config.openshift.io
  - ingresses.config.openshift.io
  - machineautoscalers.autoscaling.openshift.io
  - networks.config.openshift.io
  - podmonitors.monitoring.coreos.com
  - prometheusrules.monitoring.coreos.com
  - provisionings.metal3.io
  - proxies.config.openshift.io
  - routes.route.openshift.io
  - schedulers.config.openshift.io
  - securitycontextconstraints.security.openshift.io
  - servicemonitors.monitoring.coreos.com
  webhooks:
  - clusterautoscalers.autoscaling.openshift.io
  - default.route.openshift.io
  - default.scc.security.openshift.io
  - exec.scc.security.openshift.io
  - externalips.network.openshift.io
  - machineautoscalers.autoscaling.openshift.io
  - replace-crd.fauxmetal.test
  - scc.security.openshift.io
  writes:
    autoscaler:
    - create deployments
    - patch clusteroperators/status
    - patch deployments
    - patch machineautoscalers
    - patch machineautoscalers/status
    - patch machinesets
    etcd:
    - create configmaps
    - create pods
    - delete pods
    - patch clusteroperators/status
    - patch configmaps
    - patch machines
    - patch poddisruptionbudgets
    machine-config:
    - patch containerruntimeconfigs
    - patch containerruntimeconfigs/status
    reclaim:
    - patch persistentvolumes
    security:
    - patch namespaces
    service-ca:
    - create configmaps
    - create secrets
    - patch apiservices
    - patch configmaps
    - patch customresourcedefinitions
    - patch mutatingwebhookconfigurations
    - patch secrets
    - patch services
    - patch validatingwebhookconfigurations
    storage:
    - create csinodes
    - create persistentvolumes
    - delete persistentvolumes
    - patch csinodes
    - patch persistentvolumeclaims
    - patch persistentvolumeclaims/status
    - patch persistentvolumes
    - patch volumeattachments
    - patch volumeattachments/status

listed by why:
- BareMetalHost
- CSIDriver
- CSINode
- ClusterAutoscaler
- ClusterOperator
- ConfigMap (trimmed)
- ContainerRuntimeConfig
- DaemonSet (trimmed)
- Deployment in openshift-machine-api
- Fault
- Infrastructure
- KubeletConfig
- Lease in kube-node-lease
- Machine in openshift-machine-api
- MachineAutoscaler in openshift-machine-api
- MachineConfig
- MachineConfigPool
- MachineHealthCheck in openshift-machine-api
- MachineSet in openshift-machine-api
- Metal3Remediation in openshift-machine-api
- Node
- PerformanceProfile
- PersistentVolume
- PersistentVolumeClaim
- Pod
- PodDisruptionBudget
- Profile in openshift-cluster-node-tuning-operator
- RuntimeClass
- Secret (trimmed)
- Service
- StorageClass
- Tuned in openshift-cluster-node-tuning-operator
- VolumeAttachment
