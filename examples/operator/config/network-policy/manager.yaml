apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: manager
spec:
  podSelector:
    matchLabels: {control-plane: controller-manager}
  policyTypes: [Ingress, Egress]
  ingress:
    # The API server calls the webhook from its host's network. Probes need no rule.
    - from:
        - namespaceSelector:
            matchLabels: {policy-group.network.openshift.io/host-network: ""}
      ports:
        - {port: 9443}
  egress:
    # A rule names the ports of a Service's endpoints, so these are not 443 and 53.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-kube-apiserver}
          podSelector:
            matchLabels: {app: openshift-kube-apiserver}
      ports:
        - {port: 6443}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: openshift-dns}
          podSelector:
            matchLabels: {dns.operator.openshift.io/daemonset-dns: default}
      ports:
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
