# `oc debug node` gives this priority to its pod.
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: openshift-user-critical}, value: 1000000000}
---
# OpenShift's default OperatorGroup and CatalogSources, which Subscriptions rely on. Every CatalogSource offers the same
# bundles: those added with `fauxmetal catalog add`.
{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: global-operators, namespace: openshift-operators}, spec: {}}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: redhat-operators, namespace: openshift-marketplace}
spec: {sourceType: grpc, displayName: Red Hat Operators, publisher: fauxmetal}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: certified-operators, namespace: openshift-marketplace}
spec: {sourceType: grpc, displayName: Certified Operators, publisher: fauxmetal}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: community-operators, namespace: openshift-marketplace}
spec: {sourceType: grpc, displayName: Community Operators, publisher: fauxmetal}
---
# Each key in `admin-gates` blocks an upgrade until an administrator acknowledges it in `admin-acks`. Both start empty.
{apiVersion: v1, kind: ConfigMap, metadata: {name: admin-gates, namespace: openshift-config-managed}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: admin-acks, namespace: openshift-config}}
---
apiVersion: v1
kind: Secret
metadata: {name: pull-secret, namespace: openshift-config}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths":{}}'}
---
# `oc adm upgrade status` fails without this Deployment. It needs no pods, since the emulator does the operator's work.
apiVersion: apps/v1
kind: Deployment
metadata: {name: machine-config-operator, namespace: openshift-machine-config-operator}
spec:
  replicas: 0
  selector: {matchLabels: &labels {k8s-app: machine-config-operator}}
  template:
    metadata: {labels: *labels}
    spec: {containers: [{name: machine-config-operator, image: fauxmetal.test/machine-config-operator}]}
---
# A new kubelet asks for its certificate as this account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-bootstrap-node-bootstrapper}
roleRef: {kind: ClusterRole, name: "system:node-bootstrapper"}
subjects: [{kind: ServiceAccount, name: node-bootstrapper, namespace: openshift-machine-config-operator}]
---
# The role for reading the whole cluster, except its Secrets and MachineConfigs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-reader}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.authorization.k8s.io/aggregate-to-cluster-reader: "true"}
    - matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "system:openshift:aggregate-to-cluster-reader"
  labels: {rbac.authorization.k8s.io/aggregate-to-cluster-reader: "true"}
rules:
  - {apiGroups: [""], resources: [componentstatuses, nodes, persistentvolumes, podtemplates], verbs: &read [get, list, watch]}
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - certificates.k8s.io
      - config.openshift.io
      - coordination.k8s.io
      - events.k8s.io
      - machine.openshift.io
      - node.k8s.io
      - project.openshift.io
      - rbac.authorization.k8s.io
      - scheduling.k8s.io
      - security.openshift.io
      - storage.k8s.io
    resources: ["*"]
    verbs: *read
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [containerruntimeconfigs, kubeletconfigs, machineconfigpools]
    verbs: *read
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews, subjectaccessreviews], verbs: [create]}
  - {nonResourceURLs: ["*"], verbs: [get]}
