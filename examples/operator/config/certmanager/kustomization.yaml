resources:
  - issuer.yaml
  - certificate.yaml
configurations:
  - kustomizeconfig.yaml
