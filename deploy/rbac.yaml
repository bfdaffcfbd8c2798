apiVersion: v1
kind: ServiceAccount
metadata:
  name: fauxmetal
  namespace: fauxmetal
---
# The Machine API's kinds are here, not in a Role: that would go with its namespace, and leave Machines Deleting.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fauxmetal
rules:
  # Looking the cluster over before serving it.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-api-controllers, machine-api-operator]
    verbs: [get]

  # What makes it look like OpenShift.
  - apiGroups: [""]
    resources: [namespaces, events]
    verbs: [create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators, clusterversions, featuregates, infrastructures]
    verbs: [get, list, watch, create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators/status, clusterversions/status, featuregates/status, infrastructures/status]
    verbs: [patch]

  # Machines, hosts and faults.
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [machine.openshift.io]
    resources: [machinehealthchecks]
    verbs: [get, list, watch]
  - apiGroups: [machine.openshift.io]
    resources: [machines/status, machinesets/status, machinehealthchecks/status]
    verbs: [patch]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts, baremetalhosts/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [metal3remediations, metal3remediations/status]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [metal3remediationtemplates]
    verbs: [get, list, watch]
  - apiGroups: [fauxmetal.test]
    resources: [faults, faults/status]
    verbs: [get, list, watch, patch, delete]
  # A host's BMC Secret gets a finalizer, and hosts may be in any namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]

  # Kubelets and drains.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A pod waits for its ConfigMaps and its volumes.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]

  # Pools and profiles.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs, kubeletconfigs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools/status, kubeletconfigs/status]
    verbs: [patch]
  - apiGroups: [performance.openshift.io]
    resources: [performanceprofiles, performanceprofiles/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [tuned.openshift.io]
    resources: [tuneds, tuneds/status]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [tuned.openshift.io]
    resources: [profiles]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch, create, patch, delete]

  # Its own webhooks. RBAC cannot limit `create` to names.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames:
      - machine-api
      - machine-api-metal3-remediation
      - baremetal-operator-validating-webhook-configuration
      - performance-addon-operator
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fauxmetal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fauxmetal}
subjects:
  - {kind: ServiceAccount, name: fauxmetal, namespace: fauxmetal}
---
# Its settings, the requests that it is refused, and the election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fauxmetal
  namespace: fauxmetal
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fauxmetal
  namespace: fauxmetal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fauxmetal}
subjects:
  - {kind: ServiceAccount, name: fauxmetal, namespace: fauxmetal}
---
# The heartbeats of stub Nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fauxmetal
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fauxmetal
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fauxmetal}
subjects:
  - {kind: ServiceAccount, name: fauxmetal, namespace: fauxmetal}
