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
  - HardwareData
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
  - hardwaredata.metal3.io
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
    - create hardwaredata
    - patch baremetalhosts
    - patch baremetalhosts/status
    - patch hardwaredata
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
  - cert-manager
  - cluster-version
  - csr
  - etcd
  - olm
  - reclaim
  - security
  - service-ca
  - storage
  watches:
  - APIService
  - CSINode
  - CatalogSource
  - Certificate
  - CertificateSigningRequest
  - ClusterAutoscaler
  - ClusterIssuer
  - ClusterRole
  - ClusterRoleBinding
  - ClusterServiceVersion
  - ClusterVersion
  - ContainerRuntimeConfig
  - CustomResourceDefinition
  - Deployment
  - EndpointSlice
  - FeatureGate
  - Ingress
  - InstallPlan
  - Issuer
  - MachineAutoscaler in openshift-machine-api
  - Namespace
  - Network
  - NetworkPolicy
  - OperatorCondition
  - OperatorGroup
  - Role
  - RoleBinding
  - Scheduler
  - SecurityContextConstraints
  - Service
  - ServiceAccount
  - StorageClass
  - Subscription
  - VolumeAttachment
  crds:
  - apiservers.config.openshift.io
  - catalogsources.operators.coreos.com
  - certificates.cert-manager.io
  - clusterautoscalers.autoscaling.openshift.io
  - clusterissuers.cert-manager.io
  - clusterserviceversions.operators.coreos.com
  - consoles.config.openshift.io
  - containerruntimeconfigs.machineconfiguration.openshift.io
  - dnses.config.openshift.io
  - ingresses.config.openshift.io
  - installplans.operators.coreos.com
  - issuers.cert-manager.io
  - machineautoscalers.autoscaling.openshift.io
  - networks.config.openshift.io
  - operatorconditions.operators.coreos.com
  - operatorgroups.operators.coreos.com
  - podmonitors.monitoring.coreos.com
  - prometheusrules.monitoring.coreos.com
  - provisionings.metal3.io
  - proxies.config.openshift.io
  - routes.route.openshift.io
  - schedulers.config.openshift.io
  - securitycontextconstraints.security.openshift.io
  - servicemonitors.monitoring.coreos.com
  - subscriptions.operators.coreos.com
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
    cert-manager:
    - create secrets
    - patch apiservices
    - patch certificates/status
    - patch clusterissuers/status
    - patch customresourcedefinitions
    - patch issuers/status
    - patch mutatingwebhookconfigurations
    - patch secrets
    - patch validatingwebhookconfigurations
    cluster-version:
    - patch clusteroperators/status
    - patch clusterversions/status
    - patch featuregates/status
    csr:
    - create certificatesigningrequests
    - patch nodes
    etcd:
    - create configmaps
    - create pods
    - delete pods
    - patch clusteroperators/status
    - patch configmaps
    - patch machines
    - patch poddisruptionbudgets
    kubelet:
    - create certificatesigningrequests
    machine-config:
    - patch containerruntimeconfigs
    - patch containerruntimeconfigs/status
    olm:
    - create clusterserviceversions
    - create deployments
    - create installplans
    - delete clusterserviceversions
    - delete deployments
    - patch catalogsources/status
    - patch clusteroperators/status
    - patch clusterserviceversions
    - patch clusterserviceversions/status
    - patch deployments
    - patch installplans/status
    - patch operatorconditions/status
    - patch operatorgroups/status
    - patch subscriptions/status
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
- Certificate
- CertificateSigningRequest
- ClusterAutoscaler
- ClusterIssuer
- ClusterOperator
- ClusterServiceVersion
- ClusterVersion
- ConfigMap (trimmed)
- ContainerRuntimeConfig
- CustomResourceDefinition
- DaemonSet (trimmed)
- Deployment
- Fault
- Infrastructure
- InstallPlan
- Issuer
- KubeletConfig
- Lease in kube-node-lease
- Machine in openshift-machine-api
- MachineAutoscaler in openshift-machine-api
- MachineConfig
- MachineConfigPool
- MachineHealthCheck in openshift-machine-api
- MachineSet in openshift-machine-api
- Metal3Remediation in openshift-machine-api
- Namespace
- Node
- OperatorCondition
- OperatorGroup
- PerformanceProfile
- PersistentVolume
- PersistentVolumeClaim
- Pod
- PodDisruptionBudget
- Profile in openshift-cluster-node-tuning-operator
- RuntimeClass
- Scheduler
- Secret (trimmed)
- Service
- StorageClass
- Subscription
- Tuned in openshift-cluster-node-tuning-operator
- VolumeAttachment
