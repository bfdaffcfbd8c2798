apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
webhooks:
  - name: vmachinehold.example.com
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /validate-example-com-v1-machinehold}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [machineholds], operations: [CREATE, UPDATE]}
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
