apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shutdowns.example.com
spec:
  group: example.com
  names: {kind: Shutdown, plural: shutdowns}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                phase: {type: string, enum: [PoweringOff, "Off"]}
                wasCordoned: {type: boolean}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shutdown
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: manager, namespace: shutdown}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shutdown-manager
rules:
  - {apiGroups: [example.com], resources: [shutdowns, shutdowns/status], verbs: [get, list, watch, patch]}
  - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shutdown-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shutdown-manager}
subjects:
  - {kind: ServiceAccount, name: manager, namespace: shutdown}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: shutdown}
spec:
  # There is no leader election, so two replicas must never run at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: manager}
  template:
    metadata:
      labels: {app: manager}
    spec:
      serviceAccountName: manager
      # On a worker, it could switch off its own host.
      nodeSelector: {node-role.kubernetes.io/master: ""}
      tolerations:
        - {key: node-role.kubernetes.io/master, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: shutdown:latest
          command: [/manager]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
