# These policies isolate the operator, here and on OpenShift. Once it is deployed, run `oc apply -k` on this folder.
namespace: hold-operator-system
namePrefix: hold-operator-
resources:
  - default-deny.yaml
  - manager.yaml
