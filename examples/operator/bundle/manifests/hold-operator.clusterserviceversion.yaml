apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: hold-operator.v0.1.0
  annotations:
    operatorframework.io/suggested-namespace: hold-operator-system
spec:
  displayName: Hold Operator
  version: 0.1.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: machineholds.example.com, kind: MachineHold, version: v1}
  webhookdefinitions:
    - type: ValidatingAdmissionWebhook
      generateName: vmachinehold.example.com
      deploymentName: hold-operator-controller-manager
      targetPort: 9443
      webhookPath: /validate-example-com-v1-machinehold
      rules:
        - {apiGroups: [example.com], apiVersions: [v1], resources: [machineholds], operations: [CREATE, UPDATE]}
      failurePolicy: Fail
      admissionReviewVersions: [v1]
      sideEffects: None
    - type: ConversionWebhook
      generateName: cmachinehold.example.com
      deploymentName: hold-operator-controller-manager
      targetPort: 9443
      webhookPath: /convert
      conversionCRDs: [machineholds.example.com]
      admissionReviewVersions: [v1]
      sideEffects: None
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: hold-operator-controller-manager
          rules:
            - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, create, update]}
      clusterPermissions:
        - serviceAccountName: hold-operator-controller-manager
          rules:
            - {apiGroups: [example.com], resources: [machineholds], verbs: [list]}
            - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [list, patch]}
      deployments:
        - name: hold-operator-controller-manager
          spec:
            replicas: 1
            selector:
              matchLabels: {control-plane: controller-manager}
            template:
              metadata:
                labels: {control-plane: controller-manager}
              spec:
                serviceAccountName: hold-operator-controller-manager
                terminationGracePeriodSeconds: 10
                securityContext: {runAsNonRoot: true}
                containers:
                  - name: manager
                    image: controller:latest
                    command: [/manager]
                    args: [--leader-elect]
                    env:
                      - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                    readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 1}
