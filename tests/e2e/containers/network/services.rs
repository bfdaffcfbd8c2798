//! Tests Services and DNS from inside the pod `client`, which an earlier test in the parent module has started.

use itertools::Itertools;
use serde_json::json;

use super::{IDLE, address_of, inside, start, until_it_prints, until_ready};
use crate::harness::TestCluster;

/// Answers on TCP and UDP port 7000 with its pod's name and its client's address.
const ECHO: &str = r#"
import socket, socketserver as s, threading
def answer(handler): return f"{socket.gethostname()} sees {handler.client_address[0]}\n".encode()
class Stream(s.BaseRequestHandler):
    def handle(self): self.request.sendall(answer(self))
class Datagram(s.BaseRequestHandler):
    def handle(self): self.request[1].sendto(answer(self), self.client_address)
threading.Thread(target=s.UDPServer(("", 7000), Datagram).serve_forever).start()
s.TCPServer(("", 7000), Stream).serve_forever()"#;

/// Returns a command that asks the Service `echo` from inside `client`, and prints the answer or the error.
pub fn ask_echo(protocol: &str) -> String {
    format!(
        "kubectl exec client -- bash -c 'exec 3<>/dev/{protocol}/echo/7 && echo >&3 && timeout 1 head -n 1 <&3 || echo silence'"
    )
}

pub async fn a_service_refuses_until_it_has_an_endpoint_which_then_sees_the_client(cluster: &TestCluster) {
    cluster.apply(
        "---
{apiVersion: v1, kind: Service, metadata: {name: echo}, spec: {selector: {echo: 'yes'}, sessionAffinity: ClientIP,
          ports: [{name: a, port: 7, targetPort: 7000}, {name: b, port: 7, targetPort: 7000, protocol: UDP}]}}",
    );
    until_it_prints(cluster, &ask_echo("tcp"), "Connection refused").await;
    let (script, probe) =
        (format!("python3 -c '{ECHO}' & {IDLE}"), json!({"readinessProbe": {"tcpSocket": {"port": 7000}}}));
    for name in ["echo-0", "echo-1"] {
        start(cluster, name, &script, probe.clone(), json!({})).await;
    }
    until_ready(cluster, "echo-0").await;
    until_ready(cluster, "echo-1").await;
    cluster.kubectl("label pod echo-0 echo-1 echo=yes");
    let seen = format!(" sees {}\n", address_of(cluster, "client"));
    for protocol in ["tcp", "udp"] {
        until_it_prints(cluster, &ask_echo(protocol), &seen).await;
    }

    let servers = "kubectl exec client -- bash -c 'for _ in {1..30}; do cat </dev/tcp/echo/7; done | sort -u | wc -l'";
    cluster.kubectl(r#"patch service echo -p '{"spec": {"sessionAffinity": "None"}}'"#);
    until_it_prints(cluster, servers, "2\n").await;
    cluster.kubectl(r#"patch service echo -p '{"spec": {"sessionAffinity": "ClientIP"}}'"#);
    until_it_prints(cluster, servers, "1\n").await;

    cluster.kubectl("label pod echo-0 echo-1 echo-");
    until_it_prints(cluster, &ask_echo("tcp"), "Connection refused").await;
    cluster.kubectl("label pod echo-0 echo=yes");
    until_it_prints(cluster, &ask_echo("tcp"), "echo-0 sees").await;
}

pub async fn a_pods_resolver_finds_aliases_long_answers_and_the_names_of_addresses(cluster: &TestCluster) {
    let endpoints = (1..=100).map(|last| format!("{{addresses: [10.191.0.{last}], hostname: h{last}}}")).join(", ");
    cluster.apply(&format!(
        "---
{{apiVersion: v1, kind: Service, metadata: {{name: many}}, spec: {{clusterIP: None}}}}
---
{{apiVersion: v1, kind: Service, metadata: {{name: alias}}, spec: {{type: ExternalName, externalName: kubernetes.default.svc.cluster.local}}}}
---
{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {{name: many, labels: {{kubernetes.io/service-name: many}}}},
  addressType: IPv4, endpoints: [{endpoints}]}}"
    ));
    // So many addresses do not fit a datagram, so the resolver has to ask again over TCP.
    let count = r#"import socket; print(len({it[4][0] for it in socket.getaddrinfo("many", 1)}), "addresses")"#;
    until_it_prints(cluster, &format!("kubectl exec client -- python3 -c '{count}'"), "100 addresses").await;
    until_it_prints(cluster, "kubectl exec client -- getent hosts alias", "172.30.0.1 ").await;
    let found = inside(cluster, "client", "getent hosts h7.many 10.191.0.8 172.30.0.1 10-1-2-3.default.pod");
    let expected = [
        "10.191.0.7 h7.many.openshift-machine-api.svc.cluster.local",
        "10.191.0.8 h8.many.openshift-machine-api.svc.cluster.local",
        "172.30.0.1 kubernetes.default.svc.cluster.local",
        "10.1.2.3 10-1-2-3.default.pod.cluster.local",
    ];
    assert_eq!(found.lines().map(|line| line.split_whitespace().join(" ")).collect_vec(), expected);
}
