# shellcheck shell=bash source=tests/stuck/prelude.sh
# The cluster loses every mark of fauxmetal, so it is explained by the rules of OpenShift's own controllers.
source "$(dirname "$0")/prelude.sh"
find_hosts

kubectl delete validatingadmissionpolicybinding denied >&2
kubectl delete --namespace fauxmetal configmap settings >&2
kubectl delete --wait=false machines denied odd >&2
kubectl annotate machines --all fauxmetal.test/instance- >&2
kubectl annotate bmh --all fauxmetal.test/claimed-by- >&2
kubectl label nodes --all fauxmetal.test/backend- >&2
waits Node "${host[down]}" NodeNotReady

{
  object machine.openshift.io/v1beta1 Machine "name: unlabelled" "spec: {}"
  machine cloud "" "kind: AWSMachineProviderConfig" "finalizers: [machine.machine.openshift.io]"
  object machineconfiguration.openshift.io/v1 KubeletConfig "name: unseen" "spec: {}"
  object metal3.io/v1alpha1 BareMetalHost "name: unseen" "spec: {online: false}"
  workload Deployment openshift-machine-api metal3 "" "replicas: 0"
} | create
kubectl delete --wait=false machine cloud >&2
waits Machine unlabelled MachineNotReconciled
waits Machine cloud InstanceNotRemoved
waits Machine twin NodeNotLinked
waits KubeletConfig unseen AwaitingController
waits BareMetalHost unseen ControllerDown

# The API server takes the requester's name from the request's user, and does not compare it with the subject.
object certificates.k8s.io/v1 CertificateSigningRequest "name: joining" \
  "spec: {signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth],
    request: $(base64 --wrap 0 "$(dirname "$0")/request.pem")}" |
  kubectl create --as "system:node:${host[pods]}" --as-group system:masters -f - >&2
waits Node "${host[pods]}" CertificatePending
