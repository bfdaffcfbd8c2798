# The singletons that operators read, as an installer leaves them on bare metal.
{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster}, spec: {audit: {profile: Default}}}
---
{apiVersion: config.openshift.io/v1, kind: Proxy, metadata: {name: cluster}, spec: {trustedCA: {name: ""}}}
---
{apiVersion: config.openshift.io/v1, kind: DNS, metadata: {name: cluster}, spec: {baseDomain: fauxmetal.test}}
---
{apiVersion: config.openshift.io/v1, kind: Ingress, metadata: {name: cluster}, spec: {domain: apps.fauxmetal.test}}
---
{apiVersion: config.openshift.io/v1, kind: Console, metadata: {name: cluster}, spec: {}}
---
{apiVersion: config.openshift.io/v1, kind: Scheduler, metadata: {name: cluster}, spec: {mastersSchedulable: false}}
---
apiVersion: config.openshift.io/v1
kind: Network
metadata: {name: cluster}
spec: &network
  networkType: OVNKubernetes
  clusterNetwork: [{cidr: 10.128.0.0/9, hostPrefix: 23}]
  serviceNetwork: [172.30.0.0/16]
status: *network
---
apiVersion: metal3.io/v1alpha1
kind: Provisioning
metadata: {name: provisioning-configuration}
spec: {provisioningNetwork: Disabled}
---
# Every user may request a new project, and may list the projects that they have access to.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: basic-user}
rules:
  - {apiGroups: [project.openshift.io], resources: [projects], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: basic-users}
roleRef: {kind: ClusterRole, name: basic-user}
subjects: [{kind: Group, name: "system:authenticated"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: self-provisioner}
rules:
  - {apiGroups: [project.openshift.io], resources: [projectrequests], verbs: [list, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: self-provisioners}
roleRef: {kind: ClusterRole, name: self-provisioner}
subjects: [{kind: Group, name: "system:authenticated:oauth"}]
---
# Kubernetes' RBAC treats a Project as cluster-scoped, whereas OpenShift checks permissions on it in the namespace of
# the same name. So RBAC lets every user's request to delete a Project through to the emulator, which checks the user's
# permission in that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "fauxmetal:project-deletion"}
rules:
  - {apiGroups: [project.openshift.io], resources: [projects], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "fauxmetal:project-deletion"}
roleRef: {kind: ClusterRole, name: "fauxmetal:project-deletion"}
subjects: [{kind: Group, name: "system:authenticated"}]
---
# The permissions that OpenShift adds to the roles admin, edit and view. admin includes edit, and edit includes view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:openshift:aggregate-to-admin", labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}}
rules:
  - {apiGroups: [project.openshift.io], resources: [projects], verbs: [delete]}
  - {apiGroups: [route.openshift.io], resources: [routes/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:openshift:aggregate-to-edit", labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}}
rules:
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [route.openshift.io], resources: [routes/custom-host], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:openshift:aggregate-to-view", labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}
rules:
  - {apiGroups: [route.openshift.io], resources: [routes, routes/status], verbs: [get, list, watch]}
---
# What the cluster-autoscaler may do.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: cluster-autoscaler, namespace: openshift-machine-api}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-autoscaler}
rules:
  # The autoscaler reads these kinds to simulate scheduling and drains.
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, podtemplates, replicationcontrollers, services]
    verbs: &read [get, list, watch]
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: *read}
  - {apiGroups: [batch], resources: [jobs], verbs: *read}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: *read}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: *read
  # These rules let the autoscaler scale MachineSets, and drain the Nodes that it removes.
  - {apiGroups: [machine.openshift.io], resources: [machines, machinesets], verbs: [get, list, watch, update]}
  - {apiGroups: [machine.openshift.io], resources: [machinesets/scale], verbs: [get, patch, update]}
  - {apiGroups: [""], resources: [nodes, pods/status], verbs: [update]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # These rules are for the autoscaler's leader election.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-autoscaler}
roleRef: {kind: ClusterRole, name: cluster-autoscaler}
subjects: [{kind: ServiceAccount, name: cluster-autoscaler, namespace: openshift-machine-api}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cluster-autoscaler, namespace: openshift-machine-api}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [delete, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-autoscaler, namespace: openshift-machine-api}
roleRef: {kind: Role, name: cluster-autoscaler}
subjects: [{kind: ServiceAccount, name: cluster-autoscaler}]
---
# This policy refuses requests for a Node's logs with a helpful message. They would fail anyway, since the API server
# does not proxy to a loopback address, but its own error says only "address not allowed".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: node-logs.fauxmetal.test}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [nodes/proxy]}]
  validations:
    - expression: "!has(object.path) || !object.path.startsWith('/logs')"
      message: "fauxmetal serves no journal and no /var/log of a Node; try `fauxmetal timeline node/NAME`"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: node-logs.fauxmetal.test}
spec: {policyName: node-logs.fauxmetal.test, validationActions: [Deny]}
