# This deploys the same operator as ../default, but cert-manager issues the webhook's certificate, as in a new
# kubebuilder project. The cluster must come from `fauxmetal up --cert-manager`.
namespace: hold-operator-system
namePrefix: hold-operator-
resources:
  - ../crd
  - ../rbac
  - ../manager
  - ../webhook
  - ../certmanager

# OpenShift's service-ca would write the same Secret and the same caBundle, so its annotations go.
patches:
  - target: {kind: Service}
    patch: |
      - {op: remove, path: /metadata/annotations/service.beta.openshift.io~1serving-cert-secret-name}
  - target: {kind: ValidatingWebhookConfiguration}
    patch: |
      - {op: remove, path: /metadata/annotations/service.beta.openshift.io~1inject-cabundle}
      - {op: add, path: /metadata/annotations/cert-manager.io~1inject-ca-from, value: NAMESPACE/NAME}

replacements:
  - source: {kind: Service, fieldPath: metadata.name}
    targets:
      - select: {kind: Certificate}
        fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
        options: {delimiter: ., index: 0}
  - source: {kind: Service, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Certificate}
        fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
        options: {delimiter: ., index: 1}
  - source: {kind: Certificate, fieldPath: metadata.namespace}
    targets:
      - select: {kind: ValidatingWebhookConfiguration}
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: {delimiter: /, index: 0}
  - source: {kind: Certificate, fieldPath: metadata.name}
    targets:
      - select: {kind: ValidatingWebhookConfiguration}
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: {delimiter: /, index: 1}
