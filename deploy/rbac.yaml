# Generated from the controllers' descriptors by UPDATE_EXPECT=1 cargo test --lib controllers::tests
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fauxmetal
  namespace: fauxmetal
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fauxmetal
rules:
  - apiGroups: [""]
    resources: [events, namespaces, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete, get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, patch, watch]
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [patch]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create, list, watch]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [baremetal-operator-validating-webhook-configuration, machine-api, machine-api-metal3-remediation, performance-addon-operator]
    verbs: [delete, get, patch]
  - apiGroups: ["apiextensions.k8s.io"]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [deployments]
    resourceNames: [machine-api-controllers, machine-api-operator]
    verbs: [get]
  - apiGroups: ["config.openshift.io"]
    resources: [clusterversions, featuregates]
    verbs: [create, get]
  - apiGroups: ["config.openshift.io"]
    resources: [clusteroperators, infrastructures]
    verbs: [create, get, list, watch]
  - apiGroups: ["config.openshift.io"]
    resources: [clusteroperators/status, clusterversions/status, featuregates/status, infrastructures/status]
    verbs: [patch]
  - apiGroups: ["fauxmetal.test"]
    resources: [faults]
    verbs: [delete, get, list, patch, watch]
  - apiGroups: ["fauxmetal.test"]
    resources: [faults/status]
    verbs: [patch]
  - apiGroups: ["infrastructure.cluster.x-k8s.io"]
    resources: [metal3remediations]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: ["infrastructure.cluster.x-k8s.io"]
    resources: [metal3remediationtemplates]
    verbs: [list, watch]
  - apiGroups: ["infrastructure.cluster.x-k8s.io"]
    resources: [metal3remediations/status]
    verbs: [patch]
  - apiGroups: ["machine.openshift.io"]
    resources: [machines]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: ["machine.openshift.io"]
    resources: [machinesets]
    verbs: [get, list, patch, watch]
  - apiGroups: ["machine.openshift.io"]
    resources: [machinehealthchecks]
    verbs: [get, list, watch]
  - apiGroups: ["machine.openshift.io"]
    resources: [machinehealthchecks/status, machines/status, machinesets/status]
    verbs: [patch]
  - apiGroups: ["machineconfiguration.openshift.io"]
    resources: [kubeletconfigs, machineconfigs]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: ["machineconfiguration.openshift.io"]
    resources: [machineconfigpools]
    verbs: [create, get, list, patch, watch]
  - apiGroups: ["machineconfiguration.openshift.io"]
    resources: [kubeletconfigs/status, machineconfigpools/status]
    verbs: [patch]
  - apiGroups: ["metal3.io"]
    resources: [hardwaredata]
    verbs: [create, get, list, patch, watch]
  - apiGroups: ["metal3.io"]
    resources: [baremetalhosts]
    verbs: [get, list, patch, watch]
  - apiGroups: ["metal3.io"]
    resources: [baremetalhosts/status]
    verbs: [patch]
  - apiGroups: ["node.k8s.io"]
    resources: [runtimeclasses]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: ["performance.openshift.io"]
    resources: [performanceprofiles]
    verbs: [get, list, patch, watch]
  - apiGroups: ["performance.openshift.io"]
    resources: [performanceprofiles/status]
    verbs: [patch]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: [csidrivers]
    verbs: [list, watch]
  - apiGroups: ["tuned.openshift.io"]
    resources: [tuneds]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: ["tuned.openshift.io"]
    resources: [profiles]
    verbs: [list, watch]
  - apiGroups: ["tuned.openshift.io"]
    resources: [tuneds/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fauxmetal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fauxmetal}
subjects:
  - {kind: ServiceAccount, name: fauxmetal, namespace: fauxmetal}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fauxmetal
  namespace: fauxmetal
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, delete, get, patch]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [create, get, patch]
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fauxmetal
  namespace: kube-node-lease
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [create, get, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fauxmetal
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fauxmetal}
subjects:
  - {kind: ServiceAccount, name: fauxmetal, namespace: fauxmetal}
