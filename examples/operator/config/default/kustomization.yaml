namespace: hold-operator-system
namePrefix: hold-operator-
resources:
  - ../crd
  - ../rbac
  - ../manager
  - ../webhook
