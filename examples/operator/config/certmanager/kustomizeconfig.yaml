# When kustomize gives the Issuer a prefix, the Certificate's reference to it must get the same one.
nameReference:
  - {group: cert-manager.io, kind: Issuer, fieldSpecs: [{kind: Certificate, path: spec/issuerRef/name}]}
