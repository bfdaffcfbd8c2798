apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: serving-cert
  namespace: system
spec:
  # ../with-cert-manager fills in the Service's final name and namespace.
  dnsNames:
    - NAME.NAMESPACE.svc
    - NAME.NAMESPACE.svc.cluster.local
  issuerRef: {kind: Issuer, name: selfsigned-issuer}
  secretName: webhook-server-cert
