# The emulator on a cluster that exists. See docs/guides/existing-cluster.md.
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - emulator.yaml
images:
  - name: fauxmetal
    newName: localhost/fauxmetal
    newTag: latest
