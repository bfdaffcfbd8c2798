//! Measures the time that the API proxy adds to a bound pod's request.
//!
//! The same client script runs alternately in a pod, through the proxy, and on this computer, straight to the API
//! server. With `--baseline`, the pod also runs on a build without the proxy, which shows how much of the difference is
//! due to the pod's network alone.

use serde_json::json;

use crate::{harness::TestCluster, report::Report, round_trip::until_quiet, variant::Variant};

const TURNS: usize = 10;

/// Prints the median milliseconds of a read and of a write on one connection. It takes a URL, a token and a CA's file.
const CLIENT: &str = r#"
import http.client, json, ssl, statistics, sys, time
url, token, authority = sys.argv[1:]
server = http.client.HTTPSConnection(url.removeprefix("https://"), context=ssl.create_default_context(cafile=authority))
headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
def took(method: str, body: bytes | None) -> float:
    start = time.perf_counter()
    server.request(method, "/api/v1/namespaces/openshift-machine-api/configmaps/map", body, headers)
    answer = server.getresponse()
    answer.read()
    assert answer.status == 200, answer.status
    return (time.perf_counter() - start) * 1000
reads = [took("GET", None) for _ in range(100)]
writes = [took("PATCH", json.dumps({"data": {"time": str(time.time_ns())}}).encode()) for _ in range(100)]
print(json.dumps([statistics.median(reads), statistics.median(writes)]))
"#;

pub async fn measure(report: &mut Report, variant: &Variant, runs: usize) {
    let cluster = variant.up("--masters 0 --workers 1 --image shell=/bin/bash").await;
    let token = prepare(&cluster);
    let (url, authority) =
        (cluster.status()["urls"]["api"].take(), cluster.home().join("clusters/fauxmetal/pki/ca.crt"));
    let direct = format!("/usr/bin/python3 - {url} {token} '{}'", authority.display());
    let in_pod = format!(
        "kubectl exec -i client -- python3 - https://172.30.0.1 {token} /var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    );
    until_quiet(&cluster).await;
    // The computer's speed varies from second to second, so the direct and the proxied client alternate in many short
    // runs.
    for _ in 0..runs * TURNS {
        let [direct, from_pod] = [&direct, &in_pod].map(|command| cluster.pipe(CLIENT, command).json::<[f64; 2]>());
        for (index, request) in ["a read", "a write"].into_iter().enumerate() {
            let (direct, from_pod) = (direct[index], from_pod[index]);
            let figures =
                [("direct, ms", direct), ("from a pod, ms", from_pod), ("added, %", (from_pod / direct - 1.0) * 100.0)];
            report.add(&format!("proxy, {request}{variant}"), figures);
        }
    }
}

/// Starts the pod `client`, which may write a ConfigMap, and returns a token of its account.
fn prepare(cluster: &TestCluster) -> String {
    cluster.kubectl("create configmap map");
    cluster.kubectl("create serviceaccount client");
    cluster.kubectl("create role client --verb get,patch --resource configmaps");
    cluster.kubectl("create rolebinding client --role client --serviceaccount openshift-machine-api:client");
    let container = json!({"name": "main", "image": "shell", "args": ["-c", "exec sleep infinity"]});
    let spec = json!({"serviceAccountName": "client", "containers": [container]});
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}).to_string());
    cluster.kubectl("wait --for condition=Ready pod/client");
    cluster.kubectl("create token client").trim_end().to_owned()
}
